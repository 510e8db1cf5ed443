"""The monitor finds planted faults in four kinds of net, finds none in healthy runs, and changes nothing."""

import contextlib
import copy
import csv
import functools
import gc
import math
import pickle

import pytest

import minigrad
import minigrad.nn.functional as F
from minigrad import nn, optim, study
from minigrad.study import monitoring
from minigrad.training import DivergedError, fit

CLASSES = 4


class MLP(nn.Module):
    def __init__(self, activation=F.relu, depth=2):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(depth))
        self.dropout, self.head, self.activation = nn.Dropout(0.1), nn.Linear(32, CLASSES), activation

    def forward(self, x):
        x = x.flatten(1)
        for layer in self.layers:
            x = self.activation(layer(x))  # the activation
        return self.head(self.dropout(x))


class CNN(nn.Module):
    def __init__(self, activation=F.relu, depth=2):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(8 if i else 1, 8, 3, padding=1) for i in range(depth))
        self.act = {F.relu: nn.ReLU(inplace=True), F.tanh: nn.Tanh(), F.sigmoid: nn.Sigmoid()}[activation]
        self.dropout, self.head = nn.Dropout(0.1), nn.Linear(64, CLASSES)

    def forward(self, x):
        x = x[:, None]
        for layer in self.layers:
            x = self.act(layer(x))
        return self.head(self.dropout(F.max_pool2d(x, 2).flatten(1)))


class RNN(nn.Module):
    def __init__(self, activation=F.tanh, depth=1):
        super().__init__()
        kind = functools.partial(nn.RNN, nonlinearity=activation.__name__) if activation is not F.sigmoid else nn.LSTM
        self.layers = nn.ModuleList(kind(24 if i else 4, 24, batch_first=True) for i in range(depth))
        self.dropout, self.head = nn.Dropout(0.1), nn.Linear(24, CLASSES)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)[0]
        return self.head(self.dropout(x[:, -1]))


class Transformer(nn.Module):
    def __init__(self, activation=F.relu, depth=2):
        super().__init__()
        self.embed, self.position = nn.Linear(4, 16), nn.Parameter(minigrad.randn(8, 16))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(16, 2, 32, 0.0, activation, batch_first=True) for _ in range(2)
        )
        self.tail = nn.Sequential(*(m for _ in range(depth - 2) for m in (nn.Linear(16, 16), nn.Sigmoid())))
        self.dropout, self.head = nn.Dropout(0.1), nn.Linear(16, CLASSES)

    @property
    def layers(self):
        return [block.linear1 for block in self.blocks]

    def forward(self, x):
        x = self.embed(x) + self.position
        for block in self.blocks:
            x = block(x)
        return self.head(self.dropout(self.tail(x.mean(1))))


NETS = MLP, CNN, RNN, Transformer


def batches(steps, size=32):
    generator = minigrad.Generator().manual_seed(1)
    centres = minigrad.randn(CLASSES, 8, 4, generator=generator)
    for _ in range(steps):
        y = minigrad.randint(CLASSES, (size,), generator=generator)
        yield centres[y] + minigrad.randn(size, 8, 4, generator=generator), y


def build(net, *args, seed=0, **kwargs):
    minigrad.manual_seed(seed)
    return net(*args, **kwargs)


def train(model, optimizer=None, steps=45, zero_grad=True, evaluate=nn.Module.eval, loss_of=F.cross_entropy, **options):
    optimizer = optimizer or optim.Adam(model.parameters(), lr=3e-3)
    with study.monitor(model, optimizer, **options) if options.pop("watch", True) else contextlib.nullcontext() as m:
        for step, (x, y) in enumerate(batches(steps)):
            if zero_grad:
                optimizer.zero_grad()
            loss_of(model(x), y).backward()
            optimizer.step()
            if step % 20 == 10:
                evaluate(model)
                with minigrad.no_grad():
                    model(x)
                model.train()
    return m


def found(monitor):
    return {finding.kind: finding for finding in monitor.findings()}


def set_all(layers, prefix, fill):
    for layer in layers:
        for name, parameter in layer.named_parameters():
            if name.startswith(prefix):
                fill(parameter)


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize("activation", [F.relu, F.tanh])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(optim.Adam, {"lr": 1e-3}), (optim.AdamW, {"lr": 1e-2}), (optim.SGD, {"lr": 0.05, "momentum": 0.9})],
)
def test_a_healthy_run_has_no_finding(net, activation, kind, options):
    model = build(net, activation)
    monitor = train(model, kind(model.parameters(), **options), steps=65)
    assert monitor.findings() == []
    assert (monitor.steps, str(monitor.findings())) == (65, "No findings.")


@pytest.mark.parametrize("net", NETS)
def test_mistakes_in_the_loop(net):
    assert "stale_gradients" in found(train(build(net), zero_grad=False, steps=12))
    assert found(train(build(net), evaluate=nn.Module.train, steps=12))["wrong_mode"].layer == "dropout"
    model = build(net)
    rest = optim.Adam([p for name, p in model.named_parameters() if not name.startswith("head")])
    assert {kind: f.layer for kind, f in found(train(model, rest, steps=12)).items()} == {"not_in_optimizer": "head"}


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize(
    ("kind", "lr", "expected"),
    [(optim.Adam, 1.0, "high"), (optim.SGD, 30.0, "high"), (optim.Adam, 1e-6, "low"), (optim.SGD, 1e-5, "low")],
)
def test_the_rate(net, kind, lr, expected):
    model = build(net)
    assert train(model, kind(model.parameters(), lr=lr), steps=31).findings()[0].kind == f"rate_too_{expected}"


@pytest.mark.parametrize(
    ("net", "layer"),
    [(MLP, "relu after layers.0"), (CNN, "act"), (RNN, "layers.0"), (Transformer, "relu after blocks.0.linear1")],
)
def test_dead_and_saturated_units(net, layer):
    model = build(net, F.relu)
    set_all(model.layers[:1], "bias", lambda bias: nn.init.constant_(bias[2:] if net is MLP else bias, -10))
    dead = found(train(model, steps=12))["dead"]
    assert dead.layer == layer
    assert net is not MLP or ("30 of its 32" in dead.evidence and dead.source.text.endswith("# the activation"))
    model = build(net, F.tanh)
    set_all(model.layers[:1], "weight_ih" if net is RNN else "weight", lambda w: nn.init.normal_(w, std=4))
    assert found(train(model, steps=12))["saturated"].layer == layer.replace("relu", "tanh")


@pytest.mark.parametrize("net", NETS)
def test_vanishing_and_exploding_gradients(net):
    assert "vanishing" in found(train(build(net, F.sigmoid, depth=12), steps=12))
    model = build(net, F.relu, depth=2 if net is Transformer else 6)
    for weight in model.parameters():
        if weight.ndim > 1:
            nn.init.normal_(weight, std=4 if net is Transformer else 1)
    assert "exploding" in found(train(model, steps=12))


def test_attention_that_looks_at_one_place_only():
    model = build(Transformer)
    nn.init.normal_(model.blocks[1].self_attn.in_proj_weight, std=4)
    assert found(train(model, steps=5))["saturated"].layer == "softmax in blocks.1.self_attn"


def test_a_gradient_that_dies_along_a_sequence():
    model = build(RNN)
    optimizer = optim.Adam(model.parameters())
    with study.monitor(model, optimizer) as monitor:
        for x, y in batches(20):
            optimizer.zero_grad()
            F.cross_entropy(model(minigrad.cat([x, minigrad.randn(32, 60, 4)], 1)), y).backward()
            optimizer.step()
    assert "through time" in found(monitor)["vanishing"].evidence


@pytest.mark.parametrize("net", NETS)
def test_the_first_bad_step_is_kept_on_a_tape_though_it_was_not_sampled(net):
    steps = iter(range(99))

    def loss_of(logits, y):
        scale = (logits.square().mean() * (next(steps) != 15)).sqrt()  # the fault
        return F.cross_entropy(logits, y) + 0.01 * scale

    monitor = train(build(net), loss_of=loss_of, steps=20)
    (finding,) = monitor.findings()
    assert 15 not in [sample.step for sample in monitor.samples]
    assert (finding.kind, finding.step, finding.source.text[-11:]) == ("nonfinite", 15, "# the fault")
    fault = finding.tape.first_nonfinite(finding.tape.loss)
    assert (fault.op, fault.phase) == ("sqrt", "backward")
    assert "head" in [entry.module for entry in finding.tape]
    assert "sqrt" in finding.tape.to_html()


def test_bad_data_is_traced_when_the_loop_stops_before_backward():
    model, data = build(MLP), list(batches(9))
    data[7][0][3, 0, 1] = math.nan
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    with pytest.raises(DivergedError), study.monitor(model, optimizer) as monitor:
        fit(model, optimizer, data, epochs=1)
    finding = found(monitor)["nonfinite"]
    assert (finding.step, "was given NaN at [3, 0, 1]" in finding.evidence) == (7, True)


@pytest.mark.parametrize("net", [*NETS, lambda: nn.Sequential(nn.Flatten(), nn.BatchNorm1d(32), MLP())])
@pytest.mark.parametrize("spoils", [False, True])
def test_no_bit_changes(net, spoils):
    states = []
    for watch in False, True:
        steps, model = iter(range(99)), build(net)

        def loss_of(logits, y, steps=steps):
            return F.cross_entropy(logits, y) + (logits[0, 0] * 0 + (not spoils or next(steps) != 11)).sqrt()

        train(model, loss_of=loss_of, steps=12, watch=watch)
        states.append([x.numpy().tobytes() for x in (*model.state_dict().values(), minigrad.get_rng_state())])
    assert states[0] == states[1]


def test_the_numbers_are_the_steps_own(tmp_path):
    model = build(nn.Sequential)
    model.add_module("=1+1", nn.Linear(4, 3))
    model.add_module("act", nn.Tanh())
    x, before = minigrad.randn(5, 4) * 4, model[0].weight.detach().clone()
    hidden = model[0](x)
    (gradient,) = minigrad.autograd.grad(hidden.tanh().sum(), hidden)
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    with study.monitor(model, optimizer) as monitor:
        model(x).sum().backward()
        optimizer.step()
    linear, tanh = monitor.rows()
    change = (model[0].weight - before).norm() / max(before.norm(), model[0].weight.norm())
    expected = hidden.mean(), hidden.std(unbiased=False), gradient.square().mean().sqrt(), change, hidden.tanh().sum()
    measured = [linear[key] for key in ("mean", "spread", "gradient_spread", "update", "loss")]
    assert measured == pytest.approx([value.item() for value in expected], rel=1e-4)
    assert tanh["saturated"] == pytest.approx((hidden.tanh().abs() > 0.97).float().mean().item())
    monitor.save_csv(tmp_path / "run.csv")
    with open(tmp_path / "run.csv", newline="") as file:
        assert [row["layer"] for row in csv.DictReader(file)] == ["'=1+1", "act"]


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(monitoring, "MOST_SAMPLES", 10)
    model, x, counts = nn.Linear(2, 2), minigrad.ones(2), []
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    with study.monitor(model, optimizer, every=1) as monitor:
        for step in range(600):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
            model(x).sum()  # a measurement that forgot no_grad
            if step in (100, 599):
                counts.append(sum(isinstance(thing, minigrad.Tensor) for thing in gc.get_objects()))
    assert len(monitor.samples) <= 10
    assert monitor.samples[-1].step > 450
    assert counts[1] <= counts[0] + 4


def test_other_loops_are_not_faults():
    generator, critic = build(MLP), nn.Linear(CLASSES, 1)
    optimizers = [optim.Adam(net.parameters()) for net in (critic, generator)]
    with study.monitor(nn.ModuleList([generator, critic]), optimizers) as adversarial:
        for x, _ in batches(8):
            for sign, optimizer in zip((1, -1), optimizers, strict=True):
                optimizer.zero_grad()
                for half in x.chunk(2):
                    F.softplus(sign * critic(generator(half))).mean().backward()
                optimizer.step()
    assert (adversarial.steps, adversarial.findings()) == (8, [])

    model = build(MLP)
    with study.monitor(model) as by_hand:
        for x, y in batches(20):
            model.zero_grad(set_to_none=False)
            F.cross_entropy(model(x), y).backward()
            for parameter in model.parameters():
                parameter.data -= 0.3 * parameter.grad
            by_hand.step()
    assert by_hand.findings() == []
    assert 1e-3 < by_hand.rows()[-1]["update"] < 0.1


def test_dropout_that_ignores_the_mode_and_training_in_eval_mode():
    model = build(MLP, lambda x: F.dropout(x.relu(), 0.1))
    assert "training=self.training" in found(train(model, steps=12))["wrong_mode"].advice
    model = build(MLP)
    model.train = lambda mode=False: nn.Module.train(model, False)
    assert "model.train()" in found(train(model, steps=20))["wrong_mode"].advice


def test_it_works_beside_a_tape_and_anomaly_mode_and_stays_out_of_copies():
    model = build(CNN)
    optimizer, ((x, y),) = optim.Adam(model.parameters()), batches(1)
    with study.record() as plain:
        F.cross_entropy(model(x), y)
    with study.monitor(model, optimizer) as monitor, minigrad.autograd.detect_anomaly():
        with study.record() as tape:
            loss = F.cross_entropy(model(x), y)
        assert tape.first_nonfinite(loss) is None
        loss.backward()
        optimizer.step()
        for twin in copy.deepcopy(model.head), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
            twin(x if isinstance(twin, CNN) else minigrad.ones(64)).sum().backward()
    assert [(entry.op, entry.module) for entry in tape] == [(entry.op, entry.module) for entry in plain]
    names = ["layers.0", "act", "layers.1", "act after layers.1", "dropout", "head"]
    assert [row["layer"] for row in monitor.rows() if row["gradient_spread"]] == names
    assert not model._forward_hooks


def test_sparse_gradients():
    model, tokens = nn.Sequential(nn.Embedding(20, 4, sparse=True), nn.Linear(4, 1)), minigrad.arange(9)
    optimizer = optim.SGD(model[1].parameters(), lr=0.1)
    with study.monitor(model, optimizer) as monitor, minigrad.autograd.detect_anomaly():
        for _ in range(3):
            model(tokens).square().mean().backward()
            optimizer.step()
    assert found(monitor)["not_in_optimizer"].layer == "0"


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"must be a minigrad\.nn\.Module, not list"):
        study.monitor([])
    with pytest.raises(TypeError, match="Optimizer, not str"):
        study.monitor(MLP(), "adam")
    with pytest.raises(ValueError, match="at least 1, but got 0"):
        study.monitor(MLP(), every=0)


@pytest.mark.filterwarnings("error")
def test_a_replayed_step_runs_plainly_only_when_it_is_measured():
    def run(wrap, spoilt_step=None):
        model = build(MLP)
        optimizer = optim.Adam(model.parameters())

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        with study.monitor(model, optimizer) as monitor:
            for number, (x, y) in enumerate(batches(100)):
                step(x * math.nan if number == spoilt_step else x, y)
        return monitor, step, [p.detach().numpy().tobytes() for p in model.parameters()]

    (plain, _, expected), (monitor, step, weights) = run(lambda step: step), run(minigrad.replay)
    assert weights == expected
    assert [row | {"loss": 0} for row in monitor.rows()] == [row | {"loss": 0} for row in plain.rows()]
    assert (monitor.steps, monitor.findings()) == (100, [])
    assert step.replays >= 100 - len(monitor.samples) - 5  # it also records twice, and audits
    assert [(finding.kind, finding.step) for finding in run(minigrad.replay, 50)[0].findings()] == [("nonfinite", 50)]
