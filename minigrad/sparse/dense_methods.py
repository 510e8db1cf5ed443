"""The methods that lead from ordinary tensors to sparse ones."""

from __future__ import annotations

from typing import Any

from minigrad import _types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, method, op
from minigrad.sparse.compressed import in_layout, sparse_csc, sparse_csr
from minigrad.sparse.tensor import SparseTensor, handles


@op
def to_sparse(input: Tensor, sparse_dim: int | None = None) -> Tensor:
    """The elements that are not zero; or the slices after the first `sparse_dim` dimensions that hold one."""
    count = input.ndim if sparse_dim is None else sparse_dim
    if not isinstance(count, int) or not min(input.ndim, 1) <= count <= input.ndim:
        raise RuntimeError(f"to_sparse: sparse_dim must be between 1 and {input.ndim}, but got {sparse_dim}")
    is_kept = input != 0 if count == input.ndim else input.flatten(count).any(-1)
    return SparseTensor(is_kept.nonzero().t().contiguous(), input[is_kept.bool()], input.shape, True)


def to_layout(input: Tensor, sparse_dim: int | None = None, *, layout: str = "sparse_coo") -> Tensor:
    """The elements that are not zero, as a sparse tensor. Each value is a slice after `sparse_dim` dimensions."""
    is_ready = input.is_sparse and sparse_dim in (None, input.sparse_dim())
    return in_layout(input if is_ready else to_sparse(input, sparse_dim), layout)


def to_sparse_csr(input: Tensor) -> Tensor:
    """A matrix as a sparse one, with its entries grouped by row."""
    return to_layout(input, layout=sparse_csr)


def to_sparse_csc(input: Tensor) -> Tensor:
    """A matrix as a sparse one, with its entries grouped by column."""
    return to_layout(input, layout=sparse_csc)


@method
def to_dense(input: Tensor, dtype: _types.dtype | None = None, *, masked_grad: bool | None = None) -> Tensor:
    """An ordinary tensor with the same elements; itself if it already is one."""
    return input.to(dtype)


@handles("sparse_mask")
def masked(input: Tensor, mask: SparseTensor) -> SparseTensor:
    if input.shape != mask.shape:
        raise RuntimeError(f"sparse_mask: shapes {list(input.shape)} and {list(mask.shape)} differ")
    return mask.with_entries(input[tuple(mask.coordinates)])


@method
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor of the elements at the entries of `mask`."""
    raise RuntimeError("sparse_mask: the mask must be a sparse tensor")


def sparse_only(input: Tensor) -> Any:
    """Only a sparse tensor has entries."""
    raise RuntimeError("expected a sparse tensor, but got a strided one; call to_sparse() first")


def sparse_dim(input: Tensor) -> int:
    """How many dimensions coordinates name: in an ordinary tensor, none."""
    return 0


def dense_dim(input: Tensor) -> int:
    """How many dimensions are stored whole: in an ordinary tensor, all."""
    return input.ndim


def compressed_only(input: Tensor) -> Any:
    """Only a matrix in the CSR or the CSC layout has these indices."""
    raise RuntimeError(f"expected a compressed matrix, but its layout is {input.layout}; call to_sparse_csr() first")


add_methods(to_sparse=to_layout, to_sparse_coo=to_layout, to_sparse_csr=to_sparse_csr, to_sparse_csc=to_sparse_csc)
add_methods(**dict.fromkeys(["crow_indices", "col_indices", "ccol_indices", "row_indices"], compressed_only))
add_methods(sparse_dim=sparse_dim, dense_dim=dense_dim)
add_methods(coalesce=sparse_only, is_coalesced=sparse_only, indices=sparse_only)
add_methods(values=sparse_only, _indices=sparse_only, _values=sparse_only, _nnz=sparse_only)
