"""Runs one story twice, plainly and under replay, and compares all that it observes bit for bit."""

import warnings

import numpy as np

import minigrad
from minigrad._nests import map_tensors


def observed(nest):
    """A copy of the values, layouts and flags in a nest of tensors."""
    return map_tensors(
        lambda x: (x.detach().cpu().double().nan_to_num(1e99).numpy().tobytes(), x.shape, x.dtype, x.requires_grad),
        nest,
    )


def state_of(model, optimizer=None):
    moments = [list(state.values()) for state in optimizer.state.values()] if optimizer else []
    return [[(p, p.grad) for p in model.parameters()], list(model.buffers()), moments, minigrad.get_rng_state()]


def assert_same_story(story, least_replays=1, warns=False):
    """`story(wrap)` wraps its functions, and yields what it sees. Returns the replayed functions."""
    wrapped, runs = [], []

    def replay(function):
        wrapped.append(minigrad.replay(function))
        return wrapped[-1]

    for wrap in (lambda function: function), replay:
        minigrad.manual_seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if warns else "error", minigrad.replaying.ReplayWarning)
            runs.append([observed(seen) for seen in story(wrap)])
    differing = [number for number, (a, b) in enumerate(zip(*runs, strict=True)) if a != b]
    assert not differing
    assert sum(function.replays for function in wrapped) >= least_replays
    return wrapped


def draw(number, *shape):
    return minigrad.from_numpy(np.random.default_rng(number).standard_normal(shape, dtype=np.float32))


def labels(number, classes, *shape):
    return minigrad.from_numpy(np.random.default_rng(number).integers(classes, size=shape))


def training_step(model, optimizer, loss_of=minigrad.nn.functional.cross_entropy):
    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step
