"""Schedules against PyTorch's, step by step."""

import io
import math

import numpy as np
import pytest
import torch

import minigrad

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, about the order of steps

SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda t: 1 / (1 + t), lambda t: 0.9**t]),
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multi step": lambda s, o, **k: s.MultiStepLR(o, [9, 0, 6, 6], **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.25, 6, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.1, 0.8, 9, **k),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 4),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.8, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 11, 2.0, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 7, 0.001, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, **k),
    "growing restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, 2, 0.01, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [1.0, 0.5], 24, **k),
    "three phases": lambda s, o: s.OneCycleLR(o, 1.0, None, 4, 6, 0.25, "linear", three_phase=True),
    "no rise": lambda s, o: s.OneCycleLR(o, 1.0, 24, pct_start=0.0, cycle_momentum=False),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda t: 1 - 0.5 / t),
    "cyclic": lambda s, o: s.CyclicLR(o, 0.01, [0.1, 0.2], 3, 5, "triangular2"),
    "fading cycles": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9, cycle_momentum=False),
    "scaled cycles": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda cycle: 1 / cycle),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 8), s.CosineAnnealingWarmRestarts(o, 3)], [4, 11]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.LinearLR(o, 0.1), s.MultiStepLR(o, [3, 9]), s.ExponentialLR(o, 0.9)]),
    "nested": lambda s, o: s.SequentialLR(
        o, [s.SequentialLR(o, [s.ConstantLR(o), s.StepLR(o, 2)], [3]), s.ExponentialLR(o, 0.5)], [9]
    ),
}
RESUMABLE = ["step", "multi step", "constant", "linear", "exponential", "polynomial", "cosine", "restarts", "one cycle"]


def new_optimizer(lib, kind="SGD"):
    groups = [{"params": lib.zeros(1, requires_grad=True), "lr": lr} for lr in (0.1, 0.5)]
    return getattr(lib.optim, kind)(groups)


def build(lib, name, kind="SGD"):
    optimizer = new_optimizer(lib, kind)
    return optimizer, SCHEDULES[name](lib.optim.lr_scheduler, optimizer)


def trace(optimizer, schedule, steps):
    """The rates and momenta before each of `steps`, which are the arguments of each call."""
    rows = []
    for arguments in steps:
        momenta = [group.get("momentum", group.get("betas", [0])[0]) for group in optimizer.param_groups]
        rows.append([*schedule.get_last_lr(), *(group["lr"] for group in optimizer.param_groups), *momenta])
        schedule.step(*arguments)
    return rows


def assert_same_traces(run):
    np.testing.assert_allclose(run(minigrad), run(torch), rtol=1e-11, atol=1e-16)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_every_step(name, kind):
    assert_same_traces(lambda lib: trace(*build(lib, name, kind), [()] * 24))


@pytest.mark.parametrize("source", [minigrad, torch])
@pytest.mark.parametrize("name", SCHEDULES)
def test_resumes_from_state_dicts(name, source):
    first, second = build(source, name), build(minigrad, name)
    trace(*first, [()] * 5)
    file = io.BytesIO()
    minigrad.save([part.state_dict() for part in first], file)
    for part, state in zip(second, minigrad.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    tolerance = 1e-11 if source is torch else 0
    np.testing.assert_allclose(trace(*second, [()] * 18), trace(*first, [()] * 18), tolerance, tolerance * 1e-5)


@pytest.mark.parametrize("name", SCHEDULES)
def test_pytorch_resumes_from_our_state_dicts(name):
    ours, theirs = build(minigrad, name), build(torch, name)
    trace(*ours, [()] * 5)
    for source, part in zip(ours, theirs, strict=True):
        part.load_state_dict(source.state_dict())
    np.testing.assert_allclose(trace(*theirs, [()] * 18), trace(*ours, [()] * 18), 1e-11, 1e-16)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_loads_what_a_finished_linear_cycle_leaves_out_of_range(kind):
    finished, fresh = new_optimizer(minigrad, kind), new_optimizer(minigrad, kind)
    schedule = minigrad.optim.lr_scheduler.OneCycleLR(finished, 1.0, 10, anneal_strategy="linear", base_momentum=0.5)
    *_, (*_, rate, _, momentum) = trace(finished, schedule, [()] * 10 + [(10,)])
    assert rate < 0 and momentum > 1
    fresh.load_state_dict(finished.state_dict())
    assert fresh.state_dict() == finished.state_dict()


@pytest.mark.parametrize("name", RESUMABLE)
def test_resumes_from_last_epoch(name):
    def run(lib):
        optimizer, schedule = build(lib, name)
        trace(optimizer, schedule, [()] * 5)
        return trace(optimizer, SCHEDULES[name](lib.optim.lr_scheduler, optimizer, last_epoch=5), [()] * 12)

    assert_same_traces(run)


@pytest.mark.parametrize("name", [*RESUMABLE, "growing restarts"])
def test_jumps(name):
    epochs = [0.5, 3.25, 4, 13.5, 2, 20] if "restarts" in name else [3, 9, 2, 20, 1]
    assert_same_traces(lambda lib: trace(*build(lib, name), [(epoch,) for epoch in epochs]))


@pytest.mark.parametrize("name", ["step", "constant", "linear", "polynomial", "cosine"])
def test_two_schedules_share_an_optimizer(name):
    def run(lib):
        optimizer, first = build(lib, name)
        second = lib.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return [trace(optimizer, schedule, [()]) for schedule in [first, second] * 16]

    assert_same_traces(run)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "max", "cooldown": 2, "min_lr": [0.01, 0.2]},
        {"threshold": 0.3, "threshold_mode": "abs", "eps": 0.01},
        {"mode": "max", "threshold": 0.5, "min_lr": 0.02},
    ],
)
def test_plateau(options):
    metrics = [(value,) for value in [*np.random.default_rng(0).normal(size=30), float("nan"), 0.0]]

    def run(lib):
        optimizer = new_optimizer(lib)
        schedule = lib.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=2, **options)
        return trace(optimizer, schedule, metrics)

    assert_same_traces(run)


def test_user_subclass():
    def run(lib):
        class Warmup(lib.optim.lr_scheduler.LRScheduler):
            def get_lr(self):
                assert self._get_lr_called_within_step
                return [base * min(1, self._step_count / 4) / (1 + self.last_epoch) for base in self.base_lrs]

        optimizer = new_optimizer(lib)
        return trace(optimizer, Warmup(optimizer), [()] * 6)

    assert_same_traces(run)


@pytest.mark.parametrize("lib", [torch, minigrad])
@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda s, o: s.StepLR(None, 1)),
        (KeyError, lambda s, o: s.StepLR(o, 1, last_epoch=3)),
        (ValueError, lambda s, o: s.LambdaLR(o, [abs])),
        (ValueError, lambda s, o: s.LinearLR(o, 0)),
        (ValueError, lambda s, o: s.OneCycleLR(o, 1)),
        (ValueError, lambda s, o: trace(o, s.OneCycleLR(o, 1, 10), [()] * 11)),
        (ValueError, lambda s, o: s.ReduceLROnPlateau(o, factor=1)),
        (ValueError, lambda s, o: s.SequentialLR(o, [s.ConstantLR(o)], [1])),
        (ValueError, lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.ReduceLROnPlateau(o)], [1])),
    ],
)
def test_bad_arguments(lib, error, make):
    with pytest.raises(error):
        make(lib.optim.lr_scheduler, new_optimizer(lib))


def test_a_subclass_of_the_plateau_schedule_hears_of_each_cut():
    def history(lib):
        class Rewinding(lib.optim.lr_scheduler.ReduceLROnPlateau):
            def _reduce_lr(self, epoch):
                super()._reduce_lr(epoch)
                seen.append((epoch, self.optimizer.param_groups[0]["lr"]))
                self._reset()

        seen, schedule = [], Rewinding(lib.optim.SGD([lib.ones(1)], 1), "max", 0.5, patience=1)
        for metric in (3, 2, 2, 1, 1, 1, 0):
            schedule.step(metric)
        return seen, schedule.mode_worse

    assert history(minigrad) == history(torch) == ([(3, 0.5), (6, 0.25)], -math.inf)
