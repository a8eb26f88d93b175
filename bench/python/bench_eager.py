"""What the smallest ops cost from Python, where dispatch is all the cost there is."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import accel
from harness import QUICK, Block, interleave, peer, repeated, report

PASSES = 5 if QUICK else 201

ADD = "a + b"
GRADIENT = """
with accel.Tape() as tape:
    tape.watch(x)
    y = x * x
tape.gradient(y, x)
"""
IDENTITY = """
with accel.Tape() as tape:
    tape.watch(x)
    accel.identity(x)
"""


@contextlib.contextmanager
def tensorflow_blocks() -> Iterator[Callable[[str], Block | None]]:
    """TensorFlow has an environment of its own, so another process times its blocks, in turn."""
    python = os.environ.get("TENSORFLOW_PYTHON")
    if not python:
        yield lambda case: None
        return
    command = [python, str(Path(__file__).with_name("tensorflow_peer.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tf:

        def time_block(case: str) -> float:
            assert tf.stdin
            assert tf.stdout
            print(case, file=tf.stdin, flush=True)
            return float(tf.stdout.readline())

        yield lambda case: lambda: time_block(case)


def beside_torch(ctx: accel.Context) -> None:
    torch = peer("torch")
    blocks: dict[str, Block | None] = {
        "accel": repeated(ADD, 10_000, a=ctx.tensor([1.0, 2.0]), b=ctx.tensor([3.0, 4.0])),
        "torch": torch
        and repeated(ADD, 2000, a=torch.tensor([1.0, 2.0]), b=torch.tensor([3.0, 4.0])),
    }
    report("eager: a + b, of two float32 elements", interleave(blocks, PASSES), {"torch": 5})

    blocks = {
        "accel": repeated(GRADIENT, 2000, accel=accel, x=ctx.tensor(3.0)),
        "torch": torch
        and repeated(
            "grad(x * x, x)", 100, grad=torch.autograd.grad, x=torch.tensor(3.0, requires_grad=True)
        ),
    }
    report("eager: the gradient of x * x, tape included", interleave(blocks, PASSES), {"torch": 15})


def beside_tensorflow(ctx: accel.Context) -> None:
    with tensorflow_blocks() as tensorflow:
        blocks = {
            "accel": repeated("ctx.tensor(3.0)", 10_000, ctx=ctx),
            "tensorflow": tensorflow("constant"),
        }
        report("eager: a scalar constant", interleave(blocks, PASSES), {"tensorflow": 5})

        blocks = {
            "accel": repeated(IDENTITY, 2000, accel=accel, x=ctx.tensor([1.0, 2.0])),
            "tensorflow": tensorflow("identity"),
        }
        report("eager: an identity under a new tape", interleave(blocks, PASSES), {"tensorflow": 5})


def main() -> None:
    # The peer's process inherits this, so that all are timed on one core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with accel.open() as ctx:
        beside_torch(ctx)
        beside_tensorflow(ctx)


if __name__ == "__main__":
    main()
