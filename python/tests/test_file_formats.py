"""Files pass both ways between accelctl and the packages that define their formats."""

import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
SHAPES = [(), (0,), (5,), (3, 0, 2), (2, 3, 4), (1,) * 15 + (2,)]


def random_array(dtype, shape, seed=0):
    """Random bits, so that NaNs of every kind turn up."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    bits = np.random.default_rng(seed).integers(
        2 if dtype.kind == "b" else 256, size=size, dtype="u1"
    )
    return bits.view(dtype).reshape(shape)


def described(array):
    return array.dtype, array.shape, array.tobytes()


def all_described(arrays):
    return {name: described(array) for name, array in arrays.items()}


@pytest.fixture
def through_accel(accelctl, tmp_path):
    """Puts a file into a variable of its own, and gives the path that it was then saved to."""

    def run(source, suffix, *options):
        target = tmp_path / f"saved{suffix}"
        for arguments in ("put", source), ("get", target, *options):
            done = accelctl(arguments[0], "files", source.name, *arguments[1:])
            assert done.returncode == 0, done.stderr
        return target

    return run


def test_safetensors_of_every_numpy_dtype(through_accel, tmp_path):
    arrays = {
        f'{dtype} "é" {shape}': random_array(dtype, shape) for dtype in DTYPES for shape in SHAPES
    }
    safetensors.numpy.save_file(arrays, tmp_path / "in.safetensors", metadata={"step": "1"})
    saved = through_accel(tmp_path / "in.safetensors", ".safetensors", "--metadata", "format=né")
    assert all_described(safetensors.numpy.load_file(saved)) == all_described(arrays)
    with safetensors.safe_open(saved, "numpy") as file:
        assert file.metadata() == {"format": "né"}


def test_safetensors_of_every_narrow_float(through_accel, tmp_path):
    torch = pytest.importorskip("torch")
    with_torch = pytest.importorskip("safetensors.torch")
    tensors = {
        "bfloat16": torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16),
        "e4m3": torch.arange(256).to(torch.uint8).view(torch.float8_e4m3fn),
        "e5m2": torch.arange(256).to(torch.uint8).view(torch.float8_e5m2),
    }
    with_torch.save_file(tensors, tmp_path / "in.safetensors")
    saved = with_torch.load_file(through_accel(tmp_path / "in.safetensors", ".safetensors"))
    for name, tensor in tensors.items():
        assert saved[name].dtype == tensor.dtype
        assert torch.equal(saved[name].view(torch.uint8), tensor.view(torch.uint8))


@pytest.mark.parametrize("dtype", ["float4_e2m1fn_x2", "float8_e8m0fnu", "float8_e4m3fnuz"])
def test_dtype_that_accel_lacks_is_refused(accelctl, tmp_path, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(3, dtype=torch.uint8).view(getattr(torch, dtype))
    pytest.importorskip("safetensors.torch").save_file({"x": tensor}, tmp_path / "in.safetensors")
    done = accelctl("put", "files", "x", tmp_path / "in.safetensors")
    assert done.returncode == 1
    assert 'tensor "x": accel has no dtype' in done.stderr


def test_shards(through_accel, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    arrays = {f"h.{i}": random_array("f4", (i, 3), seed=i) for i in range(12)}
    places = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(arrays)}
    for shard in set(places.values()):
        part = {name: array for name, array in arrays.items() if places[name] == shard}
        safetensors.numpy.save_file(part, folder / shard)
    index = {"metadata": {"total_size": 792}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    saved = through_accel(folder, ".safetensors")
    assert all_described(safetensors.numpy.load_file(saved)) == all_described(arrays)


def test_npy_of_every_dtype_version_order_and_byte_order(through_accel, tmp_path):
    forms = [(order, byte_order) for order in "CF" for byte_order in "<>"]
    for i, dtype in enumerate([*DTYPES, "c16"]):
        array = random_array(dtype, (2, 3, 4), seed=i)
        for j, (order, byte_order) in enumerate(forms):
            stored = array.byteswap() if byte_order == ">" else array
            stored = np.asarray(stored.view(array.dtype.newbyteorder(byte_order)), order=order)
            source = tmp_path / f"{i}-{j}.npy"
            with source.open("wb") as file:
                np.lib.format.write_array(file, stored, version=((i + j) % 3 + 1, 0))
            assert described(np.load(through_accel(source, ".npy"))) == described(array), source


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_npy_of_any_shape_can_be_mapped(through_accel, tmp_path, shape):
    array = random_array("f8", shape)
    np.save(tmp_path / "in.npy", array)
    saved = np.load(through_accel(tmp_path / "in.npy", ".npy"), mmap_mode="r")
    assert described(saved) == described(array)
    assert saved.offset % 64 == 0
