"""repr() of a tensor, in time that does not depend on its size."""

import math

from accel._core import DataLossError, Tensor

_MOST_IN_FULL = 1000
_EDGE = 3
_PREFIX = "accel.Tensor("


def describe(tensor: Tensor) -> str:
    try:
        values = _render(tensor, _edge(tensor.shape), 0, 0) if tensor.size else "[]"
    except (ConnectionError, DataLossError) as error:  # only a GPU's elements can be out of reach
        values = f"<{error}>"
    details = f"dtype={tensor.dtype!r}, device={tensor.device!r}"
    if tensor.size == 0 or tensor.size > _MOST_IN_FULL:
        details = f"shape={tensor.shape}, {details}"
    return f"{_PREFIX}{values}, {details})"


def _edge(shape: tuple[int, ...]) -> int:
    """How many items to show at each end of a dimension."""
    for edge in (_MOST_IN_FULL, *range(_EDGE, 0, -1)):
        if math.prod(min(extent, 2 * edge) for extent in shape) <= _MOST_IN_FULL:
            return edge
    return 0


def _render(tensor: Tensor, edge: int, axis: int, offset: int) -> str:
    if axis == tensor.ndim:
        return _number(tensor.as_strided((), (), offset).item(), tensor.dtype)
    extent, stride = tensor.shape[axis], tensor.strides[axis]
    is_cut = extent > 2 * edge
    shown = [*range(edge), *range(extent - edge, extent)] if is_cut else range(extent)
    parts = [_render(tensor, edge, axis + 1, offset + index * stride) for index in shown]
    if is_cut:
        parts.insert(edge, "...")
    gap = " " if axis == tensor.ndim - 1 else "\n" + " " * (len(_PREFIX) + axis + 1)
    return f"[{f',{gap}'.join(parts)}]"


def _number(value: complex, dtype: str) -> str:
    """Without the digits that widening to a Python float adds."""
    if dtype == "complex64":
        return repr(complex(f"{value:.7g}"))
    if isinstance(value, float) and dtype != "float64":
        return repr(float(f"{value:.7g}"))
    return repr(value)
