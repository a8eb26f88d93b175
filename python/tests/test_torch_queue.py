"""torch's tensors on accel.multiprocessing's queues."""

import warnings

import pytest

import accel.multiprocessing as mp

torch = pytest.importorskip("torch")

PATIENCE = 60


class Tagged(torch.Tensor):
    pass


def with_attribute():
    tensor = torch.arange(3.0)
    tensor.note = "kept"
    return tensor


def quantized():
    return torch.quantize_per_tensor(torch.arange(4.0), 0.5, 0, torch.qint8)


TENSORS = {
    "plain": lambda: torch.arange(6.0).view(2, 3),
    "scalar": lambda: torch.tensor(3),
    "empty": lambda: torch.empty(0, 2),
    "bool": lambda: torch.tensor([True, False]),
    "bfloat16": lambda: torch.arange(4.0).bfloat16(),
    "float8": lambda: torch.arange(4.0).to(torch.float8_e4m3fn),
    "foreign dtype": lambda: torch.arange(4.0).to(torch.float8_e5m2fnuz),
    "slice": lambda: torch.arange(24).view(4, 6)[1:, ::2],
    "expanded": lambda: torch.arange(3).expand(2, 3),
    "conjugate": lambda: torch.tensor([1 + 2j]).conj(),
    "negative": lambda: torch.tensor([1 + 2j]).conj().imag,
    "rank 17": lambda: torch.ones((1,) * 17),
    "leaf": lambda: torch.ones(2, 3).t().requires_grad_(),
    "parameter": lambda: torch.nn.Parameter(torch.ones(2)),
    "subclass": lambda: torch.arange(3.0).as_subclass(Tagged),
    "attribute": with_attribute,
    "sparse": lambda: torch.eye(3).to_sparse(),
    "quantized": quantized,
    "nested": lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
    "meta": lambda: torch.empty(2, device="meta"),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_a_tensor_outlives_its_sender_and_is_what_was_put(kind):
    def send(q, tensor):
        q.put(tensor)
        q.put({"inside": tensor})

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that some of these kinds are prototypes
        q, tensor = mp.Queue(), TENSORS[kind]()
        child = mp.get_context("fork").Process(target=send, args=(q, tensor))
        child.start()
        child.join(PATIENCE)
        for got in (q.get_nowait(), q.get_nowait()["inside"]):
            assert (type(got), repr(got), vars(got)) == (type(tensor), repr(tensor), vars(tensor))
            assert got.is_leaf


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, lambda tensor: [tensor]])
def test_each_side_writes_its_own(wrap):
    q, sent = mp.Queue(), torch.zeros(1000)
    q.put(wrap(sent))
    q.put(wrap(sent))
    sent += 1
    first, second = q.get()[0], q.get()[0]
    first += 2
    assert [float(t.max()) for t in (sent, first, second)] == [1, 2, 0]
    assert not sent.is_shared()
    assert q.context.stats()["tensors"] == 2


def test_a_row_costs_only_its_own_size():
    q = mp.Queue()
    q.put([torch.zeros(1000, 1000)[3]])
    assert q.context.stats()["bytes_used"] < 10_000


def test_channels_last_is_kept():
    q, sent = mp.Queue(), torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    q.put(sent)
    got = q.get()
    assert got.stride() == sent.stride()
    assert torch.equal(got, sent)


def test_a_module_keeps_its_ties():
    q, model = mp.Queue(), torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    q.put(model)
    got = q.get()
    assert got[1].weight is got[0].weight
    assert torch.equal(got(torch.ones(2)), model(torch.ones(2)))


def test_a_shared_tensor_stays_shared():
    def increment(q):
        for _ in range(3):
            q.get().data.add_(1)

    q = mp.Queue()
    child = mp.get_context("fork").Process(target=increment, args=(q,))
    child.start()
    shared = torch.zeros(3).share_memory_()
    for item in (shared, torch.nn.Parameter(shared[1:]), shared[2:].as_subclass(Tagged)):
        q.put(item)
    child.join(PATIENCE)
    assert shared.tolist() == [1, 2, 3]


def test_a_tensor_with_a_history_is_refused():
    with pytest.raises(RuntimeError, match="detach"):
        mp.Queue().put(torch.ones(2, requires_grad=True) * 2)


def test_torchs_additions_are_there():
    assert mp.spawn is torch.multiprocessing.spawn
    assert mp.get_sharing_strategy() == torch.multiprocessing.get_sharing_strategy()
