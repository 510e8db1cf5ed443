"""Losses that are the negative log-likelihood of a target under a predicted distribution."""

from __future__ import annotations

import math

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.losses import Flag, _check_values, _reduce, chosen_reduction

__all__ = ["gaussian_nll_loss", "poisson_nll_loss"]


@op
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """(log(var) + (input - target)² / var) / 2, plus log(2π) / 2 if `full`. A variance below `eps` counts as `eps`.

    `var` has the input's shape, or has 1 for one of its dimensions, or lacks its last.
    """
    var = var if isinstance(var, Tensor) else input.new_full((1,) * input.ndim, var)
    _check_values("gaussian_nll_loss", var, ~(var < 0), "var cannot be negative", ValueError)
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim != input.ndim or any(n not in (1, size) for n, size in zip(var.shape, input.shape, strict=True)):
        raise ValueError(f"gaussian_nll_loss: var of shape {list(var.shape)} does not fit {list(input.shape)}")
    fixed = var.detach()
    var = var + (fixed.clamp_min(eps) - fixed)  # as in PyTorch, the floor leaves the gradient alone
    losses = 0.5 * (var.log() + _C.squared_error(input, target) / var)
    return _reduce(losses + math.log(2 * math.pi) / 2 if full else losses, reduction)


@op
def poisson_nll_loss(
    input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, size_average: Flag = None,
    eps: float = 1e-8, reduce: Flag = None, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """rate - target * log(rate), where `input` is the rate or its logarithm. `full` adds Stirling's log(target!)."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = target * target.log() - target + 0.5 * (2 * math.pi * target).log()
        losses = losses + _C.where(target <= 1, 0, stirling)
    return _reduce(losses, chosen_reduction(size_average, reduce, reduction))
