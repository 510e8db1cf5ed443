"""Powers of square matrices, and their exponential."""

from __future__ import annotations

import math
from typing import Any

from minigrad import _C
from minigrad._deferred import computed_on_host
from minigrad._tensor import Tensor
from minigrad.linalg.decompositions import MatrixFunction
from minigrad.ops.arguments import method
from minigrad.ops.solving import check_matrices, identity_like, inverse


@method
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Each matrix times itself n times, by repeated squaring. A negative n takes powers of the inverse."""
    if input.ndim < 2 or input.size(-2) != input.size(-1):
        raise RuntimeError(f"matrix_power: expected square matrices, but got shape {list(input.shape)}")
    if n in (0, 1):
        return input.clone() if n else identity_like(input).clone() + input.masked_fill(input.new_ones(()).bool(), 0)
    base = result = inverse(input) if n < 0 else input
    for bit in bin(abs(n))[3:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


class MatrixExp(MatrixFunction):
    formula = "dA = the upper right block of exp([[A^T, g], [0, A^T]])"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return computed_on_host("matrix_exp", _by_squaring, A)[0] if A.numel() else A.clone()

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        A, n = ctx.saved_tensors[0].mT, g.size(-1)
        size = g.detach().abs().sum((-2, -1), True)  # so that a large g does not call for more halvings
        size = size.masked_fill(size == 0, 1)
        blocks = _C.cat([_C.cat([A, g / size], -1), _C.cat([_C.zeros_like(A), A], -1)], -2)
        return MatrixExp.apply(blocks)[..., :n, n:] * size


def _by_squaring(A: Tensor) -> list[Tensor]:
    """exp(A) = exp(A / 2^s)^(2^s), where each matrix has an s that brings its norm down to 1."""
    halvings = A.abs().sum(-2, True).amax(-1, True).log2().ceil().clamp_min(0).nan_to_num(0, 0)
    result = _taylor_series(A * 0.5**halvings, 3 if A.element_size() == 4 else 5)
    always = int(halvings.amin())
    for step in range(int(halvings.amax())):
        result = result @ result if step < always else _C.where(halvings > step, result @ result, result)
    return [result]


def _taylor_series(A: Tensor, groups: int) -> Tensor:
    """The first terms of exp, as a polynomial in A⁴ whose coefficients are groups of four terms."""
    square = A @ A
    powers, fourth = _C.stack([identity_like(A), A, square, square @ A]), square @ square
    weights = A.new_tensor([[1 / math.factorial(4 * group + k) for k in range(4)] for group in range(groups)])
    *lower, result = (weights @ powers.flatten(1)).view(groups, *A.shape)
    for group in reversed(lower):
        result = (result @ fourth).add_(group)
    return result


@method
def matrix_exp(input: Tensor) -> Tensor:
    """I + A + A² / 2 + A³ / 6 + ..., for each matrix A."""
    check_matrices("matrix_exp", input)
    result: Tensor = MatrixExp.apply(input)
    return result
