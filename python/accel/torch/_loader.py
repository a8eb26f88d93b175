"""torch's DataLoader, handed queues and workers of accel's through its multiprocessing context."""

import contextlib
import copy
import multiprocessing
import os
import queue
from collections.abc import Callable
from multiprocessing.context import BaseContext
from typing import Any, TypeVar

import torch
from torch.utils.data import dataloader

import accel
from accel.multiprocessing import Queue

from . import _inherited
from ._collate import BatchQueue
from ._upload import UploadQueue, gpu_name, upload

T_co = TypeVar("T_co", covariant=True)


class DataLoader(dataloader.DataLoader[T_co]):  # type: ignore[misc]
    """torch.utils.data.DataLoader, with the same arguments and the same batches.

    Workers stack each batch straight into shared memory that is pinned, reused, and on the NUMA
    node of the thread that starts the epoch. A forked worker gives up the accel tensors and
    attached weights that its dataset, collate_fn and worker_init_fn do not lead to.
    """

    _gpu: str | None = None
    _domain: accel.Context | None = None

    def to(self, device: Any) -> "DataLoader[T_co]":
        """Has later epochs' batches arrive on a GPU, "GPU:0" or "cuda:0", and returns the loader.

        They are ready on torch's current stream. The GPU reads them where the workers put them, so
        pin_memory is not needed.
        """
        self._gpu = gpu_name(device)
        # Persistent workers and the domain were made for where batches went before.
        self._iterator = self._domain = None
        return self

    def _get_iterator(self) -> Any:
        if self.num_workers == 0:
            return _LocalIterator(self) if self._gpu else super()._get_iterator()
        self.check_worker_number_rationality()
        workers = _Workers(self)
        # Between epochs too, so that each finds the memory of the last.
        self._domain = workers.batches.context
        stand_in = copy.copy(self)
        stand_in.multiprocessing_context = workers
        # Without an accelerator, torch would warn that the batches are not pinned.
        stand_in.pin_memory = not self._gpu and self.pin_memory and torch.accelerator.is_available()
        return _Iterator(stand_in)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_domain"}


class _Uploading(dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any) -> None:
        self._gpu = loader._gpu
        super().__init__(loader)

    def __next__(self) -> Any:
        batch = super().__next__()
        return upload(batch, self._gpu) if self._gpu else batch


class _LocalIterator(_Uploading, dataloader._SingleProcessDataLoaderIter):  # type: ignore[misc]
    pass


class _Iterator(_Uploading, dataloader._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any) -> None:
        self._consumer = os.getpid()
        super().__init__(loader)

    def _shutdown_workers(self) -> None:
        """Frees unread batches now, since the iterator, or another loader's workers, may stay."""
        # A forked child, such as another loader's worker, can collect its copy of the iterator.
        if getattr(self, "_shutdown", True) or os.getpid() != self._consumer:
            return
        try:
            super()._shutdown_workers()
        finally:
            self._task_info: dict[int, Any] = {}
            self._worker_result_queue.discard()


class _Workers(BaseContext):
    """The three things that torch's iterator asks of a multiprocessing context."""

    def __init__(self, loader: Any) -> None:
        self._base = loader.multiprocessing_context or multiprocessing.get_context()
        self.batches = UploadQueue(loader._gpu, loader._domain) if loader._gpu else BatchQueue()
        self._unclaimed = [self.batches]
        self._needed = None
        if self._base.get_start_method() == "fork":
            roots = (loader.dataset, loader.collate_fn, loader.worker_init_fn)
            self._needed = _inherited.find_needed(roots)

    def Queue(self, maxsize: int = 0) -> Any:
        """The first is for the batches, and the others for each worker's indices."""
        return self._unclaimed.pop() if self._unclaimed else Queue(maxsize)

    def Event(self) -> Any:
        return _Flag()

    def Process(self, *, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
        return self._base.Process(target=_work, args=(self.batches, self._needed, target, args))


def _work(
    batches: BatchQueue, needed: set[int] | None, loop: Callable[..., None], args: tuple[Any, ...]
) -> None:
    if needed is not None:
        _inherited.give_up_all_but(needed)
    batches.collate_here()
    loop(*args)


class _Flag:
    """In place of an Event, whose lock a worker could be killed with, and leave held for ever."""

    def __init__(self) -> None:
        self._marks: Queue[None] = Queue(1)

    def set(self) -> None:
        with contextlib.suppress(queue.Full):
            self._marks.put_nowait(None)

    def is_set(self) -> bool:
        return self._marks.full()
