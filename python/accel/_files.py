"""Saving tensors, whoever's they are."""

import contextlib
import itertools
import os
from collections.abc import Mapping

from accel import _core
from accel._core import Tensor
from accel._device_scope import device


def save(
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes],
    tensors: object,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a dict of tensors or arrays as safetensors, or one alone to a path ending in .npy.

    Whatever fails or dies, the path has the old file or the whole new one.
    """
    if os.fsdecode(path).endswith(".npy"):
        if isinstance(tensors, Mapping) or metadata:
            raise TypeError("a .npy file holds one tensor, and no names or metadata")
        names, values = (), (tensors,)
    elif isinstance(tensors, Mapping):
        names, values = tuple(tensors), tuple(tensors.values())
    else:
        raise TypeError(f"a safetensors file holds a dict, not a {type(tensors).__name__}")

    with contextlib.ExitStack() as stack:
        ready = tuple(value for value in values if isinstance(value, Tensor))
        if len(ready) < len(values) or not ready:
            # The library saves from a domain, so others' arrays pass through one of their own.
            stack.enter_context(device(None))
            ctx = stack.enter_context(_core.open(pinning="off"))
            copies = (ctx.tensor(value, device=ctx.device) for value in values)
            ready = tuple(_core._note_copy(c, "foreign array") for c in copies) or (ctx.empty(0),)
        texts = itertools.chain.from_iterable((metadata or {}).items())
        _core._save(path, ready, names, tuple(texts))
