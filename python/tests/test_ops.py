"""The ops' bindings and the operators, against NumPy."""

import inspect
import math
import operator
import pickle
import random
import sys
import threading

import numpy as np
import pytest

import accel

rng = np.random.default_rng(5)
X, Y = rng.uniform(0.5, 2, (2, 2, 3, 4))
W, B = rng.normal(size=(2, 4))
M = rng.normal(size=(5, 4))
LABELS = np.array([[0, 3, 1], [2, 2, 0]])


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def scatter_add(x, indices, updates):
    x = x.copy()
    np.add.at(x, (slice(None), indices), updates)
    return x


CAUSAL = np.triu(np.full((3, 3), -np.inf), 1)
CENTRED = X - X.mean(-1, keepdims=True)
CUBIC = math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)
ALIKE = ["add", "minimum", "maximum", "pow", "equal", "not_equal", "less", "less_equal"]
REDUCTIONS = ["sum", "mean", "max", "min", "argmax", "argmin"]

# An op, its arguments, in which arrays become Tensors, and its result.
CASES = [
    *[(name, (X, Y), getattr(np, name)(X, Y)) for name in [*ALIKE, "greater", "greater_equal"]],
    *[(name, (X,), getattr(np, name)(X)) for name in ["exp", "log", "sqrt", "tanh", "transpose"]],
    *[
        (name, (X, *rest), getattr(np, name)(X, *rest))
        for name in REDUCTIONS
        for rest in [(), (1,), (-1,)]
    ],
    ("sum", (X, (0, 2)), X.sum((0, 2))),
    ("sum", (X, ()), X),
    ("sum", (X > 1, 0), (X > 1).sum(0)),
    *[
        (name, (x, -1), getattr(np, name)(x, -1))
        for name in ["any", "all"]
        for x in [X > 0.8, X > 1.7, X * (X > 0.8), X[..., :0]]
    ],
    ("sub", (X, Y), X - Y),
    ("mul", (X, Y), X * Y),
    ("div", (X, Y), X / Y),
    ("neg", (M,), -M),
    ("abs", (M,), abs(M)),
    ("relu", (M,), np.maximum(M, 0)),
    ("sigmoid", (M,), 1 / (1 + np.exp(-M))),
    ("silu", (M,), M / (1 + np.exp(-M))),
    ("gelu", (M,), M * (1 + np.vectorize(math.erf)(M / math.sqrt(2))) / 2),
    ("gelu_tanh", (X,), X * (1 + np.tanh(CUBIC)) / 2),
    ("where", (X > 1, Y, W), np.where(X > 1, Y, W)),
    ("cast", (X, np.int16), X.astype("int16")),
    ("softmax", (X,), softmax(X)),
    ("log_softmax", (X, 1), np.log(softmax(X, 1))),
    ("cross_entropy", (X, LABELS), -np.log(softmax(X))[[[0], [1]], [0, 1, 2], LABELS]),
    ("layer_norm", (X, W, B), CENTRED / np.sqrt(X.var(-1, keepdims=True) + 1e-5) * W + B),
    ("layer_norm", (X, None, B, 1), CENTRED / np.sqrt(X.var(-1, keepdims=True) + 1) + B),
    ("rms_norm", (X, W), X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-6) * W),
    ("matmul", (X, M.T), X @ M.T),
    ("linear", (X, M), X @ M.T),
    ("linear", (X, M, M[:, 0]), X @ M.T + M[:, 0]),
    ("causal_attention", (X, Y, X), softmax(X @ Y.mT / 2 + CAUSAL) @ X),
    ("identity", (X,), X),
    ("stop_gradient", (X,), X),
    ("reshape", (X, (4, -1)), X.reshape(4, -1)),
    ("reshape", (X, 4, -1), X.reshape(4, -1)),
    ("broadcast", (W, (2, 4)), np.stack([W, W])),
    ("transpose", (X, 1, 0, 2), X.transpose(1, 0, 2)),
    ("slice", (X, 2, 1), X[:, :, 1:]),
    ("slice", (X, 1, None, None, -2), X[:, ::-2]),
    ("concat", ([X, Y, X, Y, X], 1), np.concatenate([X, Y, X, Y, X], 1)),
    ("gather", (X, LABELS, 2), X[:, :, LABELS]),
    ("scatter_add", (X, np.array([2, 0, 2]), Y, 1), scatter_add(X, [2, 0, 2], Y)),
]
SOURCES = {"scalar", "fill", "arange", "random_uniform", "random_normal", "random_permutation"}
OPS = {name: op for name, op in vars(accel).items() if isinstance(op, type(accel.add))}


def check(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-9, atol=1e-12, strict=True)


def test_every_op_has_a_case_a_docstring_and_a_signature():
    assert {name for name, *_ in CASES} == set(OPS)
    for op in [*OPS.values(), *(getattr(accel.Context, name) for name in SOURCES)]:
        assert op.__doc__
        assert inspect.signature(op).parameters
        assert pickle.loads(pickle.dumps(op)) is op


def test_ops_as_functions_and_methods(ctx):
    def inside(value):
        if isinstance(value, list):
            return list(map(inside, value))
        return ctx.tensor(value) if isinstance(value, np.ndarray) else value

    for name, arguments, expected in CASES:
        first, *rest = map(inside, arguments)
        print(name)
        check(OPS[name](first, *rest), expected)
        if hasattr(first, name):
            check(getattr(first, name)(*rest), expected)
        if rest and isinstance(arguments[1], np.ndarray):
            check(OPS[name](first, *arguments[1:]), expected)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_keep_dimensions_on_request(ctx, name):
    x, expected = ctx.tensor(X), getattr(np, name)(X, -1, keepdims=True)
    check(OPS[name](x, -1, keepdims=True), expected)
    check(getattr(x, name)(-1, keepdims=True), expected)
    with pytest.raises(TypeError, match="positional"):
        OPS[name](x, -1, True)


def test_sources(ctx):
    check(ctx.arange(4), np.arange(4))
    check(ctx.arange(1, 2, 0.25), np.arange(1, 2, 0.25, "float32"))
    check(ctx.fill((2, 1), 7, "uint8", device=ctx.device), np.full((2, 1), 7, "uint8"))
    check(ctx.fill(2, True), np.full(2, True))
    check(ctx.scalar(0.5), np.float32(0.5))
    assert sorted(ctx.random_permutation(9, seed=1).tolist()) == list(range(9))
    uniform = ctx.random_uniform(4000, low=2, high=3, seed=1).numpy()
    assert 2 <= uniform.min() < 2.1 < 2.9 < uniform.max() < 3
    normal = ctx.random_normal((4000,), 5, 2, seed=1, dtype="float64").numpy()
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.15)
    assert ctx.random_normal(4, seed=2).tolist() == ctx.random_normal(4, seed=2).tolist()
    assert ctx.random_normal(4).tolist() != ctx.random_normal(4).tolist()


def test_operators_broadcast_with_anything_on_either_side(ctx):
    chance = random.Random(6)
    names = ["add", "sub", "mul", "truediv", "pow", "eq", "ne", "lt", "le", "gt", "ge"]
    for _ in range(1500):
        full = [chance.choice([1, 2, 3]) for _ in range(chance.randrange(5))]
        shapes = [[chance.choice([n, 1]) for n in full][chance.randrange(5) :] for _ in "ab"]
        a, b = (rng.integers(1, 4, shape).astype("float64") for shape in shapes)
        other = chance.choice([ctx.tensor(b), b, b.astype("int32"), b.tolist(), b[()]])
        function = getattr(operator, chance.choice(names))
        check(function(ctx.tensor(a), other), function(a, b))
        check(function(other, ctx.tensor(a)), function(b, a))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint8", "uint16", "uint32"])
def test_narrow_integers_compare(ctx, dtype):
    array = np.array([0, 1, -1]).astype(dtype)
    check(ctx.tensor(array) > 0, array > 0)
    check(accel.equal(ctx.tensor(array), array[::-1]), array == array[::-1])


def test_other_operators(ctx):
    x, m = ctx.tensor(X), ctx.tensor(M)
    check(abs(-(+m)), abs(M))
    check(x @ m.T, X @ M.T)
    check(M @ x.mT, M @ X.mT)
    a, b = X > 1, Y > 1
    for function in (operator.and_, operator.or_, operator.xor):
        check(function(x > 1, ctx.tensor(b)), function(a, b))
        check(function(x > 1, True), function(a, True))
        check(function(b, x > 1), function(a, b))
    check(~(x > 1), ~a)
    check(np.mean(x, axis=0), X.mean(0))
    assert x.astype("int8").dtype == "int8"


def test_augmented_assignment_leaves_other_holders_alone(ctx):
    t = before = ctx.tensor([1.0])
    t += 1
    assert (t.item(), before.item()) == (2, 1)


def test_numbers_take_the_tensors_dtype_or_fail(ctx):
    assert (ctx.tensor([1.0], "float16") * 3).dtype == "float16"
    assert (ctx.tensor([1.0], "float64") + [0.1]).item() == 1.1  # noqa: RUF005
    assert (ctx.tensor([1]) + (2**62 + 1)).item() == 2**62 + 2
    assert accel.where(ctx.tensor([True, False]), 1, 0.5).tolist() == [1, 0.5]
    small = ctx.tensor([1], "int32")
    for operand, error in [
        (0.5, TypeError),
        (np.ones(1), TypeError),
        (2**31, OverflowError),
        (np.array([2**40]), OverflowError),
        (ctx.tensor([1]), ValueError),
        ("1", TypeError),
        (None, TypeError),
    ]:
        with pytest.raises(error):
            small + operand


def test_tensors_are_keys_and_compare_with_strangers(ctx):
    t = ctx.tensor([1.0, 2.0])
    assert {t: 1}[t] == 1
    assert operator.eq(t, None) is False
    assert (t != "text") is True


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ctx, t: t + ctx.zeros(4), ValueError, r"add: .*2, 3.*4"),
        (lambda ctx, t: t @ t, ValueError, r"matmul: .*2, 3"),
        (lambda ctx, t: t.sum(2), ValueError, "axis 2"),
        (lambda ctx, t: t.sum(2**32), ValueError, "out of range"),
        (lambda ctx, t: t.sum(dtype="int8"), TypeError, "dtype"),
        (lambda ctx, t: t.gather([2]), ValueError, "gather: "),
        (lambda ctx, t: t.cast(None), TypeError, "dtype"),
        (lambda ctx, t: t.softmax(None), TypeError, "integer"),
        (lambda ctx, t: t & t, ValueError, "bool"),
        (lambda ctx, t: accel.relu([1.0]), TypeError, "needs an accel.Tensor"),
        (lambda ctx, t: accel.add(t), TypeError, "'b'"),
        (lambda ctx, t: accel.add(t, None), TypeError, "None"),
        (lambda ctx, t: accel.concat([]), ValueError, "concat: "),
        (lambda ctx, t: accel.Context.fill(t, 2, 1), TypeError, "Context"),
        (lambda ctx, t: ctx.fill(2, 2**53 + 1), OverflowError, "float64"),
    ],
)
def test_bad_arguments_are_named(ctx, call, error, message):
    with pytest.raises(error, match=message):
        call(ctx, ctx.zeros((2, 3)))


def lets_another_thread_run(call, attempts):
    """With so long a switch interval, the other thread runs only if the call gives up the GIL."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        other.start()
        go.set()
        for _ in range(attempts):
            call()
            if ran:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_only_large_ops_release_the_gil(ctx):
    small, column = ctx.zeros(2), ctx.zeros((600, 1))
    assert not lets_another_thread_run(lambda: accel.sum(small + small), 5000)
    assert lets_another_thread_run(lambda: column + column.T, 5000)
    assert lets_another_thread_run(lambda: column @ column.T, 5000)


def test_an_op_sees_one_value_while_another_thread_writes(ctx):
    t, sums = ctx.zeros(1 << 18, "int64"), []
    reader = threading.Thread(target=lambda: sums.extend(int(t.sum()) for _ in range(100)))
    reader.start()
    while reader.is_alive():
        t[:] = len(sums)
    assert [total % t.size for total in sums] == [0] * 100
