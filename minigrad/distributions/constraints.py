"""The sets that parameters and samples must lie in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import linalg, ops
from minigrad._tensor import Tensor


class Constraint:
    """A set of events, each of which takes up the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__.lstrip('_')}({settings})"


class _Rule(Constraint):
    """A set without settings."""

    def __init__(
        self, name: str, holds: Callable[[Tensor], Tensor], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self.name, self.holds, self.event_dim, self.is_discrete = name, holds, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self.holds(value)

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name.title().replace("_", "") + "()"


class _Dependent(Constraint):
    """Stands for a set that depends on other parameters."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> _Dependent:
        return _Dependent(**traits)


def is_dependent(constraint: object) -> bool:
    """Whether the set cannot be known without the other parameters."""
    return isinstance(constraint, _Dependent | property)


def dependent_property(fn: Any = None, **traits: Any) -> Any:
    """`property`, for a `support` that depends on the parameters. It may first be called with the set's traits."""
    return property if fn is None else property(fn)


class independent(Constraint):
    """Counts the last `reinterpreted_batch_ndims` dimensions of a batch of events as one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete, self.event_dim = (
            base_constraint.is_discrete,
            base_constraint.event_dim + reinterpreted_batch_ndims,
        )

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"expected at least {self.event_dim} dimensions, but got shape {tuple(value.shape)}")
        valid = self.base_constraint.check(value)
        return valid.flatten(-self.reinterpreted_batch_ndims).all(-1) if self.reinterpreted_batch_ndims else valid


class cat(Constraint):
    """Consecutive parts along `dim`, of the given `lengths`, each in its own set."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None) -> None:
        self.cseq, self.dim, self.lengths = list(cseq), dim, [1] * len(cseq) if lengths is None else list(lengths)
        self.is_discrete, self.event_dim = any(c.is_discrete for c in cseq), max(c.event_dim for c in cseq)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return ops.cat([each.check(part) for each, part in parts], self.dim)


class greater_than(Constraint):
    """(lower_bound, ∞]."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """[lower_bound, ∞]."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """[-∞, upper_bound)."""

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """[lower_bound, upper_bound]."""

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """[lower_bound, upper_bound)."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers in [lower_bound, upper_bound]."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value % 1 == 0)


class multinomial(Constraint):
    """Vectors of counts whose sum is at most `upper_bound`."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


def _is_symmetric(x: Tensor) -> Tensor:
    return x.isclose(x.mT, atol=1e-6).flatten(-2).all(-1)


dependent = _Dependent()
real = _Rule("real", lambda x: x == x)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
nonnegative_integer, positive_integer = integer_interval(0, math.inf), integer_interval(1, math.inf)
boolean = _Rule("boolean", lambda x: (x == 0) | (x == 1), is_discrete=True)
one_hot = _Rule("one_hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, is_discrete=True)
simplex = _Rule("simplex", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), 1)
square = _Rule("square", lambda x: x.new_full(x.shape[:-2], x.size(-2) == x.size(-1), dtype=ops.bool), 2)
symmetric = _Rule("symmetric", _is_symmetric, 2)
lower_triangular = _Rule("lower_triangular", lambda x: (x.tril() == x).flatten(-2).all(-1), 2)
lower_cholesky = _Rule("lower_cholesky", lambda x: lower_triangular.check(x) & (x.diagonal(0, -2, -1) > 0).all(-1), 2)
positive_definite = _Rule("positive_definite", lambda x: _is_symmetric(x) & (linalg.cholesky_ex(x)[1] == 0), 2)
positive_semidefinite = _Rule(
    "positive_semidefinite", lambda x: _is_symmetric(x) & (linalg.eigvalsh(x) >= 0).all(-1), 2
)


# The names of these classes in PyTorch.
_GreaterThan, _GreaterThanEq, _LessThan, _IndependentConstraint = greater_than, greater_than_eq, less_than, independent
_Interval, _HalfOpenInterval, _IntegerInterval = interval, half_open_interval, integer_interval
