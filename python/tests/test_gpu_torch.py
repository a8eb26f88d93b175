"""PyTorch's CUDA tensors. It cannot run on the simulator, so these need a real GPU."""

import os
import signal

import pytest

import accel
import accel.multiprocessing
from gpu_support import GPU, IS_REAL, spawn

pytestmark = pytest.mark.skipif(not IS_REAL, reason="needs a real GPU")

if IS_REAL:
    import torch

    from accel.torch import DataLoader, attach, publish


def keep_busy():
    """Holds up torch's current stream for some tens of milliseconds."""
    torch.cuda._sleep(100_000_000)


@pytest.mark.parametrize("view", ["method", "from_dlpack"])
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_view_is_ordered_both_ways(ctx, view, on_side_stream):
    busy = torch.cuda.Stream()
    with torch.cuda.stream(busy), ctx.stream(GPU, busy.cuda_stream):
        keep_busy()
        tensor = ctx.fill(1000, 2.0, device=GPU)
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        theirs = tensor.torch() if view == "method" else torch.from_dlpack(tensor)
        assert theirs.device == torch.device("cuda", 0)
        assert theirs.sum().item() == 2000
        keep_busy()
        theirs += 1
        assert tensor.sum().item() == 3000
        keep_busy()
        theirs += 1
        del theirs
    assert tensor.sum().item() == 4000


def test_a_block_is_not_reused_under_torchs_kernels(ctx):
    theirs = ctx.fill(1000, 2.0, device=GPU).torch()
    keep_busy()
    total = theirs.sum()
    del theirs
    others = [ctx.zeros(1000, device=GPU) for _ in range(100)]
    assert (total.item(), len(others)) == (2000, 100)


def test_an_import_waits_for_torch_and_keeps_the_gpu(ctx):
    with torch.cuda.stream(torch.cuda.Stream()):
        source = torch.zeros(2, 3, device="cuda")
        keep_busy()
        source += torch.arange(3, device="cuda")
        copies = [ctx.tensor(source.T), ctx.tensor(torch.nn.Parameter(source.T))]
        source.zero_()
    assert [(t.device, t.tolist()) for t in copies] == [(GPU, [[0, 0], [1, 1], [2, 2]])] * 2
    assert ctx.tensor(torch.ones(1, device="cuda"), device=ctx.device).device == ctx.device


def put_and_die(queue):
    source = torch.arange(6.0, device="cuda").reshape(2, 3)
    queue.put(source)
    queue.put({"turned": source.T, "weight": torch.nn.Parameter(source)})
    torch.cuda.synchronize()
    queue.context.synchronize()
    os.kill(os.getpid(), signal.SIGKILL)


def test_queued_tensors_outlive_their_killed_sender():
    queue = accel.multiprocessing.Queue()
    child = spawn.Process(target=put_and_die, args=(queue,))
    child.start()
    child.join()
    expected = torch.arange(6.0, device="cuda").reshape(2, 3)
    assert torch.equal(queue.get(timeout=10), expected)
    rest = queue.get(timeout=10)
    assert torch.equal(rest["turned"], expected.T)
    assert isinstance(rest["weight"], torch.nn.Parameter)
    assert torch.equal(rest["weight"], expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_loader_delivers_on_the_gpu_or_pinned(workers):
    x, y = torch.rand(64, 5), torch.arange(64)
    data = torch.utils.data.TensorDataset(x, y)
    batches = list(DataLoader(data, 8, num_workers=workers).to("cuda:0"))
    assert torch.equal(torch.cat([batch[0] for batch in batches]), x.cuda())
    assert torch.equal(torch.cat([batch[1] for batch in batches]), y.cuda())
    pinned = list(DataLoader(data, 8, num_workers=workers, pin_memory=True))
    assert [batch[0].is_pinned() for batch in pinned] == [True] * 8


def test_modules_share_weights_on_the_gpu(ctx):
    trained, x = torch.nn.Linear(4, 3).cuda(), torch.rand(2, 4, device="cuda")
    with ctx.variable("weights") as variable:
        publish(trained, variable)
        served = [torch.nn.Linear(4, 3, device=place) for place in ("meta", "cpu", "cuda")]
        attachments = [attach(module, variable) for module in served]
        assert len({module.weight.data_ptr() for module in served}) == 1
        weight = served[0].weight.data_ptr()
        with torch.no_grad():
            trained.bias += 1
        publish(trained.cpu(), variable, GPU)
        for attachment in attachments:
            attachment.refresh()
            torch.testing.assert_close(attachment.module(x), trained.cuda()(x))
        assert served[0].weight.data_ptr() == weight
        variable.clear()
