"""Moments, order statistics and counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, overload

from minigrad import _C, return_types
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, check_floating, is_tensor, may_be_differentiated, method, op, wrap_dim
from minigrad.ops.pieces import reduce_in_pieces
from minigrad.ops.reductions import pick
from minigrad.return_types import ValuesAndIndices

__all__ = [
    "bincount", "corrcoef", "cov", "kthvalue", "median", "mode", "nanmedian", "nanquantile", "quantile", "std_mean",
    "var_mean",
]  # fmt: skip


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


def _line_length(name: str, input: Tensor, dim: int) -> int:
    length = (input.shape or (1,))[wrap_dim(name, dim, input.ndim)]
    if not length:
        raise IndexError(f"{name}: dimension {dim} of shape {list(input.shape)} is empty")
    return length


def _choose(
    kind: type[ValuesAndIndices], input: Tensor, dim: int, keepdim: bool, position: Callable[[Tensor], Tensor]
) -> ValuesAndIndices:
    """`pick`, by a function that gives one position in each line along `dim`."""
    return pick(kind, input, dim, reduce_in_pieces(lambda x, *_: position(x), input.detach(), dim, True), keepdim)


@method
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The k-th smallest element along `dim`, counting from 1, and its position."""
    if not 1 <= k <= (length := _line_length("kthvalue", input, dim)):
        raise RuntimeError(f"kthvalue: k must be between 1 and {length}, but got {k}")
    return _choose(return_types.kthvalue, input, dim, keepdim, lambda x: _C.position_of_rank(x, dim, k - 1))


def _shared_among_ties(input: Tensor, value: Tensor) -> Tensor:
    """`value`, whose gradient the elements that equal it share evenly."""
    if not (input.is_floating_point() and may_be_differentiated(input)):
        return value
    return input.masked_fill((input != value) & ~value.isnan(), math.inf).amin()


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
        return _shared_among_ties(input, median(_C.without_repeats(input.detach()).flatten(), 0).values)
    rank = (_line_length("median", input, dim) - 1) // 2

    def position(x: Tensor) -> Tensor:
        is_nan = x.isnan()
        return _C.where(is_nan.any(dim, True), is_nan.byte().argmax(dim, True), _C.position_of_rank(x, dim, rank))

    return _choose(return_types.median, input, dim, keepdim, position)


@method
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The most frequent element along `dim`, or the smallest of several, and its last position."""
    _line_length("mode", input, dim)

    def position(x: Tensor) -> Tensor:
        ordered, order = x.reshape(x.shape or 1).movedim(dim, -1).sort()
        ends = _C.searchsorted(ordered, ordered, right=True)
        longest = (ends - _C.searchsorted(ordered, ordered, right=False)).argmax(-1, True)
        last = order.gather(-1, ends.gather(-1, longest) - 1).movedim(-1, dim)
        return last if x.ndim else last[0]

    return _choose(return_types.mode, input, dim, keepdim, position)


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


@method
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    if dim is None:
        if keepdim or not input.numel():
            return median(input, keepdim=keepdim)  # type: ignore[call-overload]
        middle = nanmedian(_C.without_repeats(input.detach()).flatten(), 0).values
        return _shared_among_ties(input, middle)
    _line_length("nanmedian", input, dim)
    return _choose(return_types.nanmedian, input, dim, keepdim, lambda x: _C.position_of_rank(x, dim))


def _quantile(
    name: str, input: Tensor, q: float | Tensor, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    check_floating(name, input)
    fractions = q.to(input) if is_tensor(q) else input.new_tensor(q)
    complaint = f"{name}: q must be a number or a vector between 0 and 1, but got"
    if fractions.ndim > 1 or not (is_tensor(q) or 0 <= q <= 1):
        raise RuntimeError(f"{complaint} {q}")
    if is_tensor(q):
        require((q >= 0) & (q <= 1), q, lambda bad: RuntimeError(f"{complaint} {bad}"))
    lines = input.flatten() if dim is None or not input.ndim else input.movedim(dim, -1)
    last = _line_length(name, lines, -1) - 1
    rounding: dict[str, Callable[[Tensor], Tensor]] = {"lower": _C.floor, "higher": _C.ceil, "nearest": _C.round}
    if interpolation not in ("linear", "midpoint", *rounding):
        names = "linear, lower, higher, midpoint, nearest"
        raise RuntimeError(f"{name}: interpolation must be one of {names}, but got {interpolation!r}")

    def of_lines(x: Tensor, *_: object) -> Tensor:
        order = x.argsort(-1)  # NaN comes last
        if name == "quantile":
            ranks = _C.where(x.gather(-1, order[..., -1:]).isnan(), last, fractions.flatten() * last)
        else:
            ranks = fractions.flatten() * (last - x.isnan().sum(-1, True)).clamp_min(0)

        def at(rank: Tensor) -> Tensor:
            return x.gather(-1, order.gather(-1, rank.long()))

        if interpolation in rounding:
            return at(rounding[interpolation](ranks))
        return at(ranks).lerp(at(ranks.ceil()), ranks.frac() if interpolation == "linear" else 0.5)

    result = reduce_in_pieces(of_lines, lines, -1, True)
    reduced = range(input.ndim) if dim is None else [wrap_dim(name, dim, input.ndim)]
    shape = [1 if d in reduced else size for d, size in enumerate(input.shape) if keepdim or d not in reduced]
    return result.movedim(-1, 0).reshape([*fractions.shape, *shape])


@method
def quantile(
    input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value below which a fraction `q` of the elements lie. A vector of fractions adds a first dimension."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation)


@method
def nanquantile(
    input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation)


def _check_weights(name: str, given: Tensor, weights: Tensor) -> None:
    complaint = f"cov: {name} must not be negative or sum to zero, but got"
    require(~(given < 0) & weights.any(), given, lambda bad: RuntimeError(f"{complaint} a weight of {bad}"))


@method
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of variables in rows. Each column counts `fweights` times, with an importance of `aweights`."""
    if input.ndim > 2 or input.dtype.name == "bool":
        raise RuntimeError(f"cov: expected a vector or a matrix of numbers, but got {input.dtype} {list(input.shape)}")
    rows = input if input.ndim == 2 else input.reshape(1, -1)
    if fweights is None and aweights is None:
        centred: Tensor = rows - rows.sum(1, True) / rows.size(1)
        return (centred.mm(centred.t()) / max(rows.size(1) - correction, 0)).squeeze()
    weights = rows.new_ones(rows.size(1)).long()
    for name, given, kind in ("fweights", fweights, "integer"), ("aweights", aweights, "float"):
        if given is None:
            continue
        if given.ndim > 1 or given.numel() != len(weights) or given.is_floating_point() != (kind == "float"):
            raise RuntimeError(f"cov: {name} needs one {kind} for each of {len(weights)} columns, but got {given}")
        weights = weights * given
        _check_weights(name, given, weights)
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    return (centred @ (centred * weights).t() / (total - lost).clamp_min(0)).squeeze()


@method
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of variables in rows."""
    covariances = cov(input)
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    return (covariances / deviations.unsqueeze(1) / deviations).clamp(-1, 1)
