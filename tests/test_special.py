"""Special functions over their whole range, the Poisson sampler, and scans at extreme values."""

import numpy as np
import pytest
import scipy.special
import torch
from op_checks import check_against_torch

import minigrad

SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 301), np.linspace(0, 30, 1201), [np.inf, np.nan]])
EVERYWHERE = np.concatenate([SIZES, -SIZES])
CHANCES = np.concatenate([np.geomspace(1e-300, 1, 900), 1 - np.geomspace(1e-16, 1, 300), [-0.1, 1.1, np.nan]])
BETWEEN_POLES = np.concatenate([SIZES, -np.arange(30) - 0.3, -np.arange(30) - 0.9])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "points", "floor"),  # the floor is the size of the terms that cancel at a function's zeros
    [
        *((name, EVERYWHERE, 0) for name in ["asinh", "acosh", "atanh", "erfc", "erfcx", "log_ndtr", "i0e", "i1e"]),
        *((name, EVERYWHERE[abs(EVERYWHERE) < 80], 0) for name in ["i0", "i1"]),
        ("gammaln", EVERYWHERE, 1e-6),
        ("digamma", np.concatenate([BETWEEN_POLES, [-0.0, -1, -7]]), 1),
        ("entr", EVERYWHERE, 0),
        ("ndtri", CHANCES, 0),
        ("erfinv", np.concatenate([CHANCES, -CHANCES]), 0),
    ],
)
def test_values_are_right_to_the_last_few_digits(name, points, floor, dtype):
    points = points.astype(dtype)
    ours, theirs = (getattr(lib.special, name, None) or getattr(lib, name) for lib in (minigrad, torch))
    with np.errstate(over="ignore"):
        expected = theirs(torch.tensor(points).double()).numpy().astype(dtype)
    rtol = {"float32": 2e-5, "float64": 1e-12}[dtype]
    got = ours(minigrad.tensor(points)).numpy()
    np.testing.assert_allclose(got, expected, rtol, max(floor * rtol, np.finfo(dtype).tiny))


@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_polygamma_is_a_sum_of_powers(n):
    x = BETWEEN_POLES[(abs(BETWEEN_POLES) > 1e-9) & (abs(BETWEEN_POLES) < 1e9)]
    expected = torch.special.zeta(n + 1, torch.tensor(x)) * (-1) ** (n + 1) * np.prod(range(1, n + 1))
    np.testing.assert_allclose(minigrad.polygamma(n, minigrad.tensor(x)).numpy(), expected.numpy(), 1e-11)


def test_each_derivative_of_lgamma_is_the_next_polygamma():
    x = minigrad.tensor([-2.5, 0.3, 4.0], dtype=minigrad.float64, requires_grad=True)
    y = x.lgamma()
    for n in range(5):
        (y,) = minigrad.autograd.grad(y.sum(), x, create_graph=True)
        assert y.allclose(x.polygamma(n), rtol=1e-13)


@pytest.mark.parametrize("rate", [0.0, 0.3, 4.0, 9.9, 10.0, 37.0, 1e4])
def test_poisson_counts_follow_the_distribution(rate):
    minigrad.manual_seed(0)
    counts = minigrad.poisson(minigrad.full((40000,), rate)).numpy().astype(int)
    steps = torch.arange(counts.max() + 1, dtype=torch.float64)
    expected = torch.distributions.Poisson(steps.new_tensor(rate)).log_prob(steps).exp().cumsum(0).numpy()
    assert abs(np.bincount(counts).cumsum() / len(counts) - expected).max() < 0.01  # Kolmogorov's bound at p = 0.001


@pytest.mark.parametrize("rate", [-1.0, np.nan, np.inf])
def test_poisson_refuses_a_bad_rate(rate):
    with pytest.raises(RuntimeError, match="rate"):
        minigrad.poisson(minigrad.tensor([1.0, rate]))


def test_logcumsumexp_survives_large_and_infinite_values():
    check_against_torch(lambda lib, x: x.logcumsumexp(0), [np.array([-900.0, -901, 0, 800, 799, -5])], order=1)
    odd = np.array([[-np.inf, -np.inf, 1, np.inf, np.inf, 2], [1, -np.inf, 2, np.nan, 3, np.inf]])
    check_against_torch(lambda lib, x: x.logcumsumexp(1), [odd], order=0)
    x = minigrad.tensor([-np.inf, -np.inf, 0.0, 0.0], requires_grad=True)
    x.logcumsumexp(0)[-1].backward()
    assert x.grad.tolist() == pytest.approx([0, 0, 0.5, 0.5])


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_functions_in_each_region_and_at_its_ends(name):
    a = np.array([-1, 0, 1e-3, 0.5, 1, 3, 17.5, 99.9, 100, 450, 1e5, np.inf])[:, None]
    x = np.array([-1, 0, 1e-8, 0.3, 1, 1.1, 4, 18, 40, 80, 100.8, 101, 130, 300, 460, 99500, 101000, np.inf])
    got, expected = (getattr(lib.special, name)(lib.tensor(a), lib.tensor(x)).numpy() for lib in (minigrad, torch))
    np.testing.assert_allclose(got, expected, 1e-8, 1e-300)
    assert getattr(minigrad.special, name)(minigrad.tensor([np.nan, 1]), minigrad.tensor([1, np.nan])).isnan().all()


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-7), ("float64", 1e-10)])
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_functions_keep_their_digits_in_both_tails(name, dtype, rtol):
    a = np.geomspace(1e-3, 1e4, 90)[:, None].astype(dtype)
    x = np.concatenate([a * np.geomspace(0.01, 30, 40), a * np.linspace(0.7, 1.3, 41), a + 1], 1).astype(dtype)
    expected = getattr(scipy.special, name)(a.astype(float), x.astype(float))
    got = getattr(minigrad.special, name)(minigrad.tensor(a), minigrad.tensor(x)).numpy()
    np.testing.assert_allclose(got, expected, rtol, np.finfo(dtype).tiny * 1e6)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_functions_have_derivatives_in_x_alone(name):
    function, a = getattr(minigrad.special, name), minigrad.tensor([0.5, 3.0]).double()
    x = minigrad.tensor([[0.7], [5.0]], dtype=minigrad.float64, requires_grad=True)
    assert minigrad.autograd.gradcheck(lambda x: function(a, x), x, check_forward_ad=True)
    assert minigrad.vmap(function, (None, 0))(a, x).allclose(function(a, x))
    with pytest.raises(NotImplementedError, match="first argument"):
        function(x, a).sum().backward()


@pytest.mark.parametrize("family", ["Gamma", "InverseGamma"])
def test_the_cdfs_that_are_incomplete_gamma_functions(family):
    got, expected = (
        getattr(lib.distributions, family)(*lib.tensor([2.5, 1.5]).double())
        .cdf(lib.tensor([0.1, 1, 7]).double())
        .numpy()
        for lib in (minigrad, torch)
    )
    np.testing.assert_allclose(got, expected, 1e-9)
