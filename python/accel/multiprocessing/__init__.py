"""All of multiprocessing, with queues that carry arrays and tensors through shared memory.

Import it in place of multiprocessing or torch.multiprocessing. Queue, JoinableQueue and
SimpleQueue are accel's, here and on the result of get_context(). Every other name is theirs.
"""

import importlib
import importlib.util
import multiprocessing
from typing import TYPE_CHECKING, Any

from ._context import get_context as get_context
from ._queues import JoinableQueue as JoinableQueue
from ._queues import Queue as Queue
from ._queues import SimpleQueue as SimpleQueue

# A type checker keeps a name's first meaning, whereas the import would replace it.
if TYPE_CHECKING:
    from multiprocessing import *  # type: ignore[assignment]  # noqa: F403
else:
    __all__ = list(multiprocessing.__all__)
    globals().update({name: getattr(multiprocessing, name) for name in {*__all__} - {*globals()}})

_FROM_TORCH = {
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "reductions",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
}


def __getattr__(name: str) -> Any:
    """torch's additions and multiprocessing's submodules, which are imported only when used."""
    if name in _FROM_TORCH and importlib.util.find_spec("torch"):
        return getattr(importlib.import_module("torch.multiprocessing"), name)
    submodule = f"multiprocessing.{name}"
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(submodule):
        return importlib.import_module(submodule)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
