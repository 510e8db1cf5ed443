"""Linear systems, determinants and Cholesky's factor, for matrices or batches of them.

The kernels and the closed-form rules are in cpp/ops/factorizations.cpp. Here are the checks and the broadcasting.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from minigrad import _C, return_types
from minigrad._deferred import check_values
from minigrad._tensor import Tensor
from minigrad.ops.arguments import method, op
from minigrad.ops.creation import eye
from minigrad.ops.shapes import broadcast_shapes

__all__ = ["cholesky_inverse", "cholesky_solve", "inverse", "logdet", "slogdet"]


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive definite, or cannot be decomposed."""


def check_matrices(name: str, A: Tensor, square: bool = True) -> None:
    """Raises unless the last two dimensions hold matrices of float32 or float64."""
    if A.dtype.name not in ("float32", "float64"):
        raise RuntimeError(f"{name}: expected a floating-point tensor of float32 or float64, but got {A.dtype}")
    if A.ndim < 2 or (square and A.size(-2) != A.size(-1)):
        raise RuntimeError(f"{name}: expected {'square ' * square}matrices, but got shape {list(A.shape)}")


def identity_like(A: Tensor) -> Tensor:
    """One identity matrix, expanded to the shape of A."""
    return eye(A.size(-1), dtype=A.dtype, device=A.device).expand(A.shape)


def _factored(
    name: str, factor: Callable[[Tensor, bool], Sequence[Tensor]], A: Tensor, checks: bool
) -> Sequence[Tensor]:
    check_matrices(name, A)

    def checked(A: Tensor) -> Sequence[Tensor]:
        try:
            return factor(A, checks)
        except ValueError as error:
            raise LinAlgError(f"{name}: {error}") from None

    if not (checks and _C.is_recording()):
        return checked(A)
    results = factor(A, False)  # A replay looks at `info`, and factors again only to say what went wrong.
    check_values(lambda failed, A: failed.any() and checked(A), results[-1].any(), A.detach())
    return results


def _broadcast_solve(name: str, A: Tensor, B: Tensor, solver: Callable[[Tensor], Tensor]) -> Tensor:
    """`solver(B)` for a solver that needs the batch of A. Systems that share a matrix become columns of one."""
    if B.ndim < 2 or B.size(-2) != A.size(-1) or A.dtype != B.dtype:
        raise RuntimeError(f"{name}: cannot solve {A.dtype} {list(A.shape)} for {B.dtype} {list(B.shape)}")
    if A.shape[:-2] == B.shape[:-2]:
        return solver(B)
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    own = (1,) * (len(batch) + 2 - A.ndim) + A.shape[:-2]
    shared = [dim for dim, size in enumerate(batch) if size != own[dim]]
    last = list(range(-len(shared), 0))
    wide = B.expand(*batch, -1, -1).movedim(shared, last)
    columns = math.prod(wide.shape[-len(shared) - 1 :])
    return solver(wide.reshape(*A.shape[:-1], columns)).reshape(wide.shape).movedim(last, shared).contiguous()


@op
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A X = B, where B holds matrices or vectors; or without `left`, with X A = B."""
    lu, order, _, _ = _factored("solve", _C.lu_factor, A.detach(), checks=True)
    are_vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    if are_vectors and not left:
        raise RuntimeError(f"solve: with left=False, B must hold matrices, but its shape is {list(B.shape)}")
    columns = B.unsqueeze(-1) if are_vectors else B if left else B.mT
    X = _broadcast_solve("solve", A, columns, lambda B: _C.lu_solve(A, B, lu, order, not left))
    return X.squeeze(-1) if are_vectors else X if left else X.mT


@op
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve`, where only one triangle of A counts. With `unitriangular`, its diagonal is taken to be 1."""
    check_matrices("solve_triangular", A)
    if not left:
        return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT
    return _broadcast_solve("solve_triangular", A, B, lambda B: _C.solve_triangular(A, B, upper, unitriangular))


@op
def inv_ex(A: Tensor, *, check_errors: bool = False) -> return_types.linalg_inv_ex:
    """The inverse of each matrix, and 0 where it has one. Otherwise `info` counts to the first pivot that is zero."""
    lu, order, _, info = _factored("inverse", _C.lu_factor, A.detach(), check_errors)
    return return_types.linalg_inv_ex(_C.lu_solve(A, identity_like(A), lu, order, False), info)


@method
def inverse(input: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return inv_ex(input, check_errors=True).inverse


@method
def slogdet(input: Tensor) -> return_types.slogdet:
    """The determinant's sign and the logarithm of its size, which does not overflow."""
    lu, order, sign, _ = _factored("slogdet", _C.lu_factor, input.detach(), checks=False)
    return return_types.slogdet(sign, _C.lu_det(input, lu, order, sign, True))


@method
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant; NaN where that is negative."""
    sign, size = slogdet(input)
    return size.masked_fill(sign < 0, math.nan)


@op
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> return_types.linalg_cholesky_ex:
    """`cholesky`, and 0 where it exists. Otherwise `info` is the size of the first leading block that has none."""
    factor, info = _factored("cholesky", _C.cholesky_upper, A if upper or A.ndim < 2 else A.mT, check_errors)
    return return_types.linalg_cholesky_ex(factor if upper else factor.mT, info)


@op
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L Lᵀ = A, for a symmetric and positive definite A; or with `upper`, Lᵀ."""
    return cholesky_ex(A, upper=upper, check_errors=True).L


@method
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with A X = input, where `input2` is the Cholesky factor of A."""
    check_matrices("cholesky_solve", input2)
    L = input2.mT if upper else input2
    return _broadcast_solve("cholesky_solve", L, input, lambda B: _C.solve_by_cholesky(L, B))


@method
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is given."""
    check_matrices("cholesky_inverse", input)
    return _C.invert_by_cholesky(input.mT if upper else input)
