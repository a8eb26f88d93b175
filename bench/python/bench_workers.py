"""The memory of GPT-2 workers that share one copy of the weights, and how soon one has them."""

import contextlib
import re
import statistics
import time
from pathlib import Path

import harness
from models import GPT2, Models, published_gpt2

WORKERS, TOKENS = 8, 32
MOST_COPIES, MOST_SECONDS = 1.1, 0.010


def proportional_bytes(pid: int) -> int:
    found = re.search(r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def judged(met: bool, target: str) -> str:
    """The targets mean nothing for the tiny model of a quick run."""
    return "" if harness.QUICK else f"   target {target}: {harness.verdict(met)}"


def measure(publisher: Models, size: float, stack: contextlib.ExitStack) -> None:
    pids, attaching, starting = [publisher.process.pid], [], []
    for _ in range(WORKERS):
        start = time.perf_counter()
        worker = stack.enter_context(Models(publisher.domain, "attach"))
        attaching.append(float(worker.answer()))
        starting.append(time.perf_counter() - start)
        worker.ask("decode", TOKENS)
        pids.append(worker.process.pid)
    daemon, huge = publisher.ask("domain")
    copies = sum(map(proportional_bytes, [*pids, int(daemon)])) / size
    attach, whole = statistics.median(attaching), statistics.median(starting)

    harness.record("workers", {"joining and touching each page": attach})
    print(f"workers: {WORKERS} on {size / 1e6:.0f} MB of weights, {huge:.0%} on huge pages")
    print(
        f"  PSS with publisher and daemon {copies:8.3f} copies"
        + judged(copies <= MOST_COPIES, f"{MOST_COPIES}")
    )
    print(
        f"  joining and touching each page {harness.format_seconds(attach):>10}"
        + (judged(attach <= MOST_SECONDS, "10 ms") if huge > 0.9 else "")
    )
    print(f"  the same, from before the exec {harness.format_seconds(whole):>10}")


def main() -> None:
    with Models() as publisher, published_gpt2(publisher) as weights:
        if not weights:
            harness.skip("workers", f"{GPT2} cannot be fetched")
            return
        with contextlib.ExitStack() as stack:
            measure(publisher, weights[1], stack)


if __name__ == "__main__":
    main()
