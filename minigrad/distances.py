"""Distances between all pairs of rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.function import Function
from minigrad.autograd.grad_mode import enable_grad
from minigrad.ops.arguments import op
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
        return _distances(x1, x2, p) if _rows_at_once(x1, x2) >= x1.size(-2) else _Distances.apply(x1, x2, p)
    squares = (-2 * x1) @ x2.mT + x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2)
    return power_flat_at_zero(squares.relu_(), 0.5)


def _distances(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)


def _rows_at_once(x1: Tensor, x2: Tensor) -> int:
    """As many rows of `x1` as have about a million differences from the rows of `x2`."""
    batch = math.prod(np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]))
    return 2**20 // max(batch * x2.size(-2) * x2.size(-1), 1) + 1


class _Distances(Function):
    """Works through a few rows at a time, in both directions, so that the differences are never all in memory."""

    @staticmethod
    def forward(ctx: Any, x1: Tensor, x2: Tensor, p: float) -> Tensor:
        ctx.save_for_backward(x1, x2)
        ctx.p = p
        return _C.cat([_distances(rows, x2, p) for rows in x1.split(_rows_at_once(x1, x2), -2)], -2)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, Tensor, None]:
        is_recorded, parts, total = _C.is_grad_enabled(), [], None
        with enable_grad():
            x1, x2 = (x[...] if x.requires_grad else x.detach().requires_grad_() for x in ctx.saved_tensors)
            count = _rows_at_once(x1, x2)
            for rows, g_rows in zip(x1.split(count, -2), g.split(count, -2), strict=True):
                d1, d2 = grad(_distances(rows, x2, ctx.p), (rows, x2), g_rows, create_graph=is_recorded)
                parts.append(d1)
                total = d2 if total is None else total + d2
        return _C.cat(parts, -2), total, None  # type: ignore[return-value]
