"""Reference-counted tensors, shared between the processes of one host.

    with accel.open("name") as ctx:
        ctx.channel("batches", "w").send({"x": ctx.zeros((64, 784)), "id": 7})

NumPy and torch are optional, and are imported only when something asks for them.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from accel import _exiting  # noqa: F401
from accel._core import *  # noqa: F403
from accel._core import __version__ as __version__


def __getattr__(name: str) -> _ModuleType:
    if name in ("multiprocessing", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
