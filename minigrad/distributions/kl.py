"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from minigrad import linalg, ops
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad.distributions.bernoulli import Bernoulli, Binomial, Geometric, Poisson, _Coin
from minigrad.distributions.categorical import Categorical, OneHotCategorical
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.gamma import Beta, Dirichlet, Exponential, Gamma, InverseGamma, log_beta
from minigrad.distributions.independent import Independent
from minigrad.distributions.multivariate_normal import _VectorNormal
from minigrad.distributions.normal import LOG_SQRT_2PI, Cauchy, Gumbel, Laplace, Normal
from minigrad.distributions.transformed_distribution import Pareto, TransformedDistribution
from minigrad.distributions.transforms import ComposeTransform
from minigrad.distributions.uniform import Uniform
from minigrad.distributions.utils import _sum_rightmost
from minigrad.nn import functional as F

Formula = Callable[[Any, Any], Tensor]

_FORMULAS: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """A decorator that gives `kl_divergence` its formula for a pair of classes."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q): the mean of log p - log q under p."""
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if formula := _FORMULAS.get((type_p, type_q)):
                return formula(p, q)
    raise NotImplementedError(f"minigrad lacks KL({type(p).__name__} ‖ {type(q).__name__}); register_kl adds one")


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(_VectorNormal, _VectorNormal)
def _multivariate_normal(p: _VectorNormal, q: _VectorNormal) -> Tensor:
    # The mean of log q over p is its value at p's mean, less half the spread of p in units of q's.
    spread = linalg.solve_triangular(q._unbroadcasted_scale_tril, p._unbroadcasted_scale_tril, upper=False)
    return spread.square().sum((-2, -1)) / 2 - q.log_prob(p.loc) - p.entropy()


def _term(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """p log(p / q) for one outcome, with its limits where p or q is 0."""
    return (p * log_ratio.masked_fill(p == 0, 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: _Coin, q: _Coin) -> Tensor:
    ones = _term(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return ones + _term(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("KL of two Independent distributions needs the same number of event dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if (
        not ComposeTransform(p.transforms)._is_same_map(ComposeTransform(q.transforms))
        or p.event_shape != q.event_shape
    ):
        raise NotImplementedError("KL of two transformed distributions needs the same transforms and event shape")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    problem = "KL of two Binomial distributions needs at least as many tosses in p as in q"
    require(~(p.total_count < q.total_count), p.total_count, lambda _: NotImplementedError(problem))
    return (p.total_count * _bernoulli(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _bernoulli(p, q) / p.probs


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log()) - p.rate + q.rate


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    mean_log_ratio = ((p.concentration - q.concentration) * p._mean_logs()).sum(-1)
    return mean_log_ratio - log_beta(p.concentration) + log_beta(q.concentration)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Gamma, Gamma)
@register_kl(Gamma, Exponential)
@register_kl(Exponential, Gamma)
@register_kl(Exponential, Exponential)
def _gamma(p: Gamma | Exponential, q: Gamma | Exponential) -> Tensor:
    a, b = (x.concentration if isinstance(x, Gamma) else ops.ones_like(x.rate) for x in (p, q))
    ratio = q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(InverseGamma, InverseGamma)
def _inverse_gamma(p: InverseGamma, q: InverseGamma) -> Tensor:
    return _gamma(p._gamma, q._gamma)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (q.scale / p.scale).log() + (gap + p.scale * (-gap / p.scale).exp()) / q.scale - 1


@register_kl(Normal, Laplace)
def _normal_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale
    mean_gap = p.scale * (math.sqrt(2 / math.pi) * (-z.square() / 2).exp() + z * (z / math.sqrt(2)).erf())
    return mean_gap / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    ratio = q.alpha / p.alpha
    return (q.alpha * (p.scale / q.scale).log() - ratio.log() + ratio - 1).masked_fill(p.scale < q.scale, math.inf)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    tail = ((q.loc - p.loc) / q.scale + (1 + p.scale / q.scale).lgamma()).exp()
    return (p.mean - q.loc) / q.scale + tail + q.scale.log() - p.entropy()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > p.low) | (q.high < p.high), math.inf)


@register_kl(Beta, Uniform)
def _beta_uniform(p: Beta, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > 0) | (q.high < 1), math.inf)


@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _any_normal(p: Distribution, q: Normal) -> Tensor:
    return (p.variance + (p.mean - q.loc).square()) / (2 * q.variance) + q.scale.log() + LOG_SQRT_2PI - p.entropy()
