"""Device scopes and host functions on a GPU: this process's own, and another's."""

import subprocess
import sys

import numpy as np

import accel

WORKER = "/job:server/replica:0/task:0"

DRIVE = f"""
import pathlib, accel
ctx = accel.open("test")
on_the_host = ctx.tensor([10.0, 10.0])
total = accel.host_function(lambda x: sum(x.tolist()[0]))
with accel.device("{WORKER}/device:GPU:0"):
    x = ctx.tensor([[1, 2], [3, 4]], "float32") + ctx.zeros((2, 1)) + ctx.fill((), 0.0)
    y = (x @ x + on_the_host) * 2
    counts = ctx.arange(3, dtype="int32") + [1, 1, 1]
    ctx.channel("result", "w").send(y)
    print(y.tolist(), y[[1], 0].item(), y.to(ctx.host).shape, counts.tolist(), total(y).item())
    print(ctx.empty(3, "bfloat16", "GPU:0").copy().shape, ctx.device, y.tobytes()[:1])
print("libcuda" in pathlib.Path("/proc/self/maps").read_text())
"""


def test_a_process_that_never_loads_the_driver_drives_this_ones_gpu(ctx):
    results = ctx.channel("result", "r")
    with accel.open("test", address_space=WORKER) as other, other.serve_ops():
        caller = subprocess.run(
            [sys.executable, "-c", DRIVE], capture_output=True, text=True, check=False
        )
    assert caller.stdout.splitlines() == [
        "[[34.0, 40.0], [50.0, 64.0]] 50.0 (2, 2) [1, 2, 3] 74.0",
        f"(3,) {WORKER}/device:GPU:0 b'\\x00'",
        "False",
    ], caller.stderr
    assert results.recv(0).device == "GPU:0"


def test_a_scope_moves_ops_but_not_the_modules_own_work(ctx, tmp_path):
    x, channel = ctx.tensor([1.5, 2.5], "bfloat16"), ctx.channel("c", "rw")
    with accel.device("GPU:0"):
        assert ctx.device == ctx.tensor([1]).device == (x + 1).device == x[[0]].device == "GPU:0"
        assert ctx.tensor([1], "bfloat16", ctx.host).device.startswith("CPU")
        assert accel.add(ctx.tensor([1], "int32"), [2]).tolist() == [3]
        x[[1]] = 4
        assert x.tolist() == [1.5, 4]
        channel.send({"text": "a", "array": np.ones(2)})
        assert channel.recv(0)["array"].device.startswith("CPU")
        accel.save(tmp_path / "ones.npy", np.ones(2))
        queue = accel.multiprocessing.Queue()
        queue.put(np.ones(2))
        assert queue.get().tolist() == [1, 1]


def test_a_host_function_gets_host_tensors_and_its_gradient_goes_back(ctx):
    devices = []

    def gradient(g, y, x):
        devices.extend([g.device, x.device])
        return g.numpy() * 2 * x.numpy()

    square = accel.host_function(lambda x: x.numpy() ** 2, gradient=gradient)
    x = ctx.tensor([3.0], device="GPU:0")
    with accel.device("GPU:0"), accel.Tape() as tape:
        tape.watch(x)
        y = square(x) * x
    (slope,) = tape.gradient(y, [x])
    assert (slope.device, slope.tolist()) == ("GPU:0", [27])
    assert [name[:3] for name in devices] == ["CPU", "CPU"]
