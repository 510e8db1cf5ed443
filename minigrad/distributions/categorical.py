"""Distributions over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.distributions.distribution import Distribution, away_from_ends, one_of
from minigrad.nn import functional as F


class Categorical(Distribution):
    """A choice among the classes along the last dimension of `probs` or `logits`, which need not be normalised."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        one_of("Categorical", probs, logits)
        given = probs if logits is None else logits
        if given is None or given.ndim < 1:
            raise ValueError("Categorical: probs or logits must have a dimension of classes, but got a 0-d tensor")
        super().__init__(given.shape[:-1], (), validate_args)
        self.param_shape = given.shape
        if logits is None:
            self.probs, self._repr_fields = given / given.sum(-1, keepdim=True), ("probs",)
            self._require("probs", self.probs, "at least 0, with a positive sum", lambda x: x >= 0)
        else:
            floats = given if given.is_floating_point() else given * 1.0
            self.logits, self._repr_fields = floats.log_softmax(-1), ("logits",)
            self._require("logits", self.logits, "numbers")

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of each class's probability."""
        with enable_grad():  # the result is kept, and may first be wanted under no_grad
            return away_from_ends(self.probs).log()

    @cached_property
    def probs(self) -> Tensor:
        """Each class's probability."""
        with enable_grad():
            return self.logits.softmax(-1)

    def expand(self, batch_shape: Sequence[int]) -> Categorical:
        """The same distributions, broadcast to a larger batch."""
        (name,) = self._repr_fields
        return Categorical(**{name: getattr(self, name).expand(*batch_shape, -1)}, validate_args=self._validate_args)

    @property
    def mean(self) -> Tensor:
        """NaN, because classes have no order."""
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        """The likeliest class."""
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self.param_shape[-1])
        return rows.multinomial(math.prod(sample_shape), True).t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        last = self.param_shape[-1] - 1
        self._require("the value", value, f"a class from 0 to {last}", lambda x: x.long().clamp(0, last) == x)
        labels, logits = ops.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, labels.narrow(-1, 0, 1)).squeeze(-1)

    def entropy(self) -> Tensor:
        finite_logits = self.logits.clamp_min(ops.finfo(self.logits.dtype).min)  # so that 0 log 0 is 0
        return -(self.probs * finite_logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every class, along a new first dimension."""
        classes = ops.arange(self.param_shape[-1], device=self.probs.device).view(-1, *[1] * len(self.batch_shape))
        return classes.expand(-1, *self.batch_shape) if expand else classes


class OneHotCategorical(Distribution):
    """Categorical, with each sample as a one-hot vector."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._classes = Categorical(probs, logits, validate_args)
        super().__init__(self._classes.batch_shape, self._classes.param_shape[-1:], validate_args)

    @property
    def probs(self) -> Tensor:
        """Each class's probability."""
        return self._classes.probs

    @property
    def logits(self) -> Tensor:
        """The logarithm of each class's probability."""
        return self._classes.logits

    mean = probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return F.one_hot(self._classes.sample(sample_shape), self.event_shape[0]).to(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("the value", value, "one-hot", lambda x: (x == x * x) & (x.sum(-1, keepdim=True) == 1))
        return self._classes.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._classes.entropy()
