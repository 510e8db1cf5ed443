"""Ops that sort and find elements."""

from __future__ import annotations

from typing import Any, Literal, overload

from minigrad import _C, return_types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import method, op
from minigrad.ops.creation import arange, as_tensor
from minigrad.ops.pieces import reduce_in_pieces
from minigrad.return_types import ValuesAndIndices

__all__ = [
    "argwhere", "bucketize", "isin", "msort", "nonzero", "searchsorted", "sort", "topk", "unique", "unique_consecutive",
]  # fmt: skip


@method
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> ValuesAndIndices:
    """The elements in order along `dim`, and where each came from. NaN is largest; ties always keep their order."""
    order = input.argsort(dim, descending)
    return return_types.sort(input.gather(dim, order), order)


@method
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The k largest or smallest elements along `dim`, always in order, and where each came from."""
    if dim in (-1, input.ndim - 1) and input.is_contiguous():
        order = _C.argtopk(input, k, dim, largest)
    else:  # The kernel reads a contiguous copy.
        order = reduce_in_pieces(lambda x, *_: _C.argtopk(x, k, dim, largest), input.detach(), dim, True)
    return return_types.topk(input.gather(dim, order), order)


@op
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Tensor:
    """Where each value would go in the sorted last dimension: before equal elements, or with `right` after them."""
    if side not in (None, "right") and (side != "left" or right):
        raise RuntimeError(f"searchsorted: side must be 'left' or 'right' and agree with right, but got {side!r}")
    dtype = _C.result_type([sorted_sequence, input])
    positions = _C.searchsorted(
        sorted_sequence.to(dtype), as_tensor(input, dtype, sorted_sequence.device), right or side == "right"
    )
    return positions.int() if out_int32 else positions


@op
def bucketize(input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The number of the bucket, between sorted boundaries, that each element falls in."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must be a vector, but got shape {list(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@op
def isin(elements: Tensor, test_elements: Tensor | float, *, invert: bool = False) -> Tensor:
    """Whether each element is among `test_elements`."""
    known = sort(as_tensor(test_elements, device=elements.device).flatten()).values
    is_found = (searchsorted(known, elements, right=True) > searchsorted(known, elements)) & ~elements.isnan()
    return ~is_found if invert else is_found


@method
def argwhere(input: Tensor) -> Tensor:
    """One row of indices for each element that is not zero."""
    return _C.nonzero(input)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@method
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """One row of indices for each element that is not zero, or with `as_tuple` one vector for each dimension."""
    return tuple(_C.nonzero(input if input.ndim else input.view(1)).unbind(1)) if as_tuple else _C.nonzero(input)


def _distinct(input: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool) -> Any:
    """Keeps the first of each run of equal items, which are elements or else slices along `dim`."""
    items = input.detach().flatten() if dim is None else input.detach().movedim(dim, 0)
    count, device = len(items), input.device
    order = None  # of the items, where that has changed
    if sorts and items.ndim == 1:
        items = items[order := items.argsort()]
    elif sorts:  # Stable sorts from the last column to the first give dictionary order.
        order = arange(count, device=device)
        for column in reversed(items.flatten(1).unbind(1)):
            order = order[column[order].argsort()]
        items = items[order]
    differs = items[1:] != items[:-1]
    starts_run = _C.ones(count, dtype=differs.dtype, device=device)
    starts_run[1:] = differs if items.ndim == 1 else differs.flatten(1).any(1)
    results = [items[starts_run].movedim(0, dim) if dim else items[starts_run]]
    if return_inverse or return_counts:
        runs = starts_run.cumsum(0) - 1
        if return_inverse:
            inverse = runs if order is None else runs.scatter(0, order, runs)
            results.append(inverse.view(input.shape) if dim is None else inverse)
        if return_counts:
            results.append(runs.bincount())
    return tuple(results) if len(results) > 1 else results[0]


@method
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements or slices, always sorted; on request, where each original went and how many there were."""
    return _distinct(input, dim, True, return_inverse, return_counts)


@method
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, but it merges only equal neighbours."""
    return _distinct(input, dim, False, return_inverse, return_counts)


@method
def msort(input: Tensor) -> Tensor:
    """The elements in order along the first dimension."""
    return sort(input, 0).values
