"""The tape, and custom gradients."""

import collections
import subprocess
import sys
import threading
import weakref

import pytest

import accel


def plain(nest):
    if isinstance(nest, dict):
        return {key: plain(item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return [plain(item) for item in nest] if isinstance(nest, list) else (*map(plain, nest),)
    return None if nest is None else nest.tolist()


def variable(ctx, value, **options):
    v = ctx.variable(**options)
    v.assign(value)
    return v


def test_a_layer(ctx):
    x, w = ctx.tensor([[1.0, 2.0]]), ctx.tensor([[1.0, -1.0], [3.0, -1.0]])
    with accel.Tape() as tape:
        tape.watch(x)
        y = accel.relu(x @ w).sum()
    assert plain(tape.gradient(y, [x, w])) == [[[1, 3]], None]
    with pytest.raises(RuntimeError, match="already"):
        tape.gradient(y, [x])


def test_results_have_the_structure_of_the_sources(ctx):
    pair = collections.namedtuple("pair", "first second")
    a, b = ctx.tensor(2.0), ctx.tensor(3.0)
    with accel.Tape(persistent=True) as tape:
        tape.watch({"a": a}, [b])
        y = a * b
    gradients = tape.gradient(y, {1: [a, (b, a)], "pair": pair(a, b), "empty": {}})
    assert plain(gradients) == {1: [3, (2, 3)], "pair": (3, 2), "empty": {}}
    assert gradients["pair"].second.item() == 2
    assert plain(tape.gradient(y, {"a": a}.values())) == [3]
    assert plain(tape.gradient(y, [a] * 50)) == [3] * 50


def test_targets_add_up_with_their_seeds(ctx):
    x, y = ctx.tensor(3.0), ctx.tensor(2.0)
    with accel.Tape(persistent=True) as tape:
        tape.watch(x)
        targets = {"product": x * y, "others": [x]}
    assert tape.gradient(targets, x).item() == 3
    assert tape.gradient(targets, x, {"others": (2,), "product": ctx.tensor(1.0)}).item() == 4
    assert tape.gradient(targets, x, {"product": 5, "others": None}).item() == 11
    for seeds in [[1, 2], {"product": 1}, {"product": 1, "other": [1]}, 1]:
        with pytest.raises(ValueError, match="seeds"):
            tape.gradient(targets, x, seeds)


def test_pausing_resetting_and_entering_again(ctx):
    x, tape = ctx.tensor(3.0), accel.Tape(persistent=True)
    with tape:
        tape.watch(x)
        square = x * x
        with tape.pause():
            unseen = x * 5
        with pytest.raises(RuntimeError), tape:
            pass
        tape.pause()
        unseen += x
        tape.resume()
        y = square + unseen
    with tape:
        y = y * 2
    assert tape.gradient(y, x).item() == 12
    tape.reset()
    assert tape.gradient(y, x) is None


def test_higher_derivatives(ctx):
    x = ctx.tensor(3.0)
    with accel.Tape() as outer:
        outer.watch(x)
        with accel.Tape(persistent=True) as inner:
            inner.watch(x)
            first = inner.gradient(x**3, x)
            second = inner.gradient(first, x)
    assert plain([first, second, outer.gradient(second, x)]) == [27, 18, 6]


def test_variables_are_watched_when_read(ctx):
    w, frozen = variable(ctx, ctx.tensor(3.0)), variable(ctx, ctx.tensor(2.0), trainable=False)
    with accel.Tape() as tape, accel.Tape(watch_variables=False) as picky:
        picky.watch(frozen)
        y = w * w.read() * frozen
    assert plain(tape.gradient(y, [w, frozen])) == [12, None]
    assert plain(picky.gradient(y, [w, frozen])) == [None, 9]


def test_a_variable_holds_a_whole_model(ctx):
    one = ctx.tensor([1.0])
    model = variable(ctx, {"w": (one, one), "by id": {7: one}, "unused": [one], "name": "m"})
    with accel.Tape(persistent=True) as tape:
        value = model.read()
        y = value["w"][1] * 2 + value["by id"][7] * 3
    expected = {"w": (None, [2]), "by id": {7: [3]}, "unused": [None], "name": None}
    assert plain(tape.gradient(y, model)) == expected
    expected |= {"w": ([0], [2]), "unused": [[0]]}
    assert plain(tape.gradient(y, model, unconnected="zeros")) == expected


def through_a_variables_assignment(ctx, tape, x):
    return variable(ctx, x * 2).read() * 3, x


def through_an_items_assignment(ctx, tape, x):
    y = ctx.zeros(2)
    y[:] = x
    return y * 3, x


def of_an_unused_variable(ctx, tape, x):
    return x * 3, variable(ctx, ctx.zeros(2))


def through_an_op_outside_the_recording(ctx, tape, x):
    with tape.pause():
        y = x * 2
    return y * 3, x


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (through_a_variables_assignment, "assign"),
        (through_an_items_assignment, "assign|mutat|writ"),
        (of_an_unused_variable, "read|watch"),
        (through_an_op_outside_the_recording, "paused|recording"),
    ],
)
def test_gradients_are_not_silently_missing(ctx, forward, reason):
    x = ctx.tensor([1.0, 2.0])
    with accel.Tape(persistent=True) as tape:
        tape.watch(x)
        y, source = forward(ctx, tape, x)
    assert tape.gradient(y, source) is None
    assert tape.gradient(y, source, unconnected="zeros").tolist() == [0, 0]
    with pytest.raises(accel.NotFoundError, match=reason):
        tape.gradient(y, source, unconnected="error")


def test_bad_arguments_do_not_use_the_tape_up(ctx):
    x, endless = ctx.tensor(3.0), []
    endless.append(endless)
    with accel.Tape() as tape:
        tape.watch(x)
        y = x * x
    for error, arguments in [
        (TypeError, (y, [x, 1.0])),
        (TypeError, (None, x)),
        (ValueError, (y, x, [1.0, 2.0])),
        (RecursionError, (y, endless)),
    ]:
        with pytest.raises(error):
            tape.gradient(*arguments)
    with pytest.raises(ValueError, match="unconnected"):
        tape.gradient(y, x, unconnected="some")
    assert tape.gradient(y, x).item() == 6


def test_a_later_write_does_not_spoil_a_gradient(ctx):
    x, factor = ctx.tensor([1.0]), ctx.tensor([2.0])
    view = factor.numpy(writable=True)
    with accel.Tape() as tape:
        tape.watch(x)
        y = x * factor
    view[0] = 100
    assert tape.gradient(y, x).tolist() == [2]


def with_backward(backward):
    return accel.custom_gradient(lambda x: (x, backward))


def differentiate(op, x):
    with accel.Tape() as tape:
        tape.watch(x)
        y = op(x)
    return tape.gradient(y, x)


def test_custom_gradient_replaces_the_ops_own(ctx):
    @accel.custom_gradient
    def swap(a, scale, b, *, shift):
        return (b * scale + shift, a), lambda gb, ga: (ga * 100 + gb, gb * 7)

    a, b = ctx.tensor(1.0), variable(ctx, ctx.tensor(2.0))
    with accel.Tape() as tape:
        tape.watch(a)
        first, _ = swap(a, 3, b, shift=1)
    assert (swap.__name__, first.item()) == ("swap", 7)
    assert plain(tape.gradient(first, [a, b])) == [1, 7]
    assert differentiate(with_backward(lambda g: None), a) is None


def test_custom_gradient_has_higher_derivatives(ctx):
    cube = accel.custom_gradient(lambda x: (x * x * x, lambda g: g * 3 * x * x))
    assert differentiate(lambda x: differentiate(cube, x), ctx.tensor(2.0)).item() == 12


@pytest.mark.parametrize("size", [1, 1 << 17])
@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda g: 1 / 0, ZeroDivisionError, "zero"),
        (lambda g: (g, g), ValueError, "2 gradients for 1 inputs"),
        (lambda g: g.sum(), ValueError, "lambda"),
        (lambda g: 1.0, TypeError, "accel.Tensor"),
    ],
)
def test_backwards_failure_reaches_the_caller(ctx, size, backward, error, message):
    with pytest.raises(error, match=message):
        differentiate(lambda x: with_backward(backward)(x.exp()), ctx.zeros(size))


def test_backward_is_freed_by_the_thread_that_drops_the_output(ctx):
    @accel.custom_gradient
    def exp(x):
        y = x.exp()

        def backward(g):
            return g * y

        weakref.finalize(backward, lambda: freed.append(threading.current_thread()))
        return y, backward

    x, freed = ctx.tensor(0.0), []
    exp(x)
    assert freed == [threading.current_thread()]
    with accel.Tape() as tape:
        tape.watch(x)
        outputs = [exp(x)]
    dropper = threading.Thread(target=outputs.clear)
    dropper.start()
    dropper.join()
    assert freed[1:] == [dropper]


def test_python_may_exit_with_a_custom_op_on_a_tape():
    script = """
import accel
x, tape = accel.open().tensor(1.0), accel.Tape().__enter__()
tape.watch(x)
y = accel.custom_gradient(lambda x: (x, abs))(x)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
