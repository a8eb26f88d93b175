"""Finishes GPU work and closes channels when a forked multiprocessing child ends.

It leaves by os._exit(), which does neither, so its peers would take a normal end for a death.
"""

import os
import sys

from accel import _core

_AFTER_ALL_OTHERS = -1000


def _finish() -> None:
    processes = sys.modules["multiprocessing"]
    ends_abruptly = processes.parent_process() and processes.get_start_method() != "spawn"
    if ends_abruptly:
        _core._finish_gpu_work()
    if ends_abruptly and sys.modules["threading"].active_count() == 1:
        for resource in _core._open_resources():
            if isinstance(resource, _core.Channel):
                resource.close()


def _add_finalizer(_: object = None) -> None:
    finalize = sys.modules["multiprocessing.util"].Finalize
    finalize(None, _finish, exitpriority=_AFTER_ALL_OTHERS)


def _arrange() -> None:
    """A child may have started already, or have yet to forget its parent's finalizers."""
    util = sys.modules.get("multiprocessing.util")
    if util and hasattr(util, "Finalize"):
        _add_finalizer()
        util.register_after_fork(_core, _add_finalizer)


_arrange()
os.register_at_fork(after_in_child=_arrange)
