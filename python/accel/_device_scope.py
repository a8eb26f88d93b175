"""Saying where a thread's ops run."""

import contextlib
from collections.abc import Iterator

from accel import _core
from accel._device_name import DeviceName


@contextlib.contextmanager
def device(name: str | DeviceName | None, *, timeout: float | None = None) -> Iterator[None]:
    """Run this thread's ops on a device, or in another task, and create tensors there.

        with accel.device("/task:1/device:GPU:0"):
            y = accel.relu(x @ w)

    An inner scope overrides only the fields that it names, and None sets them all aside. A GPU's
    UUID names a type and an id. timeout is how many seconds to wait for each op in another task.
    It also works as a decorator.
    """
    scope = _core._DeviceScope(name, timeout)
    try:
        yield
    finally:
        scope.end()
