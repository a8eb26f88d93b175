"""What a process has put on an unbounded queue while the queue's channel was full."""

import collections
import contextlib
import threading
from multiprocessing import util

import accel

from ._message import Message

_LOOK_UP_SECONDS = 0.1


class Backlog:
    """Messages that a thread passes on in order. The thread runs only while there are some."""

    def __init__(self, channel: accel.Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        # A message stays here until it is in the channel, so that no later one overtakes it.
        self.messages: collections.deque[Message] = collections.deque()
        self.is_awaited = True
        self.is_abandoned = False

    def add(self, message: Message) -> None:
        with self._lock:
            if self._thread is None:
                self._start()
            self.messages.append(message)

    def join(self) -> None:
        if (thread := self._thread) and self.is_awaited:
            thread.join()

    def _start(self) -> None:
        # multiprocessing's children run its finalizers at exit, and not atexit's. A negative
        # priority runs after the process has joined its own children.
        at_exit = util.Finalize(None, self.join, exitpriority=-5)
        thread = threading.Thread(target=self._feed, args=(at_exit,), name="accel-queue")
        thread.daemon = True
        thread.start()
        self._thread = thread

    def _feed(self, at_exit: "util.Finalize[None]") -> None:
        while self._has_more():
            with contextlib.suppress(TimeoutError):
                self._channel.give(self.messages[0], timeout=_LOOK_UP_SECONDS)
                self.messages.popleft()
        at_exit.cancel()

    def _has_more(self) -> bool:
        with self._lock:
            if self.is_abandoned:
                self.messages.clear()
            if not self.messages:
                self._thread = None
            return bool(self.messages)
