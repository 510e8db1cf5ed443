"""Matrix products with a sparse factor. Gradients reach its entries alone."""

from __future__ import annotations

from typing import Any

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.amp.autocast_mode import as_factors
from minigrad.sparse.arithmetic import matches
from minigrad.sparse.compressed import in_layout
from minigrad.sparse.tensor import SparseTensor, handles


def mm(sparse: Tensor, dense: Tensor) -> Tensor:
    """The product of two matrices, either of which may be sparse. It is sparse if both are."""
    a, b = as_factors(sparse, dense)
    if a.ndim != 2 or b.ndim != 2 or a.size(1) != b.size(0) or a.dtype != b.dtype:
        raise RuntimeError(f"mm: {a.dtype} {list(a.shape)} and {b.dtype} {list(b.shape)} cannot be multiplied")
    if not isinstance(a, SparseTensor):
        return mm(b.t(), a.t()).t().contiguous() if b.is_sparse else a.mm(b)
    if any(isinstance(x, SparseTensor) and x.dense_dim() for x in (a, b)):
        raise RuntimeError("mm: both dimensions of a sparse factor must be sparse")
    rows, columns = a.coordinates
    if isinstance(b, SparseTensor):
        right, left = matches(b.coordinates[0], columns)
        coordinates = ops.stack([rows[left], b.coordinates[1][right]])
        product = SparseTensor(coordinates, a.entries[left] * b.entries[right], (len(a), b.size(1)))
        return in_layout(product.coalesce(), a.layout)
    if b.dtype in (ops.float16, ops.bfloat16):  # summed in float32, so that a long row does not drift
        return times_dense(rows, columns, a.entries.float(), b.float(), len(a)).to(b.dtype)
    return times_dense(rows, columns, a.entries, b, len(a))


def times_dense(rows: Tensor, columns: Tensor, entries: Tensor, b: Tensor, height: int) -> Tensor:
    """The matrix of `height` rows with these entries, times `b`."""
    if b.is_cpu and b.dtype in (ops.float32, ops.float64):
        return _C.sparse_mm(rows, columns, entries, b, height)
    return b.new_zeros(height, b.size(1)).index_add_(0, rows, entries.unsqueeze(1) * b[columns])


@handles("addmm")
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * mat + alpha * mm(mat1, mat2)."""
    product, (mat,) = mm(mat1, mat2) * alpha, as_factors(mat)
    return product.add(mat, alpha=beta) if beta else product


def sampled_addmm(input: SparseTensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2), computed only at the entries of `input`: a score for each edge."""
    if mat1.ndim != 2 or mat2.ndim != 2 or (len(mat1), mat2.size(1), len(mat2)) != (*input.shape, mat1.size(1)):
        raise RuntimeError(f"sampled_addmm: {list(mat1.shape)} @ {list(mat2.shape)} does not fit {list(input.shape)}")
    rows, columns = input.coordinates
    scores = (mat1[rows] * mat2.t()[columns]).sum(1) * alpha
    return input.with_entries(scores.add(input.entries, alpha=beta) if beta else scores)


@handles("mm", "mv", "matmul")
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`mm`, where the second factor may also be a vector, or a dense batch."""
    if _C.is_grad_enabled() and any(getattr(x, "is_variable", False) for x in (input, mat2)):
        raise NotImplementedError("mm: the gradient of a sparse leaf would be dense; use sparse.mm for its entries'")
    if mat2.ndim == 2:
        return mm(input, mat2)
    rows = mat2.movedim(-2, 0) if mat2.ndim > 2 else mat2
    product = mm(input, rows.unsqueeze(-1).flatten(1)).view(len(input), *rows.shape[1:])
    return product.movedim(0, -2).contiguous() if mat2.ndim > 2 else product


@handles("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = spmm(input, weight.t())
    return product if bias is None else product + bias


@handles("bmm")
def _bmm(input: Any, mat2: Tensor) -> Any:
    """One product with the matrices along a diagonal."""
    if mat2.is_sparse or input.sparse_dim() != 3 or mat2.ndim != 3 or input.shape[::2] != mat2.shape[:2]:
        return NotImplemented
    (count, height, width), (items, rows, columns) = input.shape, input.coordinates
    coordinates = ops.stack([items * height + rows, items * width + columns])
    blocks = SparseTensor(coordinates, input.entries, (count * height, count * width))
    return spmm(blocks, mat2.flatten(0, 1)).view(count, height, mat2.size(2))
