"""Finishes GPU work and profiles, and closes channels, when a forked multiprocessing child ends.

It leaves by os._exit(), which does none of that, so its peers would take a normal end for a death.
"""

import os
import sys
from typing import Any

from accel import _core, _profile

_AFTER_ALL_OTHERS = -1000
_CLOSER = "accel-exit"


def _finish() -> None:
    processes = sys.modules["multiprocessing"]
    if not processes.parent_process() or processes.get_start_method() == "spawn":
        return
    if _unfinished_threads():
        # The child has yet to join its threads, and will join this one too.
        threading = sys.modules["threading"]
        threading.Thread(target=_close_after_threads, name=_CLOSER, daemon=False).start()
    else:
        _close_after_threads()


def _unfinished_threads() -> list[Any]:
    """The program's threads that the process waits for. The finalizer can run more than once."""
    threading = sys.modules["threading"]
    others = (t for t in threading.enumerate() if t is not threading.main_thread())
    return [t for t in others if t.is_alive() and not t.daemon and t.name != _CLOSER]


def _close_after_threads() -> None:
    while threads := _unfinished_threads():
        threads[0].join()
    _core._finish_gpu_work()
    _profile.stop_at_exit()
    # Daemon threads are about to be cut off, and must not report a closed channel meanwhile.
    vars(sys.modules["threading"])["excepthook"] = lambda _: None
    for resource in _core._open_resources():
        if isinstance(resource, (_core.Channel, _core.Client, _core.Group, _core.Server)):
            resource.close()
    _core._finish_closing()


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
