"""What Tensor.debug_info() returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Holder:
    """Something that holds the storage, or holds a variant or view that does."""

    kind: Literal[
        "member",
        "channel",
        "variable",
        "variant",
        "view",
        "export",
        "service",
        "replica",
        "group",
        "unknown",
    ]
    name: str
    """A member's address space, an object's name or the first key in a dict; else ""."""
    depth: int
    """0 if it holds the storage itself; else 1 more than what it holds."""
    references: int
    index: int
    """The first position in a variant; else -1."""
    pid: int
    """A member's, in its own pid namespace; else 0."""
    handles: int
    """If the member is the tensor's own context, how many handles it has; else 0."""
    held_id: int
    own_id: int
    """The storage id of a variant or view, which is the held_id of its own holders; else 0."""


@dataclass(frozen=True)
class DebugInfo:
    """How a tensor lies in memory, and who holds it. str() gives it in lines for a person."""

    dtype: str
    device: str
    device_shape: tuple[int, ...]
    """Fully padded, with the slowest dimension first."""
    axes: tuple[int, ...]
    """The tensor's axis for each of those dimensions."""
    layout: Literal["dense", "padded", "strided"]
    state: Literal["ready", "pending", "lost"]
    storage_id: int
    logical_bytes: int
    reserved_bytes: int
    padding_bytes: int
    nodes: Mapping[int, int]
    """How many of the reserved bytes are on each NUMA node."""
    page_size: int
    pin_state: Literal["unlocked", "locked", "pinned"]
    holders: tuple[Holder, ...]
    """Each variant and view is followed by its own."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip("\n")


def build(fields: dict[str, Any]) -> DebugInfo:
    fields["nodes"] = dict(fields["nodes"])
    fields["holders"] = tuple(Holder(*holder) for holder in fields["holders"])
    return DebugInfo(**fields)
