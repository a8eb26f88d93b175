"""What a forked worker gives up of its parent's tensors.

It would otherwise hold each for as long as it runs, and with them the version of every variable
that the parent was using at the time.
"""

from collections.abc import Iterable
from typing import Any

import torch

from accel import _core

from ._reach import reachable_ids
from ._weights import attached_tensors


def find_needed(roots: Iterable[object]) -> set[int]:
    """In the parent: the ids of those of its tensors that the roots lead to."""
    held: list[Any] = [*_core._live_tensors(), *attached_tensors()]
    return set(map(id, held)) & reachable_ids(roots) if held else set()


def give_up_all_but(needed: set[int]) -> None:
    """In the worker. Using what it gave up is an error, and never a read of freed memory."""
    for weight in attached_tensors():
        # A fork's child cannot make even an empty CUDA tensor.
        if id(weight) not in needed:
            weight.data = torch.empty(0, dtype=weight.dtype, device="cpu")
    for tensor in _core._live_tensors():
        if id(tensor) not in needed:
            tensor._abandon()
