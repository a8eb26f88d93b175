"""Delivering a loader's batches on a GPU, straight from where its workers stacked them."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import accel
from accel.multiprocessing._arrays import is_dense

from ._collate import BatchQueue


def gpu_name(device: Any) -> str:
    """accel's name for "GPU:1", "cuda:1", "cuda" or such a torch.device."""
    if isinstance(device, str) and device.startswith("GPU:"):
        return device
    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"device must be a GPU, not {device}")
    return f"GPU:{torch.cuda.current_device() if device.index is None else device.index}"


class UploadQueue(BatchQueue):
    """In a domain of its own, since uploads register its memory with CUDA. torch takes such memory
    for pinned, but would not keep it alive for a non-blocking copy of its own."""

    is_for_upload = True

    def __init__(self, gpu: str, domain: accel.Context | None) -> None:
        self.context = domain or accel.open()
        super().__init__()
        self._device = self.context.nearest(gpu)

    def _find_context(self) -> accel.Context:
        return self.context


def upload(batch: Any, gpu: str) -> Any:
    """The batch with each tensor in its lists, tuples and dicts on the GPU."""
    target = torch.device("cuda", int(gpu.removeprefix("GPU:")))
    storages: dict[int, Any] = {}

    def move(tensor: Any) -> Any:
        is_whole = is_dense(torch, tensor) and not tensor.requires_grad
        block = getattr(tensor.untyped_storage(), "_accel_source", None) if is_whole else None
        if block is None:
            return tensor.to(target)
        if id(block) not in storages:
            storages[id(block)] = block.copy(gpu).torch().untyped_storage()
        layout = (tensor.storage_offset(), tensor.shape, tensor.stride())
        return torch.empty(0, dtype=tensor.dtype, device=target).set_(storages[id(block)], *layout)

    return tree_map_only(torch.Tensor, move, batch)
