"""Replicas and moves on a GPU."""

import threading
import time

from gpu_support import GPU, held, interrupted, needs_simulator, simulator


def test_a_replica_has_tensors_on_the_gpu_and_python_values_as_they_were(ctx):
    replica = ctx.variable("weights", replica=GPU)
    extras = {"step": 7, "name": "né", "pair": (1.5, None), "table": {2: b"x"}}
    replica.assign({"w": ctx.tensor([1.0, 2.0]), **extras})
    value = replica.read()
    weight = value.pop("w")
    assert (weight.device, weight.tolist(), value) == (GPU, [1.0, 2.0], extras)
    weight.move(ctx.nearest(GPU))
    assert (weight.device, weight.tolist()) == (ctx.nearest(GPU), [1.0, 2.0])
    replica.clear()
    replica.close()


def test_numbers_written_through_a_replica_go_to_the_variables_own_device(ctx):
    replica, plain = ctx.variable("weights", replica=GPU), ctx.variable("weights")
    replica.assign(ctx.tensor(1.0))
    replica += 2.0
    assert (plain.read().device, plain.read().item()) == (ctx.device, 3.0)
    replica.assign(5.0)
    assert (plain.read().device, plain.read().item()) == (ctx.device, 5.0)
    assert replica.read().device == GPU
    replica.clear()
    replica.close()


@needs_simulator
def test_ctrl_c_ends_the_wait_for_another_readers_copy(ctx, eventually):
    replica = ctx.variable("weights", replica=GPU)
    replica.assign(ctx.empty(8, "uint8"))
    copier = threading.Thread(target=replica.read)
    uploads = simulator().calls(b"cuMemcpyHtoDAsync")
    # After a second a reader copies for itself, and on a very slow machine would then be stuck.
    rescue = threading.Timer(10, simulator().release, [None])
    began = time.monotonic()
    with held():
        rescue.start()
        copier.start()
        eventually(lambda: simulator().calls(b"cuMemcpyHtoDAsync") > uploads)
        with interrupted():
            was_in_time = time.monotonic() - began < 0.3
            replica.read()
        assert copier.is_alive() or not was_in_time
    rescue.cancel()
    copier.join()
    assert replica.read().device == GPU
    replica.clear()
    replica.close()
