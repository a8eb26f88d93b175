"""Groups that span hosts, and variables mirrored between them, over MPI.

    with accel.open("training") as ctx, accel.mpi.group(ctx) as group:
        gradients = group.all_reduce(gradients, "mean")

mpi4py is optional. Its communicators are accepted, and whichever of the two finds MPI
uninitialized starts it, and finalizes it at exit.
"""

import atexit
import os
import weakref
from pathlib import Path
from typing import Protocol

from accel import _core
from accel._core import Context, Group
from accel._core import _Mirror as Mirror

__all__ = ["Mirror", "group", "mirror"]

_LIBRARY = "libaccel-mpi.so.0"

_opened: "weakref.WeakSet[Group | Mirror]" = weakref.WeakSet()


class _Communicator(Protocol):
    """What is needed of an mpi4py.MPI.Comm."""

    def py2f(self) -> int:
        """The communicator's Fortran handle."""


def group(ctx: Context, communicator: _Communicator | None = None) -> Group:
    """A group with the communicator's ranks, or with all of the job's. Every rank calls this.

    Ranks whose contexts are of one domain form a host, and work through its memory.
    """
    opened: Group = _core._mpi_open(ctx, _handle_of(communicator))
    _opened.add(opened)
    return opened


def mirror(
    ctx: Context, name: str, root: int = 0, communicator: _Communicator | None = None
) -> Mirror:
    """Ready to copy the variable of that name from the root's host. Every rank calls this."""
    opened: Mirror = _core._mpi_open(ctx, _handle_of(communicator), name, root)
    _opened.add(opened)
    return opened


def _handle_of(communicator: _Communicator | None) -> int | None:
    if communicator is not None and not hasattr(communicator, "py2f"):
        raise TypeError(f"expected a communicator of mpi4py, not {type(communicator).__name__}")
    return None if communicator is None else communicator.py2f()


def _finish(pid: int) -> None:
    """Finalizing waits for all ranks, so those that wait in a group must first hear of the end."""
    if os.getpid() == pid:
        for opened in list(_opened):
            opened.close()
        _core._mpi_finalize()


def _load() -> None:
    beside = Path(_core.__file__).with_name(_LIBRARY)
    try:
        _core._mpi_load(beside if beside.exists() else _LIBRARY)
    except ImportError as error:
        raise ImportError(
            f"{error}. accel.mpi is built only where Open MPI is found; on Debian or Ubuntu: "
            "apt-get install libopenmpi-dev, and then install libaccel again"
        ) from None
    atexit.register(_finish, os.getpid())


_load()
