"""Counting the elements that fall in each of a row of bins."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C, return_types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import check_floating, is_tensor, method
from minigrad.ops.creation import linspace
from minigrad.ops.pieces import pieces

__all__ = ["histc", "histogram"]


def _range(name: str, values: Tensor, count: int, given: Sequence[float] | None, margin: float) -> tuple[float, float]:
    """The given range or else that of the values, widened by the margin if it is one point."""
    check_floating(name, values)
    low, high = given or ((values.amin().item(), values.amax().item()) if len(values) else (0, float(margin < 1)))
    if count < 1 or not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{name}: expected at least one bin and a finite range, but got {count} and [{low}, {high}]")
    return (low, high) if low < high else (low - margin, high + margin)


def _tally(
    values: Tensor, bin_of: Callable[[Tensor], Tensor], low: Any, high: Any, count: int, weight: Tensor | None = None
) -> Tensor:
    """A value on the last edge goes to the last bin, and one outside to a spare."""
    weights = values.new_ones(()).long().expand(len(values)) if weight is None else weight.detach().flatten()
    totals = weights.new_zeros(count + 1)
    for x, shares in zip(pieces(values, 0), pieces(weights, 0), strict=True):
        totals.index_add_(0, _C.where((x >= low) & (x <= high), bin_of(x).clamp_max_(count - 1), count), shares)
    return totals[:-1].to(values.dtype)


@method
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins between `min` and `max`, or if those are equal, between the tensor's own."""
    values = input.detach().flatten()
    low, high = _range("histc", values, bins, None if min == max and len(values) else (min, max), 1)
    width = values.new_tensor(high) - low
    return _tally(values, lambda x: (x - low).mul_(bins).div_(width).long(), low, high, bins)


@method
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> return_types.histogram:
    """The counts or summed weights in equal bins, or between given edges. With `density`, their integral is 1."""
    values = input.detach().flatten()
    if is_tensor(bins):
        edges = bins.detach()
    else:
        edges = linspace(
            *_range("histogram", values, bins, range, 0.5), bins + 1, dtype=input.dtype, device=input.device
        )
    if edges.ndim != 1 or len(edges) < 2 or (weight is not None and weight.shape != input.shape):
        raise RuntimeError("histogram: expected a vector of two or more edges, and a weight for each element")
    counts = _tally(
        values, lambda x: _C.searchsorted(edges, x, right=True).sub_(1), edges[0], edges[-1], len(edges) - 1, weight
    )
    return return_types.histogram(counts / counts.sum() / edges.diff() if density else counts, edges)
