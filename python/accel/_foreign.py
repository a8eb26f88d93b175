"""The slow paths for other libraries' arrays and dtypes. The extension has the common cases."""

import importlib
import sys
from typing import Any

from accel import _core

_PYTHON_TYPES: dict[object, str] = {
    bool: "bool",
    int: "int64",
    float: "float64",
    complex: "complex128",
}
_NARROW_REALS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
_DL_CUDA = 2
_LEGACY_STREAM = 1


def dtype_name(dtype: Any) -> str:
    """What accel would call a dtype of Python, torch or NumPy."""
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    if (torch := sys.modules.get("torch")) and isinstance(dtype, torch.dtype):
        return str(dtype).removeprefix("torch.")
    if numpy := sys.modules.get("numpy"):
        return str(numpy.dtype(dtype).name)
    raise TypeError(f"{dtype!r} is not a dtype")


def narrow_dtype(name: str) -> Any:
    """NumPy's type for one of the reals that it gets from ml_dtypes."""
    try:
        return getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise TypeError(
            f"NumPy has no {name} without the ml_dtypes package; install that, cast the tensor, "
            "or use torch()"
        ) from None


def is_on_usable_gpu(torch: Any, obj: Any) -> bool:
    """For a tensor or storage of torch's."""
    return bool(obj.is_cuda and not torch.version.hip and _core.gpu_count())


def gpu_of(array: Any) -> str | None:
    """The name of the GPU that an array is on, if it is on one."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        return f"GPU:{array.device.index}" if is_on_usable_gpu(torch, array) else None
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    return f"GPU:{number}" if kind == _DL_CUDA else None


def torch_stream(ordinal: int) -> int:
    """torch's current stream, as DLPack spells it."""
    return int(sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream) or _LEGACY_STREAM


def simplify(array: Any, is_for_gpu: bool) -> tuple[object, str | None]:
    """A DLPack capsule or a native buffer with the array's values, and the buffer's dtype."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(array, numpy.ndarray | numpy.generic):
        return _simplify_numpy(numpy.asarray(array))
    if torch and isinstance(array, torch.Tensor):
        array = array.detach().resolve_conj().resolve_neg()
        if not (is_for_gpu and gpu_of(array)):
            return _capsule(array.cpu()), None
        with torch.cuda.device(array.device):  # it exports only from its current one
            return _capsule(array), None
    if hasattr(array, "__dlpack__"):
        return _capsule(array), None
    if hasattr(array, "__array__"):
        return _simplify_numpy(array.__array__())
    raise TypeError(f"accel cannot hold a value of type {type(array).__name__}")


def _simplify_numpy(array: Any) -> tuple[object, str]:
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    name = array.dtype.name
    return array.view(f"u{array.itemsize}") if name in _NARROW_REALS else array, name


def _capsule(array: Any) -> object:
    stream = {"stream": _LEGACY_STREAM} if gpu_of(array) else {}  # where the import reads it
    try:
        return array.__dlpack__(max_version=(1, 1), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**stream)
