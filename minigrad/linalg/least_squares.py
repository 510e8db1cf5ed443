"""The rank, the pseudo-inverse and least squares, all from the singular values that pass a tolerance."""

from __future__ import annotations

from typing import Any

from minigrad import _C, return_types
from minigrad._limits import finfo
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.linalg.decompositions import eigvalsh, svd, svdvals
from minigrad.ops.arguments import is_tensor, op
from minigrad.ops.solving import check_matrices

Tolerance = Tensor | float | None


def _counts(A: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which singular values are above `atol`, and above `rtol` of the largest."""
    if not values.numel():
        return values.bool()
    floor, fraction = (x.detach().unsqueeze(-1) if is_tensor(x) else x for x in (0.0 if atol is None else atol, rtol))
    if fraction is None:
        fraction = finfo(A.dtype).eps * max(A.shape[-2:]) * (floor <= 0)  # type: ignore[operator]
    return (values > floor) & (values > values.amax(-1, True) * fraction)


def _mirrored(A: Tensor) -> Tensor:
    return A.tril() + A.tril(-1).mT


class PseudoInverse(Function):
    """Gives the pseudo-inverse P its derivative. That of the SVD would be infinite where singular values repeat."""

    formula = "dA = -P^T g P^T + (I - A P) g^T P P^T + P^T P g^T (I - P A)"
    generate_vmap_rule = True

    @staticmethod
    def forward(A: Tensor, U: Tensor, weights: Tensor, Vh: Tensor) -> Any:
        return (Vh.mT * weights.unsqueeze(-2)) @ U.mT

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        A, P = ctx.saved_tensors
        is_wide = A.size(-2) < A.size(-1)
        if is_wide:  # so that each square product below is of the smaller size
            A, P, g = A.mT, P.mT, g.mT
        first, second = g.mT @ (P @ P.mT), P.mT @ (P @ g.mT)
        gradient = first - A @ (P @ first) + second - second @ (P @ A) - P.mT @ (g @ P.mT)
        return gradient.mT if is_wide else gradient, None, None, None


def _pseudo_inverse(A: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the singular values and the rank."""
    U, S, Vh = svd(values.detach(), False)
    counts = _counts(A, S, atol, rtol)
    return PseudoInverse.apply(A, U, _C.where(counts, S.reciprocal(), 0), Vh), S, counts.sum(-1)


@op
def pinv(
    A: Tensor, rcond: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """Moore and Penrose's inverse. Singular values up to `atol`, or up to `rtol` of the largest, count as zero."""
    check_matrices("pinv", A, square=hermitian)
    return _pseudo_inverse(A, _mirrored(A.detach()) if hermitian else A, atol, rtol if rcond is None else rcond)[0]


@op
def matrix_rank(
    A: Tensor, tol: Tolerance = None, hermitian: bool = False, *, atol: Tolerance = None, rtol: Tolerance = None
) -> Tensor:
    """How many singular values are above `atol`, and above `rtol` of the largest."""
    check_matrices("matrix_rank", A, square=hermitian)
    values = eigvalsh(A.detach()).abs() if hermitian else svdvals(A.detach())
    return (_counts(A, values, atol, rtol) if tol is None else _counts(A, values, tol, 0.0)).sum(-1)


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
    inverse, values, rank = _pseudo_inverse(A, A, None, 0.0 if driver == "gels" else rcond)
    X, nothing = inverse @ columns, A.new_empty(0)
    has_residuals = A.size(-2) > A.size(-1) and driver != "gelsy" and (driver == "gels" or (rank == A.size(-1)).all())
    return return_types.linalg_lstsq(
        X.squeeze(-1) if are_vectors else X,
        (A @ X - columns).square().sum(-2) if has_residuals else nothing,
        nothing.long() if driver == "gels" else rank.expand(X.shape[:-2]),
        values.expand(*X.shape[:-2], -1) if driver in ("gelsd", "gelss") else nothing,
    )
