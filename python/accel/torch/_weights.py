"""A module's parameters and buffers in a variable, as a dict by their dotted names."""

import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.parameter import is_lazy

import accel
from accel._foreign import gpu_of

_HEAD_BYTES = 4096

_attached: "weakref.WeakSet[torch.nn.Module]" = weakref.WeakSet()


@dataclass(frozen=True)
class _Slot:
    """A place where a module keeps a parameter or buffer. Tied weights have one each."""

    name: str
    owner: torch.nn.Module
    attribute: str
    tensor: torch.Tensor

    @property
    def is_parameter(self) -> bool:
        return self.attribute in self.owner._parameters

    @property
    def is_saved(self) -> bool:
        """Whether state_dict() has it, and so a checkpoint."""
        return self.attribute not in getattr(self.owner, "_non_persistent_buffers_set", ())

    @property
    def is_renormalized(self) -> bool:
        """Whether a forward pass writes it even in eval mode."""
        is_table = isinstance(self.owner, torch.nn.Embedding | torch.nn.EmbeddingBag)
        return is_table and self.owner.max_norm is not None


@dataclass(frozen=True)
class _Change:
    """The tensor object that a slot is to hold, and that object's new values."""

    slot: _Slot
    target: torch.Tensor
    values: torch.Tensor

    def apply(self) -> None:
        self.target.requires_grad = False
        self.target.grad = None
        self.target.data = self.values
        if self.target is not self.slot.tensor:
            setattr(self.slot.owner, self.slot.attribute, self.target)


def _slots(module: torch.nn.Module) -> list[_Slot]:
    return [
        _Slot(f"{path}.{attribute}" if path else attribute, owner, attribute, tensor)
        for path, owner in module.named_modules(remove_duplicate=False)
        for attribute, tensor in (*owner._parameters.items(), *owner._buffers.items())
        if tensor is not None
    ]


def attached_tensors() -> Iterator[torch.Tensor]:
    """The parameters and buffers of this process's attached modules."""
    for module in list(_attached):
        yield from (slot.tensor for slot in _slots(module))


def _check_arguments(module: object, variable: object) -> None:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if not isinstance(variable, accel.Variable):
        raise TypeError(f"variable must be an accel.Variable, not {type(variable).__name__}")


def publish(module: torch.nn.Module, variable: accel.Variable, device: str | None = None) -> int:
    """Assigns a copy of the module's parameters and buffers to the variable; returns its version.

    They go to `device`, such as "GPU:0", or by default each stays on the host or on its GPU.
    Tied weights are stored once, and a tensor that has not changed keeps the memory that it has in
    the current version. A failure, such as MemoryError, leaves that version in place.
    """
    _check_arguments(module, variable)
    current = variable.read() if variable.assigned else None
    previous = current if isinstance(current, dict) else {}
    stored: dict[int, accel.Tensor] = {}
    slots = _slots(module)
    for slot in slots:
        if id(slot.tensor) not in stored:
            place = device or gpu_of(slot.tensor)
            stored[id(slot.tensor)] = _store(slot, previous.get(slot.name), variable.context, place)
    weights = {slot.name: stored[id(slot.tensor)] for slot in slots}
    # A plain assign would not tell which version is this one, when another writer races.
    while not variable.compare_assign(version := variable.version, weights):
        pass
    return version + 1


def _store(
    slot: _Slot, previous: object, context: accel.Context, device: str | None
) -> accel.Tensor:
    if is_lazy(slot.tensor) or slot.tensor.is_meta:
        raise ValueError(f"{slot.name} has no values yet")
    if slot.tensor.layout is not torch.strided or slot.tensor.is_quantized:
        raise TypeError(f"{slot.name} is sparse or quantized, and accel holds only dense tensors")
    values = slot.tensor.detach().resolve_conj().resolve_neg()
    if isinstance(previous, accel.Tensor) and _is_at(previous, device):
        stored = previous.torch(writable=False)
        if _same_bits(stored, values.to(stored.device)):
            return previous
    return context.tensor(values, device=device)


def _is_at(tensor: accel.Tensor, device: str | None) -> bool:
    return tensor.device == device if device else tensor.device.startswith("CPU")


def _same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Bits, since as numbers NaN differs from itself and -0.0 does not differ from 0.0."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    a, b = (t.contiguous().as_strided((t.numel(),), (1,)).view(torch.uint8) for t in (a, b))
    # What has changed at all has usually changed throughout.
    if not torch.equal(a[:_HEAD_BYTES], b[:_HEAD_BYTES]):
        return False
    if len(a) and not any(n % 8 for n in (len(a), a.storage_offset(), b.storage_offset())):
        a, b = a.view(torch.int64), b.view(torch.int64)
    return bool(torch.equal(a, b))


class Attachment:
    """A module that runs on one version of a variable's weights. attach() makes it."""

    module: torch.nn.Module
    variable: accel.Variable
    version: int

    def __init__(
        self, module: torch.nn.Module, variable: accel.Variable, *, copy_buffers: bool = False
    ) -> None:
        self.module = module
        self.variable = variable
        self.version = 0
        self._copy_buffers = copy_buffers
        self._load()
        module.eval()
        _attached.add(module)

    def refresh(self) -> int:
        """Moves the module to the newest version, and returns the version that it is on.

        Call it between requests: it must not overlap with a forward pass in another thread. If the
        newest version does not fit the module, it raises as attach() does and changes nothing.
        """
        if self.variable.version != self.version:
            self._load()
        return self.version

    def __repr__(self) -> str:
        return f"<accel.torch.Attachment {self.variable.name!r}, version {self.version}>"

    def _load(self) -> None:
        weights, version = self.variable.read(with_version=True)
        if not isinstance(weights, dict):
            raise TypeError(f"the variable holds a {type(weights).__name__}, not a dict of weights")
        # A tensor made in inference mode could never again be used outside it.
        with torch.inference_mode(False):
            changes = self._plan(weights)
            try:
                self._move(changes, version)
            except BaseException:
                self._move(changes, version)  # after Ctrl-C, say, which must not leave a mixture
                raise

    def _move(self, changes: list[_Change], version: int) -> None:
        """Safe to repeat."""
        for change in changes:
            change.apply()
        self.version = version

    def _plan(self, weights: Mapping[str, Any]) -> list[_Change]:
        ties: dict[int, list[_Slot]] = {}
        for slot in _slots(self.module):
            ties.setdefault(id(slot.tensor), []).append(slot)
        # Hugging Face checkpoints may name weights as the model's base does.
        prefix = f"{getattr(self.module, 'base_model_prefix', '')}."
        changes: list[_Change] = []
        for tied in ties.values():
            views = [_find(weights, slot, prefix) for slot in tied]
            changes += self._plan_tied(tied, views)
        return changes

    def _plan_tied(self, tied: list[_Slot], views: list[Any]) -> Iterator[_Change]:
        """The slots stay tied unless they were stored apart. A checkpoint names only one."""
        first = next((view for view in views if view is not None), None)
        if first is None:
            if tied[0].is_saved or tied[0].tensor.is_meta:
                raise KeyError(f"the variable has no tensor named {tied[0].name}")
            return
        targets: dict[int, torch.Tensor] = {}  # by the address of their values
        is_written = any(
            s.is_renormalized or (self._copy_buffers and not s.is_parameter) for s in tied
        )
        for slot, own in zip(tied, views, strict=True):
            view = first if own is None else own
            values = view.clone() if is_written else view
            if view.data_ptr() not in targets:
                can_stay = not targets and _takes_new_data(slot.tensor)
                targets[view.data_ptr()] = slot.tensor if can_stay else _new_target(slot, values)
            yield _Change(slot, targets[view.data_ptr()], values)


def attach(
    module: torch.nn.Module, variable: accel.Variable, *, copy_buffers: bool = False
) -> Attachment:
    """Makes the module run on the variable's shared weights, and frees its own.

    The module may have been built on the meta device, and ends up where the weights are. It is put
    in eval mode with requires_grad off, because the weights are read-only: a write to them faults
    on the host, and on a GPU reaches every process. With copy_buffers, its buffers are private
    copies, for a module that writes them as it runs.

    Raises KeyError if a tensor is missing and ValueError if one has another shape or dtype, and
    then leaves the module as it was.
    """
    _check_arguments(module, variable)
    return Attachment(module, variable, copy_buffers=copy_buffers)


def _view_for_any_stream(stored: accel.Tensor) -> Any:
    """On a GPU, dropping it waits for all of this process's kernels there."""
    if not gpu_of(stored):
        return stored.torch(writable=False)
    stored.wait()
    return torch.from_dlpack(stored._dlpack_for_reading())


def _find(weights: Mapping[str, Any], slot: _Slot, prefix: str) -> Any:
    """A read-only view of the slot's stored tensor, or None if there is none."""
    names = (slot.name, slot.name.removeprefix(prefix), prefix + slot.name)
    stored = next((weights[name] for name in names if name in weights), None)
    if not isinstance(stored, accel.Tensor):
        return None
    view, own = _view_for_any_stream(stored), slot.tensor
    # A buffer that is never saved is usually a cache, which grows with use.
    has_fixed_shape = slot.is_saved and not is_lazy(own)
    if view.dtype != own.dtype or (has_fixed_shape and view.shape != own.shape):
        shape = tuple(own.shape) if has_fixed_shape else ""
        raise ValueError(
            f"{slot.name} is {view.dtype}{tuple(view.shape)} in the variable, "
            f"and {own.dtype}{shape} in the module"
        )
    return view


def _takes_new_data(tensor: torch.Tensor) -> bool:
    """Whether the object can stay, so that whatever else refers to it moves on with the module."""
    has_memory = tensor.is_cpu or tensor.is_cuda
    return not is_lazy(tensor) and has_memory and tensor.is_leaf and not tensor.is_inference()


def _new_target(slot: _Slot, values: torch.Tensor) -> torch.Tensor:
    target = torch.nn.Parameter(values, False) if slot.is_parameter else values.detach()
    vars(target).update(vars(slot.tensor))
    return target
