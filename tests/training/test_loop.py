"""`fit` with a user's own model and data, and distillation."""

import copy
import math

import numpy as np
import pytest
import torch
from tiny_images import bits

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F
from minigrad.training import Distillation, DivergedError, RunError, SettingsError, evaluate, fit
from minigrad.utils.data import DataLoader, SubsetRandomSampler, TensorDataset


def problem(count, seed, library=minigrad):
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, 4), dtype=np.float32)
    return library.tensor(x), library.tensor((x[:, 0] + random.standard_normal(count) > 0).astype(np.int64))


def network(width=32, dropout=0.0):
    minigrad.manual_seed(0)
    return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 2))


def test_fit_is_the_loop_that_one_writes_by_hand_in_pytorch():
    model = network()
    twin = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.ReLU(), torch.nn.Identity(), torch.nn.Linear(32, 2))
    model.load_state_dict(twin.state_dict())
    sizes = 8, 8, 3  # the short batch must weigh less in the mean
    optimizer = optim.SGD(model.parameters(), 0.2, momentum=0.5)
    history = fit(
        model,
        optimizer,
        [problem(size, seed) for seed, size in enumerate(sizes)],
        [problem(20, 9)],
        epochs=3,
        scheduler=optim.lr_scheduler.StepLR(optimizer, 1, 0.5),
        schedule_by="epoch",
    )

    optimizer = torch.optim.SGD(twin.parameters(), 0.2, momentum=0.5)
    for epoch in history.epochs:
        optimizer.param_groups[0]["lr"] = lr = 0.2 * 0.5 ** (epoch.epoch - 1)
        losses = []
        for seed, size in enumerate(sizes):
            x, y = problem(size, seed, torch)
            optimizer.zero_grad()
            losses.append(torch.nn.functional.cross_entropy(twin(x), y))
            losses[-1].backward()
            optimizer.step()
        x, y = problem(20, 9, torch)
        assert epoch.lr == pytest.approx(lr)
        assert epoch.train_loss == pytest.approx(np.average([loss.item() for loss in losses], weights=sizes), rel=1e-5)
        assert epoch.val_loss == pytest.approx(torch.nn.functional.cross_entropy(twin(x), y).item(), rel=1e-5)
        assert epoch.val_accuracy == (twin(x).argmax(1) == y).sum().item() / 20


def test_regression_has_no_accuracy_and_plateaus_are_measured_on_validation():
    x = problem(16, 0)[0]
    model, data = nn.Linear(4, 1), [(x, x[:, :1])]
    optimizer = optim.SGD(model.parameters(), 0.1)
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode="max", factor=0.5, patience=0)
    history = fit(model, optimizer, data, data, epochs=4, criterion=F.mse_loss, scheduler=scheduler)
    assert [epoch.lr for epoch in history.epochs] == [0.1, 0.1, 0.05, 0.025]
    assert history.epochs[-1].val_accuracy is None


def test_early_stopping_restores_the_best_weights():
    model, validation, seen = network(), [problem(200, 1)], []
    optimizer = optim.Adam(model.parameters(), 0.01)
    history = fit(
        model,
        optimizer,
        [problem(20, 0)],
        validation,
        epochs=500,
        patience=3,
        on_epoch=lambda _: seen.append(bits(model)),
    )
    losses = [epoch.val_loss for epoch in history.epochs]
    assert history.best_epoch == np.argmin(losses) + 1 == len(losses) - 3
    assert bits(model) == seen[history.best_epoch - 1] != seen[-1]
    assert evaluate(model, validation).loss == min(losses)


@pytest.mark.parametrize("own_generator", [False, True])
def test_a_checkpoint_continues_a_users_run_bit_for_bit(tmp_path, own_generator):
    def train(epochs, checkpoint=None):
        model = network(dropout=0.3)
        generator = minigrad.Generator().manual_seed(1) if own_generator else None
        loader = DataLoader(TensorDataset(*problem(30, 0)), batch_size=8, shuffle=True, generator=generator)
        optimizer = optim.Adam(model.parameters(), 0.01)
        scheduler, steps = optim.lr_scheduler.CosineAnnealingLR(optimizer, 20), []
        fit(model, optimizer, loader, epochs=epochs, scheduler=scheduler, checkpoint=checkpoint, on_step=steps.append)
        return bits(model), len(steps)

    train(2, tmp_path / "state")
    assert train(5, tmp_path / "state") == (train(5)[0], 12)


def test_a_checkpoint_of_another_model_is_refused_and_changes_nothing(tmp_path):
    path, model, other = tmp_path / "state", network(), network(width=5)
    fit(model, optim.SGD(model.parameters(), 0.1), [problem(4, 0)], epochs=1, checkpoint=path)
    before = path.read_bytes(), bits(other)
    with pytest.raises(RunError, match=r"another model.*0\.weight.*\[32, 4\].*\[5, 4\]"):
        fit(other, optim.SGD(other.parameters(), 0.1), [problem(4, 0)], epochs=2, checkpoint=path)
    with pytest.raises(RunError, match=r"SGD.*Adam"):
        fit(model, optim.Adam(model.parameters()), [problem(4, 0)], epochs=2, checkpoint=path)
    assert (path.read_bytes(), bits(other)) == before


def test_a_nan_is_reported_before_it_reaches_the_weights():
    model, (x, y) = network(), problem(4, 0)
    with pytest.raises(DivergedError, match=r"data is at fault: at step 2 of epoch 1, a batch's inputs hold nan"):
        fit(model, optim.SGD(model.parameters(), 0.1), [(x, y), (x * math.nan, y)], epochs=1)
    assert all(parameter.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "at least 1"),
        ({"epochs": 2, "patience": 1}, "need validation"),
        ({"epochs": 2, "schedule_by": "step"}, "'step'"),
        ({"epochs": 2}, "epoch 2 gave no examples"),
    ],
)
def test_misuse_of_fit(options, message):
    model = network()
    with pytest.raises(SettingsError, match=message):
        fit(model, optim.SGD(model.parameters(), 0.1), iter([problem(4, 0)]), **options)


def test_distillation_has_the_textbook_gradient_and_leaves_the_teacher_alone():
    teacher, (x, y) = network(dropout=0.5), problem(6, 0)
    logits = minigrad.randn(6, 2, requires_grad=True)
    Distillation(teacher, temperature=3, weight=0.25)(logits, y, x).backward()
    hard = logits.softmax(1) - F.one_hot(y, 2)
    soft = 3 * ((logits / 3).softmax(1) - (copy.deepcopy(teacher).eval()(x) / 3).softmax(1))
    minigrad.testing.assert_close(logits.grad, (0.75 * hard + 0.25 * soft) / 6)
    assert all(parameter.grad is None for parameter in teacher.parameters())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lr": 0.5}, "lr is 0.1.*0.5"), ({"seed": 1}, "training data's checksum"), ({"gamma": 0.1}, "gamma is 0.9")],
)
def test_a_checkpoint_of_another_setup_is_refused(tmp_path, change, message):
    def train(epochs, lr=0.1, seed=0, gamma=0.9, **options):
        model = network()
        optimizer = optim.SGD(model.parameters(), lr)
        options |= {"scheduler": optim.lr_scheduler.ExponentialLR(optimizer, gamma), "checkpoint": tmp_path / "state"}
        return fit(model, optimizer, [problem(4, seed)], epochs=epochs, **options)

    train(1)
    with pytest.raises(RunError, match=message):
        train(2, **change)
    assert train(2).epochs[-1].lr == pytest.approx(0.09)
    assert train(3, strict=False, **change).epochs[-1].lr == pytest.approx(0.081)


class Rows:
    def __init__(self, labels, scale=1.0):
        self._x, self.labels = scale * minigrad.eye(4), labels

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self._x[index], self.labels[index]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [1, 0, 1, 0]}, "training data's checksum"),
        ({"scale": 2.0}, "training data's checksum"),
        ({"fold": [2, 3]}, "training sampler's checksum"),
        ({"dropout": 0.5}, r"layer 1 is 'Dropout\(p=0.1\)'"),
        ({"activation": nn.Tanh}, "layer 2 is 'ReLU"),
        ({"smoothing": 0.2}, r"CrossEntropyLoss\(label_smoothing=0.2\)"),
        ({"schedule_by": "epoch"}, "schedule_by is 'batch'"),
    ],
)
def test_a_checkpoint_knows_its_samples_layers_and_loss(tmp_path, change, message):
    def train(epochs, labels=(0, 0, 1, 1), scale=1.0, fold=(0, 1), dropout=0.1, activation=nn.ReLU, smoothing=0, **kw):
        model = nn.Sequential(nn.Linear(4, 2), nn.Dropout(dropout), activation())
        optimizer = optim.SGD(model.parameters(), 0.1)
        loader = DataLoader(Rows(list(labels), scale), 2, sampler=SubsetRandomSampler(list(fold)))
        kw |= {"scheduler": optim.lr_scheduler.StepLR(optimizer, 1), "checkpoint": tmp_path / "state"}
        return fit(
            model, optimizer, loader, epochs=epochs, criterion=nn.CrossEntropyLoss(label_smoothing=smoothing), **kw
        )

    train(1)
    with pytest.raises(RunError, match=message):
        train(2, **change)
    assert len(train(2).epochs) == 2


def test_a_checkpoint_without_a_noted_setup_is_held_to_its_optimizer(tmp_path):
    def train(epochs, lr):
        model, (x, y) = network().bfloat16(), problem(4, 0)
        return fit(model, optim.SGD(model.parameters(), lr), [(x.bfloat16(), y)], epochs=epochs, checkpoint=path)

    path = tmp_path / "state"
    train(1, 0.1)
    minigrad.save({key: x for key, x in minigrad.load(path).items() if key not in ("setup", "layers")}, path)
    with pytest.raises(RunError, match=r"lr is 0\.1"):
        train(2, 0.5)
    assert len(train(2, 0.1).epochs) == 2


@pytest.mark.parametrize("schedule", [None, "StepLR", "ReduceLROnPlateau"])
def test_a_checkpoint_of_the_first_release_is_held_to_what_it_records(schedule, tmp_path):
    def train(epochs, path, batches=3, validation_seed=9, lr=0.1):
        model = network(dropout=0.2)
        optimizer = (optim.SGD if schedule == "StepLR" else optim.Adam)(model.parameters(), lr)
        options = {"step_size": 2} if schedule == "StepLR" else {"patience": 0, "threshold": 0.9}
        scheduler = schedule and getattr(optim.lr_scheduler, schedule)(optimizer, **options)
        data = [problem(8, seed) for seed in range(batches)], [problem(20, validation_seed)]
        fit(model, optimizer, *data, epochs=epochs, scheduler=scheduler, checkpoint=path)
        return [x.tolist() for x in model.parameters()]

    path = tmp_path / "state"
    train(2, path)
    minigrad.save({key: x for key, x in minigrad.load(path).items() if key not in ("setup", "layers")}, path)
    for change, cause in (
        ({"batches": 4}, "batches is 3"),
        ({"validation_seed": 8}, "validation loss"),
        ({"lr": 0.3}, "lr is"),
    ):
        with pytest.raises(RunError, match=cause):
            train(3, path, **change)
    assert train(3, path) == train(3, None)


class Wrapped:
    def __init__(self, seed):
        self._inner = TensorDataset(*problem(8, seed))

    def __iter__(self):
        return iter([self._inner[:]])


class Columns:
    def __init__(self, seed):
        self.columns = dict(zip("xy", problem(8, seed), strict=True))

    def __len__(self):
        return 8

    def __getitem__(self, i):
        return self.columns["x"][i], self.columns["y"][i]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"slope": 0.3}, "slope"),
        ({"frozen": True}, "frozen"),
        ({"train": 1}, "training data"),
        ({"val": 1}, "validation"),
    ],
)
def test_a_checkpoint_notices_options_of_layers_and_data_that_lies_deeper(change, cause, tmp_path):
    def run(epochs, slope=0.1, inplace=False, frozen=False, train=0, val=0):
        model = nn.Sequential(nn.Linear(4, 3), nn.LeakyReLU(slope, inplace), nn.Linear(3, 2))
        model[0].requires_grad_(not frozen)
        data = Wrapped(train), DataLoader(Columns(val), 4)
        return fit(model, optim.SGD(model.parameters(), 0.1), *data, epochs=epochs, checkpoint=tmp_path / "state")

    run(1)
    with pytest.raises(RunError, match=cause):
        run(2, **change)
    assert len(run(2, inplace=True).epochs) == 2


def test_a_nan_in_a_dict_of_inputs_is_blamed_on_the_data():
    model, (x, y) = network(), problem(4, 0)
    model.register_forward_pre_hook(lambda _, args: args[0]["x"])
    x[1, 2] = math.nan
    with pytest.raises(DivergedError, match="the data is at fault"):
        fit(model, optim.SGD(model.parameters(), 0.1), [({"x": x}, y)], epochs=1)
