"""Replayed steps end as plain ones do."""

import copy
import pickle

import pytest
from op_checks import on_threads
from replay_twins import assert_same_story, draw, labels, state_of, training_step

import minigrad
from minigrad import _C, distributions, func, nn, optim
from minigrad.nn import functional as F
from minigrad.training import DivergedError, fit


class Tokens(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.embedding, self.body, self.head = nn.Embedding(11, 16), body, nn.Linear(16, 5)

    def forward(self, x):
        out = self.body(self.embedding(x))
        return self.head((out[0] if isinstance(out, tuple) else out)[:, -1])


class Residual(nn.Sequential):
    def forward(self, x):
        return (x + super().forward(x)).relu()


def images():
    block = Residual(
        nn.Conv2d(6, 6, 3, padding=1, groups=6), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 6, 1), nn.BatchNorm2d(6)
    )
    first = nn.Conv2d(3, 6, 3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(
        *first, block, nn.GroupNorm(2, 6), nn.AvgPool2d(4), nn.Flatten(), nn.Dropout(), nn.Linear(96, 5)
    )


def mlp():
    return nn.Sequential(nn.Linear(7, 33), nn.BatchNorm1d(33), nn.GELU(), nn.Dropout(0.3), nn.Linear(33, 5))


MODELS = {
    "mlp": (mlp, lambda i: draw(i, 8, 7)),
    "wide": (lambda: nn.Sequential(nn.Linear(300, 400), nn.ReLU(), nn.Linear(400, 5)), lambda i: draw(i, 8, 300)),
    "images": (images, lambda i: draw(i, 8, 3, 34, 34)),
    "lstm": (lambda: Tokens(nn.LSTM(16, 16, 2, batch_first=True, dropout=0.2)), lambda i: labels(i, 11, 8, 6)),
    "gru": (lambda: Tokens(nn.GRU(16, 8, batch_first=True, bidirectional=True)), lambda i: labels(i, 11, 8, 6)),
    "transformer": (
        lambda: Tokens(nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)),
        lambda i: labels(i, 11, 8, 6),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_train_to_the_same_bits_on_any_threads(name):
    def story(wrap):
        model = MODELS[name][0]()
        optimizer = optim.Adam(model.parameters())
        step, losses = wrap(training_step(model, optimizer)), []
        for i in range(16):
            with on_threads(1 + i % 3 if isinstance(step, minigrad.replaying.Replayed) else 2):
                losses.append(step(MODELS[name][1](i), labels(i, 5, 8)))
            yield state_of(model, optimizer)
        yield losses

    assert_same_story(story, 12)


@pytest.mark.parametrize(
    "name", sorted(set(optim.__all__) - {"LBFGS", "Optimizer", "SparseAdam", "lr_scheduler", "swa_utils"})
)
def test_optimizers_follow_their_schedules_and_loaded_state(name):
    def story(wrap):
        model = nn.Sequential(nn.Linear(7, 9, bias=False), nn.Tanh(), nn.Linear(9, 5, bias=False))
        optimizer = getattr(optim, name)(model.parameters(), lr=0.01)
        schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5, error_if_nonfinite=True)
            optimizer.step()
            schedule.step()
            return norm

        saved = []
        for i in range(16):
            if i == 5:
                saved.append(copy.deepcopy(optimizer.state_dict()))
            if i == 9:
                optimizer.load_state_dict(saved[0])
            yield step(draw(i, 8, 7), labels(i, 5, 8)), state_of(model, optimizer), optimizer.param_groups[0]["lr"]

    assert_same_story(story, 9)


def test_a_schedule_outside_the_step_records_nothing():
    def story(wrap):
        model = mlp()
        optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 12)
        step = wrap(training_step(model, optimizer))
        for i in range(11):
            yield step(draw(i, 8, 7), labels(i, 5, 8)), state_of(model, optimizer)
            schedule.step()

    assert_same_story(story, 8)


def test_gradients_accumulate_and_are_the_callers_own():
    def story(wrap):
        model, kept = mlp(), []
        backward = wrap(lambda x: model(x).square().mean().backward())
        for i in range(20):
            if i % 3 == 0:
                kept.append(model[0].weight.grad)
                model.zero_grad(set_to_none=i < 15)
            backward(draw(i, 8, 7))
            yield state_of(model), kept

    assert_same_story(story, 12)


CHECKED = {
    "label": (lambda out, y: F.cross_entropy(out, y), 5, IndexError),
    "index": (lambda out, y: out.gather(1, y[:, None]).sum(), -3, RuntimeError),
    "target": (lambda out, y: F.binary_cross_entropy(out[:, 0].sigmoid(), y / 4), 9, RuntimeError),
    "margin": (lambda out, y: F.multi_margin_loss(out, y), 7, RuntimeError),
    "scale": (lambda out, y: distributions.Normal(out[:, 0], y + 1.0).rsample().sum(), -2, ValueError),
    "weights": (lambda out, y: (out[:, 0] * minigrad.multinomial(y + 1.0, 8)).sum(), -2, RuntimeError),
    "probability": (lambda out, y: (out[:, 0] * minigrad.bernoulli(y / 4)).sum(), 9, RuntimeError),
    "divisor": (lambda out, y: (out[:, 0] * (9 // (y + 1))).sum(), -1, RuntimeError),
    "matrix": (
        lambda out, y: minigrad.linalg.cholesky((y + 1 + out[:, 0].square() / 99).diag()).sum(),
        -9,
        RuntimeError,
    ),
    "policy": (lambda out, y: distributions.Categorical(logits=out).log_prob(y).sum(), 9, ValueError),
}


@pytest.mark.parametrize("name", CHECKED)
def test_a_bad_value_raises_and_leaves_what_the_plain_step_would(name):
    loss_of, bad, error = CHECKED[name]

    def story(wrap):
        model = mlp()
        optimizer = optim.Adam(model.parameters())
        step = wrap(training_step(model, optimizer, lambda out, y: F.dropout(loss_of(out, y), 0.1)))
        for i in range(9):
            y = labels(i, 5, 8)
            if i == 5:
                y[3] = bad
                with pytest.raises(error) as raised:
                    step(draw(i, 8, 7), y)
                yield str(raised.value)
            else:
                yield step(draw(i, 8, 7), y)
            yield state_of(model, optimizer)

    assert_same_story(story, 4)


def test_nests_views_and_writes_to_arguments():
    def story(wrap):
        generator, data = minigrad.Generator().manual_seed(3), draw(0, 40, 6)

        @wrap
        def function(batch, *, scale):
            x, (y, _) = batch["x"], batch["rest"]
            x.mul_(scale).add_(minigrad.rand(6, generator=generator))
            table = minigrad.tensor([1.0, 2.0, 3.0])
            table[1] = y.sum()
            top = x.flip(0).max(1)
            return {"x": x, "view": x.T[1:], "top": top, "same": [top.values, None, 3], "table": table}

        for i in range(12):
            x = data[i : i + 4]
            out = function({"x": x, "rest": (data[i + 1 : i + 5], "text")}, scale=0.5)
            assert out["x"] is x
            assert out["view"].data_ptr() == x.T[1:].data_ptr()
            yield out, data, generator.get_state(), data._version

    assert_same_story(story, 9)


def test_derivatives_of_any_order():
    def story(wrap):
        def energy(weights, x):
            return (x @ weights[0] + weights[1]).tanh().square().sum()

        def residual(weights, x):
            x.requires_grad_()
            (slope,) = minigrad.autograd.grad(energy(weights, x), x, create_graph=True)
            slope.square().sum().backward()
            return x.grad

        functions = [func.grad(energy), func.hessian(energy, 1), func.vmap(func.grad(energy), (None, 0)), residual]
        for function in map(wrap, functions):
            for i in range(5):
                weights, x = [draw(i, 3, 5), draw(i, 5)], draw(i + 9, 4, 3)
                yield function(weights, x), x, x.grad

    assert_same_story(story, 12)


def test_values_are_checked_under_vmap():
    def loss(w, x, y):
        return F.binary_cross_entropy((x @ w).sigmoid(), y) + distributions.Normal(x @ w, y + 1).log_prob(y)

    def story(wrap):
        per_sample = wrap(func.vmap(func.grad(loss), (None, 0, 0)))
        for i in range(5):
            yield per_sample(draw(i, 3), draw(i, 4, 3), draw(i, 4).sigmoid())
        with pytest.raises(RuntimeError):
            per_sample(draw(0, 3), draw(0, 4, 3), draw(0, 4) * 0 + 5)

    assert_same_story(story, 3)


def test_checkpoints_and_autocast():
    def story(wrap):
        from minigrad.utils.checkpoint import checkpoint

        model = nn.Sequential(nn.Linear(7, 9), nn.Dropout(), nn.Linear(9, 5))
        optimizer = optim.SGD(model.parameters(), 0.1)
        step = wrap(training_step(lambda x: checkpoint(model, x, use_reentrant=False), optimizer))
        for i in range(12):
            with minigrad.autocast("cpu", enabled=i >= 6):
                yield step(draw(i, 8, 7), labels(i, 5, 8)), state_of(model)

    assert_same_story(story, 7)


def test_results_that_need_a_later_backward_are_right():
    def story(wrap):
        model = mlp()
        forward = wrap(model)
        for i in range(6):
            forward(draw(i, 8, 7)).sum().backward()
            with minigrad.no_grad():
                yield forward(draw(i, 8, 7)), state_of(model)

    assert_same_story(story, 3)


def test_a_replay_is_noticed_by_the_tape():
    model = nn.Linear(7, 5)
    step = minigrad.replay(training_step(model, optim.SGD(model.parameters(), 0.1)))
    double = minigrad.replay(lambda x: x.mul_(2))
    for i in range(5):
        loss, x = step(draw(i, 8, 7), labels(i, 5, 8)), draw(i, 8, 7)
        pending = model(x).sum()
        double(x)
    assert step.replays
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()
    with pytest.raises(RuntimeError, match="replayed function"):
        pending.backward()


def test_fit_replays_to_the_same_bits_and_stops_before_diverging():
    def trained(replay):
        minigrad.manual_seed(0)
        model, batches = mlp(), [(draw(i, 8, 7), labels(i, 5, 8)) for i in range(9)]
        optimizer = optim.Adam(model.parameters())
        fit(model, optimizer, batches, batches, epochs=2, replay=replay)
        batches[7][0][0, 0] = minigrad.nan
        with pytest.raises(DivergedError, match="step 8"):
            fit(model, optimizer, batches, epochs=1, replay=replay)
        return [p.tolist() for p in model.parameters()]

    assert trained(True) == trained(False)


def test_explain_tells_what_the_passes_did(capsys):
    @minigrad.replay
    def function(x):
        x.sum(0)
        return ((x @ x.T) * 2 + (x @ x.T).exp()).tanh() * minigrad.eye(4)

    for i in range(3):
        function(draw(i, 4, 3))
    function.explain()
    text = capsys.readouterr().out
    for part in "1 calls replayed", "first call", "exp + add + tanh", "nothing reads", "repeats", "constant", "arena":
        assert part in text
    assert "test_replayed_steps.py:" in text


def test_fusion_does_not_hold_the_terms_of_a_long_sum():
    function = minigrad.replay(lambda xs: sum(x @ x.T for x in xs))
    for _ in range(3):
        function([draw(i, 200, 2) for i in range(30)])
    assert function._latest.plan.arena_bytes() <= 3 * 200 * 200 * 4


def test_plans_keep_no_arena_and_copies_record_for_themselves():
    model = minigrad.replay(nn.Sequential(nn.Linear(7, 999), nn.ReLU(), nn.Linear(999, 5))).requires_grad_(False)
    forward, x = minigrad.replay(model), draw(0, 100, 7)
    with on_threads(1):
        for function in minigrad.replay(model), forward:  # The first grows the scratch memory that each thread keeps.
            live = _C.memory_use("cpu")[0]
            for _ in range(4):
                function(x)
    assert forward.replays == 2
    assert _C.memory_use("cpu")[0] <= live
    for other in copy.deepcopy(forward), pickle.loads(pickle.dumps(forward)):
        other.get_submodule("2").bias.add_(1)
        assert other(x).allclose(forward(x) + 1, atol=1e-6)
