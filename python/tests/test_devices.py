"""Device names, address spaces, scopes, and ops that run in another task."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import accel
from accel import DeviceName

WORKER = "/job:server/replica:0/task:0"
FULL = "/job:a/replica:1/task:2/device:GPU:3"
SERVE = f"""
import accel, sys
accel.open("test", address_space="{WORKER}").serve_ops()
sys.stdin.read()
"""


@pytest.fixture
def worker(ctx):
    with subprocess.Popen([sys.executable, "-c", SERVE], stdin=subprocess.PIPE) as process:
        try:
            ctx.wait_for_task(WORKER, timeout=60)
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    yield
    process.send_signal(signal.SIGCONT)


def test_a_name_is_a_value_with_fields():
    name = DeviceName("/gpu:3/task:2/job:a")
    assert (name.job, name.replica, name.task, name.type, name.id) == ("a", None, 2, "GPU", 3)
    assert str(name) == "/job:a/task:2/device:GPU:3"
    assert {name: 1}[pickle.loads(pickle.dumps(name))] == 1
    assert DeviceName.local("CPU:10") == DeviceName("/cpu:10") != name
    for bad in ("CPU:10", "/job:123", "/task:4294967296", "/job:a\0"):
        with pytest.raises(ValueError, match=r"malformed|null"):
            DeviceName(bad)


def test_names_compare_and_combine():
    name = DeviceName(FULL)
    assert name.matches("/job:a/gpu:*")
    assert not DeviceName("/job:a").matches(name)
    assert DeviceName("/job:a").compatible(name)
    assert name.same_address_space(name.host)
    assert name.different_address_space("/task:0")
    assert name.split() == (str(name.address_space), "GPU:3")
    assert str(DeviceName("/task:7").canonicalize(name)) == FULL.replace("task:2", "task:7")
    assert name.merge("/cpu:0", "override") == name.host
    assert name.merge("/cpu:0", "soft") == name.address_space
    assert name.merge("/job:b", "fill") == name
    with pytest.raises(ValueError, match="differ in their type"):
        name.merge("/cpu:0")
    with pytest.raises(ValueError, match="malformed"):
        name.compatible("nonsense")


def send_address_space(context):
    context.channel("name", "w").send(context.address_space)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_ranks_children_join_under_names_of_their_own(monkeypatch, method):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with accel.open() as context, context.channel("name", "r") as names:
        assert context.address_space == "/job:worker/replica:0/task:3"
        child = multiprocessing.get_context(method).Process(
            target=send_address_space, args=(context,)
        )
        child.start()
        assert names.recv(60).startswith("/job:localhost/replica:0/task:")
        child.join()


FORK_FIRST = """
import accel, os
def in_child(rank=None):
    if os.fork() == 0:
        os.environ.update({"SLURM_PROCID": rank} if rank else {})
        print(accel.open().address_space, flush=True)
        os._exit(0)
    os.wait()
in_child()
in_child("3")
print(accel.open().address_space)
"""


def test_a_forks_child_leaves_the_rank_to_its_parent_unless_it_sets_it(monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "3")
    names = subprocess.check_output([sys.executable, "-c", FORK_FIRST], text=True).split()
    assert names == ["/job:localhost/replica:0/task:0", *["/job:worker/replica:0/task:3"] * 2]


START_FIRST = """
import multiprocessing, os, sys

def join(rank=None):
    os.environ.update({"SLURM_PROCID": rank} if rank else {})
    import accel
    print(accel.open().address_space, flush=True)

def show(context):
    print(context.address_space, flush=True)

def in_child(function, *args):
    child = multiprocessing.get_context(sys.argv[1]).Process(target=function, args=args)
    child.start()
    child.join()

if __name__ == "__main__":
    in_child(join)
    in_child(join, "4")
    in_child(join, "3")
    join()
    import accel
    in_child(show, accel.open(address_space="/job:ps/task:0"))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_of_multiprocessing_takes_only_a_rank_of_its_own(monkeypatch, tmp_path, method):
    monkeypatch.setenv("SLURM_PROCID", "3")
    (script := tmp_path / "main.py").write_text(START_FIRST)
    names = subprocess.check_output([sys.executable, script, method], text=True).split()
    default, worker = "/job:localhost/replica:0/task:0", "/job:worker/replica:0/task:"
    assert names == [default, f"{worker}4", f"{worker}3", f"{worker}3", default]


def test_a_device_name_will_do_wherever_its_text_would(ctx):
    node = DeviceName.local(ctx.host)
    assert ctx.zeros(1, device=node).to(node).device == ctx.host
    task = DeviceName("/job:ps/replica:0/task:1")
    with accel.open("test", address_space=task) as other, other.serve_ops():
        ctx.wait_for_task(task, 60)
        assert other.address_space == str(task)
    with pytest.raises(TypeError, match="a str or a DeviceName, not int"):
        ctx.zeros(1, device=0)


def test_an_address_space_can_be_chosen_once(ctx):
    with accel.open("test", address_space="/job:ps/task:1") as chosen:
        assert chosen.address_space == "/job:ps/replica:0/task:1"
        with pytest.raises(RuntimeError, match=f"belongs to process {os.getpid()}"):
            accel.open("test", address_space=chosen.address_space)
        with pickle.loads(pickle.dumps(chosen)) as copy:
            assert copy.address_space != chosen.address_space


def test_scopes_nest_in_each_thread(ctx):
    elsewhere = []
    with accel.device("/job:a/task:1/gpu:2"), accel.device(DeviceName("/task:3/cpu:*")):
        assert accel.device_scope_name() == "/job:a/task:3/device:CPU:2"
        thread = threading.Thread(target=lambda: elsewhere.append(accel.device_scope_name()))
        thread.start()
        thread.join()
        with accel.device(None):
            assert ctx.zeros(1).device.startswith("CPU:")
        with pytest.raises(accel.NotFoundError, match="no task /job:a/replica:0/task:3"):
            ctx.zeros(1)
    assert elsewhere == [accel.device_scope_name()] == [""]
    with pytest.raises(ValueError, match="no device type"), accel.device("/device:TPU:0"):
        pass


def test_a_scope_gives_the_default_device(ctx):
    @accel.device(ctx.devices[-1])
    def devices():
        return {
            ctx.device,
            ctx.tensor([1]).device,
            (ctx.zeros(1, device=ctx.devices[0]) + 1).device,
        }

    assert devices() == devices() == {ctx.devices[-1]}
    assert ctx.zeros(1, device=f"{ctx.address_space}/device:{ctx.host}").device.startswith("CPU")


def test_an_op_runs_in_the_other_task_and_a_host_function_in_this_one(ctx, worker):
    pid = accel.host_function(lambda x: x + os.getpid())
    zero = ctx.tensor(0)
    with accel.device(WORKER):
        assert (zero + 1).item() == 1
        with stopped(worker):
            assert pid(zero).item() == os.getpid()
            with accel.device("", timeout=0.02), pytest.raises(TimeoutError, match=WORKER):
                zero + zero


def test_python_code_gives_the_same_in_another_task(ctx):
    def compute():
        x = ctx.tensor([[1, 2], [3, 4]], "bfloat16")
        x[0, [1]] = 5
        picks = ctx.arange(3, dtype="int32")[1:] - [1, 1]
        return accel.relu(x @ x.T - 20)[picks, [1, 1]].sum().item(), 5 in x

    with accel.open("test", address_space=WORKER) as other, other.serve_ops() as server:
        with accel.device(WORKER):
            there = compute()
        assert server.completed >= 8
    assert there == compute() == (8, True)


def test_failures_of_the_other_task_are_exceptions(ctx, worker):
    x = ctx.tensor([1.0])
    with accel.device(WORKER):
        with pytest.raises(ValueError, match=f"gather: in task {WORKER}"):
            accel.gather(x, [1], 0)
        with accel.Tape() as tape:
            tape.watch(x)
            with pytest.raises(RuntimeError, match="cannot record"):
                x * x
        worker.kill()
        worker.wait()
        with pytest.raises(accel.PeerDiedError, match="has died"):
            x + x
    with accel.open("test", address_space=WORKER), accel.device(WORKER):
        with pytest.raises(accel.NotFoundError, match="serves no ops"):
            x + x
        with pytest.raises(TimeoutError):
            ctx.wait_for_task(WORKER, timeout=0.01)


def test_the_wait_for_a_task_lets_threads_run_and_ends_on_ctrl_c(ctx, worker):
    x = ctx.tensor(1.0)
    interrupter = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with stopped(worker), pytest.raises(KeyboardInterrupt), accel.device(WORKER):
        interrupter.start() or x + x
    interrupter.join()
    with accel.device(WORKER):
        assert np.asarray(x + x) == 2
