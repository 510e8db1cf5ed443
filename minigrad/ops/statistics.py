"""Moments, order statistics and counts."""

from __future__ import annotations

import math
from typing import Any, overload

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, ValuesAndIndices, check_floating, is_tensor, method, op, wrap_dim
from minigrad.ops.reductions import pick

__all__ = ["bincount", "cov", "kthvalue", "median", "mode", "quantile", "std_mean", "var_mean"]


@op
def var_mean(input: Tensor, dim: Dims = None, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together, with the arguments of `var`."""
    return _with_mean(input.var(dim, *args, **kwargs), input, dim)


@op
def std_mean(input: Tensor, dim: Dims = None, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together, with the arguments of `std`."""
    return _with_mean(input.std(dim, *args, **kwargs), input, dim)


def _with_mean(spread: Tensor, input: Tensor, dim: Dims) -> tuple[Tensor, Tensor]:
    return spread, input.mean(None if isinstance(dim, bool) else dim).view(spread.shape)


@op
def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """The covariance matrix of variables in rows, whose observations are the columns."""
    if input.ndim > 2:
        raise RuntimeError(f"cov: expected at most 2 dimensions, but got shape {list(input.shape)}")
    rows = (input if input.ndim == 2 else input.reshape(1, -1)) * 1.0
    centred = rows - rows.mean(1, True)
    return (centred @ centred.t() / max(rows.size(1) - correction, 0)).squeeze()


def _line_length(name: str, input: Tensor, dim: int) -> int:
    length = (input.shape or (1,))[wrap_dim(name, dim, input.ndim)]
    if not length:
        raise IndexError(f"{name}: dimension {dim} of shape {list(input.shape)} is empty")
    return length


def _position_of_rank(order: Tensor, dim: int, rank: int) -> Tensor:
    return order.narrow(dim, rank, 1) if order.ndim else order


@method
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The k-th smallest element along `dim`, counting from 1, and its position."""
    if not 1 <= k <= (length := _line_length("kthvalue", input, dim)):
        raise RuntimeError(f"kthvalue: k must be between 1 and {length}, but got {k}")
    return pick(input, dim, _position_of_rank(input.argsort(dim), dim, k - 1), keepdim)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@method
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; with `dim`, also its position. Any NaN makes it NaN."""
    if keepdim and dim is None:
        raise TypeError("median: keepdim needs a dim")
    if dim is None:
        if not input.numel():
            return input.mean()
        middle = median(input.detach().flatten(), 0).values
        return input.masked_fill(input < middle, math.inf).amin() if input.requires_grad else middle  # ties share
    position = _position_of_rank(input.argsort(dim), dim, (_line_length("median", input, dim) - 1) // 2)
    is_nan = input.isnan()
    return pick(input, dim, _C.where(is_nan.any(dim, True), is_nan.byte().argmax(dim, True), position), keepdim)


@method
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The most frequent element along `dim`, or the smallest of several, and its last position."""
    _line_length("mode", input, dim)
    ordered, order = input.detach().reshape(input.shape or 1).movedim(dim, -1).sort()
    ends = _C.searchsorted(ordered, ordered, right=True)
    longest = (ends - _C.searchsorted(ordered, ordered, right=False)).argmax(-1, True)
    position = order.gather(-1, ends.gather(-1, longest) - 1).movedim(-1, dim)
    return pick(input, dim, position if input.ndim else position[0], keepdim)


@method
def quantile(
    input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value below which a fraction `q` of the elements lie. A vector of fractions adds a first dimension."""
    check_floating("quantile", input)
    fractions = q.to(input) if is_tensor(q) else input.new_tensor(q)
    if fractions.ndim > 1 or not ((fractions >= 0) & (fractions <= 1)).all():
        raise RuntimeError(f"quantile: q must be a number or a vector between 0 and 1, but got {q}")
    lines = input.flatten() if dim is None or not input.ndim else input.movedim(dim, -1)
    ordered = lines.sort().values
    ranks = fractions.flatten() * (_line_length("quantile", lines, -1) - 1)
    below, above = ranks.floor(), ranks.ceil()
    picks = {"lower": below, "higher": above, "nearest": ranks.round()}
    if interpolation in picks:
        result = ordered[..., picks[interpolation].long()]
    elif interpolation in ("linear", "midpoint"):
        weight = ranks - below if interpolation == "linear" else 0.5
        result = ordered[..., below.long()].lerp(ordered[..., above.long()], weight)
    else:
        names = "linear, lower, higher, midpoint, nearest"
        raise RuntimeError(f"quantile: interpolation must be one of {names}, but got {interpolation!r}")
    result = result.masked_fill(ordered[..., -1:].isnan(), math.nan).movedim(-1, 0)
    return result.reshape(fractions.shape + input.detach().sum(dim, keepdim).shape)


@method
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its weights."""
    if input.ndim != 1 or "int" not in input.dtype.name or minlength < 0 or (len(input) and input.amin() < 0):
        raise RuntimeError("bincount: expected a vector of integers that are not negative, and minlength >= 0")
    if weights is None or not len(input):
        weights = input.new_ones(()).long().expand(input.shape)
    elif not weights.is_floating_point():
        weights = weights.double()
    length = max(int(input.amax()) + 1 if len(input) else 0, minlength)
    return weights.new_zeros(length).index_add_(0, input.long(), weights)
