"""Making tensors, and reading them as Python values."""

import array
import copy
import operator
import pickle
import weakref

import numpy as np
import pytest

import accel


@pytest.mark.parametrize(
    ("data", "dtype", "shape", "values"),
    [
        (True, "bool", (), True),
        (-7, "int64", (), -7),
        (0.5, "float32", (), 0.5),
        (1j, "complex64", (), 1j),
        ([], "float32", (0,), []),
        ([[], []], "float32", (2, 0), [[], []]),
        ([True, 2], "int64", (2,), [1, 2]),
        (((1, 2.5), [3, 4]), "float32", (2, 2), [[1, 2.5], [3, 4]]),
        (range(3), "int64", (3,), [0, 1, 2]),
        (b"ab", "uint8", (2,), [97, 98]),
        (array.array("h", [1, -2]), "int16", (2,), [1, -2]),
        (np.float64(0.1), "float64", (), 0.1),
        (np.int8(3), "int8", (), 3),
        (np.array([1, 2], ">u2"), "uint16", (2,), [1, 2]),
        (np.array([(1, 2), (3, 4)], "u1,i4")["f1"], "int32", (2,), [2, 4]),
        ([np.array([0.1]), [2]], "float64", (2, 1), [[0.1], [2]]),
        ([np.uint8(255), np.int8(-1)], "int64", (2,), [255, -1]),
        ([np.uint64(2**63 + 5), np.uint8(2)], "uint64", (2,), [2**63 + 5, 2]),
        ([np.int8(-1), np.uint64(2**63)], "float64", (2,), [-1, 2**63]),
    ],
)
def test_the_dtype_and_shape_are_inferred(ctx, data, dtype, shape, values):
    tensor = ctx.tensor(data)
    assert (tensor.dtype, tensor.shape, tensor.tolist()) == (dtype, shape, values)


def test_a_given_dtype_converts(ctx):
    assert ctx.tensor([1.9, -1.9], "int8").tolist() == [1, -1]
    assert ctx.tensor(2**64 - 1, np.uint64).item() == 2**64 - 1
    assert ctx.tensor(0.1, float).item() == 0.1
    assert ctx.tensor([1, 257], "bfloat16").tolist() == [1, 256]
    assert ctx.tensor(np.arange(2), np.dtype("f2")).dtype == "float16"
    assert ctx.tensor([ctx.tensor(1), ctx.tensor(2)], "float16").tolist() == [1, 2]


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("data", "dtype", "error", "words"),
    [
        ([[1], [2, 3]], None, ValueError, "differ in shape at dimension 1"),
        ([1, [2]], None, ValueError, "differ in shape"),
        ([[1], 2], None, ValueError, "differ in shape"),
        (endless(), None, ValueError, "limit of 16"),
        ("text", None, TypeError, "type str"),
        ([1, None], None, TypeError, "type NoneType"),
        (2**63, None, OverflowError, "int64"),
        ([128], "int8", OverflowError, "int8"),
        (-1, "uint8", OverflowError, "uint8"),
        (float("nan"), "int32", ValueError, "NaN"),
        (1j, "float32", TypeError, "complex"),
        (np.array(["a"]), None, TypeError, "no dtype"),
        (np.array([None]), None, TypeError, "no dtype 'object'"),
        (np.zeros(1, np.longdouble), None, TypeError, "no dtype"),
        (np.datetime64("2020"), None, TypeError, "no dtype"),
        (np.zeros((1,) * 17), None, ValueError, "17"),
    ],
)
def test_bad_data_is_refused(ctx, data, dtype, error, words):
    with pytest.raises(error, match=words):
        ctx.tensor(data, dtype)


def test_a_list_that_grows_while_it_is_read(ctx):
    class Grower:
        def __array__(self):
            rows.append(1.0)
            return np.array(1.0)

    rows = [Grower()]
    with pytest.raises(ValueError, match="differ in shape"):
        ctx.tensor(rows)


def test_properties(ctx):
    tensor = ctx.zeros((2, 3), "int16")
    assert (tensor.ndim, tensor.size, tensor.nbytes, len(tensor)) == (2, 6, 12, 2)
    assert (tensor.strides, tensor.aliased, tensor.tobytes()) == ((3, 1), False, bytes(12))
    assert ctx.zeros(2, aliased=True).tolist() == [0, 0]
    flipped = ctx.tensor(b"abc").as_strided(3, -1, 2)
    assert (flipped.tobytes(), flipped.copy().strides) == (b"cba", (1,))
    with pytest.raises(ValueError, match="outside"):
        tensor.as_strided(7, 1)
    with pytest.raises(TypeError, match="no len"):
        len(ctx.tensor(1))


def test_single_elements_are_numbers(ctx):
    assert (int(ctx.tensor(2.7)), float(ctx.tensor([2])), complex(ctx.tensor(1j))) == (2, 2.0, 1j)
    assert (bool(ctx.tensor(0)), "ab"[ctx.tensor(1)], f"{ctx.tensor(0.25):.1f}") == (0, "b", "0.2")
    with pytest.raises(ValueError, match="2 elements"):
        bool(ctx.zeros(2))
    with pytest.raises(TypeError, match="index"):
        operator.index(ctx.tensor(1.0))


def test_repr_is_short_whatever_the_size(ctx):
    end = f"dtype='float32', device='{ctx.device}')"
    assert repr(ctx.tensor([0.1, 2])) == f"accel.Tensor([0.1, 2.0], {end}"
    assert repr(ctx.zeros((0, 2))) == f"accel.Tensor([], shape=(0, 2), {end}"
    assert "[0, 1, 2, ..., 1997, 1998, 1999], shape=(2000,)" in repr(ctx.tensor(range(2000)))
    assert len(repr(ctx.tensor(1).as_strided((8,) * 16, (0,) * 16))) < 500


def test_weak_references_do_not_keep_storage(ctx):
    gone = []
    tensor = ctx.zeros(1)
    reference = weakref.ref(tensor, gone.append)
    assert reference() is tensor
    del tensor
    assert (gone, ctx.stats()["tensors"]) == ([reference], 0)
    assert weakref.getweakrefcount(ctx.zeros(1)) == 0


def test_copies_and_pickles(ctx):
    tensor = ctx.tensor([[1, 2], [3, 4]], "bfloat16").as_strided((2, 2), (1, 2))
    copies = [copy.copy(tensor), copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor))]
    assert [(each.dtype, each.tolist()) for each in copies] == [("bfloat16", [[1, 3], [2, 4]])] * 3
    assert ctx.stats()["tensors"] == 3


def test_a_pickle_outlives_its_domain():
    with accel.open() as ctx:
        saved = pickle.dumps([ctx.tensor([1, 2]), ctx.zeros((0, 3))])
    assert [tensor.shape for tensor in pickle.loads(saved)] == [(2,), (0, 3)]
