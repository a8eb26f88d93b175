"""Views of NumPy, torch, JAX and the buffer protocol, through which values stay values."""

import ctypes
import hashlib
import io
import multiprocessing
import resource
import signal
import sys

import numpy as np
import pytest

import accel

NUMPY_DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NUMPY_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW_REALS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def address(array):
    return array.__array_interface__["data"][0]


class Producer:
    """Offers nothing but DLPack."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def field(capsule, ctype, offset):
    """A field of the struct in a versioned capsule."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctype.from_address(pointer + offset)


def flags(tensor, **options):
    capsule = tensor.__dlpack__(max_version=(1, 0), **options)
    return field(capsule, ctypes.c_uint64, 24).value


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_keeps_every_dtype(ctx, dtype):
    source = np.arange(6).reshape(2, 3).astype(dtype)
    for tensor in (ctx.tensor(source), ctx.tensor(Producer(source))):
        assert (tensor.dtype, tensor.tolist()) == (dtype, source.tolist())
        for view in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
            assert view.dtype.type is source.dtype.type
            assert np.array_equal(view, source)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 16])
def test_odd_shapes(ctx, shape):
    tensor = ctx.tensor(np.ones(shape))
    assert tensor.numpy().shape == np.from_dlpack(tensor).shape == memoryview(tensor).shape == shape


def test_a_read_only_view_never_copies_or_changes(ctx):
    tensor = ctx.tensor([1, 2])
    view = tensor.numpy()
    assert address(view) == address(tensor.share().numpy())
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    tensor.numpy(writable=True)[0] = 9
    assert (tensor.tolist(), view.tolist()) == ([9, 2], [1, 2])


def test_a_writable_view_copies_only_if_it_must(ctx):
    tensor = ctx.tensor([1, 2])
    home = address(tensor.numpy(writable=True))
    first, second = tensor.numpy(writable=True), tensor.numpy(writable=True)
    assert address(first) == address(second) == home
    del first, second
    other = tensor.share()
    tensor.numpy(writable=True)[0] = 9
    assert (tensor.tolist(), other.tolist()) == ([9, 2], [1, 2])
    assert address(other.numpy(writable=True)) == home


def test_sharing_copies_while_a_writable_view_lives(ctx):
    channel = ctx.channel("c", "rw")
    tensor = ctx.tensor([1, 2])
    view = tensor.numpy(writable=True)[:1]
    channel.send(tensor)
    channel.send({"x": tensor})
    others = [tensor.share(), tensor.as_strided(2, 1), channel.recv(), channel.recv()["x"]]
    for value in (tensor, [tensor]):
        with pytest.raises(BufferError, match="writable view"):
            channel.give(value)
    view[0] = 9
    assert [other.tolist() for other in others] == [[1, 2]] * 4
    del view
    channel.give(tensor)
    assert channel.recv().tolist() == [9, 2]


def test_an_aliased_tensor_is_written_in_place_by_all(ctx):
    channel = ctx.channel("c", "rw")
    tensor = ctx.zeros(2, aliased=True)
    view = tensor.numpy(writable=True)
    channel.give(tensor)
    np.asarray(channel.recv())[0] = 9
    assert view.tolist() == [9, 0]


def test_a_view_outlives_everything():
    with accel.open() as ctx:
        views = [ctx.tensor([1, 2]).numpy(), ctx.tensor([1, 2]).numpy(writable=True)]
        views += [np.from_dlpack(ctx.tensor([1, 2])), memoryview(ctx.tensor([1, 2]))]
    del ctx
    assert [view.tolist() for view in views] == [[1, 2]] * 4


def test_buffers_are_writable_only_for_the_only_holder(ctx):
    tensor = ctx.zeros((2, 2), "uint8")
    io.BytesIO(b"abcd").readinto(tensor)
    assert hashlib.sha256(tensor).digest() == hashlib.sha256(b"abcd").digest()
    transposed = tensor.as_strided((2, 2), (1, 2))
    assert memoryview(tensor).readonly
    assert bytes(transposed) == b"acbd"
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(b"wxyz").readinto(tensor)
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(transposed)
    with pytest.raises(BufferError, match="no format"):
        memoryview(ctx.zeros(1, "bfloat16"))


def test_capsules_say_whether_they_are_read_only(ctx):
    tensor = ctx.tensor([1, 2])
    assert (flags(tensor), flags(tensor, copy=True)) == (0, 2)
    assert address(np.from_dlpack(OldProducer(tensor))) == address(tensor.numpy(writable=True))
    other = tensor.share()
    assert flags(tensor) == flags(tensor, copy=False) == 1
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(BufferError, match="no read-only"):
        tensor.__dlpack__(copy=False)
    with pytest.raises(BufferError, match="device"):
        tensor.__dlpack__(dl_device=(2, 0))
    old = np.from_dlpack(OldProducer(tensor))
    ctypes.memset(address(old), 0, old.nbytes)
    assert tensor.tolist() == other.tolist() == [1, 2]


def test_a_torch_write_through_a_read_only_view_kills_only_the_offender(ctx, torch):
    def offend(make_view):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        make_view().add_(1)

    weight = ctx.tensor([1.0, 2.0])
    for make_view in (lambda: weight.torch(writable=False), lambda: torch.from_dlpack(weight)):
        child = multiprocessing.get_context("fork").Process(target=offend, args=(make_view,))
        child.start()
        child.join()
        assert (child.exitcode, weight.tolist()) == (-signal.SIGSEGV, [1, 2])


def test_torch_views_are_writable_by_default(ctx, torch):
    tensor = ctx.tensor([1.0, 2.0])
    other = tensor.share()
    view = tensor.torch()
    view += 1
    assert (tensor.tolist(), other.tolist()) == ([2, 3], [1, 2])
    assert view.data_ptr() == torch.from_dlpack(tensor).data_ptr()


BASE = np.arange(24.0).reshape(2, 3, 4)
LAYOUTS = [BASE.T, BASE[::-1, :, ::-2], np.broadcast_to(BASE[0, 0], (3, 4)), BASE[1, 1:, 1:]]


@pytest.mark.parametrize("source", LAYOUTS)
def test_unusual_strides_in_and_out(ctx, source):
    assert ctx.tensor(source).tolist() == ctx.tensor(Producer(source)).tolist() == source.tolist()
    strides = [stride // 8 for stride in source.strides]
    view = ctx.tensor(BASE).as_strided(
        source.shape, strides, (address(source) - address(BASE)) // 8
    )
    for array in (view.numpy(), np.from_dlpack(view), view.numpy(writable=True)):
        assert np.array_equal(array, source)


def test_negative_strides_never_reach_torch(ctx, torch):
    backwards = ctx.tensor([1, 2, 3]).as_strided(3, -1, 2)
    with pytest.raises(BufferError, match="negative strides"):
        backwards.torch(writable=False)
    assert backwards.torch().tolist() == [3, 2, 1]


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}])
def test_a_capsule_is_consumed_once(ctx, options):
    source = np.arange(3)
    references = sys.getrefcount(source)
    capsule = source.__dlpack__(**options)
    assert ctx.tensor(capsule).tolist() == [0, 1, 2]
    assert sys.getrefcount(source) == references
    with pytest.raises(ValueError, match="used already"):
        ctx.tensor(capsule)
    del capsule
    assert sys.getrefcount(source) == references
    assert ctx.tensor(OldProducer(source)).tolist() == [0, 1, 2]


def test_pinned_memory_is_plain_cpu_memory(ctx):
    assert ctx.zeros(1).__dlpack_device__() == (1, 0)
    capsule = np.arange(3).__dlpack__(max_version=(1, 0))
    device_type = field(capsule, ctypes.c_int32, 40)
    device_type.value = 10
    with pytest.raises(ValueError, match="not host memory"):
        ctx.tensor(capsule)
    device_type.value = 3
    assert ctx.tensor(capsule).tolist() == [0, 1, 2]


def test_jax_takes_a_tensor_without_a_copy(ctx):
    jnp = pytest.importorskip("jax.numpy")
    tensor = ctx.tensor([1, 2], "bfloat16")
    array = jnp.from_dlpack(tensor)
    assert array.unsafe_buffer_pointer() == address(tensor.numpy(writable=True))
    assert (ctx.tensor(array).dtype, ctx.tensor(array).tolist()) == ("bfloat16", [1, 2])
    shared = ctx.tensor([3.0])
    assert jnp.from_dlpack(shared.share()).tolist() == [3]


def test_torch_tensors_of_every_sort_are_copied_in(ctx, torch):
    matrix = torch.arange(6.0).reshape(2, 3)
    conjugate = torch.tensor([1 + 2j]).conj()
    sources = [matrix.T, matrix[1, 1:], matrix[0].expand(2, 3), torch.tensor(True), matrix[:0]]
    sources += [torch.nn.Parameter(matrix), matrix.clone().requires_grad_(), conjugate]
    for source in [*sources, conjugate.imag]:
        assert ctx.tensor(source).tolist() == source.tolist()
    assert ctx.zeros(1, torch.bfloat16).dtype == "bfloat16"
    for source in (matrix.to_sparse(), matrix.to("meta")):
        with pytest.raises((BufferError, RuntimeError)):
            ctx.tensor(source)


def every_bit_pattern(dtype):
    return np.arange(65536, dtype="u2") if dtype == "bfloat16" else np.arange(256, dtype="u1")


@pytest.mark.parametrize("dtype", NARROW_REALS)
def test_narrow_reals_keep_their_bits_through_torch(ctx, torch, dtype):
    bits = torch.from_numpy(every_bit_pattern(dtype))
    source = bits.view(getattr(torch, dtype))
    tensor = ctx.tensor(source)
    assert tensor.dtype == dtype
    assert np.array_equal(tensor.tolist(), source.float().numpy(), equal_nan=True)
    for view in (tensor.torch(), torch.from_dlpack(tensor)):
        assert view.dtype == source.dtype
        assert torch.equal(view.view(bits.dtype), bits)


@pytest.mark.parametrize("dtype", NARROW_REALS)
def test_narrow_reals_keep_their_bits_through_numpy(ctx, dtype):
    source = every_bit_pattern(dtype).view(getattr(pytest.importorskip("ml_dtypes"), dtype))
    tensor = ctx.tensor(source[::-1])
    for view in (tensor.numpy(), np.asarray(tensor), np.array(tensor)):
        assert (view.dtype, view.tobytes()) == (source.dtype, source[::-1].tobytes())


def test_numpy_alone_has_no_narrow_reals(ctx, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match="ml_dtypes"):
        ctx.zeros(1, "bfloat16").numpy()


@pytest.mark.parametrize("dtype", ["float4_e2m1fn_x2", "float8_e4m3fnuz", "float8_e8m0fnu"])
def test_other_narrow_types_are_refused_not_converted(ctx, torch, dtype):
    with pytest.raises(ValueError, match="no dtype"):
        ctx.tensor(torch.zeros(3, dtype=torch.uint8).view(getattr(torch, dtype)))
