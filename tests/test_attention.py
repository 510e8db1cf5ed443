"""Scaled dot-product attention."""

import numpy as np
import pytest
from op_checks import assert_matches, check_against_torch, expanded_tensor, normal, scattered_tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import minigrad
import minigrad.nn.functional as F


@pytest.fixture(autouse=True)
def twice_differentiable_reference():
    with sdpa_kernel(SDPBackend.MATH):
        yield


def check(call, *arrays, floor=0.0):
    check_against_torch(call, arrays, floor=floor)
    check_against_torch(call, arrays, "float32", order=1, make=scattered_tensor, floor=floor)


def attend(**options):
    return lambda lib, *tensors: lib.nn.functional.scaled_dot_product_attention(*tensors, **options)


def operands(batch, queries, keys, depth=5, value_depth=3):
    return (
        normal(*batch, queries, depth),
        normal(*batch, keys, depth, seed=1),
        normal(*batch, keys, value_depth, seed=2),
    )


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [
        ((), 1, 1, 1, 1),
        ((2,), 1, 40),
        ((8,), 1, 260, 32),
        ((2, 3), 64, 64, 16, 16),
        ((2, 1, 2), 19, 50, 9, 21),
        ((3,), 83, 17),
        ((), 300, 270, 24, 8),
        ((0,), 2, 3),
        ((2,), 0, 3),
        ((2,), 3, 0),
    ],
)
def test_sizes(sizes, is_causal):
    check(attend(is_causal=is_causal), *operands(*sizes))


@pytest.mark.parametrize("shape", [(70, 11), (11,), (70, 1), (2, 1, 1, 11), (3, 70, 11), (2, 3, 70, 11)])
def test_masks(shape):
    tensors, mask = operands((2, 3), 70, 11), normal(*shape, seed=3)
    check(attend(scale=0.7), *tensors, mask > -0.5)  # with (70, 1), some queries see no key
    check(attend(), *tensors, mask, floor=float(shape[-1] == 1))  # a shift of a whole row has no gradient
    check(lambda lib, q, k, v, m: attend()(lib, q, k, v, m.detach()), *tensors, np.where(mask > 0, mask, -np.inf))


def test_mask_of_huge_finite_values_spreads_attention_evenly():
    mask = np.full((4, 6), np.finfo(np.float32).min)
    check(lambda lib, q, k, v, m: attend()(lib, q, k, v, m.detach()), *operands((2,), 4, 6), mask)


def test_broadcast_and_shared_heads():
    query, key, value = operands((2, 6), 5, 7)
    check(attend(), query[0], key[:, :1], value)
    check(attend(enable_gqa=True, is_causal=True), query, key[:, :2], value[:, :3])
    check_against_torch(attend(), [query, key, value], make=expanded_tensor)


@pytest.mark.parametrize("trained", range(3))
def test_one_trained_operand(trained):
    def call(lib, *tensors):
        return attend(is_causal=True)(lib, *(x if i == trained else x.detach() for i, x in enumerate(tensors)))

    check(call, *operands((2,), 20, 20))


def test_heads_split_from_one_row_are_joined_without_a_copy():
    def call(lib, x):
        heads = (part.view(2, 21, 3, 4).transpose(1, 2) for part in x.split(12, dim=2))
        return attend(is_causal=True)(lib, *heads).transpose(1, 2)

    check_against_torch(call, [normal(2, 21, 36)])
    assert call(minigrad, minigrad.zeros(2, 21, 36)).is_contiguous()


def test_dropout_zeroes_some_weights_and_scales_the_rest():
    minigrad.manual_seed(0)
    query, identity = minigrad.randn(60, 4), minigrad.eye(60)
    weights = F.scaled_dot_product_attention(query, query, identity)
    dropped = F.scaled_dot_product_attention(query, query, identity, dropout_p=0.25)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert_matches(dropped, weights / 0.75 * (dropped != 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f(x, x[..., :2], x), r"\[3, 4, 5\] and \[3, 4, 2\]"),
        (lambda f, x: f(x, x, x[:, :2]), r"\[3, 4, 5\] and \[3, 2, 5\]"),
        (lambda f, x: f(x, x, x[0, 0]), r"\[5\]"),
        (lambda f, x: f(x, x[:2], x[:2]), "scaled_dot_product_attention"),
        (lambda f, x: f(x, x, x.double()), "float64"),
        (lambda f, x: f(x, x, x, x), "does not broadcast"),
        (lambda f, x: f(x, x, x, x[..., :4].long()), "int64"),
        (lambda f, x: f(x, x, x, x[..., :4], is_causal=True), "not both"),
        (lambda f, x: f(x, x[:2], x[:2], enable_gqa=True), "must divide"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(F.scaled_dot_product_attention, minigrad.zeros(3, 4, 5))
