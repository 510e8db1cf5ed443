"""Decompositions that PyTorch offers outside `linalg`: its older spellings, and those of low rank."""

from __future__ import annotations

from minigrad import _C, return_types
from minigrad._tensor import Tensor
from minigrad.linalg import decompositions, lu_factors
from minigrad.linalg.determinant import det
from minigrad.linalg.least_squares import pinv
from minigrad.linalg.lu_factors import lu_unpack
from minigrad.linalg.powers import matrix_exp, matrix_power
from minigrad.ops import solving
from minigrad.ops.arguments import method, op

__all__ = [
    "cholesky", "det", "lu", "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "pca_lowrank", "pinverse", "qr",
    "svd", "svd_lowrank", "triangular_solve",
]  # fmt: skip


@method
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> return_types.svd:
    """`linalg.svd`, but with V rather than Vh, and reduced by default. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        U, S, Vh = decompositions.svd(input, not some)
        return return_types.svd(U, S, Vh.mT)
    S = decompositions.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return return_types.svd(U, S, V)


@method
def qr(input: Tensor, some: bool = True) -> return_types.linalg_qr:
    """`linalg.qr`, reduced or complete."""
    return decompositions.qr(input, "reduced" if some else "complete")


@method
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`."""
    return solving.cholesky(input, upper=upper)


@method
def lu(input: Tensor) -> return_types.linalg_lu_factor:
    """`linalg.lu_factor`."""
    return lu_factors.lu_factor(input)


@method
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right side first."""
    return lu_factors.lu_solve(LU_data, LU_pivots, input)


@method
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> return_types.triangular_solve:
    """`linalg.solve_triangular`, with the right side first."""
    X = solving.solve_triangular(A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular)
    return return_types.triangular_solve(X, A.expand(*X.shape[:-2], -1, -1).clone())


@method
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`, with another default tolerance."""
    return pinv(input, rcond)


@op
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """An estimate of the first q triples of `svd(A - M)`, within a random subspace that `niter` products refine."""
    solving.check_matrices("svd_lowrank", A, square=False)
    A = A if M is None else A - M
    if A.size(-2) < A.size(-1):
        V, S, U = svd_lowrank(A.mT, q, niter)
        return U, S, V
    basis = decompositions.qr(A @ _C.randn_like(A.new_empty(A.size(-1), 6 if q is None else q))).Q
    for _ in range(2 if niter is None else niter):
        basis = decompositions.qr(A @ decompositions.qr(A.mT @ basis).Q).Q
    U, S, V = svd(basis.mT @ A)
    return basis @ U, S, V


@op
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the centred rows. The columns of V are the principal directions."""
    limit = min(A.shape[-2:])
    if (q is not None and not 0 <= q <= limit) or niter < 0:
        raise ValueError(f"pca_lowrank: q must be between 0 and {limit} and niter at least 0, but got {q} and {niter}")
    return svd_lowrank(A, min(6, limit) if q is None else q, niter, A.mean(-2, True) if center else None)
