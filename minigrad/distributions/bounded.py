"""Distributions on an interval or a circle, other than the uniform and the beta."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from minigrad import ops, special
from minigrad._tensor import Tensor
from minigrad.distributions import constraints
from minigrad.distributions.bernoulli import _Coin
from minigrad.distributions.distribution import Distribution, Flag, Value
from minigrad.distributions.gamma import log_beta
from minigrad.distributions.normal import EULER
from minigrad.distributions.utils import (
    numpy_draws,
)


class Kumaraswamy(Distribution):
    """Like Beta, but with the plain cdf 1 - (1 - x ** concentration1) ** concentration0."""

    support = constraints.unit_interval
    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, concentration1=concentration1, concentration0=concentration0)

    def _moment(self, n: int) -> Tensor:
        return self.concentration0 * log_beta(ops.stack([1 + n / self.concentration1, self.concentration0], -1)).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.concentration0))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        a, b = self.concentration1, self.concentration0
        return (a * b).log() + (a - 1) * value.log() + (b - 1) * (-(value**a)).log1p()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return 1 - (1 - value**self.concentration1) ** self.concentration0

    def icdf(self, value: Tensor) -> Tensor:
        return (-((-value).log1p() / self.concentration0).expm1()) ** (1 / self.concentration1)

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + EULER) - (a * b).log()


class ContinuousBernoulli(_Coin):
    """On [0, 1], the density that is proportional to exp(logits * x) (Loaiza-Ganem and Cunningham, 2019).

    Where `probs` is within `lims` the formulas are near 0 / 0, and their Taylor series take over.
    """

    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        probs: Value | None = None,
        logits: Value | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: Flag = None,
    ) -> None:
        self._lims = lims
        super().__init__(probs, logits, validate_args)

    def _of_logits(self, formula: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]) -> Tensor:
        is_flat = (self.probs > self._lims[0]) & (self.probs <= self._lims[1])
        return ops.where(is_flat, series(self.logits), formula(ops.where(is_flat, 1, self.logits)))

    def _log_normalizer(self) -> Tensor:
        return self._of_logits(lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(), lambda t: t / 2 + t * t / 24)

    @property
    def mean(self) -> Tensor:
        return self._of_logits(lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t, lambda t: 0.5 + t / 12)

    @property
    def variance(self) -> Tensor:
        return self._of_logits(lambda t: t**-2 - (2 * (t / 2).sinh()) ** -2, lambda t: 1 / 12 - t * t / 240)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.logits))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self.logits * value - self._log_normalizer()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        x = value.clamp(0, 1)
        return self._of_logits(lambda t: (t * x).expm1() / t.expm1(), lambda t: x + t * x * (x - 1) / 2)

    def icdf(self, value: Tensor) -> Tensor:
        return self._of_logits(lambda t: (value * t.expm1()).log1p() / t, lambda t: value - t * value * (value - 1) / 2)

    def entropy(self) -> Tensor:
        return self._log_normalizer() - self.logits * self.mean


class VonMises(Distribution):
    """An angle, with a density proportional to exp(concentration * cos(x - loc)). Samples lie from -π to π."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(self, loc: Value, concentration: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return numpy_draws("vonmises", self.loc.expand(self._extended_shape(sample_shape)), self.concentration).to(
            self.loc.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return (
            self.concentration * ((value - self.loc).cos() - 1) - (2 * math.pi * special.i0e(self.concentration)).log()
        )
