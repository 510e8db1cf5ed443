"""Batch, layer, group, instance and RMS norm."""

import numpy as np
import pytest
import torch
from op_checks import assert_matches, check_against_torch, normal, observe, scattered_tensor

import minigrad
import minigrad.nn.functional as F

# Planes of one element, of less than a vector and of several, with enough samples or channels for several blocks.
CHANNEL_SHAPES = [(5, 6), (70, 258), (4, 6, 3), (37, 12, 7, 7), (1, 6, 2, 3, 4), (3, 6, 64, 64)]


def check(call, *arrays):
    check_against_torch(call, arrays)
    check_against_torch(call, arrays, "float32", order=1, make=scattered_tensor)


def with_affine(shape, weight_shape):
    return normal(*shape) + 0.5, normal(*weight_shape, seed=1), normal(*weight_shape, seed=2)


def running_statistics(lib, x):
    return [lib.from_numpy(np.exp(normal(x.size(1), seed=seed))).to(x.dtype) for seed in (3, 4)]


@pytest.mark.parametrize("shape", CHANNEL_SHAPES)
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(shape, training):
    def call(lib, x, weight, bias):
        running = running_statistics(lib, x)
        return lib.nn.functional.batch_norm(x, *running, weight, bias, training, momentum=0.3), running

    check(call, *with_affine(shape, shape[1:2]))


@pytest.mark.parametrize("shape", CHANNEL_SHAPES)
@pytest.mark.parametrize("groups", [1, 2])
def test_group_norm(shape, groups):
    check(lambda lib, x, w, b: lib.nn.functional.group_norm(x, groups, w, b, eps=0.1), *with_affine(shape, shape[1:2]))


@pytest.mark.parametrize("use_input_stats", [True, False])
def test_instance_norm(use_input_stats):
    def call(lib, x, weight, bias):
        running = running_statistics(lib, x)
        return lib.nn.functional.instance_norm(x, *running, weight, bias, use_input_stats), running

    check(call, *with_affine((3, 4, 5, 2), (4,)))


@pytest.mark.parametrize(
    ("shape", "dims"), [((7,), 1), ((3, 1), 1), ((2, 19, 64), 1), ((2, 3, 5, 7), 2), ((300, 67), 1), ((5, 4100), 1)]
)
def test_layer_norm_and_rms_norm(shape, dims):
    def call(lib, x, weight, bias):
        functional = lib.nn.functional
        return functional.layer_norm(x, weight.shape, weight, bias, 0.1), functional.rms_norm(
            x, weight.shape, weight, 0.1
        )

    check(call, *with_affine(shape, shape[-dims:]))


NORMS = {
    "batch": lambda lib, x, w, b: lib.nn.functional.batch_norm(x, None, None, w, b, training=True),
    "group": lambda lib, x, w, b: lib.nn.functional.group_norm(x, 2, w, b),
    "layer": lambda lib, x, w, b: lib.nn.functional.layer_norm(x, (6,), w, b),
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(
    "choose",
    [
        lambda x, w, b: (x, None, None),
        lambda x, w, b: (x, w, None),
        lambda x, w, b: (x.detach(), w, b),
        lambda x, w, b: (x, w.detach(), b),
    ],
)
def test_missing_and_frozen_arguments(name, choose):
    check(lambda lib, *tensors: NORMS[name](lib, *choose(*tensors)), *with_affine((4, 6, 6), (6,)))


@pytest.mark.parametrize("name", NORMS)
def test_empty_batch(name):
    seen = observe(minigrad, NORMS[name], with_affine((0, 6, 6), (6,)), order=2)
    assert seen["result"][0].shape == (0, 6, 6)
    assert [gradient.tolist() for gradient in seen["gradient"]] == [[], [0] * 6, [0] * 6]


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("offset", [1.3, 30, 1e4])
def test_data_far_from_zero_loses_only_what_rounding_its_mean_does(name, offset):
    arrays = [(normal(50, 6, 6) + offset).astype(np.float32), np.ones(6, np.float32), np.zeros(6, np.float32)]
    ours = observe(minigrad, NORMS[name], arrays, order=1)
    exact = observe(torch, NORMS[name], [array.astype(np.float64) for array in arrays], order=1)
    for stage in "result", "gradient":
        assert_matches(ours[stage][0].double(), exact[stage][0], stage, tolerance=(0, 4e-7 * offset))


def test_statistics_of_a_long_float32_batch_do_not_drift():
    x = minigrad.tensor([[0.1], [0.3]]).repeat(500_000, 1)
    mean, variance = minigrad.zeros(1), minigrad.zeros(1)
    F.batch_norm(x, mean, variance, training=True, momentum=1)
    assert [mean.item(), variance.item()] == pytest.approx([0.2, 0.01], rel=1e-5)


def test_nan_stays_in_its_own_channel():
    x = minigrad.ones(4, 3)
    x[2, 1] = float("nan")
    assert F.batch_norm(x, None, None, training=True).isnan().tolist() == [[False, True, False]] * 4


def test_strided_running_statistics_are_updated():
    running = minigrad.zeros(2, 2)
    F.batch_norm(minigrad.tensor([[0.0, 1], [2, 5]]), running[:, 0], running[:, 1], training=True, momentum=1)
    assert running.tolist() == [[1, 2], [3, 8]]


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_normalize(p):
    check(lambda lib, x: lib.nn.functional.normalize(x, p), normal(3, 4, 2))
    assert F.normalize(minigrad.zeros(1, 2), p).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, v: F.batch_norm(x[:1], v, v, training=True), ValueError, "more than 1 value per channel"),
        (lambda x, v: F.batch_norm(x, None, None), RuntimeError, "needed unless training"),
        (lambda x, v: F.batch_norm(x, v, None, training=True), ValueError, "both"),
        (lambda x, v: F.batch_norm(x, v, v[:2], training=True), RuntimeError, r"running_var.*\[4\].*\[2\]"),
        (lambda x, v: F.batch_norm(x, v, v, v.double(), training=True), RuntimeError, "float64"),
        (lambda x, v: F.batch_norm(x, v, v[:1].expand(4), training=True), RuntimeError, "single memory location"),
        (lambda x, v: F.batch_norm(x, v, v, training=True, eps=0), ValueError, "eps"),
        (lambda x, v: F.batch_norm(x[0, 0], v, v), RuntimeError, r"\[N, C, ...\]"),
        (lambda x, v: F.group_norm(x, 3), RuntimeError, "4 channels.*3"),
        (lambda x, v: F.group_norm(x, 0), RuntimeError, "num_groups = 0"),
        (lambda x, v: F.instance_norm(x[:, :, None]), ValueError, "more than 1 spatial element"),
        (lambda x, v: F.layer_norm(x, (3,)), RuntimeError, r"\[3\].*\[2, 4\]"),
        (lambda x, v: F.layer_norm(x, (4,), v, v[:3]), RuntimeError, "bias"),
        (lambda x, v: F.rms_norm(x.long(), (4,)), RuntimeError, "int64"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    vector = minigrad.ones(4)
    with pytest.raises(error, match=message):
        call(minigrad.zeros(2, 4), vector)
    assert vector.tolist() == [1] * 4


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64], ids=str)
@pytest.mark.parametrize("value", [0.1, 123456.7, 3e19])
def test_a_constant_has_no_spread(dtype, value):
    x = minigrad.full((37, 2, 5), value, dtype=dtype, requires_grad=True)
    for spread in x.var(), x.std(0), x.var((0, 2), keepdim=True):
        assert not spread.any()
        assert not minigrad.autograd.grad(spread.sum(), x)[0].any()


@pytest.mark.parametrize("dim", [None, 0, 1, (0, 2)])
def test_the_spread_of_an_expanded_tensor(dim):
    check_against_torch(lambda lib, x: x.expand(4, 3, 5).var(dim), [normal(3, 1)])
    check_against_torch(lambda lib, x: x.expand(4, 3, 5).std(dim), [normal(3, 1)], order=1)  # 0 has no curvature
    assert minigrad.tensor([[1.0], [3.0]]).expand(2, 2**40).var(correction=0) == 1
