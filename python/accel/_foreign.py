"""The slow paths for other libraries' arrays and dtypes. The extension has the common cases."""

import importlib
import sys
from typing import Any

_PYTHON_TYPES: dict[object, str] = {
    bool: "bool",
    int: "int64",
    float: "float64",
    complex: "complex128",
}
_NARROW_REALS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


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


def simplify(array: Any) -> tuple[object, str | None]:
    """A DLPack capsule or a native buffer with the array's values, and the buffer's dtype."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(array, numpy.ndarray | numpy.generic):
        return _simplify_numpy(numpy.asarray(array))
    if torch and isinstance(array, torch.Tensor):
        return _capsule(array.detach().resolve_conj().resolve_neg().cpu()), None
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
    try:
        return array.__dlpack__(max_version=(1, 1))
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__()
