"""Mixtures."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad._tensor import Tensor
from minigrad.distributions.categorical import Categorical
from minigrad.distributions.distribution import Distribution, Flag


class MixtureSameFamily(Distribution):
    """`mixture_distribution` picks one of the components, which are the last batch dimension of the other."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: Flag = None
    ) -> None:
        choice, batch = mixture_distribution, component_distribution.batch_shape
        if not isinstance(choice, Categorical) or choice.param_shape[-1:] != batch[-1:]:
            raise ValueError(f"MixtureSameFamily: expected a Categorical over the last dimension of {tuple(batch)}")
        if any(1 != a != b != 1 for a, b in zip(choice.param_shape[::-1], batch[::-1], strict=False)):
            raise ValueError(f"MixtureSameFamily: weights {tuple(choice.param_shape)} do not fit {tuple(batch)}")
        self.mixture_distribution, self.component_distribution = choice, component_distribution
        self._component_dim = -1 - len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs[(..., *[None] * len(self.event_shape))]
        return (values * weights).sum(self._component_dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._component_dim)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws, dim = self.component_distribution.sample(sample_shape), self._component_dim
        chosen = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)[(..., *[None] * -dim)]
        return draws.gather(dim, chosen.expand(draws.narrow(dim, 0, 1).shape)).squeeze(dim)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        each = self.component_distribution.log_prob(value.unsqueeze(self._component_dim))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._component_dim)))
