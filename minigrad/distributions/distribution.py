"""The base class of the distributions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

from minigrad import ops
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad.autograd.grad_mode import no_grad
from minigrad.distributions import constraints
from minigrad.distributions.utils import broadcast_all, lazy_property

Flag = bool | None
Value = Tensor | float


class Distribution:
    """A batch of distributions. A sample has the shape sample_shape + batch_shape + event_shape.

    Unless `validate_args` is False, parameters are checked against `arg_constraints`, and values against `support`.
    """

    has_rsample = has_enumerate_support = False
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = True

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items() if self._validate_args else ():
            is_derived = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not is_derived and not constraints.is_dependent(constraint):
                self._require_in(name, getattr(self, name), constraint)

    def _set_parameters(self, validate_args: Flag, **parameters: Value) -> None:
        """Initialises a distribution of numbers, whose parameters broadcast to its batch."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    @property
    def batch_shape(self) -> Size:
        """The shape over which the distributions are independent, and may differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distributions, broadcast to a larger batch."""
        new: Self = copy.copy(self) if _instance is None else _instance
        for name, value in vars(self).items():
            if name in self.arg_constraints and isinstance(value, Tensor):
                value = value.expand((*batch_shape, *value.shape[value.ndim - self.arg_constraints[name].event_dim :]))
            elif isinstance(value, Distribution):  # its batch may reach into this one's event
                value = value.expand((*batch_shape, *value.batch_shape[len(self.batch_shape) :]))
            elif name in vars(new):
                continue
            vars(new)[name] = value
        new._batch_shape = Size(batch_shape)
        return new

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        return object.__new__(type(self)) if _instance is None else _instance

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks on or off for distributions that do not say."""
        Distribution._validate_args = value

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws samples, which carry no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws samples as a differentiable function of the parameters and of noise."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable samples")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or probability at `value`."""
        raise NotImplementedError

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample((n,))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample of at most `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise NotImplementedError(f"{type(self).__name__} has no icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. Without `expand` the batch's dimensions are 1."""
        values = self._all_values()
        values = values.view(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(-1, *self.batch_shape, *self.event_shape) if expand else values

    def _all_values(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} cannot list its values")

    def entropy(self) -> Tensor:
        """The entropy of each distribution, in nats."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise NotImplementedError(f"{type(self).__name__} has no mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _uniform(self, sample_shape: Sequence[int], like: Tensor) -> Tensor:
        """Noise in the open interval (0, 1), for each element of each sample."""
        noise = ops.rand(self._extended_shape(sample_shape), dtype=like.dtype, device=like.device)
        return noise.clamp_min(ops.finfo(like.dtype).eps / 4)

    def _check_value(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"{type(self).__name__}: the value must be a tensor, but got {type(value).__name__}")
        shape, sizes = value.shape, zip(value.shape[::-1], self._extended_shape()[::-1], strict=False)
        if shape[len(shape) - len(self.event_shape) :] != self.event_shape or any(1 != a != b != 1 for a, b in sizes):
            expected = f"batch {tuple(self.batch_shape)} and event {tuple(self.event_shape)}"
            raise ValueError(f"{type(self).__name__}: a value of shape {tuple(shape)} does not fit {expected}")
        if (support := self.support) is not None:
            self._require_in("the value", value, support)

    def _require_in(self, name: str, values: Any, constraint: constraints.Constraint) -> None:
        spread = (..., *[None] * constraint.event_dim)
        holds = (lambda x: constraint.check(x)[spread].expand_as(x)) if constraint.event_dim else constraint.check
        self._require(name, ops.as_tensor(values), constraint, holds)

    def _require(
        self, name: str, values: Tensor, rule: object, holds: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        """Raises where `holds(values)` is false. The default rule refuses only NaN."""
        if not self._validate_args:
            return
        if not isinstance(values, Tensor):
            raise ValueError(f"{type(self).__name__}: {name} must be a tensor, but got {type(values).__name__}")
        valid = holds(values) if holds else values == values
        subject = f"{type(self).__name__}: {name}"  # The rule is printed only on failure, since it may hold tensors.
        require(valid, values, lambda x: ValueError(f"{subject} must satisfy {rule}, but found the invalid value {x}"))

    def __repr__(self) -> str:
        tensors = {name: ops.as_tensor(vars(self)[name]) for name in self.arg_constraints if name in vars(self)}
        shown = [f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in tensors.items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def one_of(name: str, probs: Any, logits: Any) -> dict[str, Any]:
    """Whichever of the two is given, by name. Raises unless that is exactly one."""
    if (probs is None) == (logits is None):
        raise ValueError(f"{name}: give either probs or logits, but not both")
    return {"probs": probs} if logits is None else {"logits": logits}


class ExponentialFamily(Distribution):
    """A base class, for distributions whose log-density is linear in their natural parameters."""
