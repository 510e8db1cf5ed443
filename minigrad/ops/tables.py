"""Windows for signals, and tables of powers and combinations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from minigrad import _C, _types
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import op
from minigrad.ops.creation import arange, leaf
from minigrad.ops.shapes import stretches

__all__ = [
    "bartlett_window", "blackman_window", "combinations", "hamming_window", "hann_window", "kaiser_window", "vander",
]  # fmt: skip


def _window(
    length: int,
    periodic: bool,
    height: Callable[[Tensor], Tensor],
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`height` of evenly spaced angles from -pi to pi. A periodic window stops one step short."""
    dtype = dtype or _C.get_default_dtype()
    if length < 0 or not dtype.is_floating_point:
        raise RuntimeError(
            f"a window needs a floating-point dtype and a length of at least 0, not {dtype} and {length}"
        )
    if length < 2:
        return leaf(_C.ones(length, dtype=dtype, device=device), requires_grad)
    angles = arange(length, dtype=_types.DTYPES["float64"], device=device).mul_(2 * math.pi / (length - (not periodic)))
    return leaf(height(angles.sub_(math.pi)).to(dtype), requires_grad)


@op
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    """One period of a cosine of amplitude `beta`, raised by `alpha`. Windows take `dtype` and `device`."""
    return _window(window_length, periodic, lambda angle: angle.cos_().mul_(beta).add_(alpha), **options)


@op
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """One period of a cosine, from 0 up to 1 and back."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@op
def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A sum of two cosines, which leaks less than one."""
    return _window(
        window_length, periodic, lambda angle: 0.42 + 0.5 * angle.cos() + 0.08 * (2 * angle).cos(), **options
    )


@op
def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(window_length, periodic, lambda angle: 1 - angle.abs() / math.pi, **options)


@op
def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """A bell that narrows as `beta` grows."""

    def height(angle: Tensor) -> Tensor:
        return (beta * (1 - (angle / math.pi).square()).clamp_min(0).sqrt()).i0() / angle.new_tensor(beta).i0()

    return _window(window_length, periodic, height, **options)


@op
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """One row for each element of a vector, with its powers from N - 1 down to 0."""
    if x.ndim != 1 or (N is not None and N < 0):
        raise RuntimeError(f"vander: expected a vector and N >= 0, but got shape {list(x.shape)} and N={N}")
    powers = first_powers(x, len(x) if N is None else N)
    return powers if increasing else powers.flip(1)


def first_powers(x: Tensor, count: int) -> Tensor:
    """The powers 0 to count - 1 of each element, along a new last dimension."""
    step = x if x.is_floating_point() or x.is_complex() else x.long()
    powers = _C.stack([_C.ones_like(step), step])[:count]
    while len(powers) < count:  # each round doubles them
        step = step * step
        powers = _C.cat([powers, powers[: count - len(powers)] * step])
    return powers.movedim(0, -1).contiguous()


@op
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """One row for each way to choose `r` elements of a vector, in memory that grows only with those rows."""
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"combinations: expected a vector and r >= 0, but got shape {list(input.shape)} and r={r}")
    if not r:
        return input[:0].clone()
    if len(input) < (1 if with_replacement else r):  # no rows, however many columns
        return input[:0, None].expand(0, r).clone()
    columns, gap = [arange(len(input), device=input.device)], int(not with_replacement)
    for later in reversed(range(r - 1)):  # Each row goes on in every way that leaves room for the later choices.
        starts = columns[-1] + gap
        owners, positions = stretches(starts, (len(input) - gap * later - starts).clamp_min_(0))
        columns = [*(column.index_select(0, owners) for column in columns), positions]
    return _C.stack([input.index_select(0, column) for column in columns], 1)
