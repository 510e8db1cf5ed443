"""The rank, the pseudo-inverse and least squares, all from the singular values that pass a tolerance."""

from __future__ import annotations

from functools import partial
from typing import Any

from minigrad import _C, return_types
from minigrad._limits import finfo
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.linalg.branching import branching
from minigrad.linalg.decompositions import Svd, eigvalsh, mirrored, qr, svdvals
from minigrad.ops.arguments import is_tensor, op
from minigrad.ops.solving import check_matrices, identity_like, solve_triangular

Tolerance = Tensor | float | None


def _counts(A: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which singular values are above `atol`, and above `rtol` of the largest."""
    if not values.numel():
        return values.bool()
    floor, fraction = (x.detach().unsqueeze(-1) if is_tensor(x) else x for x in (0.0 if atol is None else atol, rtol))
    if fraction is None:
        fraction = finfo(A.dtype).eps * max(A.shape[-2:]) * (floor <= 0)  # type: ignore[operator]
    return (values > floor) & (values > values.amax(-1, True) * fraction)


class PseudoInverse(Function):
    """P, the singular values and the rank. The rule of the SVD would be infinite where singular values repeat."""

    formula = "dA = -P^T g P^T + (I - A P) g^T P P^T + P^T P g^T (I - P A)"
    generate_vmap_rule = True

    @staticmethod
    def forward(A: Tensor, atol: Tolerance, rtol: Tolerance) -> Any:
        U, S, Vh = Svd.call(A.detach(), False, "pinv")
        counts = _counts(A, S, atol, rtol)
        return (Vh.mT * _C.where(counts, S.reciprocal(), 0).unsqueeze(-2)) @ U.mT, S, counts.sum(-1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(inputs[0], output[0])
        ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, g: Tensor, *_: Any) -> Any:
        A, P = ctx.saved_tensors
        is_wide = A.size(-2) < A.size(-1)
        if is_wide:  # so that each square product below is of the smaller size
            A, P, g = A.mT, P.mT, g.mT
        M = P @ g.mT
        gradient = (g.mT - A @ M) @ (P @ P.mT) + P.mT @ (M - M @ (P @ A) - M.mT)
        return gradient.mT if is_wide else gradient, None, None


@op
def pinv(
    A: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """Moore and Penrose's inverse. Singular values up to `atol`, or up to `rtol` of the largest, count as zero."""
    check_matrices("pinv", A, square=hermitian)
    A = mirrored("pinv", A) if hermitian else A
    inverse: Tensor = PseudoInverse.apply(A, atol, rtol if rcond is None else rcond)[0]
    return inverse


@op
def matrix_rank(
    A: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """How many singular values are above `atol`, and above `rtol` of the largest."""
    check_matrices("matrix_rank", A, square=hermitian)
    values = eigvalsh(A.detach()).abs() if hermitian else svdvals(A.detach())
    return (_counts(A, values, atol, rtol) if tol is None else _counts(A, values, tol, 0.0)).sum(-1)


def _solution_and_rank(rtol: float | None, A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    """By QR, which is quicker, if every column surely counts: Frobenius norms bound the ratio of singular values."""
    if 0 < A.size(-1) <= A.size(-2):
        Q, R = qr(A)
        inverse = solve_triangular(R.detach(), identity_like(R), upper=True)
        bound = R.detach().norm(dim=(-2, -1)) * inverse.norm(dim=(-2, -1))
        is_sure = bound * (finfo(A.dtype).eps * A.size(-2) if rtol is None else rtol) < 1
        if _C.all_samples(is_sure).all():
            return solve_triangular(R, Q.mT @ B, upper=True), is_sure * A.size(-1)
    inverse, _, rank = PseudoInverse.apply(A, None, rtol)
    return inverse @ B, rank


@op
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> return_types.linalg_lstsq:
    """The shortest X that minimises |A X - B|. The driver chooses only which of the other results are given."""
    check_matrices("lstsq", A, square=False)
    driver = driver or ("gels" if A.is_cuda else "gelsy")
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"lstsq: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', but got {driver!r}")
    are_vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    columns = B.unsqueeze(-1) if are_vectors else B
    if columns.ndim != A.ndim or columns.size(-2) != A.size(-2):
        raise RuntimeError(f"lstsq: cannot solve shape {list(A.shape)} for shape {list(B.shape)}")
    nothing, tolerance = A.new_empty(0), 0.0 if driver == "gels" else rcond
    if driver in ("gels", "gelsy"):
        values, (X, rank) = nothing, branching("lstsq", partial(_solution_and_rank, tolerance), A, columns)
    else:
        inverse, values, rank = PseudoInverse.apply(A, None, tolerance)
        X = inverse @ columns
    has_residuals = (
        A.size(-2) > A.size(-1) and driver != "gelsy" and (driver == "gels" or _C.all_samples(rank == A.size(-1)).all())
    )
    return return_types.linalg_lstsq(
        X.squeeze(-1) if are_vectors else X,
        (A @ X - columns).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank.expand(X.shape[:-2]),
        values.expand(*X.shape[:-2], -1) if driver in ("gelsd", "gelss") else nothing,
    )
