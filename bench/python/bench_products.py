"""Single products on one thread, beside PyTorch's, on the same memory."""

import os
from typing import Any

import accel
import harness

PASSES = 2 if harness.QUICK else 21
SIDE, POSITIONS = (64, 64) if harness.QUICK else (1024, 1024)

LINEAR = "accel.linear(a, b)", "torch.nn.functional.linear(a, b)"
MATMUL = "accel.matmul(a, b)", "torch.matmul(a, b)"
ATTENTION = (
    "accel.causal_attention(a, b, b)",
    "torch.nn.functional.scaled_dot_product_attention(a, b, b, is_causal=a.size(2) > 1)",
)

CASES = [
    ("matmul", MATMUL, "float32", (SIDE, SIDE), (SIDE, SIDE), 1),
    ("matmul", MATMUL, "float64", (SIDE, SIDE), (SIDE, SIDE), 1),
    ("matmul", MATMUL, "bfloat16", (SIDE, SIDE), (SIDE, SIDE), 1),
    ("linear", LINEAR, "float32", (128, 784), (256, 784), 20),
    ("linear", LINEAR, "float32", (8, SIDE), (32 * SIDE, SIDE), 1),
    ("linear", LINEAR, "bfloat16", (1, SIDE), (64 * SIDE, SIDE), 1),
    ("attention", ATTENTION, "float32", (1, 12, POSITIONS, 64), (1, 12, POSITIONS, 64), 1),
    ("attention", ATTENTION, "float32", (1, 12, 1, 64), (1, 12, POSITIONS, 64), 20),
]


def main() -> None:
    os.environ["ACCEL_THREADS"] = "1"
    torch: Any = harness.peer("torch")
    with accel.open() as context:
        for name, (ours, theirs), dtype, a_shape, b_shape, count in CASES:
            a = context.random_normal(a_shape, dtype=dtype, seed=1)
            b = context.random_normal(b_shape, dtype=dtype, seed=2)
            blocks = {
                "accel": harness.repeated(ours, count, accel=accel, a=a, b=b),
                "torch": torch
                and harness.repeated(theirs, count, torch=torch, a=a.torch(), b=b.torch()),
            }
            title = f"products: {name} of {dtype} {list(a_shape)} and {list(b_shape)}"
            harness.report(title, harness.interleave(blocks, PASSES))


if __name__ == "__main__":
    main()
