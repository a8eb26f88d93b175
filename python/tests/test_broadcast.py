"""Broadcast channels."""

import asyncio
import multiprocessing
import threading

import pytest

PATIENCE = 60


def feed(ctx, mode, **options):
    return ctx.channel("feed", mode, broadcast=True, **options)


def test_every_subscriber_gets_what_is_sent_after_it_came(ctx):
    tx = feed(ctx, "w")
    tx.send("unheard")
    early = feed(ctx, "r")
    tx.send(1)
    late = feed(ctx, "r")
    tx.give({"x": ctx.tensor([2, 3])})
    assert (tx.subscribers, tx.pending, late.pending, tx.broadcast) == (2, 2, 1, True)
    tx.close()
    (one, mine), (other,) = list(early), list(late)
    assert (one, mine["x"].tolist()) == (1, [2, 3])
    assert mine["x"].numpy().ctypes.data == other["x"].numpy().ctypes.data


def test_each_subscriber_chooses_its_overflow(ctx):
    tx = feed(ctx, "w", capacity=2, overflow="drop_oldest")
    viewer, recorder = feed(ctx, "r"), feed(ctx, "r", overflow="block")
    for number in range(5):
        tx.send(number)
        assert recorder.recv() == number
    assert (viewer.dropped, recorder.dropped, viewer.recv()) == (3, 0, 3)
    tx.send(5)
    tx.send(6)
    kept = ctx.tensor([7])
    with pytest.raises(TimeoutError):
        tx.give(kept, timeout=0.01)
    assert (kept.tolist(), viewer.recv(), viewer.recv(), viewer.pending) == ([7], 5, 6, 0)


def test_misuse(ctx):
    tx, plain = feed(ctx, "w"), ctx.channel("plain", "rw")
    assert not plain.broadcast
    with pytest.raises(RuntimeError, match="taken by a broadcast channel"):
        ctx.channel("feed", "r")
    with pytest.raises(RuntimeError, match="no broadcast channel"):
        _ = plain.subscribers
    with pytest.raises(TimeoutError):
        tx.wait_subscribers(1, timeout=0.01)
    with pytest.raises(ValueError, match="count"):
        tx.wait_subscribers(-1)
    closer = threading.Timer(0.01, tx.close)
    closer.start()
    with pytest.raises(ValueError, match="closed"):
        tx.wait_subscribers(1)
    closer.join()


def test_asyncio(ctx):
    async def collect(rx):
        return [value async for value in rx]

    async def main():
        with feed(ctx, "w", capacity=1) as tx:
            readers = [asyncio.create_task(collect(feed(ctx, "r"))) for _ in range(3)]
            for number in range(20):
                await tx.asend(number, timeout=PATIENCE)
        return await asyncio.gather(*readers)

    assert asyncio.run(main()) == [list(range(20))] * 3


def add_up(rx, results):
    results.send(sum(rx.recv(timeout=PATIENCE) for _ in range(10)))


@pytest.mark.parametrize(("method", "mode"), [("fork", "r"), ("spawn", "r"), ("spawn", "rw")])
def test_a_child_subscribes_for_itself(ctx, method, mode):
    rx, results = feed(ctx, mode), ctx.channel("results", "rw")
    child = multiprocessing.get_context(method).Process(target=add_up, args=(rx, results))
    child.start()
    tx = feed(ctx, "w")
    tx.wait_subscribers(2, timeout=PATIENCE)
    for number in range(10):
        tx.send(number)
    assert results.recv(timeout=PATIENCE) == 45
    assert [rx.recv() for _ in range(10)] == list(range(10))
    child.join()
