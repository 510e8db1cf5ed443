"""The gamma distribution, and those that are made from its samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops, special
from minigrad._deferred import computed_on_host
from minigrad._tensor import Tensor
from minigrad.autograd.batching import outside_transforms
from minigrad.autograd.function import Function, once_differentiable
from minigrad.distributions import constraints
from minigrad.distributions.distribution import Distribution, ExponentialFamily, Flag, Value
from minigrad.distributions.utils import (
    numpy_draws,
)


class _LogGammaDraw(Function):
    """The logarithm of a float64 sample of Gamma(a, 1). Its gradient keeps the sample's quantile fixed as a moves."""

    @staticmethod
    def forward(a: Tensor) -> Tensor:
        # Gamma(a) is Gamma(a + 1) * uniform ** (1 / a), which in logarithms does not underflow for a small a.
        return numpy_draws("standard_gamma", a + 1).log() + (-ops.rand_like(a)).log1p() / a

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, g: Tensor) -> Tensor:
        def slope(a: Tensor, log_x: Tensor) -> Tensor:
            return computed_on_host("gamma's slope", lambda *x: [log_quantile_slope(*x)], a, log_x)[0]

        return g * outside_transforms(slope, *ctx.saved_tensors)


_NEARLY_NORMAL = 100  # the concentration above which the cube root of a sample is taken to be normal


def log_quantile_slope(a: Tensor, log_x: Tensor) -> Tensor:
    """d log(x) / da at a fixed cdf(x; a), from the cdf's series xᵃ e⁻ˣ Σ xⁿ / Γ(a + n + 1)."""
    is_large = a > _NEARLY_NORMAL
    x = log_x.exp().masked_fill(is_large, 0)
    term, gap, total = 1 / a, (a + 1).digamma() - log_x, ops.zeros_like(a)
    largest, shifted = float(x.max()) if x.numel() else 0, a.clone()
    for _ in range(int(largest + 7 * math.sqrt(largest)) + 8):  # the terms peak before n = x, and then fall fast
        total.addcmul_(term, gap)
        inverse = shifted.add_(1).reciprocal()
        term.mul_(x).mul_(inverse)
        gap.add_(inverse)
    root = ((log_x - a.log()) / 3).exp()
    return ops.where(is_large, (1.5 - root / 2 + 1 / (6 * a)) / (a * root), total)


def _log_draws(concentration: Tensor, shape: Sequence[int]) -> Tensor:
    draws: Tensor = _LogGammaDraw.apply(concentration.double().expand(shape))
    return draws


def _kept_inside(sample: Tensor, dtype: ops.dtype, high: float | None = None) -> Tensor:
    """A float64 sample as `dtype`, and not rounded onto an end of its support. The gradient is left alone."""
    sample = sample.to(dtype)
    return sample.detach().clamp(ops.finfo(dtype).tiny, high) + (sample - sample.detach())


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the beta function of the last dimension: what normalises a Dirichlet distribution."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


class Exponential(ExponentialFamily):
    """The wait for an event that arrives at `rate`."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    rate: Tensor

    def __init__(self, rate: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.rate**-2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.rate))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Gamma(ExponentialFamily):
    """The density is proportional to x ** (concentration - 1) * exp(-rate * x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Value, rate: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = _log_draws(self.concentration, self._extended_shape(sample_shape)).exp()
        return _kept_inside(draws / self.rate, self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value, a = ops.as_tensor(value, self.rate.dtype, self.rate.device), self.concentration
        self._check_value(value)
        return ops.xlogy(a, self.rate) + ops.xlogy(a - 1, value) - self.rate * value - a.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return special.gammainc(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variables."""

    def __init__(self, df: Value, validate_args: Flag = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration


class Dirichlet(ExponentialFamily):
    """A distribution of probability vectors, with a density proportional to ∏ x ** (concentration - 1)."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: Flag = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("Dirichlet: concentration must have a dimension of classes, but is 0-d")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp_min(0)
        corner = ops.eye(1, self.event_shape[0])[0].to(excess)  # if all are below 1, the density peaks at each
        return ops.where((self.concentration < 1).all(-1, keepdim=True), corner, excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shares = _log_draws(self.concentration, self._extended_shape(sample_shape)).softmax(-1)
        dtype = self.concentration.dtype
        return _kept_inside(shares, dtype, 1 - ops.finfo(dtype).eps)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return ops.xlogy(self.concentration - 1, value).sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        return log_beta(self.concentration) - ((self.concentration - 1) * self._mean_logs()).sum(-1)

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()


class Beta(ExponentialFamily):
    """On [0, 1], a density proportional to x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(ops.stack([self.concentration1, self.concentration0], -1), validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._dirichlet.log_prob(ops.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


class StudentT(Distribution):
    """A normal distribution whose variance is itself uncertain, with `df` degrees of freedom. Its tails are heavy."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(self, df: Value, loc: Value = 0.0, scale: Value = 1.0, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / ops.where(self.df > 2, self.df - 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        squares = Chi2(self.df, validate_args=False).rsample(sample_shape)
        return self.loc + self.scale * ops.randn_like(squares) * (squares / self.df).rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return (
            -(self.df + 1) / 2 * (((value - self.loc) / self.scale).square() / self.df).log1p() - self._log_normalizer()
        )

    def entropy(self) -> Tensor:
        half = self.df / 2
        return (half + 0.5) * ((half + 0.5).digamma() - half.digamma()) + self._log_normalizer()

    def _log_normalizer(self) -> Tensor:
        return self.scale.log() + (math.pi * self.df).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()


class InverseGamma(Distribution):
    """The reciprocal of Gamma(concentration, rate)."""

    support = constraints.positive
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Value, rate: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, concentration=concentration, rate=rate)

    @property
    def _gamma(self) -> Gamma:
        return Gamma(self.concentration, self.rate, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return ops.where(self.concentration > 1, self.rate / (self.concentration - 1), math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return ops.where(self.concentration > 2, self.mean.square() / (self.concentration - 2), math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return 1 / self._gamma.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._gamma.log_prob(1 / value) - 2 * value.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return special.gammaincc(self.concentration, self.rate / value)

    def entropy(self) -> Tensor:
        return self._gamma.entropy() + 2 * (self.rate.log() - self.concentration.digamma())


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-squared variables, each over its degrees of freedom."""

    support = constraints.positive
    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    has_rsample = True
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Value, df2: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        return ops.where(self.df2 > 2, self.df2 / (self.df2 - 2), math.nan)

    @property
    def mode(self) -> Tensor:
        return ops.where(self.df1 > 2, (1 - 2 / self.df1) * self.df2 / (self.df2 + 2), math.nan)

    @property
    def variance(self) -> Tensor:
        spread = 2 * (self.df1 + self.df2 - 2) / (self.df1 * (self.df2 - 4))
        return ops.where(self.df2 > 4, self.mean.square() * spread, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        top, bottom = (Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2))
        return top / bottom

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        a, b, odds = self.df1 / 2, self.df2 / 2, value * self.df1 / self.df2
        return a * odds.log() - (a + b) * odds.log1p() - value.log() - log_beta(ops.stack([a, b], -1))
