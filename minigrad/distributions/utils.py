"""Helpers for writing distributions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from minigrad import _C, ops
from minigrad._deferred import computed_on_host
from minigrad._tensor import Tensor
from minigrad.autograd.batching import outside_transforms
from minigrad.autograd.grad_mode import enable_grad

T = TypeVar("T")


def broadcast_all(*values: Tensor | float) -> Sequence[Tensor]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor among `values`."""
    like = next((value for value in values if isinstance(value, Tensor)), None)
    like = ops.empty(0) if like is None else like
    return ops.broadcast_tensors(*(x if isinstance(x, Tensor) else like.new_full((), x) for x in values))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept off 0 and 1, so that their logarithms and those of their complements are finite."""
    eps = ops.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """From log-odds if `is_binary`, and otherwise from log-probabilities along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


class lazy_property(functools.cached_property[T]):
    """Computed once and kept. It is recorded on the tape, even if it is first wanted under `no_grad`."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with enable_grad():
            value: T = super().__get__(instance, owner)
        return value


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(list(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: Any, device: Any) -> Tensor:
    return ops.randn(shape, dtype=dtype, device=device)


def numpy_draws(method: str, *parameters: Tensor) -> Tensor:
    """Float64 samples from one of NumPy's rejection samplers, seeded by minigrad's generator."""

    def draw(seeds: Tensor, *parameters: Tensor) -> list[Tensor]:
        generator = np.random.default_rng(int(seeds[(0,) * seeds.ndim]) if seeds.numel() else 0)
        drawn = getattr(generator, method)(*(x.detach().cpu().numpy() for x in parameters))
        return [ops.as_tensor(np.asarray(drawn, np.float64), device=parameters[0].device)]

    seed = ops.randint(2**62, (), device="cpu")  # Under `vmap`, there is one for each sample unless they draw the same.
    if any(_C.all_samples(x).ndim - x.ndim > _C.all_samples(seed).ndim for x in parameters):
        raise RuntimeError(
            f"vmap: {method} cannot draw the same for parameters that differ; pass randomness='different'"
        )
    return outside_transforms(lambda *given: computed_on_host(method, draw, *given)[0], seed, *parameters)
