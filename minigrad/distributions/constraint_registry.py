"""Maps from unconstrained numbers into a constraint's set, so that gradient descent may move freely."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad.distributions import constraints
from minigrad.distributions import transforms as T


class ConstraintRegistry:
    """Called with a constraint, it gives the transform that was registered for it or for its class."""

    def __init__(self) -> None:
        self._factories: dict[Any, Callable[[Any], T.Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Adds a function from a constraint to its transform. Without `factory` it is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        self._factories[constraint] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> T.Transform:
        if (factory := self._factories.get(constraint) or self._factories.get(type(constraint))) is None:
            raise NotImplementedError(f"no transform leads into {constraint}")
        return factory(constraint)


def _into_interval(c: constraints.interval) -> T.Transform:
    return T.ComposeTransform([T.SigmoidTransform(), T.AffineTransform(c.lower_bound, c.upper_bound - c.lower_bound)])


def _registry(into_simplex: type[T.Transform]) -> ConstraintRegistry:
    registry = ConstraintRegistry()
    registry._factories = {
        constraints.real: lambda c: T.identity_transform,
        constraints.simplex: lambda c: into_simplex(),
        constraints.independent: lambda c: T.IndependentTransform(
            registry(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.less_than: lambda c: T.ComposeTransform([T.ExpTransform(), T.AffineTransform(c.upper_bound, -1)]),
        constraints.interval: _into_interval,
        constraints.half_open_interval: _into_interval,
    }
    for kind in constraints.greater_than, constraints.greater_than_eq:
        registry.register(kind, lambda c: T.ComposeTransform([T.ExpTransform(), T.AffineTransform(c.lower_bound, 1)]))
    return registry


biject_to = _registry(T.StickBreakingTransform)  # one to one, with a log-determinant
transform_to = _registry(T.SoftmaxTransform)  # perhaps with more numbers than it needs
transform_to.register(constraints.lower_cholesky, lambda c: T.LowerCholeskyTransform())
