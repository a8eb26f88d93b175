"""GPU:0 beside PyTorch. Usage: gpu.py {handoff|upload|launch|training} [--quick]

`make gpu-check` runs it. On the simulated driver it takes only --quick, leaves PyTorch out, and
prints no timing.
"""

import ctypes
import functools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import accel
import accel.multiprocessing
import harness
from bench_training import torch_step
from harness import QUICK, Block
from models import Models

GPU = "GPU:0"
PASSES = 2 if QUICK else 11
HANDOFF_FLOATS, HANDOFFS = (256, 3) if QUICK else (1 << 18, 100)
UPLOAD_BYTES = 1 << 16 if QUICK else 1 << 28
LAUNCHES, STEPS = (4, 1) if QUICK else (2000, 128)

Step = Callable[[], object]
Medians = Mapping[str, float | None]


def until_done(step: Step, count: int, finish: Step) -> Block:
    """The time runs until the GPU has done all that the steps queued."""

    def block() -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        finish()
        return (time.perf_counter() - start) / count

    return block


def channel_side(out: accel.Channel, back: accel.Channel) -> tuple[Step, Step]:
    source = out.context.zeros(HANDOFF_FLOATS, device=GPU)
    return lambda: out.give(source.copy()), lambda: back.recv().wait()


def queue_side(out: Any, back: Any) -> tuple[Step, Step]:
    torch = harness.peer("torch")
    source, stream = torch.zeros(HANDOFF_FLOATS, device="cuda"), torch.cuda.current_stream()
    copies_itself = isinstance(out, accel.multiprocessing.Queue)

    def receive() -> None:
        _held = back.get()
        stream.synchronize()

    return lambda: out.put(source if copies_itself else source.clone()), receive


def echo(side: Callable[..., tuple[Step, Step]], out: Any, back: Any, turns: Any) -> None:
    send, receive = side(out, back)
    while turns.recv():
        for _ in range(1 + HANDOFFS):
            receive()
            send()


@contextmanager
def handoffs(side: Callable[..., tuple[Step, Step]], there: Any, back: Any) -> Iterator[Block]:
    """The child is spawned, since a forked one could not use CUDA."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    child = spawn.Process(target=echo, args=(side, back, there, theirs), daemon=True)
    child.start()
    send, receive = side(there, back)

    def trip() -> None:
        send()
        receive()

    def block() -> float:
        ours.send(True)
        trip()  # which wakes the child
        return until_done(trip, HANDOFFS, lambda: None)() / 2

    yield block
    ours.send(False)
    child.join()


def handoff(ctx: accel.Context, torch: Any) -> tuple[str, Medians]:
    ways: dict[str, Any] = {"accel": (channel_side, *(ctx.channel(name, "rw") for name in "ab"))}
    if torch:
        ours, theirs = accel.multiprocessing, torch.multiprocessing.get_context("spawn")
        ways["accel's queue, torch tensors"] = queue_side, ours.Queue(), ours.Queue()
        ways["torch's CUDA IPC"] = queue_side, theirs.SimpleQueue(), theirs.SimpleQueue()
    with ExitStack() as stack:
        blocks = {name: stack.enter_context(handoffs(*way)) for name, way in ways.items()}
        medians = harness.interleave(blocks, PASSES)
    return "a new 1 MiB tensor until another process has it ready (half a round trip)", medians


def upload(ctx: accel.Context, torch: Any) -> tuple[str, Medians]:
    source = ctx.zeros(UPLOAD_BYTES, "uint8", ctx.nearest(GPU))
    blocks = {"accel": until_done(lambda: source.copy(GPU), 4, ctx.synchronize)}
    if torch:
        for name, is_pinned in ("torch, pinned", True), ("torch, pageable", False):
            data = torch.zeros(UPLOAD_BYTES, dtype=torch.uint8, pin_memory=is_pinned)
            step = functools.partial(data.to, "cuda", non_blocking=True)
            blocks[name] = until_done(step, 4, torch.cuda.synchronize)
    medians = harness.interleave(blocks, PASSES)
    rates = (f"{name} {UPLOAD_BYTES / time / 1e9:.1f}" for name, time in medians.items() if time)
    return f"256 MiB; in GB/s: {'; '.join(rates)}", medians


def launch(ctx: accel.Context, torch: Any) -> tuple[str, Medians]:
    ours = ctx.zeros(16, device=GPU)
    blocks = {"accel": until_done(lambda: ours + ours, LAUNCHES, ctx.synchronize)}
    if torch:
        theirs = torch.zeros(16, device="cuda")
        blocks["torch"] = until_done(lambda: theirs + theirs, LAUNCHES, torch.cuda.synchronize)
    return "adding 16 floats, from Python", harness.interleave(blocks, PASSES)


def training(ctx: accel.Context, torch: Any) -> tuple[str, Medians]:
    with Models() as models:
        models.ask("gpu", GPU)
        blocks: dict[str, Block] = {"accel": lambda: models.ask("train", STEPS)[0]}
        if torch:
            blocks["torch"] = until_done(torch_step(torch, "cuda"), STEPS, torch.cuda.synchronize)
        return "a step of the demo's model", harness.interleave(blocks, 1 if QUICK else PASSES)


def main() -> None:
    parts = {part.__name__: part for part in (handoff, upload, launch, training)}
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name not in parts:
        sys.exit(__doc__)
    with accel.open() as ctx:
        ctx.nearest(GPU)  # for the cause, if there is no GPU
        is_simulated = hasattr(ctypes.CDLL("libcuda.so.1"), "cusim_controls")
        if is_simulated and not QUICK:
            sys.exit("the driver is the simulator, whose timings say nothing about a GPU")
        torch = None if is_simulated else harness.peer("torch")
        if torch and not torch.cuda.is_available():
            torch = None
        title, medians = parts[name](ctx, torch)
    if is_simulated or QUICK:
        print(f"{name}: ran, and was not timed")
        return
    harness.report(f"{name}: {title}", medians)
    if not torch:
        sys.exit("  there is no PyTorch with CUDA to compare with")


if __name__ == "__main__":
    main()
