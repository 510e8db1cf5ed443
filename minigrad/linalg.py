"""Norms, linear systems and factorisations under the names of `torch.linalg`."""

from __future__ import annotations

import math

from minigrad import _types
from minigrad._eigen import eig as eig
from minigrad._eigen import eigvals as eigvals
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, as_tuple, op, wrap_dims
from minigrad.ops.solving import LinAlgError, cholesky, det, qr, slogdet, solve, solve_triangular
from minigrad.ops.solving import inverse as inv

__all__ = [
    "LinAlgError", "cholesky", "det", "inv", "matrix_norm", "norm", "qr", "slogdet", "solve", "solve_triangular",
    "vector_norm",
]  # fmt: skip
__getattr__ = missing_name(__name__)


@op
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None
) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord)."""
    return x.norm(ord, dim, keepdim, dtype)


@op
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The Frobenius norm, or the extreme sum of magnitudes over columns (ord=1, -1) or rows (ord=inf, -inf)."""
    if A.ndim < 2 or dim is None or len(as_tuple(dim)) != 2:
        raise RuntimeError(f"matrix_norm: expected two dimensions of a matrix, but got {dim} of {list(A.shape)}")
    dims = wrap_dims("matrix_norm", dim, A.ndim)
    if ord == "fro":
        return A.norm(2, dims, keepdim, dtype)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise NotImplementedError(f"matrix_norm: minigrad supports 'fro', ±1 and ±inf, but got ord={ord!r}")
    sums = A.norm(1, dims[0] if abs(ord) == 1 else dims[1], True, dtype)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)


@op
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two. Without `ord`, the Euclidean length."""
    dims = tuple(range(A.ndim)) if dim is None else as_tuple(dim)
    if ord is None or (len(dims) == 1 and not isinstance(ord, str)):
        return A.norm(ord, dims, keepdim, dtype)
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype)
