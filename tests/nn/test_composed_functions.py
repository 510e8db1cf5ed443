"""The functions of nn.functional that are composed in Python, over sweeps of their settings."""

import itertools

import numpy as np
import pytest
from nn_twins import agree, noise, raised, twin_test, with_gradients

import minigrad
import minigrad.nn.functional as F


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(mode):
    def program(lib):
        x = noise(lib, 2, 3, 4, 5, requires_grad=True)
        value = 2.5 if mode == "constant" else None
        amounts = [
            (left, right, 1, bottom) for left, right, bottom in itertools.product([-1, 0, 2], [-2, 0, 4], [0, 3])
        ]
        padded = [lib.nn.functional.pad(x, pad, mode, value) for pad in [*amounts, (0, 0, 0, 0), (1, 0, 0, 1, 2, 2)]]
        return [(with_gradients(lib, y, x), y.data_ptr() == x.data_ptr()) for y in padded]

    agree(program)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        {"mode": "bilinear"},
        {"mode": "bilinear", "align_corners": True},
        {"mode": "bilinear", "antialias": True},
    ],
    ids=str,
)
def test_interpolate(options):
    def program(lib):
        x = noise(lib, 1, 2, 6, 7, requires_grad=True)
        targets = [{"size": (rows, 24 - rows)} for rows in range(1, 23)]
        targets += [
            {"scale_factor": s, "recompute_scale_factor": r} for s in (0.5, 1.7, (2, 0.3)) for r in (None, True)
        ]
        return [with_gradients(lib, lib.nn.functional.interpolate(x, **target, **options), x) for target in targets]

    agree(program)


@pytest.mark.parametrize("mode", ["lanczos", "trilinear"])
def test_other_interpolations_are_refused(mode):
    with pytest.raises(NotImplementedError, match=mode):
        F.interpolate(minigrad.ones(1, 1, 2, 2), 4, mode=mode)


@twin_test
def test_one_hot(lib):
    one_hot, labels = lib.nn.functional.one_hot, lib.tensor([[0, 3], [1, 1]])
    errors = [raised(lambda args=args: one_hot(*args)) for args in [(labels, 3), (-labels,), (labels.float(),)]]
    return one_hot(labels), one_hot(labels[0, 1], 6), one_hot(labels[:0], 2), errors


@twin_test
def test_cosine_similarity_broadcasts_and_survives_zeros(lib):
    x = (noise(lib, 3, 4) * lib.tensor([[1.0], [0.0], [1e-3]])).requires_grad_()
    return with_gradients(lib, lib.nn.functional.cosine_similarity(x, noise(lib, 2, 1, 4), -1, eps=0.1), x)


@twin_test
def test_erfinv_and_windows(lib):
    x = lib.linspace(-0.9999, 0.9999, 41, dtype=lib.float64).requires_grad_()
    ends = lib.tensor([-1, 1, 2, 1e-20, 0]).erfinv()
    return with_gradients(lib, x.erfinv(), x), ends, with_gradients(lib, x.expand(2, -1).t().unfold(0, 5, 3), x)


def test_hard_gumbel_softmax_draws_classes_by_their_probability():
    minigrad.manual_seed(0)
    logits = minigrad.tensor([0.1, 0.2, 0.7]).log().requires_grad_()
    draws = F.gumbel_softmax(logits.expand(10_000, 3), tau=0.5, hard=True)
    draws[:, 0].sum().backward()
    assert set(draws.flatten().tolist()) == {0, 1} and logits.grad[0] > 0
    np.testing.assert_allclose(draws.mean(0).tolist(), [0.1, 0.2, 0.7], atol=0.02)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_spatial_transformer(mode, padding_mode, align_corners):
    def program(lib):
        x, theta = noise(lib, 2, 3, 5, 6, requires_grad=True), noise(lib, 2, 2, 3, requires_grad=True)
        grid = lib.nn.functional.affine_grid(theta, (2, 3, 4, 7), align_corners)
        return with_gradients(lib, lib.nn.functional.grid_sample(x, grid, mode, padding_mode, align_corners), x, theta)

    agree(program)
