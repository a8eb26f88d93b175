"""GPU tensors between processes, and what a process's end does to them."""

import os
import pickle
import subprocess
import sys

import pytest

import accel
import accel.multiprocessing
from gpu_support import GPU, interrupted, late, needs_simulator, run, simulator, spawn


@pytest.fixture(autouse=True)
def unfinished_work_dies_with_its_process(monkeypatch):
    monkeypatch.setenv("CUSIM_LINGER_MS", "0")


def put_and_end(queue):
    with accel.open() as own, late():
        queue.put({"x": own.tensor([1.0, 2.0], device=GPU) * 2})


def test_a_queue_keeps_a_tensor_on_its_gpu_after_the_sender_has_ended():
    queue = accel.multiprocessing.Queue()
    run(put_and_end, queue)
    tensor = queue.get()["x"]
    assert (tensor.device, tensor.tolist()) == (GPU, [2, 4])


def send_late(domain):
    ctx = accel.open(domain)
    with late():
        ctx.channel("c", "w").send(ctx.tensor([3.0], device=GPU) * 2)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_normal_exit_loses_no_work(ctx, method):
    channel = ctx.channel("c", "r")
    child = accel.multiprocessing.get_context(method).Process(target=send_late, args=(ctx.domain,))
    child.start()
    child.join()
    assert channel.recv(0).item() == 6


def send_unfinished(channel, pipe):
    channel.context.zeros(1, device=GPU).wait()
    simulator().hold(None)
    channel.send(channel.context.tensor([3.0], device=GPU))
    pipe.recv()
    simulator().release(None)


@pytest.fixture
def unfinished(ctx):
    """Another process's tensor, that process, and what lets its stream run."""
    channel, (ours, theirs) = ctx.channel("c", "rw"), spawn.Pipe()
    child = spawn.Process(target=send_unfinished, args=(channel, theirs))
    child.start()
    yield [channel.recv()], child, lambda: ours.send(None)
    child.kill()
    child.join()


@needs_simulator
def test_an_op_waits_for_another_process_until_ctrl_c_or_in_its_stream(ctx, unfinished):
    tensors, _, finish = unfinished
    tensor = tensors.pop()
    for use in accel.Tensor.exp, accel.Tensor.copy, accel.Tensor.__dlpack__:
        with interrupted():
            use(tensor)
    with ctx.stream(GPU, waiting="stream"):
        result = tensor + 1
    finish()
    assert result.item() == 4


@needs_simulator
def test_a_killed_senders_unfinished_tensor_is_lost(unfinished):
    tensors, child, _ = unfinished
    tensor = tensors.pop()
    child.kill()
    for use in accel.Tensor.wait, accel.Tensor.item, accel.Tensor.exp, accel.Tensor.__dlpack__:
        with pytest.raises(accel.DataLossError):
            use(tensor)
    assert repr(tensor).startswith("accel.Tensor(<")


WITHOUT_A_GPU = """
import pickle, sys, warnings
import accel
ctx = accel.open("test")
tensor = ctx.channel("there", "r").recv()
assert accel.gpu_count() == 0 and "unavailable" in repr(tensor), repr(tensor)
ctx.channel("back", "w").send(tensor)
with warnings.catch_warnings(record=True) as caught:
    loaded = pickle.loads(sys.stdin.buffer.read())
assert (loaded.device, loaded.tolist(), len(caught)) == (ctx.device, [5], 1)
"""


def test_a_process_without_a_gpu_forwards_and_unpickles(ctx):
    tensor, back = ctx.tensor([5], device=GPU), ctx.channel("back", "r")
    ctx.channel("there", "w").send(tensor)
    subprocess.run(
        [sys.executable, "-c", WITHOUT_A_GPU],
        input=pickle.dumps(tensor),
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )
    assert back.recv(0).tolist() == [5]
