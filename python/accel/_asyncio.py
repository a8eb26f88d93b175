"""Channels in asyncio.

A task waits for the channel's descriptor, and then makes the ordinary call with no timeout. That
call is never interrupted by a cancellation, so a cancelled task has sent and taken nothing.
"""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from accel._core import Channel, PeerDiedError

_T = TypeVar("_T")


class _End(Protocol):
    """A channel, or anything else that is waited for in the same way."""

    @property
    def closed(self) -> bool: ...
    def _watch(self, sending: bool, /) -> int: ...


class _Watch:
    """The tasks of one loop that wait for one side of a channel."""

    def __init__(self, loop: asyncio.AbstractEventLoop, descriptor: int) -> None:
        self.loop = loop
        self.futures: set[asyncio.Future[None]] = set()
        # Its own, since another thread may close the channel while the loop watches.
        self._descriptor = os.dup(descriptor)
        loop.add_reader(self._descriptor, self.wake)

    def wake(self) -> None:
        for future in self.futures:
            _resolve(future)

    def close(self) -> None:
        self.loop.remove_reader(self._descriptor)
        os.close(self._descriptor)


_watches: dict[tuple[_End, bool, asyncio.AbstractEventLoop], _Watch] = {}


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def wake_all(channel: _End) -> None:
    """Lets the tasks that wait for a closed channel find that out. Any thread may call it."""
    for key, watch in _watches.copy().items():
        if key[0] is channel:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                watch.loop.call_soon_threadsafe(watch.wake)


async def _until_ready(channel: _End, sending: bool, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    key = (channel, sending, loop)
    if key not in _watches:
        _watches[key] = _Watch(loop, channel._watch(sending))
    watch = _watches[key]
    future = loop.create_future()
    watch.futures.add(future)
    timer = loop.call_later(seconds, _resolve, future) if seconds < math.inf else None
    try:
        if not channel.closed:
            await future
    finally:
        if timer:
            timer.cancel()
        watch.futures.remove(future)
        if not watch.futures:
            _watches.pop(key).close()


async def retry(
    channel: _End, sending: bool, attempt: Callable[[], _T], timeout: float | None
) -> _T:
    if timeout is not None and math.isnan(timeout):
        raise ValueError("a time cannot be NaN")
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        with contextlib.suppress(TimeoutError):
            return attempt()
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError(f"timed out after {timeout} s, waiting for {channel!r}")
        await _until_ready(channel, sending, left)


async def asend(channel: Channel, value: object, timeout: float | None = None) -> None:
    await retry(channel, True, lambda: channel.send(value, 0), timeout)


async def agive(channel: Channel, value: object, timeout: float | None = None) -> None:
    await retry(channel, True, lambda: channel.give(value, 0), timeout)


async def arecv(channel: Channel, timeout: float | None = None) -> Any:
    return await retry(channel, False, lambda: channel.recv(0), timeout)


async def next_value(channel: Channel) -> Any:
    try:
        return await arecv(channel)
    except PeerDiedError:
        raise
    except EOFError:
        raise StopAsyncIteration from None
