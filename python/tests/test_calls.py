"""Servers and clients: values, errors, batches, giving up, deaths and asyncio."""

import asyncio
import contextlib
import multiprocessing
import os
import select
import signal
import threading

import pytest

import accel

PATIENCE = 60


@contextlib.contextmanager
def serving(ctx, function, *batching):
    with ctx.server("f") as server, ctx.client("f") as client:
        loop = server.serve_batches if batching else server.serve
        thread = threading.Thread(target=loop, args=(function, *batching))
        thread.start()
        try:
            yield client
        finally:
            server.close()
            thread.join()


def address(tensor):
    return tensor.numpy(writable=True).ctypes.data


@pytest.mark.parametrize("value", [None, 0, "text", b"", [1, 2.5], {"a": (None, True)}])
def test_any_value_goes_there_and_back(ctx, value):
    with serving(ctx, lambda x: x) as client:
        assert client.call(value, PATIENCE) == value


def test_a_given_tensor_comes_back_with_one_holder(ctx):
    pytest.importorskip("numpy")

    def fill(value):
        value["x"].numpy(writable=True)[:] = 7
        return value["x"]

    with serving(ctx, fill) as client:
        x = ctx.zeros(4)
        storage = address(x)
        y = client.call({"x": x}, PATIENCE, give=True)
        assert (address(y), y.tolist()) == (storage, [7] * 4)
        x = ctx.zeros(4)
        assert client.call({"x": x}, PATIENCE).tolist() == [7] * 4
        assert x.tolist() == [0] * 4


@pytest.mark.parametrize(
    ("raised", "seen"),
    [
        (ValueError, ValueError),
        (TypeError, ValueError),
        (KeyError, accel.NotFoundError),
        (TimeoutError, TimeoutError),
        (InterruptedError, InterruptedError),
        (MemoryError, MemoryError),
        (ZeroDivisionError, RuntimeError),
    ],
)
def test_an_exception_reaches_the_caller_and_serving_goes_on(ctx, raised, seen):
    def function(text):
        raise raised(text + "\udc80")

    with serving(ctx, function) as client:
        for text in ["100%s: bad", "é" * 1000]:
            with pytest.raises(seen, match=f'"f" failed: {raised.__name__}: .?{text[:10]}'):
                client.call(text, PATIENCE)


def test_a_result_that_cannot_be_sent_is_the_callers_error(ctx):
    with serving(ctx, lambda _: object()) as client, pytest.raises(ValueError, match="TypeError"):
        client.call(timeout=PATIENCE)


def test_requests_are_answered_once_in_any_order_or_fail_when_dropped(ctx):
    with ctx.server("f", capacity=4) as server, ctx.client("f") as client:
        ids = [client.submit(n) for n in range(4)]
        kept = ctx.zeros(2)
        with pytest.raises(TimeoutError):
            client.submit([kept], 0.001, give=True)
        assert kept.tolist() == [0, 0]
        first, second, third, fourth = server.recv_batch(5, linger=0.06)
        assert not select.select([client], [], [], 0)[0]
        second.reply(kept, give=True)
        assert select.select([client], [], [], 0)[0]
        done = client.collect(0)
        assert (done.id, done.value.tolist(), done.error) == (ids[1], [0, 0], None)
        with pytest.raises(RuntimeError, match="answered already"):
            second.reply(1)
        with pytest.raises(TimeoutError):
            client.wait(ids[0], 0.001)
        first.reply(first.value + 10)
        assert client.wait(ids[0]) == 10
        del third
        assert "dropped the request" in str(client.collect(0).error)
        assert fourth.awaited
        client.cancel(ids[3])
        assert not fourth.awaited
        with pytest.raises(TypeError, match="takes an exception"):
            fourth.fail("no")
        fourth.fail(ValueError())
        with pytest.raises(accel.NotFoundError):
            client.wait(ids[3])


def test_batches_are_answered_item_by_item(ctx):
    def invert(values):
        return [(len(values), 1 / x) if x else ValueError("zero") for x in values if x != 9]

    with serving(ctx, invert, 3, PATIENCE) as client:
        ids = [client.submit(x) for x in (1, 0, 4, 1, 2, 9)]
        assert [client.wait(ids[i], PATIENCE) for i in (0, 2)] == [(3, 1.0), (3, 0.25)]
        with pytest.raises(ValueError, match="zero"):
            client.wait(ids[1], PATIENCE)
        with pytest.raises(RuntimeError, match="gave 2 results for 3 values"):
            client.wait(ids[3], PATIENCE)


def test_a_timeout_or_a_signal_cancels_the_call(ctx):
    def stop(*_):
        raise KeyboardInterrupt

    with ctx.server("f") as server, ctx.client("f") as client:
        with pytest.raises(TimeoutError):
            client.call(ctx.zeros(1), 0.001)
        previous = signal.signal(signal.SIGALRM, stop)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            client.call(ctx.zeros(1))
        signal.signal(signal.SIGALRM, previous)
        with pytest.raises(TimeoutError):
            server.recv(0)
    with ctx.client("g", must_exist=True) as client, pytest.raises(accel.NotFoundError):
        client.call()


def serve_pid(server):
    server.serve(lambda dies: os._exit(0) if dies else os.getpid())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_serves_and_its_death_is_raised(ctx, method):
    with ctx.server("f") as server, ctx.client("f") as client:
        child = multiprocessing.get_context(method).Process(target=serve_pid, args=(server,))
        child.start()
        assert client.call(False, PATIENCE) == child.pid
        with pytest.raises(accel.PeerDiedError, match="before it answered"):
            asyncio.run(client.acall(True, PATIENCE))
        child.join()


def test_tasks_share_a_client_beyond_its_capacity(ctx):
    async def halve(n):
        await asyncio.sleep(0.001 * (n % 3))
        if n % 2:
            raise ValueError(n)
        return n // 2

    async def main(server, client):
        serving = asyncio.create_task(server.aserve(halve))
        own = client.submit(100)
        calls = (client.acall(n, PATIENCE) for n in range(40))
        results = await asyncio.gather(*calls, return_exceptions=True)
        assert results[::2] == list(range(20))
        assert all(str(results[n]).endswith(f"ValueError: {n}") for n in range(1, 40, 2))
        assert client.wait(own, 0) == 50
        server.close()
        await serving

    with ctx.server("f", capacity=8) as server, ctx.client("f") as client:
        asyncio.run(main(server, client))


def test_a_task_that_gives_up_cancels_its_call(ctx):
    async def main(server, client):
        with pytest.raises(TimeoutError):
            await client.acall(0, 0.001)
        tasks = [asyncio.create_task(client.acall(n)) for n in (1, 2, 3)]
        first = await server.arecv(PATIENCE)
        second, third = await server.arecv_batch(2, PATIENCE, PATIENCE)
        assert [first.value, second.value, third.value] == [1, 2, 3]
        tasks[0].cancel()
        second.reply("two")
        assert await tasks[1] == "two"
        assert not first.awaited
        client.close()
        with pytest.raises(ValueError, match="closed"):
            await tasks[2]
        assert not third.awaited

    with ctx.server("f") as server, ctx.client("f") as client:
        asyncio.run(main(server, client))


def test_a_client_that_is_dropped_leaves_the_service(ctx, accelctl, eventually):
    with serving(ctx, lambda x: x):
        client = ctx.client("f")
        for _ in range(2):
            assert asyncio.run(client.acall(1, PATIENCE)) == 1
        del client
        eventually(lambda: "clients: 1," in accelctl("ls", "test").stdout)


def interrupt(value):
    raise KeyboardInterrupt


def linger_until_ctrl_c(server):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    server.recv_batch(2, PATIENCE)


@pytest.mark.parametrize(
    "loop",
    [lambda s: s.serve(interrupt), lambda s: s.serve_batches(interrupt, 2), linger_until_ctrl_c],
)
def test_ctrl_c_fails_the_calls_in_hand_while_its_traceback_lives(ctx, loop):
    with ctx.server("f") as server, ctx.client("f") as client:
        number = client.submit()
        with pytest.raises(KeyboardInterrupt) as kept:
            loop(server)
        with pytest.raises(RuntimeError, match=r"KeyboardInterrupt|dropped"):
            client.wait(number, 0)
        assert kept.tb


def test_an_idle_server_holds_no_argument(ctx, eventually):
    def refuse(value):
        raise ValueError

    for batching in ((), (2,)):
        with serving(ctx, refuse, *batching) as client:
            with pytest.raises(ValueError, match="failed"):
                client.call(ctx.zeros(1), PATIENCE)
            eventually(lambda: ctx.stats()["tensors"] == 0)


def test_a_client_outlives_its_context_for_asyncio_too(ctx):
    with accel.open("test") as brief:
        client = brief.client("f")
    with client, serving(ctx, lambda x: x + 1):
        assert client.call(1, PATIENCE) == asyncio.run(client.acall(1, PATIENCE)) == 2
