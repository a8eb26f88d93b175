"""Reference-counted tensors, shared between the processes of one host.

    with accel.open("name") as ctx:
        ctx.channel("batches", "w").send({"x": ctx.zeros((64, 784)), "id": 7})

NumPy and torch are optional, and are imported only when something asks for them.
"""

import importlib as _importlib
import typing as _typing

try:
    from accel._core import *  # noqa: F403
except ImportError as _error:
    if "cannot open shared object file" not in str(_error):
        raise
    raise ImportError(
        f"{_error}. accel needs the system libraries hwloc, libnuma and Jansson; on Debian or "
        "Ubuntu: apt-get install libhwloc15 libnuma1 libjansson4"
    ) from None
from accel import _exiting, _processes  # noqa: F401
from accel._core import __version__ as __version__
from accel._custom_gradient import custom_gradient as custom_gradient
from accel._debug import DebugInfo as DebugInfo
from accel._debug import Holder as Holder
from accel._device_name import DeviceName as DeviceName
from accel._device_scope import device as device
from accel._files import save as save
from accel._host_function import host_function as host_function
from accel._profile import Profile as Profile
from accel._profile import Snapshot as Snapshot
from accel._profile import SnapshotRow as SnapshotRow
from accel._profile import merge_timelines as merge_timelines
from accel._profile import profile as profile

# A type checker that saw __getattr__ would accept any misspelt name.
if _typing.TYPE_CHECKING:
    from accel import mpi as mpi
    from accel import multiprocessing as multiprocessing
    from accel import torch as torch
else:
    __all__ = [name for name in sorted(globals()) if not name.startswith("_")]

    def __getattr__(name: str) -> object:
        if name in ("mpi", "multiprocessing", "torch"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
