"""Subscripts against NumPy's, on seeded random cases."""

import random

import numpy as np
import pytest

import accel

pytestmark = pytest.mark.filterwarnings("ignore:Out of bound index found")


def random_array(rng, dtype="float64"):
    shape = [rng.choice([0, 1, 2, 3, 3, 4, 4, 5]) for _ in range(rng.randrange(5))]
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def strided(ctx, rng, array):
    """A tensor with the array's values, but permuted and reversed in memory."""
    order = rng.sample(range(array.ndim), array.ndim)
    flips = tuple(slice(None, None, rng.choice([1, -1])) for _ in order)
    stored = ctx.tensor(array.transpose(order)[(*flips, ...)])
    return stored[flips].transpose(np.argsort(order).tolist())


def random_entry(rng, lengths):
    """An entry for axes of these lengths, and how many of them it uses. A few are invalid."""
    n = lengths[0] if lengths else 1

    def index():
        return rng.randint(-n, n - 1) if n and rng.random() < 0.97 else n

    def bound():
        return rng.choice([None, None, rng.randint(-7, 7)])

    match rng.randrange(10):
        case 0 | 1:
            return rng.choice([int, np.int32])(index()), 1
        case 2 | 3 | 4:
            return slice(bound(), bound(), rng.choice([None, 1, 2, -1, -3, 2**70])), 1
        case 5:
            return rng.choice([None, None, None, True, False]), 0
        case 6:
            return ..., rng.randint(0, len(lengths))
        case 7:
            return [index() for _ in range(rng.choice([1, 2, 2]))], 1
        case 8:
            return np.array([[index()], [index()], [index()]], rng.choice(["int8", "int64"])), 1
        case _:
            shape = lengths[: rng.randint(1, 2)]
            flags = [rng.random() < 0.5 for _ in range(np.prod(shape, dtype=int))]
            return np.array(flags, bool).reshape(shape), len(shape)


def random_key(rng, shape):
    entries, axis = [], 0
    for _ in range(rng.randint(0, len(shape) + 1)):
        entry, used = random_entry(rng, shape[axis:])
        entries.append(entry)
        axis += used
    return entries[0] if len(entries) == 1 and rng.random() < 0.5 else tuple(entries)


def valid_cases(ctx, seed, count, dtypes=("float64",)):
    rng = random.Random(seed)
    for _ in range(count):
        array = random_array(rng, rng.choice(dtypes))
        tensor, key = strided(ctx, rng, array), random_key(rng, array.shape)
        try:
            selected = array[key]
        except IndexError:
            with pytest.raises(IndexError):
                tensor[key]
            continue
        # NumPy does not check indices that select nothing, and accel does.
        if selected.size == 0 and is_out_of_range(tensor, key):
            continue
        yield rng, array, tensor, key, selected


def is_out_of_range(tensor, key):
    try:
        tensor[key]
    except IndexError as error:
        return "out of range" in str(error) or "mask has length 0" in str(error)
    return False


def test_reading(ctx):
    for _, array, tensor, key, selected in valid_cases(ctx, 1, 3000):
        np.testing.assert_array_equal(
            tensor[key].numpy(), selected, f"{array.shape} {key}", strict=True
        )


def test_writing_changes_no_other_holder(ctx):
    dtypes = ("uint8", "int16", "float32", "float64", "complex128")
    for rng, array, tensor, key, selected in valid_cases(ctx, 2, 3000, dtypes):
        shape = [rng.choice([n, n, 1]) for n in selected.shape][rng.randint(0, selected.ndim) :]
        value = (np.arange(np.prod(shape, dtype=int)) % 50 + 200).astype(array.dtype).reshape(shape)
        other, expected = tensor.share() if rng.random() < 0.5 else None, array.copy()
        expected[key] = value
        tensor[key] = rng.choice([value, strided(ctx, rng, value)])
        np.testing.assert_array_equal(tensor.numpy(), expected, f"{array.shape} {key}")
        assert other is None or np.array_equal(other.numpy(), array)


def test_gradients(ctx):
    for _, array, tensor, key, selected in valid_cases(ctx, 3, 1000):
        with accel.Tape() as tape:
            tape.watch(tensor)
            picked = tensor[key]
        seed = np.arange(selected.size, dtype=float).reshape(selected.shape)
        # Each element's value is its position.
        expected = np.bincount(selected.astype(int).ravel(), seed.ravel(), array.size)
        gradient = tape.gradient(picked, tensor, seed).numpy()
        np.testing.assert_array_equal(gradient.ravel(), expected, f"{array.shape} {key}")


def test_basic_subscripts_copy_nothing(ctx):
    t = ctx.zeros((4, 5, 6))
    for key in [1, np.int64(1), (slice(None), 2), (None, ..., slice(None, None, -2)), ()]:
        assert np.shares_memory(t[key].numpy(), t.numpy())


def test_tensors_are_indices(ctx):
    t = ctx.tensor([3, -1, 4, -5])
    t[t < 0] = 0
    assert t[ctx.tensor([-2, 0])].tolist() == [4, 3]
    assert t[t.argmax()].item() == 4
    assert t[[]].shape == (0,)


def test_torchs_tensors_are_indices(ctx):
    torch = pytest.importorskip("torch")
    t = ctx.tensor([3, 4])
    assert t[torch.tensor(1)].tolist() == 4
    assert t[torch.tensor([1])].tolist() == [4]
    assert t[torch.tensor(True)].tolist() == [[3, 4]]


def test_only_holder_is_written_in_place(ctx):
    t = ctx.zeros(3)
    view = t.numpy(writable=True)
    t[1] = 7
    t[2] += 1
    assert view.tolist() == [0, 7, 1]


def test_writing_a_slice_leaves_its_origin(ctx):
    t = ctx.zeros((2, 2))
    row = t[0]
    row[0] = 1
    assert (row.tolist(), t.tolist()) == ([1, 0], [[0, 0], [0, 0]])


@pytest.mark.parametrize("aliased", [False, True])
def test_value_may_overlap_its_place(ctx, aliased):
    t = ctx.empty(4, "int64", aliased=aliased)
    t[:] = [0, 1, 2, 3]
    t[1:] = t[:-1]
    t[::-1] = t
    assert t.tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ([0, 3], 1, IndexError),
        (1.0, 1, IndexError),
        ("a", 1, IndexError),
        ([0.5], 1, IndexError),
        (2**70, 1, IndexError),
        (np.array([2**64 - 1], "uint64"), 1, IndexError),
        ((None,) * 16, 1, IndexError),
        ((None,) * 99, 1, IndexError),
        (slice(None, None, 0), 1, ValueError),
        (..., [1, 2], ValueError),
        (0, 0.5, TypeError),
        (0, 2**31, OverflowError),
    ],
)
def test_refused_write_changes_nothing(ctx, key, value, error):
    t = ctx.tensor([4, 5, 6], "int32")
    with pytest.raises(error):
        t[key] = value
    assert t.tolist() == [4, 5, 6]


def test_iteration(ctx):
    t = ctx.arange(6).reshape(3, 2)
    assert [row.tolist() for row in t] == [[0, 1], [2, 3], [4, 5]]
    assert [int(x) for x in reversed(t[0])] == [1, 0]
    assert 5 in t
    assert 6 not in t
    with pytest.raises(TypeError):
        iter(t[0, 0])
