"""Distributions: formulas against PyTorch's, and samples by their statistics."""

import importlib
import math

import mpmath
import numpy as np
import pytest
import torch
from nn_twins import agree, assert_same, noise, raised, twin_test, with_gradients

import minigrad

# Each builds a distribution from a (2, 3) tensor of any numbers.
BUILDERS = {
    "normal": lambda d, x: d.Normal(x, x[0].exp()),
    "normal of a number": lambda d, x: d.Normal(x, 2),
    "categorical of logits": lambda d, x: d.Categorical(logits=x),
    "categorical of probs": lambda d, x: d.Categorical(x.exp()),
    "one-hot": lambda d, x: d.OneHotCategorical(logits=x),
    "bernoulli of logits": lambda d, x: d.Bernoulli(logits=x),
    "bernoulli of probs": lambda d, x: d.Bernoulli(x.sigmoid()),
    "independent": lambda d, x: d.Independent(d.Normal(x, x.exp()), 1),
    "uniform": lambda d, x: d.Uniform(x, x + x.exp()),
    "multivariate": lambda d, x: d.MultivariateNormal(x, x.t() @ x + x[0].exp().diag()),
    "precision": lambda d, x: d.MultivariateNormal(x, precision_matrix=x.t() @ x + x[0].exp().diag()),
    "low rank": lambda d, x: d.LowRankMultivariateNormal(x, x.t(), x.exp()),
    "beta": lambda d, x: d.Beta(x.exp(), x[0].exp()),
    "binomial": lambda d, x: d.Binomial(7, logits=x),
    "cauchy": lambda d, x: d.Cauchy(x, x.exp()),
    "chi2": lambda d, x: d.Chi2(x.exp()),
    "dirichlet": lambda d, x: d.Dirichlet(x.exp()),
    "exponential": lambda d, x: d.Exponential(x.exp()),
    "gamma": lambda d, x: d.Gamma(x.exp(), x[0].exp()),
    "geometric": lambda d, x: d.Geometric(x.sigmoid()),
    "gumbel": lambda d, x: d.Gumbel(x, x.exp()),
    "half normal": lambda d, x: d.HalfNormal(x.exp()),
    "half cauchy": lambda d, x: d.HalfCauchy(x.exp()),
    "laplace": lambda d, x: d.Laplace(x, x.exp()),
    "log normal": lambda d, x: d.LogNormal(x, x.sigmoid()),
    "mixture": lambda d, x: d.MixtureSameFamily(d.Categorical(logits=x), d.Normal(x, x.exp())),
    "multinomial": lambda d, x: d.Multinomial(5, logits=x),
    "negative binomial": lambda d, x: d.NegativeBinomial(x.exp(), logits=x),
    "pareto": lambda d, x: d.Pareto(x.exp(), 3 + x.exp()),
    "poisson": lambda d, x: d.Poisson(x.exp()),
    "relaxed bernoulli": lambda d, x: d.RelaxedBernoulli(1 + x[0, 0].exp(), logits=x),
    "relaxed one-hot": lambda d, x: d.RelaxedOneHotCategorical(1 + x[0, 0].exp(), logits=x),
    "student": lambda d, x: d.StudentT(2 + x.exp(), x, x.sigmoid()),
    "inverse gamma": lambda d, x: d.InverseGamma(2 + x.exp(), x.exp()),
    "fisher": lambda d, x: d.FisherSnedecor(2 + x.exp(), 4 + x[0].exp()),
    "kumaraswamy": lambda d, x: d.Kumaraswamy(1 + x.exp(), 1 + x[0].exp()),
    "continuous bernoulli": lambda d, x: d.ContinuousBernoulli(logits=x),
    "logistic normal": lambda d, x: d.LogisticNormal(x, x.sigmoid()),
    "weibull": lambda d, x: d.Weibull(x.exp(), 1 + x.exp()),
    "squashed": lambda d, x: d.TransformedDistribution(
        d.Normal(x[0], 1), [d.AffineTransform(x, -x.sigmoid(), 1), d.TanhTransform(), d.SoftplusTransform()]
    ),
    "simplex": lambda d, x: d.TransformedDistribution(d.Normal(x, 1), d.biject_to(d.constraints.simplex)),
}


FORMULAS = [
    "p.log_prob(value)", "p.entropy()", "p.mean", "p.variance", "p.mode", "p.cdf(value)", "p.icdf(x.sigmoid())",
    "d.kl_divergence(p, q)", "d.kl_divergence(p, d.Normal(x, 2))", "p.enumerate_support()",
    "p.expand((4, *p.batch_shape)).log_prob(value)",
]  # fmt: skip
# PyTorch's trigamma has nine digits, and its multinomial takes log(n!) in float32.
ROUNDED_IN_PYTORCH = {
    ("inverse gamma", "p.entropy()"),
    ("beta", "p.entropy()"),
    ("beta", "d.kl_divergence(p, q)"),
    ("beta", "d.kl_divergence(p, d.Normal(x, 2))"),
    ("multinomial", "p.entropy()"),
}
LACKING = {
    ("kumaraswamy", "p.mode"),
    *(("continuous bernoulli", formula) for formula in FORMULAS if "kl_" in formula),
    ("gamma", "p.cdf(value)"),
    ("chi2", "p.cdf(value)"),
    ("pareto", "d.kl_divergence(p, d.Normal(x, 2))"),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_formulas(name):
    torch.manual_seed(0)
    values = BUILDERS[name](torch.distributions, noise(torch, 2, 3)).sample((4,)).numpy()

    def evaluate(lib, formula):
        d, x = lib.distributions, noise(lib, 2, 3, requires_grad=True)
        p, q = (BUILDERS[name](d, given) for given in (x, x.flip(1)))
        result = eval(formula, {"d": d, "p": p, "q": q, "x": x, "value": lib.tensor(values)})
        if "mode" in formula or not result.isfinite().all():
            return result
        return result, with_gradients(lib, result + 0 * x.sum(), x)[1]

    for formula in FORMULAS:
        if raised(lambda: evaluate(torch, formula)) is None and (name, formula) not in LACKING:  # noqa: B023
            ours, theirs = evaluate(minigrad, formula), evaluate(torch, formula)
            if (name, formula) in ROUNDED_IN_PYTORCH:
                ours, theirs = ([value.float(), gradient.float()] for value, (gradient,) in (ours, theirs))
            assert_same(ours, theirs, formula)

    def shapes(lib):
        p = BUILDERS[name](lib.distributions, noise(lib, 2, 3, requires_grad=True))
        sample, wider = p.sample((5, 1)), p.expand((4, *p.batch_shape))
        found = p.batch_shape, p.event_shape, sample.shape, p.sample().shape, wider.sample().shape
        return list(map(tuple, found)), sample * 0 != 0, sample.requires_grad, p.has_rsample

    agree(shapes)


@pytest.mark.parametrize("name", BUILDERS)
def test_samples_and_their_gradients_have_pytorchs_moments(name):
    count, samples, slopes = 10_000, [], []
    for lib in (minigrad, torch):
        lib.manual_seed(0)
        x = noise(lib, 2, 3, requires_grad=True)
        p = BUILDERS[name](lib.distributions, x)
        bounded = (p.rsample((count,)) if p.has_rsample else p.sample((count,))).reshape(count, -1).atan()
        slopes.append(lib.autograd.grad(bounded[:, ::2].mean(0).sum(), x)[0].numpy() if p.has_rsample else 0)
        drawn = bounded.detach().numpy()
        samples.append(np.hstack([drawn, (drawn[:, :, None] * drawn[:, None, :]).reshape(count, -1)]))
    ours, theirs = samples
    assert ours.dtype == theirs.dtype
    assert (abs(ours.mean(0) - theirs.mean(0)) <= 5 * math.sqrt(2 / count) * theirs.std(0)).all()
    np.testing.assert_allclose(*slopes, atol=5 * math.sqrt(2 / count))


@pytest.mark.parametrize("a", [0.01, 0.5, 3, 99, 101, 1e4])
def test_the_gradient_of_a_gamma_sample_keeps_its_quantile(a):
    minigrad.manual_seed(0)
    concentration = minigrad.full((4,), a, dtype=minigrad.float64, requires_grad=True)
    sample = minigrad.distributions.Gamma(concentration, 1).rsample()
    sample.sum().backward()
    for x, slope in zip(sample.tolist(), concentration.grad.tolist(), strict=True):
        density = mpmath.exp((a - 1) * mpmath.log(x) - x - mpmath.loggamma(a))
        cdf_slope = mpmath.diff(lambda a: mpmath.gammainc(a, 0, x, regularized=True), a)  # noqa: B023
        assert slope == pytest.approx(float(-cdf_slope / density), rel=1e-8 if a < 100 else 1e-4)


def test_von_mises():
    minigrad.manual_seed(0)
    p = minigrad.distributions.VonMises(minigrad.tensor(1.0).double(), 3)
    angles = minigrad.arange(1000).double() * (2 * math.pi / 1000)
    shares = p.log_prob(angles).exp() * (2 * math.pi / 1000)
    assert (shares.sum().item(), (shares * (angles - 1).cos()).sum().item()) == pytest.approx(
        (1, 1 - p.variance.item())
    )
    assert (p.sample((10_000,)) - 1).cos().mean().item() == pytest.approx(1 - p.variance.item(), abs=0.015)


def test_pytorchs_module_paths():
    for name in set(minigrad.distributions.__all__):
        home = getattr(torch.distributions, name).__module__.replace("torch", "minigrad")
        assert getattr(importlib.import_module(home), name) is getattr(minigrad.distributions, name)


def test_rsample_carries_gradients():
    loc, scale = minigrad.tensor(1.0, requires_grad=True), minigrad.tensor(2.0, requires_grad=True)
    sample = minigrad.distributions.Normal(loc, scale).rsample()
    sample.backward()
    assert (loc.grad.item(), scale.grad.item()) == pytest.approx((1, (sample.item() - 1) / 2))


@twin_test
def test_masked_classes_and_quantiles(lib):
    logits = lib.tensor([0.5, -math.inf, 1.5], dtype=lib.float64, requires_grad=True)
    policy = lib.distributions.Categorical(logits=logits)
    assert 1 not in policy.sample((200,)).tolist()
    normal, x = lib.distributions.Normal(noise(lib, 3), 2.0), noise(lib, 3, seed=1)
    return with_gradients(lib, policy.entropy(), logits), policy.mode, normal.cdf(x), normal.icdf(x.sigmoid())


@twin_test
def test_invalid_arguments(lib):
    lib.distributions.Distribution.set_default_validate_args(True)  # PyTorch's `compile`, in any test, turns it off
    d, probs = lib.distributions, lib.tensor([0.5, 0.5])
    errors = [
        raised(call)
        for call in [
            lambda: d.Normal(0.0, 0.0),
            lambda: d.Normal(math.nan, 1.0),
            lambda: d.Categorical(),
            lambda: d.Categorical(lib.tensor([2.0, -1.0])),
            lambda: d.Categorical(logits=probs * math.nan),
            lambda: d.Categorical(probs).log_prob(lib.tensor(2)),
            lambda: d.Categorical(probs).log_prob(lib.tensor(0.5)),
            lambda: d.Bernoulli(1.5),
            lambda: d.Uniform(1.0, 0.0),
            lambda: d.MultivariateNormal(probs, -lib.eye(2)),
        ]
    ]
    assert None not in errors
    return errors, raised(lambda: d.Normal(0.0, -1.0, validate_args=False))


@pytest.mark.parametrize("joined", ["CatTransform(parts, -1, [2, 1])", "StackTransform([*parts, parts[0]], -1)"])
def test_transforms_side_by_side(joined):
    def results(lib):
        D = lib.distributions
        transform = eval(joined, vars(D) | {"parts": [D.ExpTransform(), D.AffineTransform(1, -2)]})
        x = lib.linspace(-1, 1, 6).view(2, 3)
        y = transform(x)
        return y, transform.inv(y), transform.log_abs_det_jacobian(x, y), transform.codomain.check(x)

    for ours, theirs in zip(results(minigrad), results(torch), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-5, 1e-6)


def test_a_negative_binomial_with_a_small_count():
    ours, theirs = (
        lib.distributions.NegativeBinomial(lib.tensor([[1e-8], [1e-4], [0]]), 0.5).log_prob(lib.tensor([0.0, 2.0]))
        for lib in (minigrad, torch)
    )
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-5, 1e-6)


def test_expanding_to_no_batch():
    assert minigrad.distributions.Normal(0.0, 1.0).expand(()).sample().shape == ()


def test_the_square_constraint():
    check = minigrad.distributions.constraints.square.check
    assert [check(minigrad.ones(1, 2, width)).tolist() for width in (2, 3)] == [[True], [False]]
