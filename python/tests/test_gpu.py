"""Tensors on a GPU, in one process."""

import copy
import ctypes
import math
import pickle
import random

import pytest

import accel
from gpu_support import (
    GPU,
    Consumer,
    Producer,
    held,
    interrupted,
    late,
    needs_simulator,
    new_stream,
)


def on_both(ctx, *shape):
    host = ctx.arange(math.prod(shape), dtype="int32").reshape(shape).copy()
    return host, host.copy(GPU)


def test_values_make_the_round_trip(ctx):
    tensor = ctx.tensor([[1.5, 2], [3, 4]], device=GPU)
    assert accel.gpu_count() >= 1
    assert (tensor.device, tensor.tolist()) == (GPU, [[1.5, 2], [3, 4]])
    assert tensor.T.tobytes() == ctx.tensor([[1.5, 3], [2, 4]]).tobytes()
    assert (tensor[0, 0].item(), int(tensor[1, 1]), f"{tensor[0, 0]:.2f}") == (1.5, 4, "1.50")
    assert (3.0 in tensor, 5.0 in tensor) == (True, False)
    assert repr(tensor[0]) == "accel.Tensor([1.5, 2.0], dtype='float32', device='GPU:0')"
    assert tensor.to(ctx.device).device == ctx.device
    assert ctx.stats()["gpu_bytes_used"] > 0
    assert ctx.nearest(GPU) in ctx.devices


def test_copies_stay_on_the_gpu_unless_told(ctx):
    tensor = ctx.tensor([1, 2], "bfloat16", GPU)
    for other in pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor), ctx.tensor(tensor):
        assert (other.device, other.dtype, other.tolist()) == (GPU, "bfloat16", [1, 2])
    both = ctx.tensor([tensor, tensor])
    assert (both.device, both.tolist()) == (ctx.device, [[1, 2], [1, 2]])


def test_every_way_to_make_one(ctx):
    assert ctx.zeros(3, "int8", GPU).tolist() == [0, 0, 0]
    assert ctx.zeros((2, 1), "complex64", GPU, aliased=True).tolist() == [[0], [0]]
    assert ctx.zeros(0, device=GPU, aliased=True).tolist() == []
    assert ctx.tensor(7, device=GPU).item() == 7
    assert ctx.tensor(memoryview(b"abcd")[::-2], device=GPU).tobytes() == b"db"
    assert ctx.arange(3, device=GPU).tolist() == [0, 1, 2]
    with pytest.raises(accel.NotFoundError, match="GPU:99"):
        ctx.zeros(1, device="GPU:99")


def test_the_host_cannot_view_it(ctx):
    tensor = ctx.zeros(2, device=GPU)
    with pytest.raises(BufferError, match=r"on GPU:0.*to\(ctx.host\)"):
        memoryview(tensor)
    numpy = pytest.importorskip("numpy")
    for view in accel.Tensor.numpy, numpy.asarray:
        with pytest.raises(BufferError, match="on GPU:0"):
            view(tensor)


def test_operands_follow_the_tensor(ctx):
    tensor = ctx.tensor([1, 2], "int32", GPU)
    assert ((tensor + [10, 20]) * 2).tolist() == [22, 44]  # noqa: RUF005
    assert (tensor > 1).any().item() is True
    with pytest.raises(OverflowError):
        tensor + [2**40, 0]  # noqa: RUF005
    with pytest.raises(ValueError, match="GPU:0"):
        tensor + ctx.tensor([1, 2], "int32")


def random_subscript(draw, shape):
    def entry(length):
        return draw.choice(
            [
                draw.randrange(-length, length),
                slice(draw.choice([None, 1]), None, draw.choice([1, 2, -1])),
                [draw.randrange(-length, length) for _ in range(2)],
            ]
        )

    return tuple(entry(length) for length in shape[: draw.randint(0, len(shape))])


def test_indexing_and_assignment_agree_with_the_host(ctx):
    draw = random.Random(1)
    for round_ in range(60):
        host, gpu = on_both(ctx, 3, 4, 5)
        if round_ % 2:
            host, gpu = host[::-1].T, gpu[::-1].T
        subscript = random_subscript(draw, host.shape)
        assert gpu[subscript].tolist() == host[subscript].tolist(), subscript
        before = gpu.share() if round_ % 3 == 0 else gpu.copy()
        expected = before.tolist()
        value = -ctx.arange(host[subscript].size, dtype="int32").reshape(host[subscript].shape)
        host[subscript] = value
        gpu[subscript] = value if round_ % 5 else value.to(GPU)
        assert (gpu.tolist(), before.tolist()) == (host.tolist(), expected), subscript


def test_masks_and_indices_may_be_on_the_gpu(ctx):
    host, gpu = on_both(ctx, 5)
    assert gpu[gpu > 2].tolist() == host[gpu > 2].tolist() == [3, 4]
    gpu[gpu < 2] = 9
    assert gpu[ctx.tensor([-1, 0], device=GPU)].tolist() == [4, 9]
    with pytest.raises(IndexError):
        gpu[ctx.tensor([5], device=GPU)]


def test_gradients_come_back_to_the_host_and_variables_learn(ctx):
    x = ctx.tensor([1.0, 2.0])
    with accel.Tape() as tape:
        tape.watch(x)
        loss = (x.to(GPU) ** 2).sum()
    gradient = tape.gradient(loss, x)
    assert (gradient.device, gradient.tolist()) == (x.device, [2, 4])
    with ctx.variable("w") as weights:
        weights.assign(x.to(GPU))
        weights.assign_add([1, 1])
        weights.scatter_assign([0], [7])
        assert (weights.read().device, weights.read().tolist()) == (GPU, [7, 3])
        weights.clear()


def test_files(ctx, tmp_path):
    numpy = pytest.importorskip("numpy")
    array = numpy.asfortranarray(numpy.arange(6, dtype=">i4").reshape(2, 3))
    numpy.save(tmp_path / "a.npy", array)
    tensor = accel.load(ctx, tmp_path / "a.npy", GPU)
    accel.save(tmp_path / "b.safetensors", {"x": tensor, "y": array})
    loaded = accel.load(ctx, tmp_path / "b.safetensors", GPU)
    assert [(t.device, t.tolist()) for t in loaded.values()] == [(GPU, array.tolist())] * 2


@needs_simulator
def test_a_with_block_selects_a_stream(ctx):
    tensor = ctx.tensor([1.0], device=GPU) + 1
    outer, inner = ctx.stream(GPU), ctx.stream(GPU, new_stream())
    ctx.synchronize()
    with held():
        with outer:
            with inner:
                pass
            result = tensor + 1
        inner.synchronize(0)
        for wait in outer.synchronize, ctx.synchronize, result.wait:
            with pytest.raises(TimeoutError):
                wait(0.001)
    assert (result.item(), outer.device, outer.closed) == (3, GPU, False)
    with pytest.raises(ValueError, match="not a GPU"):
        ctx.stream(ctx.device)


@needs_simulator
@pytest.mark.parametrize("wait", ["wait", "tolist", "tobytes", "synchronize"])
def test_waits_let_threads_run_and_answer_ctrl_c(ctx, wait):
    ctx.zeros(1, device=GPU).wait()
    with held():
        tensor = ctx.zeros(1, device=GPU)
        with interrupted():
            getattr(ctx if wait == "synchronize" else tensor, wait)()


@pytest.mark.parametrize("stream", [None, 1, 2, "own"])
def test_a_consumers_stream_is_ordered_after_the_writer(ctx, stream):
    with late():
        tensor = ctx.tensor(b"abcd", device=GPU)
    consumer = Consumer(tensor, new_stream() if stream == "own" else stream)
    assert tuple(consumer.managed.device) == tensor.__dlpack_device__() == (2, 0)
    assert consumer.read() == b"abcd"
    with late():
        consumer.fill(ord("x"))
    assert tensor.copy().tobytes() == b"xxxx"
    with late():
        consumer.fill(ord("y"))
    del consumer
    assert tensor.tobytes() == b"yyyy"


@needs_simulator
def test_minus_one_orders_nothing(ctx):
    ctx.zeros(1, device=GPU).wait()
    with held():
        consumer = Consumer(ctx.zeros(4, "uint8", GPU), -1)
    assert consumer.managed.data


def test_what_dlpack_refuses_and_what_it_copies(ctx):
    tensor = ctx.tensor(b"abcd", device=GPU)
    for stream in 0, -2:
        with pytest.raises(ValueError, match="stream cannot be"):
            tensor.__dlpack__(stream=stream)
    for options in {"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}:
        with pytest.raises(BufferError):
            tensor.__dlpack__(**options)
    on_host = Consumer(tensor, None, dl_device=(1, 0))
    assert (ctypes.string_at(on_host.managed.data, 4), on_host.managed.flags) == (b"abcd", 2)
    assert Consumer(tensor.share(), None).managed.flags == 1  # read-only
    assert ctx.tensor(tensor.__dlpack__(), device=GPU).tobytes() == b"abcd"


@pytest.mark.parametrize("to_host", [False, True])
def test_a_producers_array_is_copied_between_its_writes(ctx, to_host):
    producer = Producer(Consumer(ctx.zeros(4, "uint8", GPU), new_stream()))
    with late():
        producer.consumer.fill(ord("z"))
    tensor = ctx.tensor(producer, device=ctx.device if to_host else None)
    assert (tensor.device == GPU) != to_host
    assert (tensor.tobytes(), producer.returns) == (b"zzzz", 1)
    del producer.consumer
