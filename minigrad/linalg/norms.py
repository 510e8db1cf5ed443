"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math

from minigrad import _types
from minigrad._tensor import Tensor
from minigrad.linalg.decompositions import svdvals
from minigrad.ops.arguments import Dims, as_tuple, op, wrap_dims
from minigrad.ops.solving import check_matrices, inv_ex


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
    """The Frobenius norm; the sum ("nuc") or an extreme (±2) of the singular values; or an extreme sum of magnitudes
    over the columns (±1) or the rows (±inf).
    """
    if A.ndim < 2 or dim is None or len(as_tuple(dim)) != 2:
        raise RuntimeError(f"matrix_norm: expected two dimensions of a matrix, but got {dim} of {list(A.shape)}")
    dims = wrap_dims("matrix_norm", dim, A.ndim)
    if ord in ("fro", "nuc"):
        return A.norm(ord, dims, keepdim, dtype)
    if ord in (2, -2):
        terms = svdvals(A.to(dtype).movedim(dims, (-2, -1))).unsqueeze(-1).movedim((-2, -1), dims)
    elif not isinstance(ord, str) and abs(ord) in (1, math.inf):
        terms = A.norm(1, dims[0] if abs(ord) == 1 else dims[1], True, dtype)
    else:
        raise RuntimeError(f"matrix_norm: ord must be 'fro', 'nuc', ±1, ±2 or ±inf, but got {ord!r}")
    if isinstance(ord, str) or (ord > 0 and not terms.numel()):
        return terms.sum(dims, keepdim)
    return terms.amax(dims, keepdim) if ord > 0 else terms.amin(dims, keepdim)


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


@op
def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """The norm of each matrix times that of its inverse; by default, the ratio of its extreme singular values."""
    is_spectral = p in (None, 2, -2)
    check_matrices("cond", A, square=not is_spectral)
    if not A.numel():
        return A.new_zeros(A.shape[:-2])
    if p is None or is_spectral:
        values = svdvals(A)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(A)
    is_singular = info > 0
    product = matrix_norm(A, p) * matrix_norm(inverse.masked_fill(is_singular[..., None, None], 0), p)
    return product.masked_fill(is_singular | product.isnan(), math.inf)
