"""The distribution of a coin toss."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.distributions.distribution import Distribution, away_from_ends, broadcast_all, one_of
from minigrad.nn import functional as F


class Bernoulli(Distribution):
    """1 with probability `probs`, which is the sigmoid of `logits`, and otherwise 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        one_of("Bernoulli", probs, logits)
        (given,) = broadcast_all(*(value for value in (probs, logits) if value is not None))
        super().__init__(given.shape, (), validate_args)
        if logits is None:
            self.probs, self._repr_fields = given, ("probs",)
            self._require("probs", given, "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
        else:
            self.logits, self._repr_fields = given, ("logits",)
            self._require("logits", given, "numbers")

    @cached_property
    def logits(self) -> Tensor:
        """The log-odds of a 1."""
        with enable_grad():  # the result is kept, and may first be wanted under no_grad
            return away_from_ends(self.probs).logit()

    @cached_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        with enable_grad():
            return self.logits.sigmoid()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("the value", value, "0 or 1", lambda x: (x == 0) | (x == 1))
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
