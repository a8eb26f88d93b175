"""Pickles of handles name what to open again. Those of tensors hold the values."""

import functools
import os
import select
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from accel import _core
from accel._core import Channel, Context, Tensor, Variable

_Opener = Callable[..., Context | Channel]
_Reduced = tuple[Callable[..., object], tuple[object, ...]]

_POLL_MILLISECONDS = 50


def reduce_context(domain: str, options: dict[str, Any]) -> _Reduced:
    return _hand_over(_open_context, (domain, options))


def reduce_channel(context: Context, name: str, mode: str, options: dict[str, Any]) -> _Reduced:
    arguments = (context, name, mode, options)
    # A stand-in must not subscribe: it would be counted, and hold the senders back.
    if not options["broadcast"]:
        return _hand_over(_open_channel, arguments)
    if mode == "r":
        return _open_channel, arguments
    return _hand_over(_open_channel, arguments, (context, name, "w", options))


def reduce_variable(context: Context, name: str, options: dict[str, Any]) -> _Reduced:
    return _open_variable, (context, name, options)


def reduce_tensor(tensor: Tensor, domain: str) -> _Reduced:
    values = (domain, tensor.dtype, tensor.shape, _core._note_copy(tensor, "pickle").tobytes())
    if tensor.device.startswith("GPU"):
        return _load_gpu_tensor, (tensor.device.partition("+")[0], *values)
    return _load_tensor, values


def _open_context(domain: str, options: dict[str, Any]) -> Context:
    return _core.open(domain, **options)


def _open_channel(context: Context, name: str, mode: Any, options: dict[str, Any]) -> Channel:
    return context.channel(name, mode, **options)


def _open_variable(context: Context, name: str, options: dict[str, Any]) -> Variable:
    return context.variable(name, **options)


# A spawned child opens its handles some time after Process.start() returns. By then the parent may
# have closed its own, which would end the stream or the domain. So it keeps a stand-in until the
# child has either opened its handle or died.

_stand_ins: set[Context | Channel] = set()


def _close_inherited_stand_ins() -> None:
    while _stand_ins:
        _stand_ins.pop().close()


os.register_at_fork(after_in_child=_close_inherited_stand_ins)


def _hand_over(
    opener: _Opener, arguments: tuple[object, ...], for_stand_in: tuple[object, ...] = ()
) -> _Reduced:
    contexts = sys.modules.get("multiprocessing.context")
    launcher = contexts.get_spawning_popen() if contexts else None
    if launcher is None:
        return opener, arguments
    stand_in = opener(*(for_stand_in or arguments))
    signal = os.eventfd(0)
    _stand_ins.add(stand_in)
    threading.Thread(
        target=_stand_in_for_child,
        args=(stand_in, signal, weakref.ref(launcher)),
        name="accel-handover",
        daemon=True,
    ).start()
    return _take_over, (opener, arguments, launcher.DupFd(launcher.duplicate_for_child(signal)))


def _take_over(opener: _Opener, arguments: tuple[object, ...], signal: Any) -> Context | Channel:
    descriptor = signal.detach()
    try:
        return opener(*arguments)
    finally:
        os.eventfd_write(descriptor, 1)
        os.close(descriptor)


def _is_readable(descriptor: int, milliseconds: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(milliseconds))


def _has_ended(launcher: Any) -> bool:
    """Whether the child has died, or its start has failed and been forgotten."""
    if launcher is None:
        return True
    # Until the launcher has a pid, a forkserver's sentinel is readable because of that.
    if not (hasattr(launcher, "pid") and hasattr(launcher, "sentinel")):
        return False
    return launcher.returncode is not None or _is_readable(launcher.sentinel, 0)


def _stand_in_for_child(
    stand_in: Context | Channel, signal: int, launcher: Callable[[], object]
) -> None:
    while not _is_readable(signal, _POLL_MILLISECONDS) and not _has_ended(launcher()):
        pass
    os.close(signal)
    stand_in.close()
    _stand_ins.discard(stand_in)


@functools.cache
def _join_for_good(domain: str | None) -> Context:
    return _core.open(domain, autostart=domain is None)


def _context_for(domain: str) -> Context:
    """One on the domain that a tensor came from or, if that has ended, on a private one."""
    for resource in _core._open_resources():
        if isinstance(resource, Context) and resource.domain == domain:
            return resource
    try:
        return _join_for_good(domain)
    except (OSError, LookupError):
        return _join_for_good(None)


# Pickles in users' files name these two, so they keep their names, module and parameters.


def _load_tensor(domain: str, dtype: str, shape: tuple[int, ...], data: bytes) -> Tensor:
    context = _context_for(domain)
    tensor = context.empty(shape, dtype, context.host)
    tensor._fill(data)
    return tensor


def _load_gpu_tensor(device: str, *values: Any) -> Tensor:
    tensor = _load_tensor(*values)
    try:
        return tensor.copy(device)
    except (ConnectionError, LookupError) as error:
        warnings.warn(f"a pickled tensor stays on the host: {error}", RuntimeWarning, stacklevel=1)
        return tensor
