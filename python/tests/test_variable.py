"""Variables, within one process and between several."""

import multiprocessing
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import accel


def address(tensor):
    return tensor.numpy().ctypes.data


def test_reads_are_snapshots_that_share_storage(ctx):
    v, t = ctx.variable(), ctx.tensor([1.0, 2.0])
    assert (v.name, v.version, v.assigned) == (None, 0, False)
    v.assign(t)
    first, version = v.read(with_version=True)
    assert (address(first), version) == (address(t), 1)
    v.assign_add([10, 20])
    v -= ctx.tensor([1.0, 1.0])
    t[0] = 5
    assert (first.tolist(), v.read().tolist(), v.version) == ([1, 2], [10, 21], 3)


def test_unassigned_variable_refuses_reads_and_updates(ctx):
    v = ctx.variable("v")
    for call in (v.read, lambda: v.assign_add(1), lambda: v + 1):
        with pytest.raises(RuntimeError, match="assigned"):
            call()


def test_holds_whatever_a_channel_carries(ctx):
    v = ctx.variable()
    v.assign({"w": np.arange(3), "step": 7, "tags": ("a", None)})
    v.assign_item("step", 8)
    value = v.read()
    with pytest.raises(TypeError, match="holds a dict"):
        value["w"] * v
    assert (value["w"].tolist(), value["step"], value["tags"]) == ([0, 1, 2], 8, ("a", None))


def test_a_number_stays_exact_or_takes_the_tensors_dtype(ctx):
    v = ctx.variable()
    v.assign(0.1)
    v += 1
    assert v.read() == 1.1
    assert (ctx.tensor([2.0], "float64") * v).tolist() == [2.2]
    v.clear()
    v.assign(ctx.tensor(1.0, "float64"))
    v.assign(0.1)
    assert (v.read().dtype, v.read().item()) == ("float64", 0.1)


def test_refused_write_changes_nothing(ctx):
    v = ctx.variable(fixed_shape=True)
    v.assign(ctx.tensor([1, 2]))
    for error, call in [
        (ValueError, lambda: v.assign(ctx.tensor([1.0, 2.0]))),
        (ValueError, lambda: v.assign(ctx.tensor([1, 2, 3]))),
        (ValueError, lambda: v.assign_add([1])),
        (TypeError, lambda: v.assign_add([0.5, 0.5])),
        (ValueError, lambda: v.scatter_add([0, 2], [1, 1])),
        (ValueError, lambda: v.assign_item("key", 1)),
        (TypeError, lambda: v.assign(object())),
        (TypeError, lambda: v.__imul__(2)),
    ]:
        with pytest.raises(error):
            call()
    assert (v.read().tolist(), v.version) == ([1, 2], 1)
    v.fixed_shape = False
    v.assign(ctx.tensor([1, 2, 3]))


def test_scatters(ctx):
    v = ctx.variable()
    v.assign(ctx.zeros((2, 3)))
    v.scatter_add([1, 1], [[1, 2, 3], [1, 1, 1]])
    v.scatter_sub([0], [[1], [1]], axis=1)
    v.scatter_assign(indices=[2], updates=[[8], [9]], axis=-1)
    assert v.read().tolist() == [[-1, 0, 8], [1, 3, 9]]


def test_counters_show_what_became_of_the_storage(ctx):
    v, t = ctx.variable(), ctx.zeros(4)
    v.assign(t)
    v.assign_add(t)
    v.assign_add(t)
    v.assign_copy(t)
    assert v.counters() == {"adopted": 1, "allocated": 1, "reused": 2}


def test_compare_assign(ctx):
    v = ctx.variable()
    assert v.compare_assign(0, "first")
    assert not v.compare_assign(0, "late")
    assert v.compare_assign(1, "second")
    assert v.read(with_version=True) == ("second", 2)


def test_read_into_keeps_the_addresses(ctx):
    v, own = ctx.variable(), {"a": ctx.zeros(2), "b": ctx.zeros(1)}
    addresses = list(map(address, own.values()))
    v.assign({"a": ctx.tensor([1.0, 2.0]), "b": ctx.tensor([3.0])})
    version = v.read_into(own)
    v.assign_item("b", ctx.tensor([4.0]))
    assert v.read_into(own, version) == 2
    assert [t.tolist() for t in own.values()] == [[1, 2], [4]]
    assert list(map(address, own.values())) == addresses


def test_listing_and_removing(ctx):
    for name in "ba":
        with ctx.variable(name) as v:
            v.assign(1)
    with pytest.raises(ValueError, match="closed"):
        v.read()
    assert ctx.variables() == ["a", "b"]
    for name in "ab":
        ctx.remove_variable(name)
    ctx.remove_variable("a", missing_ok=True)
    with pytest.raises(accel.NotFoundError):
        ctx.remove_variable("a")
    assert ctx.variables() == []


def test_pickles_by_name(ctx):
    again = pickle.loads(pickle.dumps(ctx.variable("v", trainable=False)))
    assert (again.name, again.trainable, again.context.domain) == ("v", False, ctx.domain)
    with pytest.raises(TypeError, match="private"):
        pickle.dumps(ctx.variable())


def test_wait_lets_other_threads_run(ctx):
    v = ctx.variable()
    with pytest.raises(TimeoutError):
        v.wait(timeout=0.01)
    writer = threading.Timer(0.02, v.assign, [1])
    writer.start()
    assert v.wait(0, timeout=10) == 1
    writer.join()


def test_wait_answers_ctrl_c(ctx):
    v = ctx.variable("v")
    sender = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        sender.start() or v.wait(timeout=20)
    assert time.monotonic() - start < 10
    sender.join()


def add_many_times(total, count):
    total.wait(timeout=30)
    for _ in range(500):
        total.assign_add([1, 2])
        count += 1


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_updates_from_child_processes_all_count(ctx, method):
    total, count = ctx.variable("total"), ctx.variable("count")
    start = multiprocessing.get_context(method).Process
    children = [start(target=add_many_times, args=(total, count)) for _ in range(2)]
    for child in children:
        child.start()
    count.assign(0)
    total.assign(ctx.zeros(2, "int64"))
    add_many_times(total, count)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert (total.read().tolist(), count.read()) == ([1500, 3000], 1500)
    total.clear()
    count.clear()
