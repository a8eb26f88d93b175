"""What the Python benchmarks share: optional peers, interleaved timing, and the printed table.

Each bench_PART.py beside this file is a program that scripts/run-benchmarks.sh runs.
"""

import importlib
import os
import statistics
import sys
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

QUICK = "--quick" in sys.argv[1:]
"""Only show that the benchmark runs: few passes, small sizes, and nothing downloaded."""

Block = Callable[[], float]
"""Does a short block of work, and returns the seconds that one operation in it took."""


def peer(name: str) -> Any:
    """The imported module, or None if it is not installed. torch comes set to one thread."""
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError:
        return None
    if name == "torch":
        module.set_num_threads(1)
    return module


def skip(what: str, reason: str) -> None:
    print(f"{what}: skipped: {reason}", flush=True)


def repeated(statement: str | Callable[[], object], count: int, /, **names: object) -> Block:
    """A block that runs the statement `count` times. Given as text, it pays for no call."""
    timer = timeit.Timer(statement, globals=names)
    return lambda: timer.timeit(count) / count


def interleave(blocks: Mapping[str, Block | None], passes: int) -> dict[str, float | None]:
    """Each contender's median, or None for one without a block.

    Contenders take turns, and each pass starts with the next of them, so that a change in the
    machine's speed reaches all alike. One pass that is not counted warms them up.
    """
    present = [(name, block) for name, block in blocks.items() if block]
    samples: dict[str, list[float]] = {name: [] for name in blocks}
    for _, block in present:
        block()
    for _ in range(passes):
        for name, block in present:
            samples[name].append(block())
        present = present[1:] + present[:1]
    return {name: statistics.median(times) if times else None for name, times in samples.items()}


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def record(heading: str, figures: Mapping[str, float | None]) -> None:
    """Adds the seconds to the file that $BENCH_FIGURES names, as record_ns() does in C."""
    if path := os.environ.get("BENCH_FIGURES"):
        with Path(path).open("a") as file:
            for row, seconds in figures.items():
                if seconds is not None:
                    print(heading, row, f"{seconds:g}", sep="\t", file=file)


def report(
    title: str, medians: Mapping[str, float | None], targets: Mapping[str, float] | None = None
) -> None:
    """Records and prints the medians, each peer's as a multiple of the first, which is accel's.

    `targets` says how many times as fast as a peer accel should be. A miss is printed and fails
    nothing, since a shared machine's timings decide nothing.
    """
    (subject, ours), *peers = medians.items()
    assert ours is not None
    record(title, medians)
    width = max(24, *map(len, medians))
    print(f"{title}\n  {subject:<{width}} {format_seconds(ours):>10}")
    for name, theirs in peers:
        if theirs is None:
            print(f"  {name:<{width}} skipped: it is not installed")
            continue
        line = f"  {name:<{width}} {format_seconds(theirs):>10} {theirs / ours:8.2f} x"
        if targets and name in targets:
            line += f"   target {targets[name]:.3g} x: {verdict(theirs / ours >= targets[name])}"
        print(line)
    sys.stdout.flush()
