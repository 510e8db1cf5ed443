"""Pruning: a parameter `name` becomes the product of the parameter `name_orig` and the buffer `name_mask`.

An `amount` is a count if it is an integer, and otherwise a share of what has not been pruned yet.
"""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

from minigrad import ops
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.nn.modules.module import Module
from minigrad.nn.utils.reparametrize import Layer, _ComputedWeight

__all__ = [
    "BasePruningMethod",
    "L1Unstructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]  # fmt: skip

__getattr__ = missing_name(__name__)


class Pruning(_ComputedWeight):
    """weight = orig * mask."""

    suffixes = ("_orig", "_mask")

    def __init__(self, module: Module, name: str) -> None:
        super().__init__(module, name)
        self._tensor_name = name  # by which PyTorch's tutorial finds a hook
        weight = getattr(module, name)
        module.register_parameter(f"{name}_orig", weight)
        module.register_buffer(f"{name}_mask", ops.ones_like(weight))
        self.install(module, weight)

    def compute(self, module: Module, training: bool) -> Tensor:
        weight, mask = self.parts(module)
        return weight * mask


def _mask(module: Module, name: str) -> Tensor:
    return module._buffers.get(f"{name}_mask", ops.ones_like(getattr(module, name)))  # type: ignore[no-any-return]


def _without_lowest(scores: Tensor, alive: Tensor, amount: float) -> Tensor:
    """A mask for a vector that drops the lowest scores among those that are `alive`."""
    candidates = alive.nonzero().flatten()
    most = len(candidates) if isinstance(amount, Integral) else 1
    if not 0 <= amount <= most:
        raise ValueError(f"prune: amount must be a share in [0, 1] or a count up to {len(candidates)}, not {amount}")
    count = int(amount) if isinstance(amount, Integral) else round(amount * len(candidates))
    return alive.index_fill(0, candidates[scores[candidates].argsort()[:count]], 0)


def custom_from_mask(module: Layer, name: str, mask: Tensor) -> Layer:
    """Prunes where `mask` is 0, beside what is pruned already."""
    combined = _mask(module, name)
    if mask.shape != combined.shape:
        raise AssertionError(f"prune: {name} has shape {list(combined.shape)}, but the mask has {list(mask.shape)}")
    if f"{name}_mask" not in module._buffers:
        Pruning(module, name)
    setattr(module, f"{name}_mask", combined * mask.to(combined))
    setattr(module, name, getattr(module, f"{name}_orig") * _mask(module, name))
    return module


def identity(module: Layer, name: str) -> Layer:
    """Adds a mask that prunes nothing, so that a pruned model's state dict can be loaded."""
    return custom_from_mask(module, name, _mask(module, name))


class BasePruningMethod:
    """A way to choose what to prune. A subclass defines `compute_mask`, and `apply` puts it to work on a module."""

    PRUNING_TYPE = "unstructured"  # which is shown only what is not yet pruned, as a vector; any other is shown it all

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask for the scores `t`, which has at least the zeros of `default_mask`."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_mask")

    def _next_mask(self, scores: Tensor, mask: Tensor) -> Tensor:
        if self.PRUNING_TYPE != "unstructured" or (alive := mask != 0).all():
            return self.compute_mask(scores, mask.clone())
        return mask.masked_scatter(alive, self.compute_mask(scores[alive], mask[alive]).to(mask))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """Prunes a parameter by `cls(*args, **kwargs)`. The scores are by default its values."""
        method, scores = cls(*args, **kwargs), getattr(module, name) if importance_scores is None else importance_scores
        custom_from_mask(module, name, method._next_mask(scores.detach(), _mask(module, name)))
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        mask = ops.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(t if importance_scores is None else importance_scores, mask)


class L1Unstructured(BasePruningMethod):
    """Drops the smallest weights: a share of them if `amount` is a float, and otherwise that many."""

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without_lowest(t.abs().flatten(), default_mask.flatten(), self.amount).view(t.shape)


class RandomUnstructured(L1Unstructured):
    """Drops weights at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return super().compute_mask(ops.rand_like(t), default_mask)


def global_unstructured(
    parameters: Iterable[tuple[Module, str]], pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None, **kwargs: Any,
) -> None:  # fmt: skip
    """Prunes the elements of all the (module, name) pairs together, by `pruning_method(**kwargs)`."""
    pairs = [(module, name) for module, name in parameters]
    scores = ops.cat([(importance_scores or {}).get(pair, getattr(*pair)).detach().flatten() for pair in pairs])
    masks = [_mask(*pair) for pair in pairs]
    kept = pruning_method(**kwargs)._next_mask(scores, ops.cat([mask.flatten() for mask in masks]))
    for pair, mask, part in zip(pairs, masks, kept.split([mask.numel() for mask in masks]), strict=True):
        custom_from_mask(*pair, part.view_as(mask))


def l1_unstructured(module: Layer, name: str, amount: float, importance_scores: Tensor | None = None) -> Layer:
    """Prunes the smallest elements."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: Layer, name: str, amount: float) -> Layer:
    """Prunes elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: Layer, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> Layer:
    """Prunes the whole slices along `dim` that have the smallest n-norm."""
    scores = getattr(module, name) if importance_scores is None else importance_scores
    weight, mask = scores.detach().movedim(dim, 0), _mask(module, name).movedim(dim, 0)
    if weight.ndim < 2:
        raise ValueError(f"ln_structured: {name} needs two or more dimensions, but has shape {list(weight.shape)}")
    kept = _without_lowest(weight.flatten(1).norm(n, 1), mask.flatten(1).any(1), amount)
    return custom_from_mask(module, name, kept.view(-1, *[1] * (mask.ndim - 1)).expand_as(mask).movedim(0, dim))


def random_structured(module: Layer, name: str, amount: float, dim: int) -> Layer:
    """Prunes whole slices along `dim` at random."""
    return ln_structured(module, name, amount, 1, dim, ops.rand_like(getattr(module, name)))


def remove(module: Layer, name: str) -> Layer:
    """Makes the pruned weight an ordinary parameter again: the same one as before, now with its zeros."""
    original = getattr(module, f"{name}_orig", None)
    Pruning.remove(module, name)
    assert original is not None
    original.data = getattr(module, name).data
    setattr(module, name, original)
    return module


def is_pruned(module: Module) -> bool:
    """Whether this module or any below it has a pruned parameter."""
    hooks = (hook for layer in module.modules() for hook in layer._forward_pre_hooks.values())
    return any(isinstance(hook, Pruning) for hook in hooks)
