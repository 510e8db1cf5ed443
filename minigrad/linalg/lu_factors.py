"""The LU factors of square matrices as results in their own right, which normalising flows use as parameters."""

from __future__ import annotations

from typing import Any

from minigrad import _C, ops, return_types
from minigrad._tensor import Tensor
from minigrad.linalg.decompositions import MatrixFunction
from minigrad.ops.arguments import op
from minigrad.ops.solving import check_matrices, identity_like, solve_triangular


class Lu(MatrixFunction):
    formula = "dA = P L^-T (the strict lower triangle of L^T tril(g) + the upper one of triu(g) U^T) U^-T"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return tuple(_C.lu_factor(A, False)[:2])

    @staticmethod
    def backward(ctx: Any, g: Tensor, _: None) -> Any:
        _, LU, order = ctx.saved_tensors
        L, U = _triangles(LU)
        core = solve_triangular(L.mT, (L.mT @ g.tril(-1)).tril(-1) + (g.triu() @ U.mT).triu(), upper=True)
        return solve_triangular(U.mT, core, upper=False, left=False).take_along_dim(order.argsort(-1).unsqueeze(-1), -2)


def _triangles(LU: Tensor) -> tuple[Tensor, Tensor]:
    return LU.tril(-1) + identity_like(LU), LU.triu()


def _permutation(order: Tensor, like: Tensor) -> Tensor:
    return (ops.arange(order.size(-1), device=order.device).unsqueeze(1) == order.unsqueeze(-2)).to(like.dtype)


def _swapped(order: Tensor, row: int, other: Tensor) -> Tensor:
    return order.scatter(-1, other, order[..., row : row + 1]).slice_scatter(order.gather(-1, other), -1, row, row + 1)


@op
def lu(A: Tensor) -> return_types.linalg_lu:
    """A = P L U, where P permutes, L is lower triangular with ones on its diagonal, and U is upper triangular."""
    check_matrices("lu", A)
    LU, order = Lu.apply(A)
    return return_types.linalg_lu(_permutation(order, A), *_triangles(LU))


@op
def lu_factor(A: Tensor) -> return_types.linalg_lu_factor:
    """L and U in one matrix, and LAPACK's pivots: the row, counted from 1, that each in turn was swapped with."""
    check_matrices("lu_factor", A)
    LU, order = Lu.apply(A)
    rows, swaps = ops.arange(A.size(-1), device=A.device).expand(order.shape), [order[..., :0]]
    for row in range(A.size(-1)):
        swaps.append((rows == order[..., row : row + 1]).byte().argmax(-1, True))
        rows = _swapped(rows, row, swaps[-1])
    return return_types.linalg_lu_factor(LU, ops.cat(swaps, -1).int() + 1)


@op
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor) -> return_types.linalg_lu:
    """The results of `lu`, from those of `lu_factor`."""
    check_matrices("lu_unpack", LU_data)
    order = ops.arange(LU_data.size(-1), device=LU_data.device).expand(LU_pivots.shape)
    for row in range(LU_data.size(-1)):
        order = _swapped(order, row, LU_pivots[..., row : row + 1].long() - 1)
    return return_types.linalg_lu(_permutation(order, LU_data), *_triangles(LU_data))


@op
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor) -> Tensor:
    """The X with A X = B, from `lu_factor(A)`."""
    P, L, U = lu_unpack(LU, pivots)
    return solve_triangular(U, solve_triangular(L, P.mT @ B, upper=False), upper=True)
