"""Eigenvalues and eigenvectors of general square matrices, A V = V diag(L). NumPy computes the values."""

from __future__ import annotations

from functools import partial
from typing import Any

from minigrad import _C, ops, return_types
from minigrad._deferred import check_values, computed_on_host
from minigrad._tensor import Tensor
from minigrad.linalg.decompositions import MatrixFunction
from minigrad.linalg.spectra import lapack
from minigrad.ops.arguments import may_be_differentiated, op
from minigrad.ops.solving import solve


def _solve(A: Tensor, B: Tensor) -> Tensor:
    """inv(A) B for complex matrices, as a real system of twice the size."""
    blocks = _C.cat([_C.cat([A.real, -A.imag], -1), _C.cat([A.imag, A.real], -1)], -2)
    return ops.complex(*solve(blocks, _C.cat([B.real, B.imag], -2)).chunk(2, -2))


def _over_gaps(X: Tensor, L: Tensor) -> Tensor:
    """X[i, j] / (L[j] - L[i]), and zeros on the diagonal."""
    is_diagonal = ops.eye(L.size(-1), dtype=ops.bool, device=L.device)
    return _C.where(is_diagonal, 0, X / _C.where(is_diagonal, 1, L.unsqueeze(-2) - L.unsqueeze(-1)))


def _overlaps(V: Tensor, X: Tensor) -> Tensor:
    """The inner product of each column of V with the same column of X, as a row."""
    return (V.conj() * X).sum(-2, keepdim=True)


def _by_lapack(name: str, A: Tensor) -> list[Tensor]:
    return [x.to(A.dtype.to_complex()) for x in lapack(name, name, A, must_be_finite=True)]


def _check_phases(turning: Tensor) -> None:
    if (turning.abs() > 1e-2).any():
        raise RuntimeError("eig: an eigenvector is defined only up to a phase, but the loss depends on that")


class Eig(MatrixFunction):
    """Both results are complex, whatever the input is."""

    formula = "dA = V^-H (diag(gL) + V^H gV / conj(L[j] - L[i])) V^H, where gV leaves each column's length alone"

    @staticmethod
    def forward(A: Tensor) -> Any:
        return tuple(computed_on_host("eig", partial(_by_lapack, "eig"), A))

    @staticmethod
    def backward(ctx: Any, gL: Tensor | None, gV: Tensor | None) -> Any:
        _, L, V = ctx.saved_tensors
        inner = _C.zeros_like(V) if gL is None else ops.diag_embed(gL)
        if gV is not None:
            along = _overlaps(V, gV)
            check_values(_check_phases, along.imag.detach())
            inner = inner + _over_gaps(V.mH @ (gV - V * along.real), L.conj())
        return _solve(V.mH, inner @ V.mH)

    @staticmethod
    def jvp(ctx: Any, dA: Tensor) -> Any:
        _, L, V = ctx.saved_tensors
        change = _solve(V, dA.to(V.dtype) @ V)
        dV = V @ _over_gaps(change, L)
        return change.diagonal(0, -2, -1), dV - V * _overlaps(V, dV).real


def _check_square(A: Tensor) -> None:
    if A.ndim < 2 or A.size(-1) != A.size(-2) or A.dtype.to_real().name not in ("float32", "float64"):
        raise RuntimeError(f"eig: expected square matrices of 32- or 64-bit floats, but got {A.dtype} {list(A.shape)}")


@op
def eig(A: Tensor) -> return_types.linalg_eig:
    """The complex eigenvalues, in no particular order, and an eigenvector of length 1 for each, as columns."""
    _check_square(A)
    return return_types.linalg_eig(*Eig.call(A))


@op
def eigvals(A: Tensor) -> Tensor:
    """The complex eigenvalues, in no particular order."""
    if may_be_differentiated(A):
        return eig(A).eigenvalues
    _check_square(A)
    return computed_on_host("eigvals", partial(_by_lapack, "eigvals"), A)[0]
