"""Ops that read or write the elements that an index or a mask picks."""

from __future__ import annotations

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, in_place, method, wrap_dim
from minigrad.ops.shapes import broadcast_shapes

__all__ = ["masked_scatter", "scatter_reduce", "take", "take_along_dim"]


@method
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these positions of the flattened tensor."""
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
    mask = mask.expand(result.shape)
    result[mask] = source.flatten().narrow(0, 0, int(mask.sum()))
    return result


@method
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, with the "sum", "mean", "amax" or "amin" of all that lands on one element. Ties share its gradient."""
    if reduce not in ("sum", "mean", "amax", "amin"):
        raise NotImplementedError(f"scatter_reduce: minigrad has sum, mean, amax and amin, but not {reduce!r}")
    is_counted = _C.ones_like(input).bool()  # which of the input's own elements take part
    if not include_self:
        is_counted = is_counted.scatter(dim, index, 0)
    takes_part = result = None  # of `src`, and the extreme, for "amax" and "amin"
    if reduce in ("amax", "amin"):
        input.detach().scatter(dim, index, src.detach())  # checks the arguments
        src = src[tuple(map(slice, index.shape))]
        # The last write wins, so writing in sorted order leaves the extreme. NaN must come last either way.
        is_reversed = reduce == "amin"
        order = (-src).argsort(dim) if is_reversed and src.is_floating_point() else src.argsort(dim, is_reversed)
        arrived = input.detach().scatter(dim, index.gather(dim, order), src.detach().gather(dim, order))
        extreme = (_C.maximum if reduce == "amax" else _C.minimum)(arrived, input.detach())
        result = _C.where(is_counted, extreme, arrived)
        if not (input.requires_grad or src.requires_grad):
            return result
        # The extreme is also the mean of those that equal it, which gives the gradient.
        is_counted, takes_part = is_counted & (input == result), src == result.gather(dim, index)
        src = src.masked_fill(~takes_part, 0)
    total = input.masked_fill(~is_counted, 0).scatter_add(dim, index, src)
    if reduce == "sum":
        return total
    votes = _C.ones_like(index) if takes_part is None else takes_part.long()
    count = is_counted.long().scatter_add(dim, index, votes).to(total.dtype)
    mean = total / count if total.is_floating_point() else total // count
    if result is not None:
        mean.data = result  # exact, where the mean may have rounded
    return mean


add_methods(masked_scatter_=in_place(masked_scatter), scatter_reduce_=in_place(scatter_reduce))
