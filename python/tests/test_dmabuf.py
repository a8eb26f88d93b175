"""Exports. Most of these need the kernel module, and so the guest of tests/vm."""

import mmap
import os
import select
import threading

import pytest

HAS_MODULE = os.path.exists("/dev/accelmem")
needs_module = pytest.mark.skipif(not HAS_MODULE, reason="the kernel module is not loaded")
BYTES = 1 << 16


def test_pins_are_reported_only_with_the_module(ctx):
    tensor = ctx.zeros(BYTES, "uint8")
    flags, stats = tensor.storage_flags, ctx.stats()
    assert flags["pinned"] == (HAS_MODULE and flags["locked"]) == (stats["bytes_pinned"] > 0)
    assert stats["exports"] == 0


def test_what_cannot_be_exported(ctx):
    with pytest.raises(TypeError, match=r"expected an accel\.Tensor"):
        ctx.dmabuf(b"bytes")
    with pytest.raises(ValueError, match="is empty"):
        ctx.dmabuf(ctx.zeros(0))


@pytest.mark.skipif(HAS_MODULE, reason="the kernel module is loaded")
def test_the_error_names_the_module(ctx):
    with pytest.raises(ConnectionError, match="accelmem"):
        ctx.dmabuf(ctx.zeros(BYTES, "uint8"), writable=True)


@needs_module
def test_turns(ctx):
    with ctx.dmabuf(ctx.zeros(BYTES, "uint8"), writable=True) as dmabuf:
        assert repr(dmabuf) == f"<accel.DmaBuf of {BYTES} bytes>"
        with mmap.mmap(dmabuf.fileno(), dmabuf.nbytes) as device:
            device[:3] = b"abc"
        with ctx.channel("c", "rw") as channel:
            channel.give(dmabuf.end_write())
            frame = channel.recv(timeout=0)
        assert (bytes(memoryview(frame)[:3]), ctx.stats()["tensors"]) == (b"abc", 1)
        with pytest.raises(TimeoutError):
            dmabuf.begin_write(timeout=0.01)
        del frame
        dmabuf.begin_write(timeout=0)
    with pytest.raises(ValueError, match="is closed"):
        dmabuf.fileno()


@needs_module
def test_release_can_be_polled_and_awaited(ctx):
    with ctx.dmabuf(ctx.zeros(BYTES, "uint8")) as dmabuf:
        with pytest.raises(PermissionError):
            mmap.mmap(dmabuf.fileno(), BYTES)
        importer = os.dup(dmabuf.fileno())
        with pytest.raises(TimeoutError):
            dmabuf.wait_released(timeout=0)
        assert select.select([dmabuf.released_fd], [], [], 0)[0] == []
        closer = threading.Timer(0.05, os.close, [importer])
        closer.start()
        dmabuf.wait_released()
        closer.join()
        assert select.select([dmabuf.released_fd], [], [], 0)[0] == [dmabuf.released_fd]
        assert ctx.stats()["tensors"] == 0
