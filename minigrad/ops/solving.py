"""Linear systems, determinants and factorisations of small matrices, or of batches of them.

Each takes one Python step for each column, in differentiable ops, so none needs a rule of its own.
"""

from __future__ import annotations

from typing import NamedTuple

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import check_floating, method, op
from minigrad.ops.creation import arange, eye
from minigrad.ops.shapes import broadcast_shapes

__all__ = ["det", "inverse", "logdet", "slogdet"]


class LinAlgError(RuntimeError):
    """A matrix is singular, or not positive definite."""


class SignAndLog(NamedTuple):
    """What `slogdet` returns."""

    sign: Tensor
    logabsdet: Tensor


class QR(NamedTuple):
    """What `qr` returns."""

    Q: Tensor
    R: Tensor


def _check_matrices(name: str, A: Tensor, square: bool = True) -> None:
    check_floating(name, A)
    if A.ndim < 2 or 0 in A.shape[-2:] or (square and A.size(-2) != A.size(-1)):
        raise RuntimeError(f"{name}: expected {'square ' * square}matrices with elements, but got {list(A.shape)}")


def _eliminate(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss-Jordan elimination, which turns [A, B] into [I, A⁻¹ B]. Also gives the pivots and the swaps' sign."""
    rows = arange(matrix.size(-2), device=matrix.device).unsqueeze(1)
    pivots, sign = [], matrix.new_ones(matrix.shape[:-2])
    for i in range(len(rows)):
        largest = matrix.detach()[..., i:, i : i + 1].abs().argmax(-2, True) + i
        swapped = _C.where(rows == i, largest, _C.where(rows == largest, i, rows))
        matrix = matrix.gather(-2, swapped.expand(matrix.shape))
        sign = _C.where(largest[..., 0, 0] == i, sign, -sign)
        pivot = matrix[..., i : i + 1, i : i + 1].clone()  # copies, so that the tape keeps no whole matrix
        row = matrix[..., i : i + 1, :].clone() / pivot.masked_fill(pivot == 0, 1)
        matrix = _C.where(rows == i, row, matrix - matrix[..., i : i + 1].clone() * row)
        pivots.append(pivot[..., 0, 0])
    return matrix, _C.stack(pivots, -1), sign


def _solve(name: str, A: Tensor, B: Tensor) -> Tensor:
    n = A.size(-1)
    if B.ndim < 2 or B.size(-2) != n or A.dtype != B.dtype:
        raise RuntimeError(f"{name}: cannot solve {A.dtype} {list(A.shape)} for {B.dtype} {list(B.shape)}")
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    reduced, pivots, _ = _eliminate(_C.cat([A.expand(*batch, n, n), B.expand(*batch, n, -1)], -1))
    if (pivots == 0).any():
        raise LinAlgError(f"{name}: the matrix is singular")
    return reduced[..., n:].contiguous()


@op
def solve(A: Tensor, B: Tensor) -> Tensor:
    """The X with A X = B, where B holds matrices or vectors."""
    _check_matrices("solve", A)
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        return _solve("solve", A, B.unsqueeze(-1)).squeeze(-1)
    return _solve("solve", A, B)


@op
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool) -> Tensor:
    """The X with A X = B, where only the upper or the lower triangle of A counts."""
    _check_matrices("solve_triangular", A)
    return _solve("solve_triangular", A.triu() if upper else A.tril(), B)


@method
def inverse(input: Tensor) -> Tensor:
    """The inverse of each matrix."""
    _check_matrices("inverse", input)
    return _solve("inverse", input, eye(input.size(-1), dtype=input.dtype, device=input.device))


@method
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix."""
    _check_matrices("det", input)
    _, pivots, sign = _eliminate(input)
    if pivots.requires_grad and (pivots[..., :-1] == 0).any():
        raise LinAlgError("det: minigrad cannot differentiate at this singular matrix; detach() it for the value")
    return sign * pivots.prod(-1)


@method
def slogdet(input: Tensor) -> SignAndLog:
    """The determinant's sign and the logarithm of its size, which does not overflow."""
    _check_matrices("slogdet", input)
    _, pivots, sign = _eliminate(input)
    return SignAndLog(sign * pivots.detach().sign().prod(-1), pivots.abs().log().sum(-1))


@method
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN where that is negative."""
    sign, size = slogdet(input)
    return size + sign.log()


def cholesky_or_nan(A: Tensor) -> Tensor:
    """`cholesky` without checks. Each column of L accounts for one row and column of the matrix."""
    lower = A.tril() + A.tril(-1).mT
    # The values are those of the lower triangle, but both triangles share the gradient, as in PyTorch.
    change = A - A.detach()
    matrix, columns = lower.detach() + (change + change.mT) / 2, []
    for i in range(A.size(-1)):
        column = matrix[..., i].clone() / matrix[..., i, i : i + 1].sqrt()
        matrix = matrix - column.unsqueeze(-1) * column.unsqueeze(-2)
        columns.append(column)
    return _C.stack(columns, -1).tril()


@op
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L Lᵀ = A, for a symmetric and positive definite A; or with `upper`, Lᵀ."""
    _check_matrices("cholesky", A)
    lower = cholesky_or_nan(A.mT if upper else A)
    if not (lower.diagonal(0, -2, -1) > 0).all():
        raise LinAlgError("cholesky: the matrix is not positive definite")
    return lower.mT if upper else lower


@op
def qr(A: Tensor, mode: str = "reduced") -> QR:
    """A = Q R, where Q has orthonormal columns and R is upper triangular. With mode="complete", Q is square."""
    _check_matrices("qr", A, square=False)
    if mode not in ("reduced", "complete"):
        raise NotImplementedError(f"qr: minigrad has the modes 'reduced' and 'complete', but not {mode!r}")
    height, width = A.shape[-2:]
    rows = arange(height, device=A.device).unsqueeze(1)
    R, mirrors = A, []
    for i in range(min(height - 1, width)):
        # Householder's reflection, I - 2 v vᵀ, sends the column's lower part onto its first axis.
        column = R[..., i : i + 1].masked_fill(rows < i, 0)
        length = column.norm(2, -2, True)
        v = column + _C.where(rows == i, _C.where(column < 0, -length, length), 0.0)
        v = v / v.norm(2, -2, True).masked_fill(length == 0, 1)
        # LAPACK does not reflect a column that lies on the axis already. A second reflection undoes the first.
        is_done = (column[..., i + 1 :, :] == 0).all(-2, True) & (length != 0)
        for mirror in [v, (is_done & (rows == i)).to(A.dtype)] if is_done.any() else [v]:
            R = R - 2 * mirror * (mirror.mT @ R)
            mirrors.append(mirror)
    kept = height if mode == "complete" else min(height, width)
    Q = eye(height, kept, dtype=A.dtype, device=A.device).repeat(*A.shape[:-2], 1, 1)
    for mirror in reversed(mirrors):
        Q = Q - 2 * mirror * (mirror.mT @ Q)
    return QR(Q, R[..., :kept, :].triu())
