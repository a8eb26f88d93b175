"""Functions that bring their own gradient."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from accel._core import Tensor, Variable, _record, stop_gradient

Outputs = TypeVar("Outputs", bound=Tensor | tuple[Tensor, ...])


def custom_gradient(
    function: Callable[..., tuple[Outputs, Callable[..., Any]]],
) -> Callable[..., Outputs]:
    """Make an op of a function that returns (outputs, backward).

    The op's inputs are the Tensors and Variables among the positional arguments; the function gets
    a Variable's value. Its outputs are a Tensor or a tuple of them. backward(*gradients) gets one
    gradient for each output, and returns a Tensor or None for each input. No gradient flows to
    anything else that the function uses. What backward raises, Tape.gradient() raises.

        @accel.custom_gradient
        def clip_gradient(x):
            return x, lambda g: accel.minimum(accel.maximum(g, -1), 1)
    """
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Outputs:
        values = [arg.read() if isinstance(arg, Variable) else arg for arg in args]
        inputs = tuple(value for value in values if isinstance(value, Tensor))
        returned = function(*values, **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise TypeError(f"{name}() must return (outputs, backward)")
        results, backward = returned
        # New handles: one may be an input, and one that backward keeps would keep backward alive.
        outputs = tuple(map(stop_gradient, _as_tuple(results)))
        _record(name, inputs, outputs, functools.partial(_checked, name, len(inputs), backward))
        return cast(Outputs, outputs[0] if isinstance(results, Tensor) else outputs)

    return op


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _checked(
    name: str, count: int, backward: Callable[..., Any], *gradients: Tensor
) -> tuple[Tensor | None, ...]:
    results = _as_tuple(backward(*gradients))
    if len(results) != count:
        raise ValueError(
            f"the backward function of {name}() gave {len(results)} gradients for {count} inputs"
        )
    return results
