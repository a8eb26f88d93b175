"""multiprocessing's three queues, on channels. None takes a lock that another process needs."""

import contextlib
import functools
import itertools
import os
import queue
import sys
import weakref
from multiprocessing.context import assert_spawning
from typing import Any, Generic, TypeVar

import accel
from accel._core import _note_copy

from . import _arrays, _lifetime
from ._backlog import Backlog
from ._message import Message, Packer, unpack

T = TypeVar("T")

_MAX_CAPACITY = 1 << 20
_UNBOUNDED_CAPACITY = 1 << 16  # a ring of 512 KiB; the rest waits in the senders' backlogs

_numbers = itertools.count()
_queues: "weakref.WeakSet[Queue[Any]]" = weakref.WeakSet()


def _after_fork() -> None:
    for inherited in _queues:
        inherited._backlog.messages.clear()  # the parent's to send
        inherited._begin()


os.register_at_fork(after_in_child=_after_fork)


def discard(channel: accel.Channel, backlog: Backlog) -> None:
    backlog.is_abandoned = True
    backlog.join()
    with contextlib.suppress(TimeoutError, ConnectionError):  # it is empty, or has been stopped
        while True:
            channel.recv(timeout=0)


class Queue(Generic[T]):
    """multiprocessing.Queue, with arrays and tensors travelling through shared memory.

    put() copies them there before it returns, and get() returns them in place: of the type that
    was put, writable, and nobody else's. A torch tensor on the host that is_shared() is not
    copied, and stays shared. One on a GPU stays there, and outlives the process that put it. With
    maxsize=0, put() never waits.

    `context` is the anonymous domain that the queue lives in.
    """

    context: accel.Context

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        self.context = self._find_context()
        self._name = f"queue-{next(_numbers)}"
        self._maxsize = maxsize if 0 < maxsize <= _MAX_CAPACITY else 0
        self._open()
        self._token = _lifetime.make_token(
            self, functools.partial(discard, self._channel, self._backlog)
        )

    def _find_context(self) -> accel.Context:
        return _lifetime.own_context()

    def _open(self) -> None:
        capacity = self._maxsize or _UNBOUNDED_CAPACITY
        self._channel = self.context.channel(self._name, "rw", capacity=capacity, keep_open=True)
        self._begin()
        _queues.add(self)

    def _begin(self) -> None:
        self._backlog = Backlog(self._channel)
        self._closed = False

    def __getstate__(self) -> dict[str, Any]:
        assert_spawning(self)
        return {k: v for k, v in vars(self).items() if k not in ("_channel", "_backlog")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Adds obj, or raises queue.Full if there is no room in time. Raises what pickling does."""
        if self._closed:
            raise ValueError(f"Queue {self!r} is closed")
        if accel.device_scope_name():  # arrays must arrive where they were
            with accel.device(None):
                self.put(obj, block, timeout)
            return
        torch = sys.modules.get("torch")
        packer = None
        message: Message
        if torch and _arrays.is_plain(torch, obj):
            message = _note_copy(self.context.tensor(obj), "queue")
        else:
            packer = self._packer()
            message = packer.pack(obj)
        if not self._send(message, timeout if block else 0):
            if packer and packer.may_lend_descriptors:
                unpack(message)  # they stay open until somebody does
            raise queue.Full

    def _packer(self) -> Packer:
        return Packer(self.context)

    def _send(self, message: Message, timeout: float | None) -> bool:
        if not self._backlog.messages:
            try:
                self._channel.give(message, timeout=timeout if self._maxsize else 0)
                return True
            except TimeoutError:
                if self._maxsize:
                    return False
        self._backlog.add(message)
        return True

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Removes and returns the oldest item, or raises queue.Empty if none comes in time."""
        if self._closed:
            raise ValueError(f"Queue {self!r} is closed")
        try:
            message = self._channel.recv(timeout=timeout if block else 0)
        except TimeoutError:
            raise queue.Empty from None
        item: T = unpack(message)
        return item

    def put_nowait(self, obj: T) -> None:
        """put(obj, block=False)."""
        self.put(obj, False)

    def get_nowait(self) -> T:
        """get(block=False)."""
        return self.get(False)

    def qsize(self) -> int:
        """The number of items, without those in other processes' backlogs."""
        return self._channel.pending + len(self._backlog.messages)

    def empty(self) -> bool:
        """Whether no item is queued just now."""
        return self.qsize() == 0

    def full(self) -> bool:
        """Whether maxsize items are queued just now."""
        return 0 < self._maxsize <= self.qsize()

    def close(self) -> None:
        """Ends this process's use of the queue. What it has put is still delivered."""
        self._closed = True

    def join_thread(self) -> None:
        """After close(), waits until all that this process has put would outlive it."""
        assert self._closed, f"Queue {self!r} not closed"
        self._backlog.join()

    def cancel_join_thread(self) -> None:
        """Lets this process exit without waiting for its backlog, which is then lost."""
        self._backlog.is_awaited = False


class JoinableQueue(Queue[T]):
    """multiprocessing.JoinableQueue: a Queue that counts the items not yet marked as done."""

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        super().__init__(maxsize)
        self._unfinished = self.context.variable(f"{self._name}-unfinished")
        self._unfinished.assign(0)
        self._unfinished_token = _lifetime.make_token(self, self._unfinished.clear)

    def _count(self, change: int) -> None:
        while True:
            count, version = self._unfinished.read(with_version=True)
            if count + change < 0:
                raise ValueError("task_done() called too many times")
            if self._unfinished.compare_assign(version, count + change):
                return

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """As Queue.put(), and counts the item as unfinished."""
        # First, since the item can be done before this call returns.
        self._count(+1)
        try:
            super().put(obj, block, timeout)
        except BaseException:
            self._count(-1)
            raise

    def task_done(self) -> None:
        """Marks one item as done. ValueError if all were already."""
        self._count(-1)

    def join(self) -> None:
        """Waits until every item that was put is marked as done."""
        while True:
            count, version = self._unfinished.read(with_version=True)
            if count == 0:
                return
            self._unfinished.wait(version)


class SimpleQueue(Generic[T]):
    """multiprocessing.SimpleQueue, carrying arrays as Queue does. Its put() never waits."""

    def __init__(self, *, ctx: object = None) -> None:
        self._queue: Queue[T] = Queue()
        self._reader = _Reader(self._queue)

    def put(self, obj: T) -> None:
        """Adds obj. Raises what pickling does."""
        self._queue.put(obj)

    def get(self) -> T:
        """Waits for the oldest item, and removes it."""
        return self._queue.get()

    def empty(self) -> bool:
        """Whether no item is queued just now."""
        return self._queue.empty()

    def close(self) -> None:
        """Ends this process's use of the queue."""
        self._queue.close()


class _Reader:
    """What ProcessPoolExecutor expects to find inside the SimpleQueue of its results."""

    def __init__(self, results: Queue[Any]) -> None:
        self._results = results

    def fileno(self) -> int:
        return self._results._channel.fileno()

    def recv(self) -> Any:
        """The descriptor stays readable until a receive finds nothing. The executor skips None."""
        try:
            return self._results.get_nowait()
        except queue.Empty:
            return None
