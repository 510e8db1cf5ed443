"""Changing an image's resolution. Interpolation is separable: it resamples one dimension after another."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from minigrad import ops
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["interpolate", "pixel_shuffle", "pixel_unshuffle"]

_RANKS = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "linear": (1,), "bilinear": (2,)}


@op
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after (N, C), to `size` or by `scale_factor`.

    The modes are "nearest", "nearest-exact", "linear" and "bilinear". `align_corners` matches the centres of the corner
    pixels instead of their outer edges. `antialias` widens the bilinear filter when shrinking.
    """
    rank = input.ndim - 2
    if mode not in _RANKS:
        raise NotImplementedError(f"interpolate: minigrad has the modes {', '.join(_RANKS)}, but not {mode!r}")
    if rank not in _RANKS[mode]:
        raise NotImplementedError(
            f"interpolate: mode {mode!r} does not apply to an input of shape {tuple(input.shape)}"
        )
    nearest = mode.startswith("nearest")
    if nearest and align_corners is not None:
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    if antialias and mode != "bilinear":
        raise ValueError(f"interpolate: antialias does not apply to mode {mode!r}")
    if not nearest and not input.is_floating_point():
        raise NotImplementedError(f"interpolate: mode {mode!r} needs a floating point input, but got {input.dtype}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    given: Any = scale_factor if size is None else size
    number = float if size is None else operator.index
    values = tuple(map(number, given)) if isinstance(given, (tuple, list)) else (number(given),) * rank

    output, device = input, input.device.type
    for dim, old, length, step in reversed(_plan(input.shape, values, size is None, recompute_scale_factor)):
        if nearest:
            output = output.index_select(dim, _nearest(old, length, step, mode != "nearest", device))
        elif length != old:
            if align_corners:
                step = (old - 1) / (length - 1) if length > 1 else 0
            if antialias:
                output = _filtered(output, dim, length, step)
            else:
                layout = rank + 1 - dim, input.dtype, device
                left, right, kept, share = _linear(old, length, step, align_corners, *layout)
                output = (output.index_select(dim, left) * kept).addcmul(output.index_select(dim, right), share)
    return input.clone() if output is input else output


@functools.lru_cache(64)
def _plan(
    shape: tuple[int, ...], values: tuple[Any, ...], are_factors: bool, recompute: bool | None
) -> list[tuple[int, int, int, float]]:
    """For each resized dimension: its index, its old and new length, and the outputs' spacing in input pixels."""
    old = shape[2:]
    if recompute and not are_factors:
        raise ValueError("interpolate: recompute_scale_factor has no meaning with an explicit size")
    if len(values) != len(old):
        raise ValueError(f"interpolate: got {values} for the {len(old)} dimensions {tuple(old)} after (N, C)")
    new = [math.floor(n * v) if are_factors else v for n, v in zip(old, values, strict=True)]
    if min(*shape[1:], *new) <= 0:
        raise RuntimeError(f"interpolate: sizes must be positive, but got {tuple(shape)} to {tuple(new)}")
    by_sizes = recompute or not are_factors
    return [(2 + i, old[i], new[i], old[i] / new[i] if by_sizes else 1 / values[i]) for i in range(len(old))]


@functools.lru_cache(64)
def _nearest(old: int, length: int, step: float, exact: bool, device: str) -> Tensor:
    """The input pixel of each output pixel."""
    if not exact and length in (old, 2 * old):  # PyTorch then ignores the given factor
        step = old / length
    # Positions are rounded to float32, as PyTorch's are, so that both fall on the same side of a pixel's edge.
    positions = (ops.arange(length, dtype=ops.float32, device=device) + 0.5 * exact) * step
    return positions.long().clamp_max(old - 1)


@functools.lru_cache(64)
def _linear(
    old: int, length: int, step: float, align_corners: bool | None, trailing: int, dtype: ops.dtype,
    device: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """The two neighbours of each output pixel, then their weights, shaped to precede `trailing` dimensions."""
    positions = ops.arange(length, dtype=dtype, device=device)
    positions = positions * step if align_corners else ((positions + 0.5) * step - 0.5).clamp_min(0)
    left = positions.long().clamp_max(old - 1)
    share = (positions - left).clamp_max(1).view(-1, *[1] * trailing)
    return left, (left + 1).clamp_max(old - 1), 1 - share, share


def _filtered(x: Tensor, dim: int, length: int, step: float) -> Tensor:
    """A triangle filter that spans a step to either side. Each output reads only the pixels under its own."""
    reach, old = max(step, 1), x.shape[dim]
    centres = (ops.arange(length, dtype=x.dtype, device=x.device).unsqueeze(1) + 0.5) * step
    first, end = (centres - reach + 0.5).long().clamp_min(0), (centres + reach + 0.5).long().clamp_max(old)
    pixels = first + ops.arange(min(math.ceil(2 * reach) + 1, old), device=x.device)  # [length, taps]
    weights = (1 - (pixels + 0.5 - centres).abs() / reach).clamp_min(0) * (pixels < end)
    weights = (weights / weights.sum(1, keepdim=True)).view(length, -1, *[1] * (x.ndim - 1 - dim))
    # A tap past the end of its window reads a pixel of zeros, which is appended for that.
    padded = ops.cat([x, x.new_zeros(x.narrow(dim, 0, 1).shape)], dim)
    taps = padded.index_select(dim, pixels.where(pixels < end, old).flatten()).unflatten(dim, pixels.shape)
    return (taps * weights).sum(dim + 1)


@op
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trades channels for resolution: (..., C r², H, W) becomes (..., C, H r, W r)."""
    r = upscale_factor
    if input.ndim < 3 or r <= 0 or input.shape[-3] % r**2:
        raise RuntimeError(f"pixel_shuffle: expected (..., C r², H, W) for r = {r}, but got {tuple(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels // r**2, r, r, height, width).permute(0, 3, 1, 4, 2)
    return blocks.reshape(*batch, channels // r**2, height * r, width * r)


@op
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: (..., C, H r, W r) becomes (..., C r², H, W)."""
    r = downscale_factor
    if input.ndim < 3 or r <= 0 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: expected (..., C, H r, W r) for r = {r}, but got {tuple(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels, height // r, r, width // r, r).permute(0, 2, 4, 1, 3)
    return blocks.reshape(*batch, channels * r**2, height // r, width // r)
