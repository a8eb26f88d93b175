"""Four workers on GPT-2: the memory that they hold, and what they see while it is republished.

Memory is the proportional set size (PSS) of the domain, added up over every process that maps it,
so a page counts once however many share it. The trainer then writes each version's number into
both ends of every parameter, and a worker looks at all of those before and after each request.
"""

import importlib
import multiprocessing
import os
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import accel
from harness import QUICK, format_seconds, peer, record, skip, verdict

TITLE = "Four workers attached to GPT-2"
WORKERS = 4
LAST_VERSION = 3 if QUICK else 12
MIB = 1 << 20


def pss(pid: int | None, mapping: str) -> int:
    """Of the process's mappings whose path matches."""
    pattern = rf"^\w+-\w+ (?:\S+ ){{4}} *{mapping}\n(?:.*\n)*?Pss: +(\d+) kB"
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(pattern, smaps, re.MULTILINE))) * 1024


def private_bytes() -> int:
    return pss(os.getpid(), r"(?:\[heap\])?")


def stamp(model: Any, version: int) -> None:
    for parameter in model.parameters():
        parameter.data.view(-1)[[0, -1]] = version / 1024


def stamps(model: Any) -> set[float]:
    return {float(p.view(-1)[end]) * 1024 for p in model.parameters() for end in (0, -1)}


def serve(config: Any, weights: accel.Variable, results: Any, measured: Any) -> None:
    torch, prompt = peer("torch"), [[464, 3139, 286]]
    with torch.device("meta"):
        model = peer("transformers").GPT2LMHeadModel(config)
    weights.wait(0)
    before = private_bytes()
    attachment = accel.torch.attach(model, weights)
    model(torch.tensor(prompt))
    results.put(private_bytes() - before)
    measured.wait()
    requests, mixtures, refreshes = 0, 0, []
    while (old := attachment.version) < LAST_VERSION:
        start = time.process_time()
        version = attachment.refresh()
        if version != old:
            refreshes.append(time.process_time() - start)
        seen = stamps(model)
        model(torch.tensor(prompt))
        requests += 1
        mixtures += seen | stamps(model) != {version}
    results.put((requests, mixtures, refreshes))


def report_memory(model: Any, context: accel.Context, pids: list[Any], private: int) -> None:
    one_copy = sum(parameter.nbytes for parameter in model.parameters())
    pids = [*pids, os.getpid(), context.stats()["daemon_pid"]]
    shared = sum(pss(pid, "/memfd:accel.*") for pid in pids)
    copies = (shared + private) / one_copy
    print(f"{TITLE}\n  its weights                         {one_copy / MIB:8.1f} MiB")
    print(f"  the domain, in all processes (PSS)  {shared / MIB:8.1f} MiB")
    print(f"  private growth of the four workers  {private / MIB:8.1f} MiB")
    print(f"  together {copies:.2f} copies" + ("" if QUICK else f": {verdict(copies < 1.25)}"))


def load_model(transformers: Any, config: Any) -> Any:
    if QUICK:
        return transformers.GPT2LMHeadModel(config)
    try:
        return transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    except OSError:
        print("GPT-2 could not be downloaded, so its weights are random")
        return transformers.GPT2LMHeadModel(config)


def main() -> None:
    if not peer("torch") or not (transformers := peer("transformers")):
        skip(TITLE, "torch or transformers is not installed")
        return
    publish = importlib.import_module("accel.torch").publish
    transformers.logging.disable_progress_bar()
    config = transformers.GPT2Config(**({"n_layer": 1, "n_embd": 12} if QUICK else {}))
    transformers.GPT2LMHeadModel  # noqa: B018 - imports it once, for all the workers
    fork, context = multiprocessing.get_context("fork"), accel.open()
    weights, results, measured = context.variable("weights"), fork.SimpleQueue(), fork.Event()
    arguments = (config, weights, results, measured)
    workers = [fork.Process(target=serve, args=arguments, daemon=True) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()

    model = load_model(transformers, config)
    stamp(model, 1)
    publish(model, weights)
    private = sum(results.get() for _ in workers)
    report_memory(model, context, [worker.pid for worker in workers], private)
    measured.set()
    publications = []
    for version in range(2, LAST_VERSION + 1):
        stamp(model, version)
        start = time.process_time()
        publish(model, weights)
        publications.append(time.process_time() - start)

    requests, mixtures, refreshes = zip(*(results.get() for _ in workers), strict=True)
    refresh = statistics.median(seconds for each in refreshes for seconds in each)
    publication = statistics.median(publications)
    record("attach", {"publish()": publication, "refresh()": refresh})
    print(f"  processor time of publish()         {format_seconds(publication)}")
    print(f"  processor time of refresh()         {format_seconds(refresh)}")
    print(f"  {sum(mixtures)} of {sum(requests)} requests saw a mixture of {LAST_VERSION} versions")
    if any(mixtures):
        sys.exit(1)


if __name__ == "__main__":
    main()
