"""Differentiable stand-ins for discrete draws, which harden as `temperature` falls (Maddison et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.distributions import constraints
from minigrad.distributions.bernoulli import _Coin
from minigrad.distributions.categorical import _Classes
from minigrad.distributions.distribution import Flag
from minigrad.distributions.transformed_distribution import TransformedDistribution
from minigrad.distributions.transforms import ExpTransform, SigmoidTransform
from minigrad.nn import functional as F


class LogitRelaxedBernoulli(_Coin):
    """The logit of a RelaxedBernoulli sample."""

    support = constraints.real
    has_rsample = True

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (self._uniform(sample_shape, self.logits).logit() + self.logits) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        noise = value * self.temperature - self.logits
        return ops.as_tensor(self.temperature).log() + F.logsigmoid(noise) + F.logsigmoid(-noise)


class ExpRelaxedCategorical(_Classes):
    """The logarithm of a RelaxedOneHotCategorical sample."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        gumbels = -(-self._uniform(sample_shape, self.logits).log()).log()
        return ((gumbels + self.logits) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        count = self._num_events
        normalizer = math.lgamma(count) + (count - 1) * ops.as_tensor(self.temperature).log()
        return (-value * self.temperature + self.logits).log_softmax(-1).sum(-1) + normalizer


class _Relaxed(TransformedDistribution):
    base_dist: LogitRelaxedBernoulli | ExpRelaxedCategorical

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs


class RelaxedBernoulli(_Relaxed):
    """A number between 0 and 1, which is above a half with probability `probs`."""

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)


class RelaxedOneHotCategorical(_Relaxed):
    """A probability vector, whose largest element is a sample of the Categorical: the Gumbel-softmax."""

    support = constraints.simplex

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
