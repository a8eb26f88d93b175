"""What the profiler costs while it runs: the same work with it, and without."""

import itertools
import tempfile
from collections.abc import Callable

import accel
import harness
from models import THREAD_COUNTS, Models

PIXELS, HIDDEN, CLASSES, BATCH, BATCHES = 784, 256, 10, 128, 64
STEPS, CALLS, PASSES = (4, 100, 2) if harness.QUICK else (BATCHES, 10_000, 31)
TARGET = 0.10


def report(title: str, medians: dict[str, float | None], has_target: bool) -> None:
    off, on = medians["off"], medians["on"]
    assert off
    assert on
    harness.record(f"profile: {title}", medians)
    line = f"  off {harness.format_seconds(off)}, on {harness.format_seconds(on)}"
    if has_target:
        slowdown = on / off - 1
        line += f": {slowdown:+.1%}   target under {TARGET:.0%}: "
        line += harness.verdict(slowdown < TARGET)
    print(f"profile: {title}\n{line}", flush=True)


def from_c(threads: int) -> None:
    """Each block has a new profile with a folder, as ACCEL_PROFILE gives, and so starts cold."""
    with tempfile.TemporaryDirectory() as folder, Models() as models:
        models.ask("threads", threads)

        def plain() -> float:
            return models.ask("train", STEPS)[0]

        def profiled() -> float:
            models.ask("profile", folder)
            models.ask("train", 1)  # which creates the files
            seconds = plain()
            models.ask("profile")
            return seconds

        medians = harness.interleave({"off": plain, "on": profiled}, PASSES)
    report(f"the demo's training step, {threads} thread{'s' * (threads > 1)}", medians, True)


def training_step(ctx: accel.Context) -> Callable[[], None]:
    shapes = [(HIDDEN, PIXELS), (HIDDEN,), (CLASSES, HIDDEN), (CLASSES,)]
    w1, b1, w2, b2 = model = [ctx.random_normal(shape) * 0.05 for shape in shapes]
    labels = [accel.cast(ctx.random_uniform(BATCH) * CLASSES, "int64") for _ in range(BATCHES)]
    batches = itertools.cycle([(ctx.random_uniform((BATCH, PIXELS)), y) for y in labels])
    adam = accel.AdamW(model)

    def step() -> None:
        x, y = next(batches)
        with accel.Tape() as tape:
            tape.watch(model)
            logits = accel.linear(accel.relu(accel.linear(x, w1, b1)), w2, b2)
            loss = accel.cross_entropy(logits, y).mean()
        adam.step(tape.gradient(loss, model))

    return step


def from_python(title: str, plain: harness.Block, has_target: bool = False) -> None:
    def profiled() -> float:
        with accel.profile():
            return plain()

    report(title, harness.interleave({"off": plain, "on": profiled}, PASSES), has_target)


def main() -> None:
    for threads in THREAD_COUNTS:
        from_c(threads)
    with accel.open() as ctx, ctx.channel("c", "rw") as channel:
        names = {"x": ctx.zeros(4), "c": channel}
        step = harness.repeated(training_step(ctx), STEPS)
        from_python("the same from Python, on the default threads", step, has_target=True)
        from_python("x + x from Python", harness.repeated("x + x", CALLS, **names))
        handoff = harness.repeated("c.send(x); c.recv()", CALLS, **names)
        from_python("a send and a receive from Python", handoff)


if __name__ == "__main__":
    main()
