"""The demo's training step, from C, beside the same step in PyTorch."""

import itertools
from collections.abc import Callable
from typing import Any

import harness
from models import THREAD_COUNTS, Models, after_a_pause

PIXELS, HIDDEN, CLASSES, BATCH, BATCHES = 784, 256, 10, 128, 64
STEPS, PASSES = (4, 2) if harness.QUICK else (2 * BATCHES, 15)
TARGET = 0.6


def torch_step(torch: Any, device: str = "cpu") -> Callable[[], None]:
    """Calls the functions directly, which is faster than going through modules."""
    functional = torch.nn.functional
    with torch.device(device):
        w1 = (torch.randn(HIDDEN, PIXELS) * (2 / PIXELS) ** 0.5).requires_grad_()
        w2 = (torch.randn(CLASSES, HIDDEN) * (2 / HIDDEN) ** 0.5).requires_grad_()
        b1, b2 = (torch.zeros(length, requires_grad=True) for length in (HIDDEN, CLASSES))
        batches = itertools.cycle(
            [(torch.rand(BATCH, PIXELS), torch.randint(CLASSES, (BATCH,))) for _ in range(BATCHES)]
        )
    adam = torch.optim.Adam([w1, b1, w2, b2], fused=True)

    def step() -> None:
        x, labels = next(batches)
        logits = functional.linear(functional.linear(x, w1, b1).relu_(), w2, b2)
        functional.cross_entropy(logits, labels).backward()
        adam.step()
        adam.zero_grad()

    return step


def compare(models: Models, torch: Any, threads: int) -> None:
    models.ask("threads", threads)
    if torch:
        torch.set_num_threads(threads)
    medians = harness.interleave(
        {
            "accel": after_a_pause(lambda: models.ask("train", STEPS)[0]),
            "torch": after_a_pause(harness.repeated(torch_step(torch), STEPS)) if torch else None,
        },
        PASSES,
    )
    title = f"training: a step of the demo's model, {threads} thread{'s' * (threads > 1)}"
    harness.report(title, medians)
    if medians["accel"] and medians["torch"]:
        share = medians["accel"] / medians["torch"]
        verdict = harness.verdict(share <= TARGET)
        print(f"  accel takes {share:.2f} of torch's time   at most {TARGET}: {verdict}")


def main() -> None:
    torch = harness.peer("torch")
    for threads in THREAD_COUNTS:
        with Models() as models:
            compare(models, torch, threads)


if __name__ == "__main__":
    main()
