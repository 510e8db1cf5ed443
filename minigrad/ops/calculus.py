"""Integrals and slopes of a function, estimated from samples of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, is_tensor, op, wrap_dim, wrap_dims

__all__ = ["cumulative_trapezoid", "gradient", "trapezoid", "trapz"]


def _trapezoids(name: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """The area over each step, and the dimension of the steps, counted from the end."""
    dim = wrap_dim(name, dim, y.ndim) - y.ndim
    if (x is not None and dx is not None) or not y.ndim or y.dtype.name == "bool":
        raise RuntimeError(f"{name}: expected samples of numbers with x or dx, but got {y.dtype} {list(y.shape)}")
    steps = max(y.size(dim) - 1, 0)
    heights = y.narrow(dim, 0, steps) + y.narrow(dim, y.size(dim) - steps, steps)
    if x is None:
        return heights * ((1 if dx is None else dx) / 2), dim
    if x.ndim == 1 and len(x) != y.size(dim) and y.size(dim):
        raise RuntimeError(f"{name}: x has {len(x)} points for {y.size(dim)} samples")
    points = x.view(-1, *[1] * (-dim - 1)) if x.ndim == 1 else x
    return heights * (points.diff(dim=dim) / 2) if steps else heights * 1.0, dim


@op
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The area under the straight lines that join samples taken at `x`, or `dx` apart."""
    if x is None and y.is_floating_point() and y.ndim and y.size(dim) > 2:  # with no temporary as large as y
        ends = y.select(dim, 0) + y.select(dim, -1)
        return y.narrow(dim, 1, y.size(dim) - 2).sum(dim).add(ends, alpha=0.5) * (1 if dx is None else dx)
    areas, dim = _trapezoids("trapezoid", y, x, dx, dim)
    return areas.sum(dim)


@op
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid`, up to each sample after the first."""
    areas, dim = _trapezoids("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(dim)


trapz = trapezoid


def _slopes(y: Tensor, spacing: Tensor | float, edge_order: int) -> Tensor:
    """Along the last dimension: the slope of the parabola through each sample and its neighbours."""
    if y.size(-1) <= edge_order:
        raise RuntimeError(f"gradient: edge_order={edge_order} needs more samples than {y.size(-1)}")
    if is_tensor(spacing) and spacing.ndim:
        if spacing.shape != y.shape[-1:]:
            raise RuntimeError(f"gradient: got coordinates of shape {list(spacing.shape)} for {y.size(-1)} samples")
        widths = spacing.diff()
        chords = y.diff() / widths
        share = widths[:-1] / (widths[:-1] + widths[1:])
        inner = chords[..., :-1].lerp(chords[..., 1:], share.to(chords.dtype))
    else:
        chords, inner = y.diff() / spacing, (y[..., 2:] - y[..., :-2]) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # A chord has the mean of the parabola's slopes at its ends.
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return _C.cat([first, inner, last], -1)


@op
def gradient(input: Tensor, *, spacing: Any = 1, dim: Dims = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """The slopes of samples along each dimension. `spacing` is one step, or a step or coordinates for each."""
    dims = wrap_dims("gradient", range(input.ndim) if dim is None else dim, input.ndim)
    spacings = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    if len(spacings) != len(dims) or edge_order not in (1, 2) or input.dtype.name in ("uint8", "bool"):
        raise RuntimeError("gradient: expected signed numbers, one spacing for each dimension, and edge_order 1 or 2")
    return tuple(
        _slopes(input.movedim(d, -1), step, edge_order).movedim(-1, d) for d, step in zip(dims, spacings, strict=True)
    )
