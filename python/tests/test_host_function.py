"""Python functions as ops."""

import gc
import weakref

import numpy as np
import pytest

import accel


@accel.host_function(gradient=lambda g, y, x: g.numpy() * np.cos(x.numpy()))
def sin(x):
    return np.sin(x.numpy())


def test_numpy_code_is_an_op_with_a_gradient(ctx):
    weights = ctx.variable()
    weights.assign(ctx.tensor([0.0, 1.0]))
    with accel.Tape() as tape:
        y = sin(weights) * 2
    assert np.allclose(y, 2 * np.sin([0, 1]))
    assert np.allclose(tape.gradient(y, [weights])[0], 2 * np.cos([0, 1]))
    assert sin.__name__ == "sin"


def test_arguments_and_outputs_may_be_several(ctx):
    def gradient(g, y, a, factor, b, *, shift):
        assert y[1].item() == b.item() + shift
        return g[0] * factor, None

    @accel.host_function(gradient=gradient)
    def both(a, factor, b, *, shift):
        return a * factor, b.item() + shift

    a, b = ctx.tensor(2.0), ctx.tensor(3.0)
    with accel.Tape() as tape:
        tape.watch(a)
        tape.watch(b)
        first, second = both(a, 5, b, shift=1)
        product = first * second
    a[()] = 100
    assert (first.item(), second.item()) == (10, 4)
    assert tape.gradient(product, [b]) == [None]
    assert accel.host_function(lambda x: None)(a) is None


def test_a_gradient_made_of_ops_has_derivatives(ctx):
    cube = accel.host_function(lambda x: x.numpy() ** 3, gradient=lambda g, y, x: g * 3 * y / x)
    x = ctx.tensor(2.0)
    with accel.Tape(persistent=True) as tape:
        tape.watch(x)
        (slope,) = tape.gradient(cube(x), [x])
    assert (slope.item(), tape.gradient(slope, [x])[0].item()) == (12, 12)


def test_without_a_gradient_none_flows_and_the_input_is_safe(ctx):
    @accel.host_function
    def spoil(x):
        x[0] = 7
        return x * captured

    x, captured = ctx.tensor([1.0]), ctx.tensor(2.0)
    with accel.Tape() as tape:
        tape.watch(x)
        tape.watch(captured)
        y = spoil(x)
    assert (x.tolist(), y.tolist()) == ([1], [14])
    assert tape.gradient(y, [x, captured]) == [None, None]


def test_exceptions_propagate_as_themselves(ctx):
    error = KeyError("mine")

    def fail(*_):
        raise error

    x = ctx.tensor(1.0)
    with accel.device("/task:9"):
        with pytest.raises(KeyError) as forward:
            accel.host_function(fail)(x)
        assert accel.device_scope_name() == "/task:9"
    with accel.Tape(persistent=True) as tape:
        tape.watch(x)
        y = accel.host_function(lambda x: x, gradient=fail)(x)
        z = accel.host_function(lambda x: x, gradient=lambda g, y, x: (g, g))(x)
    with pytest.raises(KeyError) as backward:
        tape.gradient(y, [x])
    assert forward.value is backward.value is error
    with pytest.raises(ValueError, match="gave 2 results for 1 inputs"):
        tape.gradient(z, [x])
    tape.reset()  # it holds fail(), whose exception holds this frame, and so the tape
    with pytest.raises(TypeError, match="must return Tensors"):
        accel.host_function(lambda: 1)()


def test_a_call_is_forgotten_with_its_output(ctx):
    class Token:
        pass

    keep = accel.host_function(lambda x, _: x, gradient=lambda g, y, x, _: g)
    x, token = ctx.tensor(1.0), Token()
    watcher = weakref.ref(token)
    with accel.Tape(persistent=True) as tape:
        tape.watch(x)
        y = keep(x, token)
        del token
        gc.collect()
        assert watcher()
        del y
        assert not watcher()


def test_a_profile_shows_the_function_and_its_gradient(ctx):
    x = ctx.tensor([1.0])
    with accel.profile() as profile:
        with accel.Tape() as tape:
            tape.watch(x)
            y = sin(sin(x))
        tape.gradient(y, [x])
    rows = [row for row in profile.snapshot().rows if row.op.startswith("host_") and row.calls]
    assert {(row.op, row.calls, row.file) for row in rows} == {
        ("host_function", 2, __file__),
        ("host_gradient", 2, __file__),
    }
