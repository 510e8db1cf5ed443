"""The base class of the distributions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad._types import Size
from minigrad.autograd.grad_mode import no_grad


class Distribution:
    """A batch of distributions. A sample has the shape sample_shape + batch_shape + event_shape.

    Parameters and the values given to `log_prob` are checked, unless `validate_args` is False.
    """

    has_rsample = False
    _validate_args = True
    _repr_fields: tuple[str, ...] = ()

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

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
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, name: str, values: Tensor, rule: str, holds: Callable[[Tensor], Tensor] | None = None) -> None:
        """Raises where `holds(values)` is false. The default rule refuses only NaN."""
        if not self._validate_args:
            return
        if not isinstance(values, Tensor):
            raise ValueError(f"{type(self).__name__}: {name} must be a tensor, but got {type(values).__name__}")
        valid = holds(values) if holds else values == values
        if not valid.all():
            found = values.detach().expand(valid.shape)[~valid][0].item()
            raise ValueError(f"{type(self).__name__}: {name} must be {rule}, but found the invalid value {found}")

    def __repr__(self) -> str:
        tensors = {name: getattr(self, name) for name in self._repr_fields}
        shown = [f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in tensors.items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def broadcast_all(*values: Tensor | float) -> Sequence[Tensor]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor among `values`."""
    like = next((value for value in values if isinstance(value, Tensor)), None)
    like = ops.empty(0) if like is None else like
    return ops.broadcast_tensors(*(x if isinstance(x, Tensor) else like.new_full((), x) for x in values))


def away_from_ends(probs: Tensor) -> Tensor:
    """Probabilities kept off 0 and 1, so that their logarithms and those of their complements are finite."""
    eps = ops.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def one_of(name: str, probs: object, logits: object) -> None:
    """Raises unless exactly one of the two is given."""
    if (probs is None) == (logits is None):
        raise ValueError(f"{name}: give either probs or logits, but not both")
