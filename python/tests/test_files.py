"""accel.load() and accel.save(), with the safetensors package and NumPy at the other end."""

import numpy as np
import pytest

import accel

ARRAYS = {"b": np.arange(6, dtype="float16").reshape(2, 3), "a/é": np.array(True)}


def check(loaded):
    assert set(loaded) == set(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(np.asarray(loaded[name]), array, strict=True)


def test_files_pass_both_ways(ctx, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    path = tmp_path / "model.safetensors"
    safetensors.save_file(ARRAYS, path, {"by": "them"})
    loaded = accel.load(ctx, path)
    check(loaded)
    assert accel.load_metadata(path) == {"by": "them"}

    loaded["b"] = ctx.tensor(ARRAYS["b"].T).T
    accel.save(str(path), loaded, metadata={"by": "us"})
    check(safetensors.load_file(path))
    assert accel.load_metadata(path) == {"by": "us"}


def test_arrays_are_saved_without_a_context(ctx, tmp_path):
    accel.save(tmp_path / "model.safetensors", {**ARRAYS, "b": ctx.tensor(ARRAYS["b"])})
    check(accel.load(ctx, tmp_path, device=ctx.device))


@pytest.mark.parametrize("names", [[], ["py:int"]])
def test_no_dict_is_special(ctx, tmp_path, names):
    accel.save(tmp_path / "file", dict.fromkeys(names, ctx.tensor(1)))
    assert list(accel.load(ctx, tmp_path / "file")) == names


def test_npy(ctx, tmp_path):
    path = tmp_path / "array.npy"
    np.save(path, ARRAYS["b"])
    accel.save(path, accel.load(ctx, path).T)
    np.testing.assert_array_equal(np.load(path), ARRAYS["b"].T, strict=True)


def test_failures_are_named_and_lose_nothing(ctx, tmp_path):
    path, t = tmp_path / "file", ctx.zeros(4)
    with pytest.raises(FileNotFoundError, match="file"):
        accel.load(ctx, path)
    with pytest.raises(FileNotFoundError):
        accel.save(path / "below", {"t": t})
    accel.save(path, {"t": t})
    whole = path.read_bytes()
    for arguments in [(t,), ({1: t},), ({"t": {"nested": t}},), ({"t": t}, {"step": 1})]:
        with pytest.raises(TypeError):
            accel.save(path, *arguments)
    assert path.read_bytes() == whole
    path.write_bytes(whole[:-1])
    with pytest.raises(accel.DataLossError, match="truncated"):
        accel.load(ctx, path)
