"""A coin toss, and the distributions of counts that repeated tosses give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad.distributions import constraints
from minigrad.distributions.distribution import Distribution, ExponentialFamily, Flag, Value, one_of
from minigrad.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    numpy_draws,
    probs_to_logits,
)
from minigrad.nn import functional as F


class _Coin(Distribution):
    """Has the probability `probs` of a success, or its log-odds `logits`. Each follows from the other."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: Flag = None, **others: Value
    ) -> None:
        self._set_parameters(validate_args, **others, **one_of(type(self).__name__, probs, logits))

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a success."""
        return probs_to_logits(self.probs, is_binary=True)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a success."""
        return logits_to_probs(self.logits, is_binary=True)

    @property
    def param_shape(self) -> Size:
        return self.batch_shape

    def _log_sequence(self, successes: Value, failures: Value) -> Tensor:
        """The log-probability of one particular sequence of tosses."""
        return F.logsigmoid(self.logits) * successes + F.logsigmoid(-self.logits) * failures

    def _toss_entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


class Bernoulli(_Coin, ExponentialFamily):
    """1 with probability `probs`, which is the sigmoid of `logits`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return self._toss_entropy()

    def _all_values(self) -> Tensor:
        return self.mean.new_tensor([0, 1])


class Geometric(_Coin):
    """The number of failures before the first success."""

    arg_constraints = _Coin.arg_constraints | {"probs": constraints.interval(1e-38, 1.0)}  # a success must be possible
    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (self._uniform(sample_shape, self.probs).log() / (-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return value * (-ops.where((value == 0) & (self.probs == 1), 0, self.probs)).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return self._toss_entropy() / self.probs


def _log_choose(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the number of ways to order `a` things of one kind and `b` of another."""
    return (a + b + 1).lgamma() - (a + 1).lgamma() - (b + 1).lgamma()


class Binomial(_Coin):
    """The number of successes in `total_count` tosses."""

    arg_constraints = {"total_count": constraints.nonnegative_integer} | _Coin.arg_constraints
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Value = 1,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: Flag = None,
    ) -> None:
        super().__init__(probs, logits, validate_args, total_count=total_count * 1.0)

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.expand(self._extended_shape(sample_shape))
        return numpy_draws("binomial", self.total_count.long(), probs).to(probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return _log_choose(value, self.total_count - value) + self._log_sequence(value, self.total_count - value)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(False))
        return -(log_probs.exp() * log_probs).sum(0)

    def _all_values(self) -> Tensor:
        if (count := int(self.total_count.max())) != self.total_count.min():
            raise NotImplementedError("Binomial: listing the values needs one total_count for the whole batch")
        return ops.arange(count + 1).to(self.probs)


class NegativeBinomial(_Coin):
    """The number of successes before `total_count` failures, which need not be whole."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self, total_count: Value, probs: Value | None = None, logits: Value | None = None, validate_args: Flag = None
    ) -> None:
        super().__init__(probs, logits, validate_args, total_count=total_count * 1.0)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rates = numpy_draws("gamma", self.total_count.expand(self._extended_shape(sample_shape)), self.logits.exp())
        return ops.poisson(rates).to(self.logits.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        count = self.total_count  # `_log_choose` would need count - 1, which rounds a small count away
        orders = (count + value).lgamma() - (value + 1).lgamma() - count.lgamma()
        return orders.masked_fill(count + value == 0, 0) + self._log_sequence(value, self.total_count)


class Poisson(ExponentialFamily):
    """The number of events that arrive independently, `rate` of them on average."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Value, validate_args: Flag = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ops.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return ops.xlogy(value, self.rate) - self.rate - (value + 1).lgamma()
