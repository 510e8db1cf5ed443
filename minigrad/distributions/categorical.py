"""Distributions over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad.distributions import constraints
from minigrad.distributions.bernoulli import Binomial
from minigrad.distributions.distribution import Distribution, Flag, one_of
from minigrad.distributions.utils import (
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)


class _Classes(Distribution):
    """Has `probs` or `logits` for the classes along the last dimension. They need not be normalised."""

    arg_constraints = {"probs": constraints.independent(constraints.nonnegative, 1), "logits": constraints.real_vector}
    _draws_vectors = True

    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: Flag = None) -> None:
        (given,) = one_of(type(self).__name__, probs, logits).values()
        if given.ndim < 1:
            raise ValueError(f"{type(self).__name__}: probs or logits must have a dimension of classes, but are 0-d")
        if logits is None:
            self.probs = given / given.sum(-1, keepdim=True)
        else:
            self.logits = (given if given.is_floating_point() else given * 1.0).log_softmax(-1)
        self._num_events: int = given.shape[-1]
        super().__init__(given.shape[:-1], given.shape[-1:] if self._draws_vectors else (), validate_args)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of each class's probability."""
        return probs_to_logits(self.probs)

    @lazy_property
    def probs(self) -> Tensor:
        """Each class's probability."""
        return logits_to_probs(self.logits)

    @property
    def param_shape(self) -> Size:
        return self.batch_shape + (self._num_events,)  # noqa: RUF005

    def _draw(self, sample_shape: Sequence[int]) -> Tensor:
        rows: Tensor = self.probs.detach().reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), True).t().reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, classes: Tensor) -> Tensor:
        labels, logits = ops.broadcast_tensors(classes.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, labels.narrow(-1, 0, 1)).squeeze(-1)

    def _draw_entropy(self) -> Tensor:
        finite_logits: Tensor = self.logits.clamp_min(ops.finfo(self.logits.dtype).min)  # so that 0 log 0 is 0
        return -(finite_logits * self.probs).sum(-1)


class Categorical(_Classes):
    """A choice among the classes along the last dimension of `probs` or `logits`, which need not be normalised."""

    has_enumerate_support = True
    _draws_vectors = False

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, because classes have no order."""
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._log_prob_of(value)

    def entropy(self) -> Tensor:
        return self._draw_entropy()

    def _all_values(self) -> Tensor:
        return ops.arange(self._num_events, device=self.probs.device)


class OneHotCategorical(_Classes):
    """Categorical, with each sample as a one-hot vector."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._draw(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._log_prob_of(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._draw_entropy()

    @property
    def _categorical(self) -> Categorical:
        return Categorical(logits=self.logits, validate_args=False)

    def _one_hot(self, classes: Tensor) -> Tensor:
        return (classes.unsqueeze(-1) == ops.arange(self._num_events, device=classes.device)).to(self.probs.dtype)

    def _all_values(self) -> Tensor:
        return ops.eye(self._num_events).to(self.probs)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` is one-hot, with the gradient of the probabilities (Bengio et al., 2013)."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Classes):
    """How often each class comes up in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: Flag = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: total_count must be one integer, but got {type(total_count)}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        classes = self._draw((self.total_count, *sample_shape)).movedim(0, -1)
        counts = self.probs.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, classes, counts.new_ones(classes.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + (value * ops.where((value == 0) & (self.logits == -math.inf), 0, self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._draw_entropy() - math.lgamma(self.total_count + 1) + log_factorials
