"""Distributions whose samples are a function of another's."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.distributions import constraints
from minigrad.distributions.distribution import Distribution, Flag, Value
from minigrad.distributions.gamma import Exponential
from minigrad.distributions.independent import Independent
from minigrad.distributions.normal import EULER, Cauchy, Normal
from minigrad.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    PowerTransform,
    StickBreakingTransform,
    Transform,
    widened,
)
from minigrad.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
)


class TransformedDistribution(Distribution):
    """The distribution of `transforms`, applied in turn to a sample of `base_distribution`."""

    def __init__(self, base_distribution: Distribution, transforms: Any, validate_args: Flag = None) -> None:
        self.transforms: list[Transform] = [transforms] if isinstance(transforms, Transform) else list(transforms)
        if not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"TransformedDistribution: expected a Transform or a list of them, not {transforms}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        if len(given := base._extended_shape()) < whole.domain.event_dim:
            raise ValueError(f"the transforms need {whole.domain.event_dim} dimensions, but samples are {tuple(given)}")
        shape = whole.forward_shape(given)
        if (needed := whole.inverse_shape(shape)) != given:  # the transforms' own tensors broadcast the batch
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        if (extra := whole.domain.event_dim - len(base.event_shape)) > 0:
            base = Independent(base, extra)
        self.base_dist = base
        self.has_rsample = base.has_rsample
        batch = len(base.batch_shape)
        super().__init__(shape[:batch], shape[batch:], validate_args)

    @property
    def support(self) -> Any:
        return (
            widened(self.transforms[-1].codomain, len(self.event_shape)) if self.transforms else self.base_dist.support
        )

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, transform: transform(x), self.transforms, x)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        event_dim, y = len(self.event_shape), value
        total: Tensor | float = 0
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            total = total - _sum_rightmost(transform.log_abs_det_jacobian(x, y), event_dim - transform.domain.event_dim)
            y = x
        return _sum_rightmost(self.base_dist.log_prob(y), event_dim - len(self.base_dist.event_shape)) + total

    def _mirrored(self, probability: Tensor) -> Tensor:
        """1 - probability where the transforms fall."""
        sign: Tensor | int = ComposeTransform(self.transforms).sign
        return probability if isinstance(sign, int) and sign == 1 else (probability - 0.5) * sign + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        return self._mirrored(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._mirrored(value)))


class LogNormal(TransformedDistribution):
    """The exponential of a normal variable with mean `loc` and standard deviation `scale`."""

    base_dist: Normal

    def __init__(self, loc: Value, scale: Value, validate_args: Flag = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()


class LogisticNormal(TransformedDistribution):
    """A probability vector: the `StickBreakingTransform` of a normal vector that is one shorter."""

    def __init__(self, loc: Value, scale: Value, validate_args: Flag = None) -> None:
        loc, scale = (x.reshape(x.shape or 1) for x in broadcast_all(loc, scale))
        self._normal = Normal(loc, scale, validate_args)
        super().__init__(self._normal, StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self._normal.loc

    @property
    def scale(self) -> Tensor:
        return self._normal.scale


class _Folded(TransformedDistribution):
    """The absolute value of a variable that is symmetric about 0."""

    support = constraints.nonnegative
    _unfolded: type[Normal | Cauchy]
    base_dist: Normal | Cauchy

    def __init__(self, scale: Value, validate_args: Flag = None) -> None:
        super().__init__(self._unfolded(0, scale, validate_args), AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return ops.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return 2 * self.base_dist.cdf(value) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The absolute value of Normal(0, scale)."""

    _unfolded = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The absolute value of Cauchy(0, scale)."""

    _unfolded = Cauchy

    @property
    def mean(self) -> Tensor:
        return self.base_dist.variance

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance


class Pareto(TransformedDistribution):
    """A power law: above `scale`, the chance to exceed x is (scale / x) ** alpha."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}

    def __init__(self, scale: Value, alpha: Value, validate_args: Flag = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        super().__init__(
            Exponential(self.alpha, False), [ExpTransform(), AffineTransform(0, self.scale)], validate_args
        )

    @property
    def support(self) -> Any:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        a = self.alpha.clamp_min(1)
        return a * self.scale / (a - 1)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        a = self.alpha.clamp_min(2)
        return self.scale.square() * a / ((a - 1).square() * (a - 2))

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class Weibull(TransformedDistribution):
    """The chance to exceed x is exp(-(x / scale) ** concentration)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive

    def __init__(self, scale: Value, concentration: Value, validate_args: Flag = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        transforms = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(ops.ones_like(self.scale)), transforms, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 + 2 / self.concentration).lgamma().exp() - self.mean.square()

    def entropy(self) -> Tensor:
        return EULER * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1
