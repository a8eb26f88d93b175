"""A start method's context, with accel's queues."""

import multiprocessing
from multiprocessing.context import BaseContext
from typing import Any

from ._queues import JoinableQueue, Queue, SimpleQueue


class Context(BaseContext):
    """One of multiprocessing's contexts, whose queues are accel's."""

    def __init__(self, base: Any) -> None:
        self._base = base
        self._name = base.get_start_method()
        self.Process = base.Process

    def get_context(self, method: str | None = None) -> Any:
        return self if method is None else get_context(method)

    def Queue(self, maxsize: int = 0) -> Any:
        return Queue(maxsize)

    def JoinableQueue(self, maxsize: int = 0) -> Any:
        return JoinableQueue(maxsize)

    def SimpleQueue(self) -> Any:
        return SimpleQueue()

    def Pool(self, *args: Any, **kwargs: Any) -> Any:
        """multiprocessing's own, since a pool works on the pipes and locks inside its queues."""
        return self._base.Pool(*args, **kwargs)


def get_context(method: str | None = None) -> Context:
    """The context of "fork", "spawn" or "forkserver", or of the default start method."""
    return Context(multiprocessing.get_context(method))
