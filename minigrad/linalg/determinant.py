"""The determinant, with derivatives at singular matrices too."""

from __future__ import annotations

import math

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.linalg.branching import branching
from minigrad.ops.arguments import may_be_differentiated, method
from minigrad.ops.solving import check_matrices, identity_like


@method
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix."""
    check_matrices("det", input)
    return (branching("det", _det, input) if may_be_differentiated(input) else _det(input))[0]


def _det(A: Tensor) -> list[Tensor]:
    lu, order, sign, info = _C.lu_factor(A.detach(), False)
    if not may_be_differentiated(A) or not _C.all_samples(info).any():
        return [_C.lu_det(A, lu, order, sign, False)]
    smooth = _det_by_interpolation(A, lu, order)
    return [_C.lu_det(A.detach(), lu, order, sign, False) + (smooth - smooth.detach())]


def _det_by_interpolation(A: Tensor, lu: Tensor, order: Tensor) -> Tensor:
    """The determinant, from those of invertible neighbours, since its rule needs an inverse.

    A + t E has pivots of t in place of the k that are zero. Its determinant is a polynomial of degree k in t, and so
    is each of its derivatives.
    """
    is_zero = lu.diagonal(0, -2, -1) == 0
    lower = (lu.tril(-1) + identity_like(lu)).take_along_dim(order.argsort(-1).unsqueeze(-1), -2)
    size = lu.triu().abs().amax((-2, -1), True)
    E = lower * is_zero.unsqueeze(-2) * size.masked_fill(size == 0, 1)
    count = int(_C.all_samples(is_zero.sum(-1)).amax()) // 2 * 2 + 2  # even, so that none of Chebyshev's nodes is 0
    nodes = [math.cos(math.pi * (i + 0.5) / count) for i in range(count)]
    weights = [math.prod(other / (other - t) for other in nodes if other != t) for t in nodes]
    neighbours = _C.stack([A + t * E for t in nodes], -3)
    lu, order, sign, _ = _C.lu_factor(neighbours.detach(), False)
    return _C.lu_det(neighbours, lu, order, sign, False) @ A.new_tensor(weights)
