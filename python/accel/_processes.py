"""What multiprocessing knows of this process, asked without importing it."""

import sys


def is_child() -> bool:
    """Whether it started this process, which may still be importing or unpickling its work."""
    module = sys.modules.get("multiprocessing.process")
    if module is None or not hasattr(module, "_current_process"):  # it is being imported
        return False
    return bool(module.parent_process() or getattr(module.current_process(), "_inheriting", False))
