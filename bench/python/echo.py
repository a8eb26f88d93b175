"""Timing round trips to a forked child, which sleeps while other contenders have their turn."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from harness import Block

Step = Callable[[], object]
Side = Callable[[], AbstractContextManager[Step]]
"""Sets up one process's end, and gives what it does for each round trip."""


CORES = sorted(os.sched_getaffinity(0))


def ready(step: Step) -> Side:
    """A side that needs no setting up."""
    return lambda: nullcontext(step)


@contextmanager
def round_trips(near: Side, far: Side, count: int) -> Iterator[Block]:
    """A block of `count` round trips, after one that is not timed since it wakes the child.

    Each side keeps to a core of its own: one that polls would hold up the other on a shared core.
    """
    os.sched_setaffinity(0, CORES[:1])
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()

    def answer() -> None:
        os.sched_setaffinity(0, CORES[1:2] or CORES)
        with far() as step:
            theirs.send("ready")
            while theirs.recv():
                for _ in range(1 + count):
                    step()

    def block() -> float:
        ours.send(True)
        step()
        start = time.perf_counter()
        for _ in range(count):
            step()
        return (time.perf_counter() - start) / count

    child = fork.Process(target=answer, daemon=True)
    child.start()
    with near() as step:
        ours.recv()
        yield block
    ours.send(False)
    child.join()


def over_queues(
    make_queue: Callable[[], Any], make_tensor: Callable[[], Any], count: int
) -> AbstractContextManager[Block]:
    """The parent puts a tensor, and the child gets it and puts it back."""
    there, back = make_queue(), make_queue()

    def ask() -> None:
        there.put(make_tensor())
        back.get()

    return round_trips(ready(ask), ready(lambda: back.put(there.get())), count)
