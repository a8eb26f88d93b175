"""Optimizers, on Tensors, on Variables, and on a model in one Variable."""

import numpy as np
import pytest

import accel

START = np.array([1.0, -2.0, 3.0])


def as_tensors(ctx):
    parameters = {"w": ctx.tensor(START), "idle": [ctx.zeros(1)]}
    return parameters, lambda: parameters


def as_variables(ctx):
    w, idle = ctx.variable(), ctx.variable()
    w.assign(START)
    idle.assign(ctx.zeros(1))
    return {"w": w, "idle": [idle]}, lambda: {"w": w.read(), "idle": [idle.read()]}


def as_one_variable(ctx):
    model = ctx.variable()
    model.assign({"w": START, "idle": [ctx.zeros(1)], "name": "m", "more": ({1: ctx.zeros(1)},)})
    return model, model.read


def sgd(w, g, state, step):
    g = g + 0.01 * w
    state[0] = 0.9 * state[0] + g
    return w - 0.1 * (g + 0.9 * state[0])


def adamw(w, g, state, step):
    state[:] = 0.8 * state[0] + 0.2 * g, 0.99 * state[1] + 0.01 * g * g
    mean, square = state[0] / (1 - 0.8**step), state[1] / (1 - 0.99**step)
    return w * (1 - 0.1 * 0.01) - 0.1 * mean / (np.sqrt(square) + 1e-8)


@pytest.mark.parametrize("hold", [as_tensors, as_variables, as_one_variable])
@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (lambda p: accel.SGD(p, 0.1, momentum=0.9, weight_decay=0.01, nesterov=True), sgd),
        (lambda p: accel.AdamW(p, learning_rate=0.1, betas=(0.8, 0.99)), adamw),
    ],
)
def test_steps_follow_the_formula(ctx, hold, make, reference):
    parameters, read = hold(ctx)
    optimizer, snapshot = make(parameters), read()["w"].share()
    expected, state = START, [0, 0]
    for step in range(1, 5):
        with accel.Tape() as tape:
            tape.watch(parameters)
            loss = (read()["w"] ** 2).sum()
        optimizer.step(tape.gradient(loss, parameters))
        expected = reference(expected, 2 * expected, state, step)
    np.testing.assert_allclose(read()["w"].numpy(), expected)
    assert read()["idle"][0].item() == 0
    assert snapshot.tolist() == START.tolist()


def test_learning_rate_may_change(ctx):
    w = ctx.tensor([1.0])
    optimizer = accel.SGD(w, 0)
    optimizer.step([2])
    optimizer.learning_rate = 0.25
    optimizer.step([2])
    with pytest.raises(ValueError, match="learning"):
        optimizer.learning_rate = -1
    assert (w.item(), optimizer.learning_rate) == (0.5, 0.25)


@pytest.mark.parametrize("hold", [as_tensors, as_variables, as_one_variable])
def test_refused_step_changes_nothing(ctx, hold):
    parameters, read = hold(ctx)
    optimizer = accel.SGD(parameters, 1)
    rest = {"name": None, "more": None} if hold is as_one_variable else {}
    for gradients in [
        [START],
        {"w": START, **rest},
        {"w": START, "other": None, **rest},
        {"w": START, "idle": [[1, 2]], **rest},
    ]:
        with pytest.raises(ValueError, match=r"gradient"):
            optimizer.step(gradients)
    assert read()["w"].tolist() == START.tolist()


def test_bad_arguments(ctx):
    with pytest.raises(TypeError, match="all Tensors or all Variables"):
        accel.SGD([ctx.zeros(1), ctx.variable()])
    with pytest.raises(ValueError, match="beta"):
        accel.AdamW([ctx.zeros(1)], betas=(1, 0.5))
