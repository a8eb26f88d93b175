"""accel.torch.publish and attach, and the hot swapping of weights."""

import json
import multiprocessing
import os
import signal

import pytest

import accel

torch = pytest.importorskip("torch")
accel_torch = pytest.importorskip("accel.torch")
attach, publish = accel_torch.attach, accel_torch.publish
nn = torch.nn

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork

PATIENCE = 60
MIB = 1 << 20
TOKENS = torch.tensor([[1, 2, 3], [4, 0, 2]])
fork = multiprocessing.get_context("fork")


class Model(nn.Module):
    """Has tied weights, buffers of both kinds, and a layer that caches its parameters."""

    def __init__(self, width=4):
        super().__init__()
        self.embed = nn.Embedding(5, width)
        self.rnn = nn.GRU(width, width)
        self.norm = nn.BatchNorm1d(3)
        self.head = nn.Linear(width, 5, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.rand(()), persistent=False)

    def forward(self, tokens):
        return self.head(self.norm(self.rnn(self.embed(tokens))[0])) * self.scale


def on_meta(make, *args):
    with torch.device("meta"):
        return make(*args)


def layers(count=100, elements=16384, value=0.0):
    return nn.ParameterList(torch.full((elements,), float(value)) for _ in range(count))


def values_in(module):
    return {float(end) for tensor in module.parameters() for end in (tensor[0], tensor[-1])}


@pytest.fixture
def weights(ctx):
    variable = ctx.variable("weights")
    yield variable
    variable.clear()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_module_runs_on_the_stored_tensors_and_follows_them(weights, device):
    first, second = Model().eval(), Model().eval()
    assert publish(first, weights) == 1
    with torch.device(device):
        model = Model()
    attachment = attach(model, weights)
    kept = list(model.parameters())
    assert publish(second, weights) == 2
    assert torch.equal(model(TOKENS), first(TOKENS))
    with torch.inference_mode():
        assert attachment.refresh() == attachment.refresh() == attachment.version == 2
    assert torch.equal(model(TOKENS), second(TOKENS))

    assert model.head.weight is model.embed.weight
    assert all(a is b for a, b in zip(kept, model.parameters(), strict=True))
    stored = weights.read()
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        assert tensor.data_ptr() == stored[name].torch(writable=False).data_ptr()
    assert stored["head.weight"].numpy().ctypes.data == model.embed.weight.data_ptr()


def test_the_publisher_goes_on_training_its_own_copy(weights):
    trainer = layers(2)
    publish(trainer, weights)
    model = attach(layers(2), weights).module
    trainer[0].data += 1
    assert values_in(model) == {0}
    assert trainer[0].requires_grad


def test_other_kinds_of_module(weights):
    def after(first):
        return nn.Sequential(first, nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)).to(half))

    half = torch.bfloat16
    source = after(nn.Linear(3, 2, dtype=half))
    publish(source, weights)
    lazy, x = after(nn.LazyLinear(2, dtype=half)), torch.ones(3, dtype=half)
    assert torch.equal(attach(lazy, weights).module(x), source(x))


def test_weights_that_were_stored_apart_are_untied(weights):
    source = Model().eval()
    source.head.weight = nn.Parameter(torch.rand(5, 4))
    publish(source, weights)
    assert torch.equal(attach(Model(), weights).module(TOKENS), source(TOKENS))


def test_copied_buffers_can_be_written(weights):
    publish(Model(), weights)
    model = attach(on_meta(Model), weights, copy_buffers=True).module
    model.train()(TOKENS)
    assert model.norm.num_batches_tracked == 1
    assert weights.read()["norm.num_batches_tracked"].numpy() == 0


def spoiled(change):
    model = Model()
    change(model)
    return model


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        (lambda m: setattr(m, "norm", nn.BatchNorm1d(7)), ValueError, r"norm.weight is .*\(7,\)"),
        (lambda m: m.norm.double(), ValueError, "norm.weight is torch.float64"),
        (lambda m: delattr(m.norm, "running_var"), KeyError, "norm.running_var"),
    ],
)
def test_a_version_that_does_not_fit_changes_nothing(weights, change, error, text):
    good = Model().eval()
    publish(good, weights)
    attachment = attach(Model(), weights)
    publish(spoiled(change), weights)
    with pytest.raises(error, match=text):
        attachment.refresh()
    assert attachment.version == 1
    assert torch.equal(attachment.module(TOKENS), good(TOKENS))
    publish(good, weights)
    assert attachment.refresh() == 3


def test_an_interrupted_refresh_leaves_no_mixture(weights, monkeypatch):
    publish(layers(10), weights)
    attachment = attach(layers(10), weights)
    publish(layers(10, value=1), weights)
    change, calls = accel_torch._weights._Change, iter(range(100))

    def apply(self, original=change.apply):
        if next(calls) == 5:
            raise KeyboardInterrupt
        original(self)

    monkeypatch.setattr(change, "apply", apply)
    with pytest.raises(KeyboardInterrupt):
        attachment.refresh()
    assert (attachment.version, values_in(attachment.module)) == (2, {1})


def test_what_cannot_be_published_or_attached_is_named(ctx, weights):
    with pytest.raises(ValueError, match="scale has no values"):
        publish(on_meta(Model), weights)
    with pytest.raises(TypeError, match="scale is sparse"):
        publish(spoiled(lambda m: setattr(m, "scale", torch.eye(2).to_sparse())), weights)
    assert weights.version == 0
    weights.assign(ctx.zeros((2,), "float32"))
    with pytest.raises(TypeError, match="not a dict"):
        attach(Model(), weights)


def test_a_checkpoint_that_accelctl_stored_attaches(weights, accelctl, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    source, path = Model().eval(), tmp_path / "model.safetensors"
    safetensors.save_model(source, path)  # without one of the tied names, and without `scale`
    put = accelctl("put", "test", "weights", path)
    assert put.returncode == 0, put.stderr
    model = Model()
    model.scale = source.scale
    assert torch.equal(attach(model, weights).module(TOKENS), source(TOKENS))
    assert model.head.weight is model.embed.weight
    with pytest.raises(KeyError, match="scale"):
        attach(on_meta(Model), weights)


def test_a_checkpoint_of_the_base_model_attaches(weights):
    source, model = Model().eval(), nn.ModuleDict({"base": on_meta(Model)})
    model.base_model_prefix = "base"
    publish(source, weights)
    assert torch.equal(attach(model, weights).module["base"](TOKENS), source(TOKENS))


def test_a_writer_killed_halfway_leaves_the_old_version(ctx, weights, eventually):
    class Fatal(nn.Parameter):
        def detach(self):
            os.kill(os.getpid(), signal.SIGKILL)

    publish(layers(), weights)
    attachment, before = attach(layers(), weights), ctx.stats()["bytes_used"]
    doomed = layers(value=1)
    doomed[50].__class__ = Fatal
    writer = fork.Process(target=publish, args=(doomed, weights))
    writer.start()
    writer.join(PATIENCE)
    assert writer.exitcode == -signal.SIGKILL
    assert (attachment.refresh(), values_in(attachment.module)) == (1, {0})
    eventually(lambda: ctx.stats()["bytes_used"] == before)
    publish(layers(value=2), weights)
    assert (attachment.refresh(), values_in(attachment.module)) == (2, {2})


def test_extra_memory_tracks_what_changed(ctx, weights):
    trainer = layers(value="nan")
    publish(trainer, weights)
    attachment, before = attach(layers(), weights), ctx.stats()["bytes_used"]
    trainer[7].data[-1] = 1
    publish(trainer, weights)
    assert 0 < ctx.stats()["bytes_used"] - before < before / 30
    attachment.refresh()
    assert attachment.module[7][-1] == 1
    assert ctx.stats()["bytes_used"] == before


def test_an_update_that_cannot_fit_leaves_the_old_version():
    with accel.open(quota=32 * MIB) as context:
        variable = context.variable("weights")
        publish(layers(10, MIB // 2), variable)
        attachment = attach(on_meta(layers, 10, MIB // 2), variable)
        with pytest.raises(MemoryError, match="quota"):
            publish(layers(10, MIB // 2, value=1), variable)
        assert (attachment.refresh(), values_in(attachment.module)) == (1, {0})


def test_readers_see_only_whole_versions(weights):
    def read(last):
        attachment = attach(layers(20, 64), weights)
        started.wait(PATIENCE)
        while attachment.version < last:
            assert {attachment.refresh()} == values_in(attachment.module)

    publish(layers(20, 64, value=1), weights)
    started = fork.Barrier(3)
    readers = [fork.Process(target=read, args=(100,), daemon=True) for _ in range(2)]
    for reader in readers:
        reader.start()
    started.wait(PATIENCE)
    for version in range(2, 101):
        publish(layers(20, 64, value=version), weights)
    for reader in readers:
        reader.join(PATIENCE)
        assert reader.exitcode == 0


def test_workers_come_and_go_on_one_copy(accelctl):
    def in_a_process_of_its_own(task):
        process = fork.Process(target=lambda: task(accel.open("served").variable("model")))
        process.start()
        return process

    def serve(variable):
        model = attach(on_meta(layers, 16, MIB // 4), variable).module
        assert values_in(model) == {3}
        for _ in range(2):  # before and after the measurement
            together.wait(PATIENCE)

    in_a_process_of_its_own(lambda variable: publish(layers(16, MIB // 4, 3), variable)).join()
    together = fork.Barrier(9)
    for _ in range(2):
        workers = [in_a_process_of_its_own(serve) for _ in range(8)]
        together.wait(PATIENCE)
        stats = json.loads(accelctl("stat", "served", "--json").stdout)
        together.wait(PATIENCE)
        assert 16 * MIB <= stats["bytes_used"] < 17 * MIB
        for worker in workers:
            worker.join(PATIENCE)
            assert worker.exitcode == 0


@pytest.mark.parametrize("table", [torch.nn.Embedding, torch.nn.EmbeddingBag])
def test_a_table_that_renormalizes_itself_gets_a_copy(ctx, table):
    def build():
        model = torch.nn.Sequential(table(3, 4, max_norm=0.01), torch.nn.Linear(4, 3))
        model[1].weight = model[0].weight
        return model

    variable, source, served, tokens = ctx.variable(), build(), build(), torch.tensor([[0, 2]])
    accel.torch.publish(source, variable)
    published = source[0].weight.tolist()
    accel.torch.attach(served, variable)
    assert torch.allclose(served(tokens), source(tokens))
    assert served[1].weight is served[0].weight
    assert variable.read()["0.weight"].tolist() == published


@pytest.mark.parametrize("function", [publish, attach])
def test_a_wrong_argument_is_named(ctx, function):
    model = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"variable must be an accel\.Variable, not str"):
        function(model, "weights")
    with pytest.raises(TypeError, match=r"module must be a torch\.nn\.Module, not Variable"):
        function(ctx.variable(), model)
