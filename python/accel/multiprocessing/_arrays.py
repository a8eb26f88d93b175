"""How NumPy's and torch's objects are taken apart for a message, and put together again.

Each reduce_* returns what __reduce__ would, or NotImplemented to leave the object to its own.
"""

import functools
from typing import TYPE_CHECKING, Any

import accel
from accel._core import _note_copy
from accel._foreign import is_on_usable_gpu

if TYPE_CHECKING:
    from ._message import Packer

_MAX_RANK = 16
_DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128"),
)


def rebuild_accel(tensor: accel.Tensor) -> accel.Tensor:
    return tensor


def reduce_numpy(packer: "Packer", numpy: Any, array: Any) -> Any:
    """As bytes, so that dates, strings and records travel like numbers."""
    if array.dtype.hasobject or array.nbytes == 0:
        return NotImplemented
    order = "F" if array.flags.fnc else "C"
    block = packer.context.empty((array.nbytes,), "uint8", device=packer.device)
    numpy.copyto(rebuild_numpy(block, array.shape, array.dtype, order), array)
    return rebuild_numpy, (
        packer.enclose(_note_copy(block, "queue")),
        array.shape,
        array.dtype,
        order,
    )


def rebuild_numpy(block: accel.Tensor, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
    data = block.numpy(writable=True)
    return type(data)(shape, dtype, data, order=order)


@functools.cache
def _dtypes(torch: Any) -> frozenset[Any]:
    return frozenset(getattr(torch, name) for name in _DTYPE_NAMES if hasattr(torch, name))


def is_dense(torch: Any, tensor: Any) -> bool:
    """Whether a tensor's elements, with their dtype and shape, are all that there is to it."""
    return (
        type(tensor) is torch.Tensor
        and tensor.layout is torch.strided
        and tensor.dtype in _dtypes(torch)
        and tensor.ndim <= _MAX_RANK
        and not (tensor.is_nested or tensor.is_conj() or tensor.is_neg() or tensor.__dict__)
    )


def is_plain(torch: Any, obj: Any) -> bool:
    """Whether an accel tensor with the same elements is all that the receiver needs."""
    return bool(
        is_dense(torch, obj)
        and obj.is_contiguous()
        and not obj.requires_grad
        and (not obj.untyped_storage().is_shared() if obj.is_cpu else is_on_usable_gpu(torch, obj))
    )


def is_private(torch: Any, obj: Any) -> bool:
    """Whether it is a tensor or storage on a GPU, or in host memory that torch does not share."""
    if isinstance(obj, torch.Tensor):
        # Other kinds reduce to plain tensors and storages, which are then asked about in turn.
        if obj.is_cpu:
            return not (is_dense(torch, obj) and obj.is_shared())
        return is_on_usable_gpu(torch, obj)
    if type(obj) is not torch.UntypedStorage:
        return False
    return not obj.is_shared() if obj.device.type == "cpu" else is_on_usable_gpu(torch, obj)


def reduce_torch(packer: "Packer", torch: Any, obj: Any) -> Any:
    if type(obj) is torch.UntypedStorage:
        as_bytes = torch.empty(0, dtype=torch.uint8, device=obj.device).set_(obj)
        return rebuild_storage, (packer.enclose_copy(as_bytes),)
    if obj.requires_grad and not obj.is_leaf:
        raise RuntimeError(
            "a tensor's autograd history cannot go to another process: put tensor.detach()"
        )
    if not is_dense(torch, obj):
        return _with_typed_storages(torch, obj.__reduce_ex__(5))
    elements, order = _in_memory_order(obj.detach() if obj.requires_grad else obj)
    return rebuild_torch, (packer.enclose_copy(elements), order, obj.requires_grad)


def _with_typed_storages(torch: Any, part: Any) -> Any:
    """A tensor of one of the newer dtypes reduces to an untyped storage, but needs a typed one."""
    if type(part) is tuple:
        return tuple(_with_typed_storages(torch, item) for item in part)
    if type(part) is torch.UntypedStorage:
        return torch.TypedStorage(wrap_storage=part, dtype=torch.uint8, _internal=True)
    return part


def _in_memory_order(tensor: Any) -> tuple[Any, list[int] | None]:
    """For a layout such as channels_last: a row-major view, and the permutation that undoes it."""
    if not tensor.is_contiguous():
        order = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        if (permuted := tensor.permute(order)).is_contiguous():
            return permuted, [order.index(axis) for axis in range(tensor.ndim)]
    return tensor, None


def rebuild_torch(elements: accel.Tensor, order: list[int] | None, requires_grad: bool) -> Any:
    tensor = elements.torch()
    if order:
        tensor = tensor.permute(order).detach()
    return tensor.requires_grad_() if requires_grad else tensor


def rebuild_storage(block: accel.Tensor) -> Any:
    return block.torch().untyped_storage()
