"""For the tests on a GPU: the simulator's controls, and a library of arrays that speaks DLPack."""

import contextlib
import ctypes
import functools
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from ctypes import CFUNCTYPE, POINTER, byref, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import pytest

GPU = "GPU:0"
IS_REAL = os.environ.get("TEST_GPU") == "real"
spawn = multiprocessing.get_context("spawn")  # a forked child could not use CUDA
needs_simulator = pytest.mark.skipif(IS_REAL, reason="needs the simulated driver")

# One simulated machine for all the tests, whatever their runtime folders, and for their children.
os.environ.setdefault("CUSIM_MACHINE", f"python-{os.getpid()}")


class Controls(ctypes.Structure):
    """The first fields of tests/sim/control.h's."""

    _fields_ = (
        ("calls", CFUNCTYPE(c_uint64, ctypes.c_char_p)),
        ("fail_call", c_void_p),
        ("hold", CFUNCTYPE(None, c_void_p)),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("delay", CFUNCTYPE(None, c_int64, c_int64)),
    )


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def simulator():
    return Controls.in_dll(driver(), "cusim_controls")


@contextlib.contextmanager
def held():
    """Work that is queued in the block does not start before its end."""
    simulator().hold(None)
    try:
        yield
    finally:
        simulator().release(None)


@contextlib.contextmanager
def late():
    """On the simulator, work that is queued in the block runs after whatever does not wait."""
    if not IS_REAL:
        simulator().delay(30_000, 30_000)
    yield
    if not IS_REAL:
        simulator().delay(0, 50)


@contextlib.contextmanager
def interrupted():
    """The block must end by a Ctrl-C that another thread brings about."""
    threading.Thread(target=press_ctrl_c_once_entered).start()
    with pytest.raises(KeyboardInterrupt):
        yield


def press_ctrl_c_once_entered():
    """Any earlier, it would end the whole run."""
    while True:
        time.sleep(0.02)
        stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
        if all(frame.f_code.co_name != "__enter__" for frame, _ in stack):
            return signal.raise_signal(signal.SIGINT)


def call(name, *arguments):
    """Calls the driver in the first GPU's primary context."""
    cuda, context = driver(), c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert getattr(cuda, name)(*arguments) == 0
    assert cuda.cuCtxPopCurrent_v2(byref(context)) == 0


def new_stream():
    stream = c_void_p()
    call("cuStreamCreate", byref(stream), 1)
    return stream.value


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", c_int32 * 2),
        ("manager", c_void_p),
        ("deleter", CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


capsule_pointer = python_api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
capsule_new = python_api("PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
VERSIONED = b"dltensor_versioned"


class Consumer:
    """Borrows a row of bytes, and uses it on one stream. Dropping it ends the loan."""

    def __init__(self, array, stream, **options):
        self.stream = c_void_p(stream or 1)
        self.capsule = array.__dlpack__(stream=stream, max_version=(1, 1), **options)
        self.managed = Managed.from_address(capsule_pointer(self.capsule, VERSIONED))
        self.data, self.size = c_uint64(self.managed.data), c_size_t(self.managed.shape[0])

    def read(self):
        buffer = ctypes.create_string_buffer(self.size.value)
        call("cuMemcpyDtoHAsync_v2", buffer, self.data, self.size, self.stream)
        call("cuStreamSynchronize", self.stream)
        return buffer.raw

    def fill(self, byte):
        call("cuMemsetD8Async", self.data, byte, self.size, self.stream)


class Producer:
    """Lends what a Consumer has, after ordering its own stream before the borrower's."""

    def __init__(self, consumer):
        self.consumer = consumer
        self.returns = 0
        self.managed = Managed.from_buffer_copy(consumer.managed)
        self.managed.deleter = CFUNCTYPE(None, c_void_p)(self._take_back)

    def _take_back(self, _):
        self.returns += 1
        self.consumer.fill(0xEE)  # as whoever gets the memory next would

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        event = c_void_p()
        call("cuEventCreate", byref(event), 2)
        call("cuEventRecord", event, self.consumer.stream)
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        call("cuEventDestroy_v2", event)
        return capsule_new(ctypes.addressof(self.managed), VERSIONED, None)


def run(target, *arguments):
    child = spawn.Process(target=target, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0
