"""Contexts, and what importing the package costs."""

import os
import subprocess
import sys
import weakref

import pytest

import accel


def test_options_stats_and_devices():
    with accel.open("own", pinning="off", quota=64 << 20) as ctx:
        tensor = ctx.empty(1000, device=ctx.devices[-1])
        stats = ctx.stats()
        assert (stats["members"], stats["tensors"], stats["quota_bytes"]) == (1, 1, 64 << 20)
        assert stats["bytes_used"] >= 4000
        assert (tensor.device, tensor.storage_flags["locked"]) == (ctx.devices[-1], False)
        assert (ctx.domain, repr(ctx)) == ("own", "<accel.Context 'own'>")
        assert ctx.address_space.startswith("/job:localhost/")
        assert ctx.device in ctx.devices
        with pytest.raises(MemoryError, match="quota"):
            ctx.empty(128 << 20, "uint8")
        ctx.reserve(8 << 20)
        assert ctx.stats()["bytes_reserved"] >= stats["bytes_reserved"] + (8 << 20)


def test_bind_confines_the_thread(ctx):
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(before)})
        device = ctx.device
        ctx.bind(device)
        assert ctx.device == device
        assert min(before) in os.sched_getaffinity(0)
    finally:
        os.sched_setaffinity(0, before)


def test_tensors_and_channels_outlive_their_context():
    with accel.open() as ctx:
        assert ctx.domain.startswith("@")
        tensor, channel = ctx.tensor([1, 2]), ctx.channel("c", "rw")
    assert ctx.closed
    ctx.close()
    with pytest.raises(ValueError, match="the context is closed"):
        ctx.zeros(1)
    channel.send([tensor, "text"])
    received, text = channel.recv()
    assert (received.tolist(), text) == ([1, 2], "text")


def test_a_forgotten_context_leaves_its_domain(ctx):
    reference = weakref.ref(accel.open(ctx.domain))
    assert (reference(), ctx.stats()["members"]) == (None, 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda ctx: accel.open("no/slash"), ValueError, "name"),
        (lambda ctx: accel.open("a\0b"), ValueError, "null"),
        (lambda ctx: accel.open(7), TypeError, "must be a str"),
        (lambda ctx: accel.open(pinning="on"), ValueError, "'try', 'required' or 'off'"),
        (lambda ctx: accel.open(quota=-1), ValueError, "quota"),
        (lambda ctx: accel.open(colour=1), TypeError, "unexpected keyword"),
        (lambda ctx: accel.open("absent", autostart=False), ConnectionError, "absent"),
        (lambda ctx: accel.open("test", quota=1 << 30), RuntimeError, "quota"),
        (lambda ctx: accel.Context(), TypeError, "cannot create"),
        (lambda ctx: ctx.bind("CPU:999"), accel.NotFoundError, "CPU:999"),
        (lambda ctx: ctx.empty(), TypeError, "missing required argument 'shape'"),
        (lambda ctx: ctx.empty(1, shape=1), TypeError, "multiple values"),
        (lambda ctx: ctx.empty(1, "int8", None, True), TypeError, "at most 3"),
        (lambda ctx: ctx.empty(-1), ValueError, "dimension 0"),
        (lambda ctx: ctx.empty((1,) * 17), ValueError, "limit of 16"),
        (lambda ctx: ctx.empty(1.5), TypeError, "integer"),
        (lambda ctx: ctx.empty(1, "variant"), TypeError, "no dtype 'variant'"),
        (lambda ctx: ctx.empty(1, device="disk"), ValueError, "disk"),
        (lambda ctx: ctx.empty(1 << 50), MemoryError, "."),
    ],
)
def test_mistakes_raise_what_python_users_expect(ctx, call, error, words):
    with pytest.raises(error, match=words):
        call(ctx)


def test_nothing_heavy_is_imported_needlessly():
    script = """
import sys, accel
ctx = accel.open()
channel = ctx.channel("c", "rw")
channel.send({"x": ctx.tensor([1.5], float), "id": 7})
print(repr(channel.recv()["x"]))
print({"numpy", "torch", "asyncio", "multiprocessing"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.startswith("accel.Tensor([1.5], dtype='float64'")
    assert output.endswith("set()\n")
