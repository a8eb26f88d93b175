"""The time for each 37 MiB batch of an epoch, from accel's DataLoader and from torch's.

Both have two persistent workers. The consumer does nothing with a batch.
"""

import importlib
import random
import time
from collections.abc import Callable
from typing import Any

from harness import QUICK, Block, interleave, peer, report, skip

BATCH, SIDE, MARGIN = 64, 224, 32
BATCHES, PASSES = (2, 1) if QUICK else (24, 7)


class Images:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    def __len__(self) -> int:
        return BATCH * BATCHES

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._make(), index


def augment(photo: Any) -> Any:
    """A random crop and flip, as normalized floats."""
    top, left = random.randrange(MARGIN), random.randrange(MARGIN)
    crop = photo[:, top : top + SIDE, left : left + SIDE]
    return (crop.flip(2) if random.getrandbits(1) else crop).float().sub_(115).div_(58)


def epochs(kind: Any, dataset: Images) -> Block:
    loader = kind(dataset, BATCH, shuffle=True, num_workers=2, persistent_workers=True)

    def block() -> float:
        start = time.perf_counter()
        delivered = sum(len(labels) for _, labels in loader)
        assert delivered == len(dataset)
        return (time.perf_counter() - start) / BATCHES

    return block


def main() -> None:
    if not (torch := peer("torch")):
        skip("DataLoader", "torch is not installed")
        return
    kinds = {"accel": importlib.import_module("accel.torch"), "torch": torch.utils.data}
    image = torch.rand(3, SIDE, SIDE)
    photo = torch.randint(256, (3, SIDE + MARGIN, SIDE + MARGIN), dtype=torch.uint8)
    for what, dataset, targets in (
        ("does no work", Images(lambda: image), {"torch": 2}),
        ("crops, flips and normalizes", Images(lambda: augment(photo)), None),
    ):
        blocks = {name: epochs(home.DataLoader, dataset) for name, home in kinds.items()}
        title = f"DataLoader, each 37 MiB batch of a dataset that {what}"
        report(title, interleave(blocks, PASSES), targets)


if __name__ == "__main__":
    main()
