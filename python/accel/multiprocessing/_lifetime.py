"""Where queues live, and how what is left in one is freed once no process can get it.

A channel keeps its backlog for the next receiver, whereas a queue ends with its last holder. So
every holder has the writing end of a pipe, which the kernel closes however the process ends, and
the queue's creator waits at the other end.
"""

import _thread
import contextlib
import os
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

import accel

_ENDED = (ConnectionError, ValueError)  # the domain was stopped; the context was closed

# By process, because a domain that only its creator's queues use ends even if that one is killed.
_contexts: "weakref.WeakValueDictionary[int, accel.Context]" = weakref.WeakValueDictionary()


def own_context() -> accel.Context:
    """The anonymous domain of the queues that this process creates. It lasts as long as they do."""
    context = _contexts.get(os.getpid())
    if context is None or not _is_usable(context):
        context = _contexts[os.getpid()] = accel.open()
    return context


def _is_usable(context: accel.Context) -> bool:
    with contextlib.suppress(*_ENDED):
        context.variable("probe").close()
        return True
    return False


def make_token(owner: object, clean_up: Callable[[], None]) -> "Connection[Any, Any]":
    """Returns a token for `owner` to keep and to pass to children.

    clean_up() runs in this process, once `owner` has gone and no other process has the token.
    """
    watch, token = Pipe(duplex=False)
    weakref.finalize(owner, _let_go, os.getpid(), token, watch, clean_up).atexit = False
    return token


def _let_go(
    creator: int,
    token: "Connection[Any, Any]",
    watch: "Connection[Any, Any]",
    clean_up: Callable[[], None],
) -> None:
    def wait_for_the_rest() -> None:
        watch.poll(None)
        with contextlib.suppress(*_ENDED):
            clean_up()

    token.close()
    if os.getpid() == creator:
        # The collector can call this anywhere, even under the threading module's own locks. An
        # interpreter that is exiting refuses, and then the domain is about to end.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(wait_for_the_rest, ())
