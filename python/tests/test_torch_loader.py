"""accel.torch.DataLoader, against torch's own."""

import collections
import copy
import gc
import inspect
import multiprocessing
import os
import random
import signal
import sys
import time

import pytest

import accel

torch = pytest.importorskip("torch")
np = pytest.importorskip("numpy")
accel_torch = pytest.importorskip("accel.torch")
DataLoader = accel_torch.DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

Pair = collections.namedtuple("Pair", "array name")
MIB = 1 << 20


@pytest.fixture(autouse=True)
def end_workers(runtime_folder):
    """After an error, torch leaves the iterator in a cycle. It must go before its domain does."""
    yield
    if multiprocessing.active_children():
        gc.collect()


class Noisy(torch.utils.data.Dataset):
    """Draws on each of the generators that a worker seeds."""

    def __len__(self):
        return 11

    def __getitem__(self, index):
        return {
            "image": torch.rand(2, 3).bfloat16(),
            "pair": Pair(np.random.rand(2), f"item {index}"),
            "rest": [index, random.random(), torch.tensor(index), torch.empty(0)],
        }


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info().id
        return (torch.rand(2) + worker for _ in range(3 + 4 * worker))


class Computed(torch.utils.data.Dataset):
    def __init__(self, compute, length=8):
        self.compute, self.length = compute, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.compute(index)


def flip_images(samples):
    images = torch.utils.data.default_collate(samples)["image"]
    return images.transpose(0, 1)[1:], images.flip(0), len(samples)


def exactly(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    return (type(value), [*map(exactly, value)]) if isinstance(value, list | tuple) else value


def two_epochs(kind, dataset, **options):
    torch.manual_seed(3)
    np.random.seed(3)
    random.seed(3)
    loader = kind(dataset, **{"num_workers": 2, "batch_size": 3, **options})
    return exactly([list(loader), list(loader), torch.rand(1)])


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Noisy(), {"shuffle": True}),
        (Noisy(), {"shuffle": True, "drop_last": True, "persistent_workers": True}),
        (Noisy(), {"batch_size": None, "prefetch_factor": 1}),
        (Noisy(), {"batch_size": 1, "batch_sampler": [[4, 1], [0]]}),
        (Noisy(), {"collate_fn": flip_images, "worker_init_fn": torch.manual_seed}),
        (Noisy(), {"num_workers": 0, "shuffle": True}),
        (Stream(), {}),
        (Stream(), {"persistent_workers": True}),
    ],
)
def test_the_batches_are_torchs(dataset, options):
    expected = two_epochs(torch.utils.data.DataLoader, dataset, **options)
    assert two_epochs(DataLoader, dataset, **options) == expected


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_every_start_method_gives_the_same(method):
    options = {"num_workers": 1, "shuffle": True, "persistent_workers": True}
    expected = two_epochs(torch.utils.data.DataLoader, Noisy(), **options)
    assert two_epochs(DataLoader, Noisy(), multiprocessing_context=method, **options) == expected


def test_it_is_a_torch_loader():
    assert inspect.signature(DataLoader) == inspect.signature(torch.utils.data.DataLoader)
    loader = DataLoader[int](range(5), 2, num_workers=1, pin_memory=True)
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3], [4]]
    assert loader.multiprocessing_context is None
    assert len(list(copy.deepcopy(loader))) == len(loader) == 3


def test_a_batch_arrives_where_it_was_stacked():
    def collate_and_keep(samples):
        kept.append(torch.utils.data.default_collate(samples))
        for batch in kept:
            batch.add_(1)
        return kept[-1]

    kept = []
    dataset = Computed(lambda _: torch.zeros(MIB, dtype=torch.uint8), length=4)
    loader = DataLoader(dataset, 2, num_workers=1, collate_fn=collate_and_keep)
    first, second = loader
    assert (int(first.min()), int(second.max())) == (2, 1)
    assert not first.is_shared()
    assert loader._domain.stats()["bytes_used"] >= 4 * MIB


def test_a_workers_exception_is_raised_here():
    with pytest.raises(RuntimeError, match="equal size"):
        list(DataLoader(Computed(lambda index: torch.ones(index + 1)), 2, num_workers=1))


def test_a_batch_that_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match=r"(?s)sending a batch.*pickle 'generator'"):
        list(DataLoader(range(4), num_workers=1, collate_fn=lambda batch: (n for n in batch)))


def test_a_killed_worker_is_an_error_and_leaks_nothing(eventually):
    def item(index):
        if index == 5:
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.zeros(MIB)

    loader = DataLoader(Computed(item, 100), 2, num_workers=2)
    with pytest.raises(RuntimeError, match=r"DataLoader worker \(pid"):
        sum(1 for _ in loader)
    eventually(lambda: loader._domain.stats()["tensors"] == 0)
    eventually(lambda: loader._domain.stats()["members"] == 1)


def test_an_abandoned_epoch_leaks_nothing_while_other_workers_run(eventually):
    loader = DataLoader(Computed(lambda _: torch.zeros(MIB), 100), num_workers=2)
    abandoned = iter(loader)
    other = iter(DataLoader([], num_workers=1, persistent_workers=True))
    next(abandoned)
    del abandoned
    eventually(lambda: loader._domain.stats()["bytes_used"] < MIB)
    assert list(other) == []


def test_workers_keep_no_old_version(ctx, eventually):
    table, weights = ctx.variable("table"), ctx.variable("weights")
    trainer = torch.nn.Linear(1024, 1024, bias=False)
    accel_torch.publish(trainer, weights)
    attachment = accel_torch.attach(copy.deepcopy(trainer), weights)
    table.assign(ctx.zeros((MIB,), "float32"))
    snapshot = table.read()
    rows = ctx.tensor(np.arange(8))
    dataset = Computed(lambda index: int(rows.numpy()[index]))
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True)
    assert torch.cat(list(loader)).tolist() == list(range(8))

    del snapshot
    table.clear()
    trainer.reset_parameters()
    accel_torch.publish(trainer, weights)
    attachment.refresh()
    eventually(lambda: ctx.stats()["bytes_used"] < 6 * MIB)
    assert torch.cat(list(loader)).tolist() == list(range(8))
    weights.clear()


TABLE = None


def from_a_global(index):
    return int(TABLE.numpy()[index])


def from_a_computed_name(index):
    return int(globals()["table".upper()].numpy()[index])


@pytest.fixture
def table(ctx):
    globals()["TABLE"] = ctx.tensor(np.arange(8))
    yield
    globals()["TABLE"] = None


@pytest.mark.usefixtures("table")
def test_workers_keep_the_tensors_that_the_dataset_leads_to(ctx):
    view = ctx.tensor(np.arange(8)).numpy()
    listed = [(ctx.tensor(index),) for index in range(8)]
    this_module = sys.modules[__name__]
    for item in (
        from_a_global,
        lambda index: int(this_module.TABLE.numpy()[index]),
        lambda index: int(view[index]),
        lambda index: int(listed[index][0].numpy()),
    ):
        assert list(DataLoader(Computed(item), None, num_workers=1)) == list(range(8))


@pytest.mark.usefixtures("table")
def test_a_tensor_that_a_worker_gave_up_says_so():
    with pytest.raises(ValueError, match="DataLoader worker"):
        list(DataLoader(Computed(from_a_computed_name), num_workers=1))


def test_a_dataset_may_run_an_attached_module():
    weights, model = accel.open().variable("weights"), torch.nn.Linear(1, 1)
    accel_torch.publish(model, weights)
    accel_torch.attach(model, weights)
    dataset = Computed(lambda index: model(torch.tensor([float(index)])))
    (batch,) = DataLoader(dataset, 8, num_workers=1)
    assert torch.equal(batch, torch.stack([dataset[index] for index in range(8)]))
