"""The types of the part of accel._core that places ops. Only type checkers see this module."""

from collections.abc import Callable
from typing import Any, Literal, final

from typing_extensions import Self

from accel._core import Tensor, _Device, _DType, _Resource

__all__ = [
    "OpServer",
    "_DeviceScope",
    "_canonicalize_device_name",
    "_compare_device_names",
    "_merge_device_names",
    "_parse_device_name",
    "_rewrite_device_name",
    "_run_timed",
    "_save_for_backward",
    "_split_device_name",
    "_tensor_beside",
    "_to_host",
    "device_scope_name",
]

@final
class OpServer(_Resource):
    @property
    def completed(self) -> int: ...

@final
class _DeviceScope:
    def __new__(cls, name: _Device | None, timeout: float | None, /) -> Self: ...
    def end(self) -> None: ...

def device_scope_name() -> str: ...
def _parse_device_name(
    name: str, is_local: bool, /
) -> tuple[str | None, int | None, int | None, str | None, int | None]: ...
def _compare_device_names(
    relation: Literal["matches", "compatible", "same", "different"], a: str, b: str, /
) -> bool: ...
def _rewrite_device_name(
    rule: Literal["normalize", "address_space", "host"], name: str, /
) -> str: ...
def _canonicalize_device_name(name: str, base: str, /) -> str: ...
def _merge_device_names(first: str, second: str, mode: str, /) -> str: ...
def _split_device_name(name: str, /) -> tuple[str, str]: ...
def _to_host(tensor: Tensor, /) -> Tensor: ...
def _tensor_beside(neighbour: Tensor, value: object, dtype: _DType, /) -> Tensor: ...
def _save_for_backward(tensor: Tensor, /) -> Tensor: ...
def _run_timed(
    op: str,
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    /,
) -> Any: ...
