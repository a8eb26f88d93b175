"""Groups, on one host and through accel.mpi."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import accel

PATIENCE = 60
MPIRUN = Path(__file__).parents[2] / "scripts/mpirun-local.sh"


def on_ranks(ctx, size, body):
    """Each rank is a thread, so this also shows that waits release the GIL."""

    def run(group):
        with group:
            return body(group)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, [ctx.group("g", rank, size) for rank in range(size)]))


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max", "product"])
def test_all_reduce_matches_numpy(ctx, op):
    arrays = np.random.default_rng(1).normal(size=(3, 400, 300)).astype("float32")
    expected = getattr(np, "prod" if op == "product" else op)(arrays, axis=0).T

    def body(group):
        return group.all_reduce(ctx.tensor(arrays[group.rank]).T, op).numpy().copy()

    for result in on_ranks(ctx, 3, body):
        np.testing.assert_array_equal(result, expected)


def test_containers_and_numbers_are_reduced_together(ctx):
    def body(group):
        value = {"w": [np.full(2, group.rank, "int32")], "loss": 0.5, "seen": (3, 4)}
        total = group.all_reduce(value)
        return {**total, "w": total["w"][0].tolist()}

    assert on_ranks(ctx, 3, body) == [{"w": [3, 3], "loss": 1.5, "seen": (9, 12)}] * 3


def test_broadcast_and_all_gather_take_any_value(ctx):
    def body(group):
        assert group.barrier() is None
        assert (group.local_rank, group.local_size, group.host_count) == (group.rank, group.size, 1)
        settings = group.broadcast({"name": "x"} if group.rank == 1 else object(), root=1)
        return settings, group.broadcast(), group.all_gather("a" * group.rank)

    assert on_ranks(ctx, 3, body) == [({"name": "x"}, None, ["", "a", "aa"])] * 3


def test_one_rank_s_mistake_fails_the_call_on_all(ctx):
    def body(group):
        with pytest.raises(ValueError, match=r"float32 \[1\], but rank 1 for"):
            group.all_reduce(ctx.zeros(1 + group.rank))
        with pytest.raises(TypeError if group.rank else ValueError):
            group.all_gather(object() if group.rank else 1)
        with pytest.raises(ValueError, match="xor" if group.rank else "rank 1 could not"):
            group.all_reduce(1, "xor" if group.rank else "sum", timeout=PATIENCE)
        with pytest.raises(ValueError, match="root" if group.rank else "rank 1 could not"):
            group.broadcast(1, root=-group.rank, timeout=PATIENCE)
        return group.all_reduce(1)

    assert on_ranks(ctx, 2, body) == [2, 2]


def test_padded_inputs_are_reduced_whatever_the_scope(ctx):
    def body(group):
        with accel.device("/job:nobody/task:7"):
            total = group.all_reduce({"padded": inputs[group.rank], "array": np.ones(2)})
        return total["padded"].tolist(), total["array"].tolist()

    inputs = [ctx.tensor([[1.0, 2.0]] * 3, device=place) for place in (ctx.pitched(64), None)]
    assert on_ranks(ctx, 2, body) == [([[2, 4]] * 3, [2, 2])] * 2


def test_bad_arguments(ctx):
    with pytest.raises(ValueError, match="rank is 2"):
        ctx.group("g", 2, 2)
    with ctx.group("g", 0, 1) as group:
        assert repr(group) == "<accel.Group, rank 0 of 1>"
        with pytest.raises(RuntimeError, match="is taken"):
            ctx.group("g", 0, 1)
        with pytest.raises(ValueError, match="op"):
            group.all_reduce(1, "xor")
        with pytest.raises(RuntimeError, match="no call"):
            group.wait()
    with pytest.raises(ValueError, match="closed"):
        group.barrier()


def test_a_call_survives_a_timeout_and_ctrl_c(ctx):
    with ctx.group("g", 0, 2) as first, ctx.group("g", 1, 2) as second:
        with pytest.raises(TimeoutError):
            first.all_reduce(20, timeout=0.01)
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                first.wait(PATIENCE)
        finally:
            signal.signal(signal.SIGALRM, previous)
        with pytest.raises(RuntimeError, match="still under way"):
            first.barrier()
        assert second.all_reduce(22, timeout=0) == first.wait(0) == 42


def test_closing_ends_a_wait_in_another_thread(ctx):
    group = ctx.group("g", 0, 2)
    closer = threading.Timer(0.01, group.close)
    closer.start()
    with pytest.raises(ValueError, match="closed"):
        group.barrier(PATIENCE)
    closer.join()


def leave(ctx, dies, kept):
    kept.append(ctx.group("g", 1, 2))
    kept[0].barrier(PATIENCE)
    if dies:
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("dies", [False, True])
def test_a_child_s_end_is_told_from_its_death(ctx, dies):
    with ctx.group("g", 0, 2) as group:
        child = multiprocessing.get_context("fork").Process(target=leave, args=(ctx, dies, []))
        child.start()
        group.barrier(PATIENCE)
        with pytest.raises(EOFError, match="rank 1") as caught:
            group.all_reduce(ctx.zeros(3), timeout=PATIENCE)
        assert isinstance(caught.value, accel.PeerDiedError) == dies
        del caught
    child.join()


def test_mpi_is_loaded_on_demand():
    code = "import accel; assert 'libmpi' not in open('/proc/self/maps').read()"
    subprocess.run([sys.executable, "-c", code], check=True)


# Ranks 0 and 2 share a domain, and rank 1 is a host of its own.
RANK = """
import os, sys, accel
if sys.argv[1] == "mpi4py":
    from mpi4py import MPI
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
ctx = accel.open(f"host{rank % 2}")
group = accel.mpi.group(ctx)
assert (group.rank, group.size, group.host_count, group.local_rank) == (rank, 3, 2, rank // 2)
mean = group.all_reduce({"w": ctx.tensor([float(rank)] * 3), "loss": 1.0 + rank}, "mean")
assert (mean["w"].tolist(), mean["loss"]) == ([1, 1, 1], 2)
assert group.all_gather(str(rank)) == ["0", "1", "2"]

weights = ctx.variable("weights")
with accel.mpi.mirror(ctx, "weights", root=1) as mirror:
    if rank == 1:
        weights.assign({"step": 7})
    assert mirror.update() == 1 and weights.read() == {"step": 7}

if sys.argv[1] == "mpi4py":
    backwards = accel.mpi.group(ctx, MPI.COMM_WORLD.Split(0, -rank))
    assert backwards.all_gather(rank) == [2, 1, 0]
if rank != 1:  # which just exits
    try:
        group.barrier()
    except EOFError as error:
        print(error)
"""


@pytest.mark.parametrize("beside", ["nothing", "mpi4py"])
def test_mpi_spans_domains(beside):
    if (
        not shutil.which("mpirun")
        or not Path(accel.__file__).with_name("libaccel-mpi.so.0").exists()
    ):
        pytest.skip("Open MPI is not installed")
    if os.environ.get("SANITIZE"):
        pytest.skip("tests/test_mpi.sh has MPI under the sanitizers")
    if beside == "mpi4py":
        pytest.importorskip("mpi4py")
    command = [MPIRUN, "--bind-to", "none", "-np", "3", sys.executable, "-c", RANK, beside]
    job = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count("has closed it") == 2
