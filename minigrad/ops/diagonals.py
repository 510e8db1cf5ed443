"""Ops on the diagonals and triangles of matrices."""

from __future__ import annotations

from minigrad import _C, _types
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import add_methods, in_place, method, op
from minigrad.ops.creation import arange
from minigrad.ops.shapes import atleast_2d, stretches

__all__ = ["block_diag", "diag", "diag_embed", "diagflat", "trace", "tril_indices", "triu_indices"]


@method
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, each with one vector of `input` on a diagonal."""
    size = input.size(-1) + abs(offset)
    result = input.new_zeros(*input.shape[:-1], size, size)
    result.diagonal(offset, -2, -1).copy_(input)
    return result if (dim1, dim2) == (-2, -1) else result.movedim((-2, -1), (dim1, dim2))


@method
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, but got shape {list(input.shape)}")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@op
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal, and zeros elsewhere. A vector counts as a row."""
    blocks = [x if x.ndim == 2 else atleast_2d(x) for x in tensors]
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError(f"block_diag: expected matrices, but got shapes {[list(x.shape) for x in tensors]}")
    bands, left, width = [], 0, sum(block.size(1) for block in blocks)
    for block in blocks:
        right = width - left - block.size(1)
        bands.append(_C.constant_pad(block, (0, left), (0, right), 0))
        left += block.size(1)
    return _C.cat(bands, 0)


@method
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got shape {list(input.shape)}")
    return input.diagonal().sum()


@method
def fill_diagonal_(input: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Sets a matrix's main diagonal. With `wrap`, it starts again below each square of a tall matrix."""
    if input.ndim != 2:
        raise RuntimeError(f"fill_diagonal_: expected a matrix, but got shape {list(input.shape)}")
    for top in range(0, len(input) if wrap else 1, input.size(1) + 1):
        input.diagonal(-top).fill_(fill_value)
    return input


def _triangle(height: int, width: int, offset: int, is_upper: bool, device: DeviceLike) -> Tensor:
    """Made row by row, so that a thin triangle of a huge matrix takes little memory."""
    rows = arange(height, device=device)
    starts = (rows + offset).clamp(0, width) if is_upper else _C.zeros_like(rows)
    counts = (width if is_upper else (rows + offset + 1).clamp(0, width)) - starts
    return _C.stack(stretches(starts, counts))


@op
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: _types.dtype | None = None, device: DeviceLike = None
) -> Tensor:
    """The rows, and below them the columns, of the elements that `tril` keeps."""
    return _triangle(row, col, offset, False, device).to(dtype)


@op
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: _types.dtype | None = None, device: DeviceLike = None
) -> Tensor:
    """The rows, and below them the columns, of the elements that `triu` keeps."""
    return _triangle(row, col, offset, True, device).to(dtype)


@method
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all of the elements on one diagonal."""
    return diag_embed(input.flatten(), offset)


add_methods(tril_=in_place(_C.tril), triu_=in_place(_C.triu))
