"""Ops that read or write the elements that an index or a mask picks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from minigrad import _C
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, as_tuple, in_place, may_be_differentiated, method, op, wrap_dim
from minigrad.ops.pieces import pieces
from minigrad.ops.shapes import broadcast_shapes

__all__ = [
    "diagonal_scatter", "index_reduce", "masked_scatter", "put", "scatter_reduce", "select_scatter", "slice_scatter",
    "take", "take_along_dim", "unravel_index",
]  # fmt: skip


@method
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these positions of the flattened tensor."""
    if not input.is_contiguous():  # so flattening would copy it all. The first index also checks the range.
        return input[index // max(math.prod(input.shape[1:]), 1), *unravel_index(index, input.shape[1:])]
    return input.flatten()[index.flatten()].view(index.shape)


@method
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with broadcasting in the other dimensions. It suits the results of `argsort` and `argmax`."""
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim: shapes {list(input.shape)} and {list(indices.shape)} differ in length")
    dim = wrap_dim("take_along_dim", dim, input.ndim)
    others = broadcast_shapes(*((*x.shape[:dim], *x.shape[dim + 1 :]) for x in (input, indices)))
    shape = (*others[:dim], -1, *others[dim:])
    return input.expand(shape).gather(dim, _C.where(indices < 0, indices + input.size(dim), indices).expand(shape))


@method
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Replaces the elements at which the mask is true with the first elements of `source`, in order."""
    result = input.masked_fill(mask, 0)
    if source.dtype != input.dtype:
        raise RuntimeError(f"masked_scatter: expected a source of {input.dtype}, but got {source.dtype}")
    mask, size = mask.expand(result.shape), source.numel()
    count = mask.sum()
    require(count <= size, count, lambda n: RuntimeError(f"masked_scatter: {n} places, but a source of only {size}"))
    if not size:
        return result + source.sum().to(result.dtype)  # which is 0, and puts the source on the tape
    positions = mask.flatten().cumsum(0).sub_(1).clamp_min_(0)
    return _C.where(mask, source.flatten().gather(0, positions).view(result.shape), result).contiguous()


@method
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, with the "sum", "prod", "mean", "amax" or "amin" of all that lands on one element."""
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"scatter_reduce: reduce must be sum, prod, mean, amax or amin, but got {reduce!r}")
    if reduce in ("sum", "mean"):
        total = (input.clone() if include_self else input.scatter(dim, index, 0)).scatter_add_(dim, index, src)
        if reduce == "sum" or not index.numel():
            return total
        count = _arrivals(total, dim, index, include_self)
        return total / count if total.is_floating_point() else (total // count).to(total.dtype)
    if src.shape != index.shape or src.dtype is not input.dtype or not (input.ndim and index.ndim and index.numel()):
        input.detach().scatter(dim, index, src.detach())  # checks the arguments
        if not index.numel():
            return input.clone()
        line, places, values = (x.reshape(x.shape or 1) for x in (input, index, src))
        values = values[tuple(map(slice, places.shape))]
        return scatter_reduce(line, dim, places, values, reduce, include_self=include_self).view(input.shape)
    if reduce == "prod":
        return _C.scatter_product(input if include_self else input.scatter(dim, index, 1), dim, index, src)
    if not (input.is_floating_point() and may_be_differentiated(input, src)):
        return _scatter_extreme(input, dim, index, src, reduce == "amin", include_self)
    result = _scatter_extreme(input.detach(), dim, index, src.detach(), reduce == "amin", include_self)
    # The extreme is also the mean of those that equal it, which gives the gradient. Their sum could overflow.
    is_counted, takes_part = input == result, src == result.gather(dim, index)
    is_counted = is_counted if include_self else is_counted.scatter(dim, index, 0)
    ties = is_counted.int().scatter_add(dim, index, takes_part.int())
    shares = _C.where(takes_part, src, 0) / ties.gather(dim, index)
    mean = (_C.where(is_counted, input, 0) / ties).scatter_add(dim, index, shares)
    return _C.where(mean == result, mean, result + (mean - mean.detach()))  # exact, where the mean has rounded


def _arrivals(input: Tensor, dim: int, index: Tensor, include_self: bool) -> Tensor:
    """How many numbers make up each element of the result. It broadcasts where the index does."""
    places = _C.without_repeats(index)
    own, given, kept = tuple(input.shape), tuple(index.shape), tuple(places.shape)
    shape: Sequence[int] = own
    dim %= max(len(own), 1)
    if given[:dim] == own[:dim] and given[dim + 1 :] == own[dim + 1 :] and kept[dim : dim + 1] == given[dim : dim + 1]:
        shape, index = (*kept[:dim], *own[dim : dim + 1], *kept[dim + 1 :]), places
    ones = index.new_ones(())
    count = ones.new_full(shape, include_self).scatter_add_(dim, index, ones.expand(index.shape))
    return count if include_self else count.clamp_min_(1)


def _scatter_extreme(input: Tensor, dim: int, index: Tensor, src: Tensor, is_least: bool, include_self: bool) -> Tensor:
    result = input if include_self else input.scatter(dim, index, src)
    if input.is_cpu and input.dtype.name in ("float32", "float64"):
        return _C.scatter_extreme(result, dim, index, src, is_least)
    # The last write wins, so writing in sorted order leaves the extreme. NaN must come last either way.
    least = input.numel()  # of a piece, since each costs a pass over the input
    for places, values in zip(pieces(index, dim, least), pieces(src, dim, least), strict=True):
        order = (-values).argsort(dim) if is_least and src.is_floating_point() else values.argsort(dim, is_least)
        arrived = result.scatter(dim, places.gather(dim, order), values.gather(dim, order))
        result = (_C.minimum if is_least else _C.maximum)(arrived, result)
    return result


@method
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_reduce` of whole slices, which a vector names."""
    dim = wrap_dim("index_reduce", dim, input.ndim)
    positions = index.long().view([-1 if d == dim else 1 for d in range(source.ndim)]).expand(source.shape)
    return scatter_reduce(input, dim, positions, source, reduce, include_self=include_self)


@method
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Replaces, or adds to, the elements that `take` would give."""
    if index.numel() != source.numel():
        raise IndexError(f"put: index has {index.numel()} elements, but source has {source.numel()}")
    return input.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(input.shape)


def _with_part(name: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    """A copy of `input`, with `src` in the place of a view."""
    result = input.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise RuntimeError(f"{name}: expected src of shape {list(part.shape)}, but got {list(src.shape)}")
    part.copy_(src)
    return result


@method
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at one index of a dimension."""
    return _with_part("select_scatter", input, src, lambda x: x.select(dim, index))


@method
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` in a slice of a dimension."""
    before = (slice(None),) * wrap_dim("slice_scatter", dim, input.ndim)
    return _with_part("slice_scatter", input, src, lambda x: x[*before, start:end:step])


@method
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    return _with_part("diagonal_scatter", input, src, lambda x: x.diagonal(offset, dim1, dim2))


@op
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For positions in a flattened tensor of this shape, the index along each dimension."""
    sizes = as_tuple(shape)
    if "int" not in indices.dtype.name or any(not isinstance(size, int) or size < 0 for size in sizes):
        raise TypeError(f"unravel_index: expected integers and a shape, but got {indices.dtype} and {shape}")
    return tuple(indices.long() // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes))


add_methods(masked_scatter_=in_place(masked_scatter), scatter_reduce_=in_place(scatter_reduce))
