"""Debug info, padded devices and weak references."""

import gc
import multiprocessing
import os
import pickle
import weakref

import numpy as np
import pytest

import accel

VALUES = np.arange(15, dtype="float32").reshape(3, 5) / 4


def tiles(dtype, shape):
    return [-(-length // 4) * 4 for length in shape]


@pytest.fixture(params=["pitched", "padded"])
def device(ctx, request):
    return ctx.pitched(64) if request.param == "pitched" else ctx.padded(tiles)


def poisoned(ctx, device, values=VALUES):
    tensor = ctx.empty(values.shape, values.dtype, device)
    view = tensor.numpy(writable=True)
    shape = tensor.debug_info().device_shape
    np.lib.stride_tricks.as_strided(view, shape, view.strides).view("uint8")[...] = 0xFF
    view[...] = values
    return tensor


def test_three_by_five_at_a_pitch_of_64_is_3_by_16_and_computes_the_same(ctx):
    device = ctx.pitched(64)
    dense, padded = ctx.tensor(VALUES), poisoned(ctx, device)
    info = padded.debug_info()
    assert (padded.shape, padded.strides, padded.device) == ((3, 5), (16, 1), device)
    assert (info.device_shape, info.layout) == ((3, 16), "padded")
    assert (info.logical_bytes, info.padding_bytes, info.reserved_bytes) == (60, 132, 192)
    assert dense.debug_info().device_shape == (3, 5)

    def model(x):
        with accel.Tape() as tape:
            tape.watch(x)
            y = accel.softmax(accel.tanh(2 * x @ x.T), -1) * x.sum(1)
            loss = (y * y).sum()
        return y, tape.gradient(loss, [x])[0]

    for actual, expected in zip(model(padded), model(dense), strict=True):
        assert actual.tolist() == expected.tolist()
        assert actual.debug_info().device_shape == (3, 16)


def test_every_source_of_values_is_padded(ctx, device):
    record = np.zeros((3, 5), [("byte", "u1"), ("value", "f4")])
    record["value"] = VALUES
    sources = [VALUES, VALUES.tolist(), list(VALUES), record["value"], VALUES.astype("float64")]
    for source in [*sources, ctx.tensor(VALUES), list(poisoned(ctx, device))]:
        tensor = ctx.tensor(source, "float32", device)
        assert (tensor.device, tensor.debug_info().layout) == (device, "padded")
        assert tensor.tolist() == VALUES.tolist()
    ctx.fill((3, 5), 7, device=device)  # leaves its block to the next
    assert not ctx.zeros((3, 5), device=device, aliased=True).numpy().any()


def test_padding_shows_in_no_copy_of_the_values(ctx, device, tmp_path):
    tensor = poisoned(ctx, device)
    assert tensor.tobytes() == bytes(memoryview(tensor)) == VALUES.tobytes()
    assert pickle.loads(pickle.dumps(tensor)).tolist() == VALUES.tolist()
    assert np.array_equal(np.from_dlpack(tensor), VALUES)
    assert tensor.copy(ctx.device).strides == (5, 1)
    assert "nan" not in repr(tensor)
    accel.save(tmp_path / "x.npy", tensor)
    assert np.array_equal(np.load(tmp_path / "x.npy"), VALUES)
    accel.save(tmp_path / "x.safetensors", {"x": tensor})
    loaded = accel.load(ctx, tmp_path / "x.safetensors", device=device)["x"]
    assert (loaded.strides, loaded.tolist()) == (tensor.strides, VALUES.tolist())


def test_torch_writes_the_padded_rows_in_place(ctx, device):
    pytest.importorskip("torch")
    tensor = poisoned(ctx, device)
    storage = tensor.storage_id
    assert tensor.torch().add_(1).stride() == tensor.strides
    assert (tensor.storage_id, tensor.tolist()) == (storage, (VALUES + 1).tolist())


def test_indexing_skips_the_padding(ctx, device):
    tensor, picks = poisoned(ctx, device), np.array([[2, 0], [1, 1]])
    assert tensor[tensor > 2].tolist() == VALUES[VALUES > 2].tolist()
    assert tensor[poisoned(ctx, device, picks)].tolist() == VALUES[picks].tolist()
    assert (3.5 in tensor, 9.0 in tensor) == (True, False)
    kept, expected = tensor.share(), VALUES.copy()
    tensor[tensor < 1] = expected[expected < 1] = -1
    tensor[picks, 4] = expected[picks, 4] = 8
    assert (tensor.tolist(), tensor.strides) == (expected.tolist(), kept.strides)
    assert kept.tolist() == VALUES.tolist()


def test_a_bad_function_fails_the_call_that_asked(ctx):
    def refuse(dtype, shape):
        raise ZeroDivisionError(f"{dtype} {shape}")

    with pytest.raises(ZeroDivisionError, match=r"int8 \(1024, 1024\)"):
        ctx.zeros((1024, 1024), "int8", ctx.padded(refuse))
    for answer, error in [((3, 4), "shorter"), ((16,), "rank 2"), ((2**62, 8), "too far")]:
        with pytest.raises(ValueError, match=error):
            ctx.tensor(VALUES, device=ctx.padded(lambda dtype, shape, answer=answer: answer))
    with pytest.raises(TypeError):
        ctx.empty(3, device=ctx.padded(lambda dtype, shape: None))
    with pytest.raises(TypeError, match="callable"):
        ctx.padded(64)
    with pytest.raises(ValueError, match="pitch"):
        ctx.pitched(0)


def test_the_function_is_kept_as_long_as_a_tensor():
    def function(dtype, shape):
        return tiles(dtype, shape)

    with accel.open() as context:
        tensor = context.zeros(3, device=context.padded(function))
    alive = weakref.ref(function)
    del function, context
    assert (-tensor).debug_info().device_shape == (4,)
    del tensor
    gc.collect()
    assert alive() is None


def describe_and_wait(context, requests):
    info = requests.recv(timeout=60)["x"].debug_info()
    context.channel("replies", "w").send(pickle.dumps(info))
    requests.recv(timeout=60)


def test_another_process_sees_the_same_storage_and_both_holders(ctx):
    with ctx.channel("requests", "rw") as requests, ctx.channel("replies", "r") as replies:
        child = multiprocessing.get_context("fork").Process(
            target=describe_and_wait, args=(ctx, requests)
        )
        child.start()
        tensor = ctx.tensor(VALUES, device=ctx.padded(tiles))
        requests.send({"x": tensor})
        info = pickle.loads(replies.recv(timeout=60))
        requests.send(None)
        child.join()
    assert (info.storage_id, info.device_shape) == (tensor.storage_id, (4, 8))
    members = {holder.pid: holder for holder in info.holders if holder.depth == 0 and holder.pid}
    assert set(members) == {os.getpid(), child.pid}
    assert members[os.getpid()].name == ctx.address_space


def test_holders_and_memory_are_described(ctx):
    tensor = ctx.zeros((2, 3))
    with ctx.variable("model") as variable:
        variable.assign({"w\x1b": tensor.T})
        info = tensor.debug_info()
        variable.clear()
    assert [(holder.kind, holder.name, holder.depth) for holder in info.holders] == [
        ("member", ctx.address_space, 0),
        ("view", "", 0),
        ("variant", "w\x1b", 1),
        ("variable", "model", 2),
    ]
    assert 'item 0 "w\\x1b"' in str(info)
    assert (info.state, info.dtype, info.device) == ("ready", "float32", ctx.device)
    assert sum(info.nodes.values()) == info.reserved_bytes == 64
    assert (info.pin_state != "unlocked") == tensor.storage_flags["locked"]
    assert (info.page_size == 2 << 20) == tensor.storage_flags["huge_pages"]
    turned = tensor.T.debug_info()
    assert (turned.device_shape, turned.axes, turned.layout) == ((2, 3), (1, 0), "strided")


def test_a_weak_reference_gives_the_value_or_none(ctx):
    tensor = ctx.tensor([1, 2])
    weak, storage = tensor.weaken(), tensor.storage_id
    assert (weak.alive, weak.lock().tolist()) == (True, [1, 2])
    tensor[0] = 5
    assert (weak.alive, weak.lock(), tensor.storage_id) == (False, None, storage)

    weak = tensor.weaken()
    with ctx.channel("c", "rw") as channel:
        channel.give(tensor)
        received = channel.recv()
    assert weak.lock() is None
    with pytest.raises(ValueError, match="given away"):
        tensor.weaken()

    weak = received.weaken()
    del received
    assert (weak.alive, ctx.stats()["tensors"]) == (False, 0)
