"""Python functions as ops."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, overload

from accel import _core
from accel._core import Tensor, Variable, identity
from accel._custom_gradient import _as_tuple
from accel._device_scope import device

_Function = Callable[..., Any]


@overload
def host_function(function: _Function, /, *, gradient: _Function | None = None) -> _Function: ...
@overload
def host_function(*, gradient: _Function | None = None) -> Callable[[_Function], _Function]: ...
def host_function(
    function: _Function | None = None, /, *, gradient: _Function | None = None
) -> Any:
    """Make an op of a function that runs in the calling thread, whatever device scope encloses it.

    The op's inputs are the Tensors and Variables among the positional arguments, and the function
    gets them as Tensors on the host. It returns a Tensor, an array or a number, a tuple of those,
    or None; the op returns Tensors in their place. What the function raises, the op raises.

    gradient(g, y, *args, **kwargs) gets the outputs' gradients, the outputs and the function's
    arguments, and returns a value or None for each input. Without it, no gradient flows.

        @accel.host_function(gradient=lambda g, y, x: g.numpy() * np.cos(x.numpy()))
        def sin(x):
            return np.sin(x.numpy())
    """
    if function is None:
        return functools.partial(host_function, gradient=gradient)
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        values = (arg.read() if isinstance(arg, Variable) else arg for arg in args)
        hosted = _each_tensor(_core._to_host if gradient else _untracked_on_host, values)
        inputs = tuple(value for value in hosted if isinstance(value, Tensor))
        with device(None):
            lent = _each_tensor(Tensor.share, hosted)
            returned = _core._run_timed("host_function", name, function, lent, kwargs)
            if returned is None:
                return None
            is_single = not isinstance(returned, tuple)
            results = (returned,) if is_single else returned
            outputs = tuple(_output(name, result, inputs) for result in results)
            if gradient and inputs:
                call = _Call(name, gradient, hosted, kwargs, outputs, is_single)
                _core._record(name, inputs, outputs, call.backward)
        return outputs[0] if is_single else outputs

    return op


def _each_tensor(change: Callable[[Tensor], Tensor], values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(change(value) if isinstance(value, Tensor) else value for value in values)


def _untracked_on_host(tensor: Tensor) -> Tensor:
    return _core._to_host(tensor.share())


def _output(name: str, result: Any, inputs: tuple[Tensor, ...]) -> Tensor:
    """A handle of its own, which no tape knows."""
    if isinstance(result, Tensor):
        return result.share()
    if not inputs:
        raise TypeError(f"{name}() has no Tensor among its arguments, so it must return Tensors")
    return _core._tensor_beside(inputs[0], result, None)


class _Call:
    """What the tapes keep of one call."""

    def __init__(
        self,
        name: str,
        gradient: _Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        outputs: tuple[Tensor, ...],
        is_single: bool,
    ) -> None:
        self.name, self.gradient, self.kwargs, self.is_single = name, gradient, kwargs, is_single
        self.args = _each_tensor(_core._save_for_backward, args)
        self.outputs = _each_tensor(_core._save_for_backward, outputs)

    def backward(self, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Copies that tapes record: a write to one spoils no later call, nor a higher derivative.
        seeds = _each_tensor(_core._to_host, gradients)
        outputs = _each_tensor(identity, self.outputs)
        first = (seeds[0], outputs[0]) if self.is_single else (seeds, outputs)
        args = (*first, *_each_tensor(identity, self.args))
        returned = _core._run_timed("host_gradient", self.name, self.gradient, args, self.kwargs)
        inputs = [arg for arg in self.args if isinstance(arg, Tensor)]
        results = _as_tuple(returned)
        if len(results) != len(inputs):
            counts = f"{len(results)} results for {len(inputs)} inputs"
            raise ValueError(f"the gradient of {self.name}() gave {counts}")
        return tuple(map(_input_gradient, inputs, results))


def _input_gradient(value: Tensor, result: Any) -> Tensor | None:
    if result is None:
        return None
    if isinstance(result, Tensor):
        return _core._to_host(result)
    return _core._tensor_beside(value, result, value.dtype)
