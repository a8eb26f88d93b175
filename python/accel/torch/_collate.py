"""A worker's batches: stacked straight into the domain, and sent from there without a copy."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import collate

import accel
from accel.multiprocessing import Queue
from accel.multiprocessing._arrays import is_dense
from accel.multiprocessing._message import Packer
from accel.multiprocessing._queues import discard


class BatchQueue(Queue[Any]):
    """Carries batches to the process that creates it, in memory of the node that that runs on."""

    is_for_upload = False

    def __init__(self) -> None:
        super().__init__()
        self._device = self.context.host

    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        """A batch that cannot be sent is reported as one that could not be made."""
        try:
            super().put(obj, block, timeout)
        except Exception:
            position, _ = obj
            error = ExceptionWrapper(where="while a DataLoader worker was sending a batch")
            super().put((position, error), block, timeout)

    def _packer(self) -> Packer:
        packer = _BatchPacker(self.context, self._device)
        packer.rebuild = _rebuild_for_upload if self.is_for_upload else _rebuild
        return packer

    def discard(self) -> None:
        """Frees the batches that nobody has got."""
        discard(self._channel, self._backlog)

    def collate_here(self) -> None:
        """Makes default_collate() in this process stack into the queue's domain, whoever calls it.

        A way of collating tensors that the user has registered stays.
        """
        if collate.default_collate_fn_map.get(torch.Tensor) is collate.collate_tensor_fn:
            stack = functools.partial(_stack, self.context, self._device)
            collate.default_collate_fn_map[torch.Tensor] = stack


def _stack(context: accel.Context, device: str, batch: Any, *, collate_fn_map: Any = None) -> Any:
    first = batch[0]
    if first.is_nested or first.layout is not torch.strided:
        return collate.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)  # for its error
    if (
        type(first) is not torch.Tensor
        or not first.is_cpu
        or first.is_quantized
        or not first.nbytes
    ):
        return torch.stack(batch)
    # Aliased, as torch's own batches are: the worker's loop still has the batch when it sends it,
    # and a value would have to be copied for that.
    block = context.empty((len(batch) * first.nbytes,), "uint8", device=device, aliased=True)
    out = block.torch().view(first.dtype).view(len(batch), *first.shape).detach()
    out.untyped_storage()._accel_block = block
    return torch.stack(batch, 0, out=out)


class _BatchPacker(Packer):
    rebuild: Callable[..., Any]

    def reducer_override(self, obj: Any) -> Any:
        if is_dense(torch, obj) and not obj.requires_grad:
            storage = obj.untyped_storage()
            block = getattr(storage, "_accel_block", None)
            # share_memory_() moves a storage's data elsewhere.
            if block is not None and not storage.is_shared():
                layout = (obj.shape, obj.stride(), obj.storage_offset())
                return self.rebuild, (self.enclose(block.share()), obj.dtype, *layout)
        return super().reducer_override(obj)


def _rebuild(block: accel.Tensor, dtype: Any, shape: Any, strides: Any, offset: int) -> Any:
    storage = block.torch().untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, strides)


def _rebuild_for_upload(block: accel.Tensor, *layout: Any) -> Any:
    tensor = _rebuild(block, *layout)
    tensor.untyped_storage()._accel_source = block
    return tensor
