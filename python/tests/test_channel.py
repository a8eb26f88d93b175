"""Channels within one process: giving, ending, waiting, threads and asyncio."""

import asyncio
import os
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest


def is_only_holder(tensor):
    return not memoryview(tensor).readonly


def test_send_shares_and_give_moves(ctx):
    channel = ctx.channel("c", "rw")
    first, second = ctx.tensor([1]), ctx.tensor([2])
    channel.send(first)
    assert not is_only_holder(channel.recv())
    channel.give(first)
    first = channel.recv()
    assert is_only_holder(first)
    channel.give({"a": first, "b": (second,)})
    received = channel.recv()
    assert is_only_holder(received["a"])
    assert is_only_holder(received["b"][0])
    assert repr(first) == "<accel.Tensor, given away>"
    for use in (first.tolist, second.numpy, lambda: channel.send(first)):
        with pytest.raises(ValueError, match="given away"):
            use()


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_failed_give_keeps_everything(ctx, timeout):
    channel = ctx.channel("c", "rw", capacity=1)
    channel.send(None)
    first, second = ctx.tensor([1]), ctx.tensor([2, 3]).as_strided(1, 1, 1)
    for value in (first, {"id": 7, 1: [first, "text", second], "again": first}):
        with pytest.raises(TimeoutError):
            channel.give(value, timeout)
        assert (first.tolist(), second.tolist()) == ([1], [3])
    assert channel.recv() is None


def test_options_and_properties(ctx):
    tx = ctx.channel("c", "w", capacity=2, overflow="drop_oldest")
    for number in range(5):
        tx.send(number)
    assert (tx.name, tx.mode, tx.capacity, tx.pending, tx.dropped) == ("c", "w", 2, 2, 3)
    assert (tx.context, repr(tx)) == (ctx, "<accel.Channel 'c', mode 'w'>")
    assert ctx.channel("c", "r", spin=0).recv() == 3
    assert ctx.channel("c", "r", reset=True).pending == 0
    with pytest.raises(RuntimeError, match="cannot receive"):
        tx.recv()
    with pytest.raises(RuntimeError, match="capacity"):
        ctx.channel("c", "r", capacity=3)
    with pytest.raises(ValueError, match="'w', 'r' or 'rw'"):
        ctx.channel("c", "x")
    with pytest.raises(ValueError, match="NaN"):
        tx.send(1, float("nan"))


def test_the_ends_of_a_stream(ctx):
    rx, patient = ctx.channel("c", "r"), ctx.channel("c", "r", keep_open=True)
    with ctx.channel("c", "w") as tx:
        tx.send(None)
        tx.send(2)
    assert list(rx) == [None, 2]
    with pytest.raises(EOFError, match="closed"):
        rx.recv()
    started = time.monotonic()
    with pytest.raises(TimeoutError, match=r"0\.07 s.*'c'"):
        patient.recv(timeout=0.07)
    assert time.monotonic() - started >= 0.07

    tx = ctx.channel("d", "w", capacity=1)
    ctx.channel("d", "r").close()
    tx.send(1)
    for timeout in (0, None):
        with pytest.raises(BrokenPipeError):
            tx.send(2, timeout)
    assert ctx.channel("d", "r").recv() == 1


def test_select_watches_a_channel(ctx):
    channel = ctx.channel("c", "rw")
    assert select.select([channel], [], [], 0)[0] == []
    channel.send(1)
    assert select.select([channel], [], [], 10)[0] == [channel]
    assert channel.recv(0) == 1


def test_a_wait_lets_threads_run_and_answers_ctrl_c():
    script = """
import accel, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def count():
    for _ in range(20):
        time.sleep(0.002)
    print("counted", flush=True)
channel = accel.open().channel("c", "r")
try:
    threading.Thread(target=count).start()
    channel.recv()
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"counted\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=10)[0] == b"interrupted\n"


def test_a_handler_that_returns_does_not_end_a_wait(ctx):
    channel = ctx.channel("c", "rw")
    previous = signal.signal(signal.SIGUSR1, lambda *_: channel.send("from the handler"))
    try:
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        assert channel.recv(timeout=10) == "from the handler"
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("delay", [0, 0.02])
def test_closing_ends_other_threads_waits(ctx, delay):
    rx, tx = ctx.channel("empty", "r"), ctx.channel("full", "w", capacity=1)
    tx.send(0)
    tensor = ctx.tensor(1)
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(rx.recv), pool.submit(rx.recv), pool.submit(tx.give, [tensor])]
        time.sleep(delay)
        rx.close()
        tx.close()
        assert [str(wait.exception(10)) for wait in waits] == ["the channel is closed"] * 3
    assert (tensor.item(), ctx.channel("full", "r").recv()) == (1, 0)


def test_giving_a_tensor_that_another_thread_is_copying(ctx):
    channel = ctx.channel("c", "rw")
    with ThreadPoolExecutor(1) as pool:
        for _ in range(30):
            tensor = ctx.zeros(1 << 20)
            copying = pool.submit(tensor.copy)
            time.sleep(0)
            channel.give(tensor)
            channel.recv().numpy(writable=True).fill(1)
            assert copying.exception() or not copying.result().numpy().any()
            assert all(map(is_only_holder, [ctx.zeros(1) for _ in range(4)]))


def test_tasks_share_a_channel(ctx):
    async def produce(tx):
        with tx:
            for number in range(200):
                await (tx.asend(number) if number % 2 else tx.agive(ctx.tensor(number)))

    async def consume(rx):
        return [int(value) async for value in rx]

    async def main():
        rx = ctx.channel("c", "r", capacity=2)
        return await asyncio.gather(consume(rx), consume(rx), produce(ctx.channel("c", "w")))

    first, second, _ = asyncio.run(main())
    assert sorted(first + second) == list(range(200))


def test_a_cancelled_task_loses_nothing(ctx):
    async def cancel(coroutine, steps, meanwhile):
        task = asyncio.create_task(coroutine)
        await asyncio.sleep(0)
        meanwhile()
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task

    async def main():
        channel = ctx.channel("c", "rw", capacity=1)
        outcomes = set()
        for steps in range(6):
            task = await cancel(channel.arecv(), steps, lambda: channel.send("only"))
            assert (channel.recv(0) if task.cancelled() else task.result()) == "only"
            outcomes.add(task.cancelled())
            channel.send("in the way")
            tensor = ctx.tensor(1)
            task = await cancel(channel.agive(tensor), steps, channel.recv)
            assert (tensor if task.cancelled() else channel.recv(0)).item() == 1
            assert channel.pending == 0
        assert outcomes == {True, False}

    asyncio.run(main())


def test_a_task_times_out_or_sees_the_close(ctx):
    async def main():
        channel = ctx.channel("c", "r")
        with pytest.raises(TimeoutError):
            await channel.arecv(timeout=0.01)
        descriptors = len(os.listdir("/proc/self/fd"))
        threading.Timer(0.01, channel.close).start()
        with pytest.raises(ValueError, match="closed"):
            await channel.arecv(timeout=30)
        assert len(os.listdir("/proc/self/fd")) <= descriptors

    asyncio.run(main())
