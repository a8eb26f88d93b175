"""Turning any picklable object into something that a channel carries, and back.

A message is one of:
- bytes: the pickle of an object without arrays;
- a Tensor: a plain torch tensor on its own, which needs no pickle;
- a list: a pickle, and then the tensors that it refers to as its out-of-band buffers.

NumPy and torch are looked for in sys.modules, since only a process that has imported them can have
their objects.
"""

import io
import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeAlias

import accel
from accel._core import _note_copy
from accel._foreign import gpu_of

from . import _arrays

Message: TypeAlias = bytes | accel.Tensor | list[Any]

_MAX_TENSORS = (1 << 20) - 1  # a variant's items, less the pickle
_REGISTERED: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]

# Pickled in place of each tensor. Loading puts the next of the message's tensors there.
_PLACEHOLDER = pickle.PickleBuffer(bytearray())


def _stays_in_band(buffer: pickle.PickleBuffer) -> bool:
    return buffer is not _PLACEHOLDER


class Packer(pickle.Pickler):
    """Makes one message, with copies of the object's arrays on `device`, or on their own GPUs."""

    def __init__(self, context: accel.Context, device: str | None = None) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, 5, buffer_callback=_stays_in_band)
        self.context = context
        self.device = device
        self.may_lend_descriptors = False
        self._tensors: list[accel.Tensor] = []

    def pack(self, obj: object) -> Message:
        self.dump(obj)
        pickled = self._file.getvalue()
        return [pickled, *self._tensors] if self._tensors else pickled

    def enclose(self, tensor: accel.Tensor) -> pickle.PickleBuffer:
        """Takes the tensor, and returns what a reduction passes as its first argument to get it."""
        self._tensors.append(tensor)
        return _PLACEHOLDER

    def enclose_copy(self, source: object) -> pickle.PickleBuffer:
        device = None if gpu_of(source) else self.device
        return self.enclose(_note_copy(self.context.tensor(source, device=device), "queue"))

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        torch = sys.modules.get("torch")
        has_room = len(self._tensors) < _MAX_TENSORS
        if torch and _arrays.is_private(torch, obj):
            # Not torch's registered way, which would move it to shared memory of torch's own.
            return _arrays.reduce_torch(self, torch, obj) if has_room else NotImplemented
        if kind is accel.Tensor and has_room:
            return _arrays.rebuild_accel, (self.enclose_copy(obj),)
        numpy = sys.modules.get("numpy")
        if numpy and kind is numpy.ndarray and has_room:
            return _arrays.reduce_numpy(self, numpy, obj)
        if registered := _REGISTERED.get(kind):
            self.may_lend_descriptors = True
            return registered(obj)
        return NotImplemented


def unpack(message: Message) -> Any:
    if isinstance(message, accel.Tensor):
        return message.torch()
    if isinstance(message, bytes):
        return pickle.loads(message)
    return pickle.loads(message[0], buffers=message[1:])
