"""The methods of Server and Client that are loops, and those for asyncio."""

import asyncio
import contextlib
import math
import os
import time
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from accel import _asyncio
from accel._core import Client, Context, Request, Server

_LONGEST_LINGER = 0.05  # in C, where no signal handler runs


def _open_server(context: Context, name: str, options: dict[str, Any]) -> Server:
    return context.server(name, **options)


def _open_client(context: Context, name: str, options: dict[str, Any]) -> Client:
    return context.client(name, **options)


def reduce(
    end: Server | Client, capacity: int, keep_open: int, must_exist: int, spin: float | None
) -> tuple[Callable[..., object], tuple[object, ...]]:
    options = {"capacity": capacity or None, "spin": spin}
    if isinstance(end, Server):
        return _open_server, (end.context, end.name, options)
    options |= {"keep_open": bool(keep_open), "must_exist": bool(must_exist)}
    return _open_client, (end.context, end.name, options)


@contextlib.contextmanager
def _until_closed(server: Server) -> Iterator[None]:
    try:
        yield
    except ValueError:
        if not server.closed:
            raise


def _abort(batch: list[Request], cause: BaseException) -> None:
    """Fails those that are unanswered now, since a traceback can keep them for ever."""
    for request in batch:
        with contextlib.suppress(RuntimeError, ValueError):  # it is answered, or the server closed
            request.fail(cause)


def recv_batch(
    server: Server, most: int, linger: float = 0.0, timeout: float | None = None
) -> list[Request]:
    batch = server._take(most, min(linger, _LONGEST_LINGER), timeout)
    if linger > _LONGEST_LINGER:
        deadline = time.monotonic() + linger - _LONGEST_LINGER
        try:
            while len(batch) < most:
                batch += server._take(most - len(batch), 0, deadline - time.monotonic())
        except TimeoutError:
            pass
        except BaseException as cause:
            _abort(batch, cause)
            raise
    return batch


def serve(server: Server, function: Callable[[Any], object]) -> None:
    with _until_closed(server):
        while True:
            for request in server._take(1, 0, None):
                try:
                    request._run(function)
                except Exception as error:
                    request.fail(error)
                except BaseException as cause:
                    _abort([request], cause)
                    raise


def _answer(request: Request, result: object) -> None:
    try:
        if isinstance(result, Exception):
            request.fail(result)
        else:
            request.reply(result)
    except Exception as error:
        request.fail(error)


def _answer_batch(batch: list[Request], function: Callable[[list[Any]], Iterable[object]]) -> None:
    try:
        results = list(function([request.value for request in batch])) if batch else []
        if len(results) != len(batch):
            raise RuntimeError(f"the function gave {len(results)} results for {len(batch)} values")
    except Exception as error:
        results = [error.with_traceback(None)] * len(batch)
    for request, result in zip(batch, results, strict=True):
        _answer(request, result)


def serve_batches(
    server: Server,
    function: Callable[[list[Any]], Iterable[object]],
    most: int,
    linger: float = 0.0,
) -> None:
    with _until_closed(server):
        while True:
            batch = recv_batch(server, most, linger)
            try:
                _answer_batch(batch, function)
            except BaseException as cause:
                _abort(batch, cause)
                raise
            batch.clear()  # or its arguments would be held until the next comes


async def arecv(server: Server, timeout: float | None = None) -> Request:
    return await _asyncio.retry(server, False, lambda: server.recv(0), timeout)


async def _take(server: Server, most: int, timeout: float | None) -> list[Request]:
    return await _asyncio.retry(server, False, lambda: server._take(most, 0, 0), timeout)


async def arecv_batch(
    server: Server, most: int, linger: float = 0.0, timeout: float | None = None
) -> list[Request]:
    batch = await _take(server, most, timeout)
    deadline = time.monotonic() + linger
    try:
        while len(batch) < most:
            batch += await _take(server, most - len(batch), deadline - time.monotonic())
    except TimeoutError:
        pass
    except BaseException as cause:
        _abort(batch, cause)
        raise
    return batch


async def _answer_later(request: Request, function: Callable[[Any], Awaitable[object]]) -> None:
    result: object = RuntimeError("the server's task was cancelled")
    try:
        result = await function(request.value)
    except Exception as error:
        result = error.with_traceback(None)
    finally:
        with contextlib.suppress(ValueError):  # the server is closed
            _answer(request, result)


async def aserve(server: Server, function: Callable[[Any], Awaitable[object]]) -> None:
    tasks: set[asyncio.Task[None]] = set()

    def start(batch: list[Request]) -> None:
        for request in batch:
            task = asyncio.create_task(_answer_later(request, function))
            tasks.add(task)
            task.add_done_callback(tasks.discard)

    try:
        with _until_closed(server):
            while True:
                start(await _take(server, 64, None))
                await asyncio.sleep(0)
    finally:
        for task in tasks:
            task.cancel()


class _Dispatcher:
    """Hands a client's answers to the tasks of one event loop.

    It has a handle of its own, so that it collects no call of another loop or of submit().
    """

    def __init__(self, client: Client) -> None:
        self.client = client._open_twin()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        self._collector: asyncio.Task[None] | None = None
        # The tasks that have yet to submit. Only the first watches for room, so that each new place
        # does not wake them all.
        self._line: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    async def call(self, value: object, timeout: float | None, give: bool) -> Any:
        if timeout is not None and math.isnan(timeout):
            raise ValueError("a time cannot be NaN")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        number = await self._submit(lambda: self.client.submit(value, 0, give=give), deadline)
        loop = asyncio.get_running_loop()
        self.futures[number] = loop.create_future()
        self._collector = self._collector or loop.create_task(self._collect())
        try:
            return await self._until(self.futures[number], deadline)
        finally:
            self._forget(number)

    async def _until(self, future: asyncio.Future[Any], deadline: float) -> Any:
        def expire() -> None:
            _settle(future, None, TimeoutError(f"timed out, waiting for {self.client!r}"))

        if deadline == math.inf:
            return await future
        timer = future.get_loop().call_later(deadline - time.monotonic(), expire)
        try:
            return await future
        finally:
            timer.cancel()

    async def _submit(self, attempt: Callable[[], int], deadline: float) -> int:
        turn = asyncio.get_running_loop().create_future()
        self._line[turn] = None
        try:
            if len(self._line) > 1:
                await self._until(turn, deadline)
            return await _asyncio.retry(self.client, True, attempt, deadline - time.monotonic())
        finally:
            del self._line[turn]
            if self._line:
                _settle(next(iter(self._line)), None, None)

    def _forget(self, number: int) -> None:
        if self.futures.pop(number, None) and not self.client.closed:
            self.client.cancel(number)
        if not self.futures and self._collector:
            self._collector.cancel()
            self._collector = None

    async def _collect(self) -> None:
        client = self.client
        try:
            while self.futures:
                number, value, error = await _asyncio.retry(
                    client, False, lambda: client.collect(0), None
                )
                _settle(self.futures.pop(number), value, error)
                del value, error
        except Exception as failure:
            for future in self.futures.values():
                _settle(future, None, failure)
        self._collector = None


def _settle(future: asyncio.Future[Any], value: object, error: BaseException | None) -> None:
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(value)


_ByLoop = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Dispatcher]
_dispatchers: weakref.WeakKeyDictionary[Client, _ByLoop] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_dispatchers.clear)


async def acall(
    client: Client, value: object = None, timeout: float | None = None, *, give: bool = False
) -> Any:
    by_loop = _dispatchers.setdefault(client, _ByLoop())
    loop = asyncio.get_running_loop()
    if loop not in by_loop:
        by_loop[loop] = _Dispatcher(client)
    return await by_loop[loop].call(value, timeout, give)


def wake_all(end: Server | Client) -> None:
    """Lets the tasks that wait for a closed handle find that out. Any thread may call it."""
    _asyncio.wake_all(end)
    if isinstance(end, Client):
        for dispatcher in list(_dispatchers.pop(end, _ByLoop()).values()):
            dispatcher.client.close()
