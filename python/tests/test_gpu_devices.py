"""Device scopes and host functions on a GPU: this process's own, and another's."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import accel

WORKER = "/job:server/replica:0/task:0"

DRIVE = f"""
import pathlib, sys, accel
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
    loaded = accel.load(ctx, sys.argv[1])["w"]
    print(loaded.device == y.device == ctx.zeros(1, device=y.device).device)
    print(y.device[:4], y.device in repr(y))
with accel.device("{WORKER}"):
    print(ctx.tensor(loaded).device == loaded.device, loaded.tolist())
print("libcuda" in pathlib.Path("/proc/self/maps").read_text())
"""


def test_a_process_that_never_loads_the_driver_drives_this_ones_gpu(ctx, tmp_path):
    results, path = ctx.channel("result", "r"), tmp_path / "w.safetensors"
    accel.save(path, {"w": ctx.tensor([7])})
    with accel.open("test", address_space=WORKER) as other, other.serve_ops():
        caller = subprocess.run(
            [sys.executable, "-c", DRIVE, path], capture_output=True, text=True, check=False
        )
    assert caller.stdout.splitlines() == [
        "[[34.0, 40.0], [50.0, 64.0]] 50.0 (2, 2) [1, 2, 3] 74.0",
        f"(3,) {WORKER}/device:GPU:0 b'\\x00'",
        "True",
        "GPU- True",
        "True [7]",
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


SERVE = f"""
import accel, sys
accel.open("test", address_space="{WORKER}").serve_ops()
sys.stdin.read()
"""


def test_every_wait_for_a_task_lets_other_threads_run(ctx):
    x = ctx.tensor([1.0, 2.0], device="GPU:0")
    x.wait()
    steps = [
        lambda: ctx.zeros(1, device="GPU:0"),
        lambda: ctx.tensor(1.0, device=x.device),
        lambda: ctx.tensor(np.ones(1), device=x.device),
        lambda: x + 1,
        lambda: x[0],
    ]
    with subprocess.Popen([sys.executable, "-c", SERVE], stdin=subprocess.PIPE) as worker:
        try:
            ctx.wait_for_task(WORKER, timeout=60)
            for step in steps:
                worker.send_signal(signal.SIGSTOP)
                os.waitpid(worker.pid, os.WUNTRACED)
                waker = threading.Timer(0.05, worker.send_signal, (signal.SIGCONT,))
                with accel.device(WORKER, timeout=60):
                    waker.start()
                    step()
                waker.join()
        finally:
            worker.kill()


def test_a_gpu_is_found_by_its_uuid_and_exported_under_its_own_number(ctx):
    x = ctx.zeros(1, device="GPU:1")
    with accel.device(WORKER):
        name = x.device
        assert x.__dlpack_device__()[1] == 1
    assert ctx.zeros(1, device=name).device == "GPU:1" != name
    with accel.open() as stranger:
        assert stranger.zeros(1, device=name).device == "GPU:1"
    with pytest.raises(accel.NotFoundError, match="GPU-nonsense"):
        ctx.zeros(1, device="GPU-nonsense")


def test_a_scope_takes_a_uuid_here_and_in_another_task(ctx):
    x, second = ctx.tensor([1.0]), ctx.zeros(1, device="GPU:1")
    with accel.device(WORKER):
        uuid = second.device
    with accel.device("GPU:0"), accel.device(uuid):
        assert ctx.device == ctx.zeros(1).device == (x + 1).device == "GPU:1"
        for inner, expected in ("/device:GPU", "GPU:1"), ("GPU:0", "GPU:0"), (ctx.host, ctx.host):
            with accel.device(inner):
                assert (x + 1).device == expected
    with accel.open("test", address_space=WORKER) as other, other.serve_ops() as server:
        for outer, inner in (WORKER, uuid), (uuid, WORKER):
            before = server.completed
            with accel.device(outer), accel.device(inner):
                results = [x + x, ctx.zeros(1, device=ctx.device)]
            assert [(y.device, y.item()) for y in results] == [("GPU:1", 2), ("GPU:1", 0)]
            assert server.completed == before + 2
    with pytest.raises(accel.NotFoundError, match="GPU-nonsense"), accel.device("GPU-nonsense"):
        x + x
    with pytest.raises(ValueError, match="too long"), accel.device(uuid * 2):
        pass
