"""Distances between all pairs of rows."""

from __future__ import annotations

import math

import numpy as np

from minigrad._recomputed import by_rows
from minigrad._tensor import Tensor
from minigrad.ops.arguments import may_be_differentiated, op
from minigrad.ops.reductions import power_flat_at_zero


@op
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`.

    Between many rows, Euclidean distances come from a matrix product, which is faster but loses digits on close
    points; `compute_mode="donot_use_mm_for_euclid_dist"` avoids that.
    """
    if min(x1.ndim, x2.ndim) < 2 or x1.size(-1) != x2.size(-1) or p < 0:
        raise RuntimeError(f"cdist: cannot compare rows of {list(x1.shape)} and {list(x2.shape)} with p={p}")
    uses_product = {
        "use_mm_for_euclid_dist_if_necessary": max(x1.size(-2), x2.size(-2)) > 25,
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }
    if compute_mode not in uses_product:
        raise ValueError(f"cdist: compute_mode must be one of {', '.join(uses_product)}, but got {compute_mode!r}")
    if p != 2 or not uses_product[compute_mode]:
        return by_rows(lambda a, b: lengths(a.unsqueeze(-2) - b.unsqueeze(-3), p), _rows_at_once(x1, x2), [x1], x2)
    squares = (-2 * x1) @ x2.mT + x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2)
    return power_flat_at_zero(squares.relu_(), 0.5)


def lengths(differences: Tensor, p: float) -> Tensor:
    """p-norms along the last dimension. As in PyTorch, a difference of 0 adds nothing to any of their derivatives."""
    if 1 < p < 2 and may_be_differentiated(differences):  # `norm` has an infinite second derivative there
        return power_flat_at_zero(power_flat_at_zero(differences.abs(), p).sum(-1), 1 / p)
    return differences.norm(p, -1)


def _rows_at_once(x1: Tensor, x2: Tensor) -> int:
    """As many rows of `x1` as have about a million differences from the rows of `x2`."""
    batch = math.prod(np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]))
    return 2**20 // max(batch * x2.size(-2) * x2.size(-1), 1) + 1
