"""Singular values, eigenvalues and QR. Their rules are in closed form, and written in ops."""

from __future__ import annotations

from typing import Any

from minigrad import _C, return_types
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.linalg.spectra import eigh_of, svd_of
from minigrad.ops.arguments import may_be_differentiated, op
from minigrad.ops.solving import check_matrices, solve_triangular


class MatrixFunction(Function):
    """A Function of one batch of matrices, `A`, and of options. It saves A and then its results."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(inputs[0], *output if isinstance(output, tuple) else [output])
        ctx.set_materialize_grads(False)

    @classmethod
    def call(cls, A: Tensor, *options: Any) -> Any:
        """`apply`, or only `forward` if that will do, since for a small matrix the rest takes longer."""
        return (cls.apply if may_be_differentiated(A) else cls.forward)(A, *options)

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple[Any, ...], A: Tensor, *options: Any) -> Any:
        """The mapped dimension is one more of the batch."""
        return cls.apply(A.movedim(in_dims[0], 0), *options), 0


def _skew(X: Tensor) -> Tensor:
    return X - X.mT


def _over_gaps(X: Tensor, values: Tensor) -> Tensor:
    """X[i, j] / (values[j] - values[i]) off the diagonal. Vectors that have no gradient may share a value."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    return X / gaps.masked_fill((gaps == 0) & (X == 0), 1)


class Svd(MatrixFunction):
    formula = "dA = U (diag(gS) + (skew(U^T gU) S + S skew(V^T gV)) / (S_j^2 - S_i^2)) V^T + the g outside their spans"

    @staticmethod
    def forward(A: Tensor, full_matrices: bool, name: str) -> Any:
        return svd_of(name, A, full_matrices)

    @staticmethod
    def backward(ctx: Any, gU: Any, gS: Any, gVh: Any) -> Any:
        _, U, S, Vh = ctx.saved_tensors
        k = S.size(-1)
        U, Vh, row, column = U[..., :k], Vh[..., :k, :], S.unsqueeze(-2), S.unsqueeze(-1)
        if gU is None and gVh is None:  # which is finite even where values repeat
            return None if gS is None else (U * gS.unsqueeze(-2)) @ Vh, None, None
        gU, gVh = None if gU is None else gU[..., :k], None if gVh is None else gVh[..., :k, :]
        of_U, of_V = None if gU is None else U.mT @ gU, None if gVh is None else Vh @ gVh.mT
        skews: Any = (0 if of_U is None else _skew(of_U) * row) + (0 if of_V is None else column * _skew(of_V))
        core = _over_gaps(skews, S.square())
        left = U @ (core if gS is None else core + gS.diag_embed())
        if of_U is not None and U.size(-2) > k:
            left = left + (gU - U @ of_U) / row
        gradient = left @ Vh
        if of_V is not None and Vh.size(-1) > k:
            gradient = gradient + (U / row) @ (gVh - of_V.mT @ Vh)
        return gradient, None, None


class SingularValues(MatrixFunction):
    formula = "dA = U diag(g) V^T"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return svd_of("svdvals", A, has_vectors=False)[0]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        U, _, Vh = Svd.apply(ctx.saved_tensors[0], False, "svdvals")
        return (U * g.unsqueeze(-2)) @ Vh


class Eigh(MatrixFunction):
    formula = "dA = V (diag(gL) + skew(V^T gV) / 2 (L_j - L_i)) V^T, for g = (gL, gV)"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return eigh_of("eigh", A.lerp(A.mT, 0.5))

    @staticmethod
    def backward(ctx: Any, gL: Any, gV: Any) -> Any:
        _, L, V = ctx.saved_tensors
        if gV is None:
            return None if gL is None else (V * gL.unsqueeze(-2)) @ V.mT
        core = _over_gaps(_skew(V.mT @ gV) / 2, L)
        return V @ (core if gL is None else core + gL.diag_embed()) @ V.mT


class Eigenvalues(MatrixFunction):
    formula = "dA = V diag(g) V^T"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return eigh_of("eigvalsh", A.lerp(A.mT, 0.5))[0]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        _, V = Eigh.apply(ctx.saved_tensors[0])
        return (V * g.unsqueeze(-2)) @ V.mT


class Qr(MatrixFunction):
    formula = "dA = (gQ + Q S) R^-T, where S is the upper triangle of gR R^T - Q^T gQ, mirrored, and g = (gQ, gR)"

    @staticmethod
    def forward(A: Tensor, mode: Any) -> Any:
        return tuple(_C.householder_qr(A, mode == "complete"))

    @staticmethod
    def backward(ctx: Any, gQ: Any, gR: Any) -> Any:
        A, Q, R = ctx.saved_tensors
        rows, columns = A.shape[-2:]
        if Q.size(-1) > columns:
            raise RuntimeError("qr: mode='complete' has no derivative for a tall matrix, as Q's last columns are free")
        gQ, gR = _C.zeros_like(Q) if gQ is None else gQ, _C.zeros_like(R) if gR is None else gR
        mixed = gR @ R.mT - Q.mT @ gQ
        if rows >= columns:
            return solve_triangular(R.mT, gQ + Q @ (mixed.triu() + mixed.triu(1).mT), upper=False, left=False), None
        square = solve_triangular(R[..., :rows].mT, Q @ _skew(-mixed).tril(), upper=False, left=False)
        return _C.cat([square, _C.zeros_like(A[..., rows:])], -1) + Q @ gR, None


@op
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None) -> return_types.linalg_svd:
    """A = U diag(S) Vh, with falling S. U and Vh are orthonormal, and square if `full_matrices`."""
    check_matrices("svd", A, square=False)
    return return_types.linalg_svd(Svd.call(A, full_matrices, "svd"))


@op
def svdvals(A: Tensor, *, driver: None = None) -> Tensor:
    """The S of `svd`."""
    check_matrices("svdvals", A, square=False)
    values: Tensor = Svd.apply(A, False, "svdvals")[1] if A.requires_grad else SingularValues.call(A)
    return values


def _as_lower(name: str, A: Tensor, triangle: str) -> Tensor:
    check_matrices(name, A)
    if triangle.upper() not in ("L", "U"):
        raise RuntimeError(f"{name}: UPLO must be 'L' or 'U', but got {triangle!r}")
    return A if triangle.upper() == "L" else A.mT


def mirrored(name: str, A: Tensor, triangle: str = "L") -> Tensor:
    """The symmetric matrix that one triangle stands for. As in PyTorch, both triangles of A get their gradient."""
    values = _as_lower(name, A.detach(), triangle)
    return values.tril() + values.tril(-1).mT + (A - A.detach()).nan_to_num()


@op
def eigh(A: Tensor, UPLO: str = "L") -> return_types.linalg_eigh:
    """The rising eigenvalues and the eigenvectors of a symmetric matrix, of which one triangle is read."""
    if not may_be_differentiated(A):
        return return_types.linalg_eigh(eigh_of("eigh", _as_lower("eigh", A, UPLO)))
    return return_types.linalg_eigh(Eigh.apply(mirrored("eigh", A, UPLO)))


@op
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    if not may_be_differentiated(A):
        return eigh_of("eigvalsh", _as_lower("eigvalsh", A, UPLO))[0]
    A = mirrored("eigvalsh", A, UPLO)
    values: Tensor = Eigh.apply(A)[0] if A.requires_grad else Eigenvalues.apply(A)
    return values


@op
def qr(A: Tensor, mode: str = "reduced") -> return_types.linalg_qr:
    """A = Q R, where Q has orthonormal columns and R is upper triangular. Q is square if "complete", empty if "r"."""
    check_matrices("qr", A, square=False)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', but got {mode!r}")
    Q, R = Qr.call(A, "reduced" if mode == "r" else mode)
    return return_types.linalg_qr(A.new_empty(0) if mode == "r" else Q, R)
