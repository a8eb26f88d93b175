"""Placement, nearest nodes, moves and replicas. The C suites check where the pages really are."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest

import accel

spawn = multiprocessing.get_context("spawn")


def use_three_nodes():
    with accel.open("test") as ctx:
        assert [ctx.nearest(cpu=cpu) for cpu in range(3)] == list(ctx.devices)
        tensor = ctx.tensor([1, 2, 3], device="CPU:0")
        other, view = tensor.share(), tensor.numpy()
        tensor.move("CPU:2")
        assert (tensor.device, other.device) == ("CPU:2", "CPU:0")
        assert tensor.tolist() == view.tolist() == [1, 2, 3]
        writable = tensor.numpy(writable=True)
        tensor.move("CPU:2")
        with pytest.raises(BufferError, match="writable view"):
            tensor.move("CPU:1")
        writable[0] = 7
        assert tensor.tolist() == [7, 2, 3]

        replica = ctx.variable("weights", replica="CPU:1")
        twin = pickle.loads(pickle.dumps(replica))
        ctx.variable("weights").assign({"kept": other, "changed": other + 1, "step": 1})
        first = replica.read()
        replica.assign_item("changed", other + 2)
        second, version = twin.read(with_version=True)
        assert (version, second["step"], second["changed"].tolist()) == (2, 1, [3, 4, 5])
        assert twin.replica == second["kept"].device == second["changed"].device == "CPU:1"
        assert np.shares_memory(first["kept"].numpy(), replica.read()["kept"].numpy())
        replica.clear()
        replica.assign(other)
        assert (replica * 2).device == "CPU:1"
        replica.clear()


def test_tensors_move_and_variables_are_replicated_between_nodes(ctx, monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "numa:3 pu:1")
    child = spawn.Process(target=use_three_nodes)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_interleaved_placement_reports_what_it_got(ctx):
    with accel.open("test", placement="interleaved") as spread:
        assert pickle.loads(pickle.dumps(spread)).domain == "test"
        flags = spread.empty(1 << 20).storage_flags
        assert not (flags["bound"] and flags["interleaved"])
        assert len(ctx.devices) > 1 or not flags["interleaved"]
    assert not ctx.empty(1).storage_flags["interleaved"]


def test_nearest_takes_one_piece_of_hardware(ctx):
    assert ctx.nearest(cpu=min(os.sched_getaffinity(0))) in ctx.devices
    assert ctx.nearest(ctx.device) in ctx.devices
    for absent in {"cpu": 1 << 30}, {"nic": "nonesuch"}, {"pci": "abcd:ef:1f.7"}:
        with pytest.raises(accel.NotFoundError):
            ctx.nearest(**absent)
    with pytest.raises(ValueError, match="no PCI address"):
        ctx.nearest(pci="eth0")
    for wrong in {}, {"cpu": 0, "nic": "lo"}, {"nic": 0}:
        with pytest.raises(TypeError):
            ctx.nearest(**wrong)


def test_only_a_named_variable_on_a_real_device_has_a_replica(ctx):
    assert ctx.variable("weights").replica is None
    with pytest.raises(ValueError, match="named"):
        ctx.variable(replica=ctx.device)
    with pytest.raises(accel.NotFoundError):
        ctx.variable("weights", replica="CPU:999")
    with pytest.raises(RuntimeError, match="not been assigned"):
        ctx.variable("weights", replica=ctx.device).read()
