"""Python values in channels: what comes back, and how it is stored."""

import collections
import gc
import pickle
import random
import sys
import tracemalloc

import numpy as np
import pytest

import accel

TEXTS = ["", "x", "né", "\0", "\ud800", "\U0001f600", "py:int", "py:future"]
ATOMS = [None, True, False, 0, -1, 2**63 - 1, -(2**63), 2**63, -(10**5000), 1e308, -0.0, 1 + 2j]
ATOMS += [float("inf"), b"", b"\0\xff", *TEXTS]


@pytest.fixture
def channel(ctx):
    with ctx.channel("c", "rw") as channel:
        yield channel


def random_value(ctx, rng, depth):
    kind = rng.randrange(7 if depth else 3)
    if kind == 0:
        return rng.choice(ATOMS)
    if kind in (1, 2):
        shape = [rng.randrange(4) for _ in range(rng.randrange(6))]
        dtype = np.dtype(rng.choice(["u1", "i2", "f2", "f4", "i8", "c16"]))
        data = rng.randbytes(int(np.prod(shape)) * dtype.itemsize)
        array = np.frombuffer(data, dtype).reshape(shape)
        return array.T if kind == 1 else ctx.tensor(array)
    items = [random_value(ctx, rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind in (3, 4):
        return items if kind == 3 else tuple(items)
    return {rng.choice(TEXTS if kind == 5 else [*ATOMS, (1, "a")]): item for item in items}


def outline(value):
    """Compares equal only for the same types, order and bits."""
    if isinstance(value, np.ndarray | accel.Tensor):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, dict):
        return dict, outline(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), [outline(item) for item in value]
    return pickle.dumps(value)


@pytest.mark.parametrize("seed", range(3))
def test_any_value_comes_back_the_same(ctx, channel, seed):
    rng = random.Random(seed)
    for _ in range(300):
        value = random_value(ctx, rng, 4)
        expected = outline(value)
        rng.choice([channel.send, channel.give])(value)
        assert outline(channel.recv()) == expected


def test_subclasses_arrive_as_their_base(channel):
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    point = collections.namedtuple("Point", "x")(1)
    channel.send([ordered, point, bytearray(b"a"), np.float64(1)])
    assert outline(channel.recv()) == outline([{"b": 2, "a": 1}, (1,), b"a", 1.0])


def test_the_stored_format(ctx, channel):
    """What a C program would write. Changing one item of a dict is the way to do it from here."""

    def stored(tag, item):
        with ctx.variable(None) as variable:
            variable.assign({})
            variable.assign_item(tag, item)
            return variable.read()

    text = ctx.tensor("né".encode())
    assert stored("py:none", []) is None
    assert stored("py:bool", ctx.tensor(True)) is True
    assert stored("py:int", ctx.tensor(-7)) == -7
    assert stored("py:bigint", ctx.tensor(b"-0x10000000000000000")) == -(2**64)
    assert stored("py:float", ctx.tensor(0.1, "float64")) == 0.1
    assert stored("py:complex", ctx.tensor(1j, "complex128")) == 1j
    assert (stored("py:str", text), stored("py:bytes", text)) == ("né", "né".encode())
    assert (stored("py:tuple", [1, 2]), stored("py:dict", [1, 2])) == ((1, 2), {1: 2})
    misfits = [("py:int", text), ("py:str", ctx.tensor(b"\xff")), ("py:dict", [[], 1])]
    for tag, item in [*misfits, ("py:dict", [1]), ("py:future", text)]:
        assert outline(stored(tag, item)) == outline({tag: item})


def nested(depth):
    return [nested(depth - 1)] if depth > 1 else []


def test_what_cannot_be_held_is_refused(ctx, channel):
    loop = {}
    loop["self"] = loop
    channel.send(nested(32))
    assert channel.recv() == nested(32)
    with accel.open() as other:
        refused = [
            ([ctx.zeros(1), {1, 2}], TypeError, "type set"),
            ({np.int8(1): 1}, TypeError, "dict key"),
            (nested(33), ValueError, "32"),
            (loop, ValueError, "32"),
            ([None] * (2**20 + 1), ValueError, "1048576"),
            (other.zeros(1), ValueError, "another domain"),
            ([other.zeros(1)], ValueError, "another domain"),
        ]
    for value, error, words in refused:
        for method in (channel.send, channel.give):
            with pytest.raises(error, match=words):
                method(value)
    assert channel.pending == 0


def test_nothing_leaks(ctx, channel):
    array, text, tensor = np.arange(4.0), "".join(["un", "interned"]), ctx.zeros(2)
    narrow = ctx.zeros(2, "bfloat16")

    def exercise():
        channel.send({text: (array, tensor, 2**70, text), 1: [None, 0.5, b"b"]})
        channel.give({text: channel.recv()})
        channel.recv()
        views = [tensor.numpy(), memoryview(tensor), np.from_dlpack(tensor), tensor.__dlpack__()]
        ctx.tensor([views[0], [1, 2]], np.float16).tolist()
        pickle.loads(pickle.dumps(tensor))
        assert repr(tensor) + repr(channel) + repr(tensor.storage_flags) + repr(tensor.shape)
        failures = [
            lambda: channel.give([tensor.share(), array, object()]),
            lambda: channel.recv(timeout=0),
            lambda: ctx.tensor([array, [text]]),
            lambda: memoryview(narrow),
        ]
        for failure in failures:
            try:
                failure()
            except (TypeError, TimeoutError, ValueError, BufferError):
                continue
            pytest.fail("it did not fail")

    def measure(rounds):
        for _ in range(rounds):
            exercise()
        # The interpreter keeps thousands of the attribute names that C code has looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        gc.collect()
        sys._clear_type_cache()  # which keeps the names that were looked up
        counts = [sys.getrefcount(each) for each in (array, text, tensor, narrow, channel, ctx)]
        return counts, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        (counts, before), (later_counts, after) = measure(100), measure(300)
    finally:
        tracemalloc.stop()
    assert later_counts == counts
    assert after - before < 300 * 16
    assert ctx.stats()["tensors"] == 2
