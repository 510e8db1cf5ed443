"""Ops that combine the elements along some dimensions. Without `dim` they combine all elements."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any, overload

from minigrad import _C, _types, return_types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, as_tuple, check_floating, may_be_differentiated, method, wrap_dim, wrap_dims
from minigrad.ops.pieces import reduce_in_pieces
from minigrad.return_types import ValuesAndIndices

__all__ = [
    "all", "aminmax", "any", "count_nonzero", "cummax", "cummin", "cumprod", "diff", "dist", "logsumexp", "max", "min",
    "nanmean", "nansum", "norm", "renorm",
]  # fmt: skip


def pick(kind: type[ValuesAndIndices], input: Tensor, dim: int, positions: Tensor, keepdim: bool) -> ValuesAndIndices:
    """The one element at `positions` in each line along `dim`. It alone gets a gradient."""
    values = input.gather(dim, positions)
    return kind(values, positions) if keepdim else kind(values.squeeze(dim), positions.squeeze(dim))


def _rival(name: str, second: Any, keepdim: bool, other: Tensor | None) -> Tensor | None:
    """The tensor to compare with, if there is one, in a call of `max` or `min` that is not along a dimension."""
    if keepdim or (second is not None and other is not None):
        raise TypeError(f"{name}() takes a dim with an optional keepdim, or another tensor, or neither")
    return second if other is None else other


@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@method
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; with `dim`, the largest along it and their positions; with a tensor, `maximum`."""
    if dim is not None and other is None and not isinstance(dim, _C.TensorBase):
        return pick(return_types.max, input, dim, input.argmax(dim, True), keepdim)
    other = _rival("max", dim, keepdim, other)
    return input.amax() if other is None else input.maximum(other)


@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@method
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element; with `dim`, the smallest along it and their positions; with a tensor, `minimum`."""
    if dim is not None and other is None and not isinstance(dim, _C.TensorBase):
        return pick(return_types.min, input, dim, input.argmin(dim, True), keepdim)
    other = _rival("min", dim, keepdim, other)
    return input.amin() if other is None else input.minimum(other)


def _truth(input: Tensor) -> Tensor:
    """Where an element is not zero. What `expand` repeats is converted once."""
    distinct = _C.without_repeats(input)
    return input.bool() if distinct is input else distinct.bool().expand(input.shape)


def _reduce_truth(input: Tensor, dim: Dims, keepdim: bool, reduce: Callable[..., Tensor], of_none: bool) -> Tensor:
    truth = _truth(input)
    if dim is not None and not as_tuple(dim):  # unlike in `sum`, an empty list of dimensions means none
        result = truth.clone()
    elif truth.numel():
        result = reduce(truth, () if dim is None else dim, keepdim)
    else:
        result = truth.new_full(truth.sum(dim, keepdim).shape, of_none)
    return result.byte() if input.dtype.name == "uint8" else result


@method
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _reduce_truth(input, dim, keepdim, _C.amin, of_none=True)


@method
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _reduce_truth(input, dim, keepdim, _C.amax, of_none=False)


@method
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return _truth(input).sum(dim)


@method
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
    """The sum of the elements that are not NaN."""
    return reduce_in_pieces(
        lambda x, d, keep: x.masked_fill(x.isnan(), 0).sum(d, keep, dtype=dtype), input, dim, keepdim, _C.add
    )


@method
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    check_floating("nanmean", input)
    counts = reduce_in_pieces(lambda x, d, keep: (x == x).sum(d, keep), input, dim, keepdim, _C.add)
    return nansum(input, dim, keepdim, dtype=dtype) / counts


@method
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    if not input.numel():
        return input.exp().sum(dim, keepdim).log()
    return reduce_in_pieces(_logsumexp, input, dim, keepdim)


def _logsumexp(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if not input.is_floating_point():
        input = input.to(_C.get_default_dtype())
    # Any shift cancels out. The maximum keeps exp in range, unless it is infinite itself.
    peak = input.detach().amax(() if dim is None else dim, True)
    shift = _C.where(peak.isinf(), 0.0, peak)
    total = (input - shift).exp_().sum(dim, keepdim)
    return total.log() + shift.view(total.shape)


def power_flat_at_zero(base: Tensor, exponent: float) -> Tensor:
    """base ** exponent, with a gradient of 0 rather than infinity where the base is 0."""
    if not may_be_differentiated(base):
        return base**exponent
    is_zero = base == 0
    return _C.where(is_zero, 0.0 if exponent > 0 else math.inf, _C.where(is_zero, 1.0, base) ** exponent)


@method
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """sum(|input| ** p) ** (1 / p), which by default is the Euclidean length. Its gradient at zero is 0."""
    if dtype is not None:
        input = input.to(dtype)
    if p is None or p in ("fro", 2):
        return _C.norm(input, dim, keepdim)
    check_floating("norm", input.real)
    if p == "nuc":
        dims = wrap_dims("norm", range(input.ndim) if dim is None else dim, input.ndim)
        if len(dims) != 2:
            raise RuntimeError(f"norm: the nuclear norm needs two dimensions, but got {dims}")
        values: Tensor = input.movedim(dims, (-2, -1)).svd(compute_uv=False).S
        return values.unsqueeze(-1).movedim((-2, -1), dims).sum(dims, keepdim)
    if isinstance(p, str):
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', but got {p!r}")
    if p == 1:
        return reduce_in_pieces(lambda x, d, keep: x.abs().sum(d, keep), input, dim, keepdim, _C.add)
    if math.isinf(p):
        extreme, join = (_C.amax, _C.maximum) if p > 0 else (_C.amin, _C.minimum)
        return reduce_in_pieces(
            lambda x, d, keep: extreme(x.abs(), d, keep), input, () if dim is None else dim, keepdim, join
        )
    total = reduce_in_pieces(lambda x, d, keep: _powers(x.abs(), p).sum(d, keep), input, dim, keepdim, _C.add)
    return total if p == 0 else power_flat_at_zero(total, 1 / p)


def _powers(sizes: Tensor, p: float) -> Tensor:
    if p == 0:
        return sizes.sign() + sizes.isnan()
    return sizes**p if p > 1 else power_flat_at_zero(sizes, p)


@method
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Shrinks each slice along `dim` whose p-norm is above `maxnorm` to that norm."""
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError(f"renorm: cannot limit slices of {list(input.shape)} with {p=} and {maxnorm=}")
    norms = norm(input, p, [d for d in range(input.ndim) if d != wrap_dim("renorm", dim, input.ndim)], True)
    return input * _C.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1.0)


@method
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return norm(input - other, p)


@method
def cumprod(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """Running products along a dimension."""
    dim = wrap_dim("cumprod", dim, input.ndim)
    result = input.to(dtype or (input.dtype if input.real.is_floating_point() else _types.DTYPES["int64"]), copy=True)
    length, span = input.shape[dim] if input.ndim else 1, 1
    if result.is_floating_point() and length > 1 and result.numel():  # nothing divides, so zeros are safe
        first = _C.cat([result.narrow(dim, 0, 1), _C.zeros_like(result.narrow(dim, 1, length - 1))], dim)
        return _C.linear_scan(result, first, dim, reverse=False)
    while span < length:  # each element holds the product of the last `span`
        longer = result.narrow(dim, span, length - span) * result.narrow(dim, 0, length - span)
        result, span = _C.cat([result.narrow(dim, 0, span), longer], dim), 2 * span
    return result


@method
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element minus the one before it along `dim`, taken `n` times over."""
    if n < 0 or not input.ndim:
        raise RuntimeError(f"diff: needs n >= 0 and a dimension, but got n={n} and shape {list(input.shape)}")
    if n == 0:
        return input.clone()
    if prepend is not None or append is not None:
        input = _C.cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(builtins.min(n, input.size(dim))):
        length = input.size(dim) - 1
        later, earlier = input.narrow(dim, 1, length), input.narrow(dim, 0, length)
        input = later != earlier if input.dtype.name == "bool" else later - earlier
    return input


@method
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> return_types.aminmax:
    """`amin` and `amax` together."""
    dims = () if dim is None else dim
    return return_types.aminmax(input.amin(dims, keepdim), input.amax(dims, keepdim))


@method
def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    """The largest element so far along `dim`, and its last position."""
    return pick(return_types.cummax, input, dim, _C.running_argmax(input, dim, largest=True), keepdim=True)


@method
def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    """The smallest element so far along `dim`, and its last position."""
    return pick(return_types.cummin, input, dim, _C.running_argmax(input, dim, largest=False), keepdim=True)
