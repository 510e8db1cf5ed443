"""Changing an image's resolution. Interpolation is separable: it resamples one dimension after another."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.pooling import adaptive_avg_pool1d, adaptive_avg_pool2d
from minigrad.nn.functional.volumes import adaptive_avg_pool3d

__all__ = [
    "channel_shuffle",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

_RANKS = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2, 3),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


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

    The modes are "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear" and "bicubic". `align_corners`
    matches the centres of the corner pixels instead of their outer edges. `antialias` widens the bilinear or bicubic
    filter when shrinking.
    """
    rank = input.ndim - 2
    if mode not in _RANKS:
        raise NotImplementedError(f"interpolate: minigrad has the modes {', '.join(_RANKS)}, but not {mode!r}")
    if rank not in _RANKS[mode]:
        raise NotImplementedError(
            f"interpolate: mode {mode!r} does not apply to an input of shape {tuple(input.shape)}"
        )
    nearest = mode.startswith("nearest")
    if (nearest or mode == "area") and align_corners is not None:
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate: antialias does not apply to mode {mode!r}")
    if not nearest and not input.is_floating_point():
        raise NotImplementedError(f"interpolate: mode {mode!r} needs a floating point input, but got {input.dtype}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    given: Any = scale_factor if size is None else size
    number = float if size is None else operator.index
    values = tuple(map(number, given)) if isinstance(given, (tuple, list)) else (number(given),) * rank

    plan = _plan(input.shape, values, size is None, recompute_scale_factor)
    if mode == "area":
        pool: Any = (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[rank - 1]
        averages: Tensor = pool(input, [length for _, _, length, _ in plan])
        return averages
    output, device = input, input.device.type
    for dim, old, length, step in reversed(plan):
        if nearest:
            output = output.index_select(dim, _nearest(old, length, step, mode != "nearest", device))
        elif length != old or (mode == "bicubic" and not antialias and step != 1):
            if align_corners:
                step = (old - 1) / (length - 1) if length > 1 else 0
            taps = _taps(old, length, step, mode == "bicubic", bool(align_corners), antialias, input.dtype, device)
            output = _weighted_sums(output, dim, *taps)
    return input.clone() if output is input else output


upsample = interpolate


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`interpolate` in mode "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`interpolate` in mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)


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


def cubic(distance: Any, a: float = -0.75) -> tuple[Any, Any]:
    """Keys' cubic filter, whose slope at 1 is `a`: its formula for distances up to 1, and that for 1 to 2."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1, a * (distance - 1) * (distance - 2) ** 2


@functools.lru_cache(64)
def _taps(
    old: int, length: int, step: float, is_cubic: bool, align_corners: bool, antialias: bool, dtype: ops.dtype,
    device: str,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The pixels that each output reads, and their weights, both (taps, length)."""
    radius = 2 if is_cubic else 1
    outputs: Any = np.arange(length, dtype=float if dtype is ops.float64 else np.float32)  # rounded as PyTorch's are
    if antialias:  # The filter widens to span a step, and its part outside the image is dropped.
        width, centres = max(step, 1), (outputs + 0.5) * step
        first = np.maximum(centres - radius * width + 0.5, 0).astype(np.int64)
        last = np.minimum((centres + radius * width + 0.5).astype(np.int64), old) - 1
        pixels = first + np.arange((last - first).max() + 1)[:, None]
        distances = np.where(pixels <= last, abs(pixels + 0.5 - centres) / width, radius)
    else:  # Outside the image, the edge is repeated.
        centres = outputs * step if align_corners else (outputs + 0.5) * step - 0.5
        centres, last = centres if is_cubic else np.maximum(centres, 0), np.array(old - 1)
        pixels = np.floor(centres).astype(np.int64) + np.arange(1 - radius, 1 + radius)[:, None]
        distances = abs(pixels - centres)
    distances = np.minimum(distances, radius)
    weights = np.where(distances < 1, *cubic(distances, -0.5 if antialias else -0.75)) if is_cubic else 1 - distances
    weights = weights / weights.sum(0) if antialias else weights
    return ops.from_numpy(np.minimum(np.maximum(pixels, 0), last)).to(device), ops.from_numpy(weights).to(device, dtype)


def _weighted_sums(x: Tensor, dim: int, pixels: Tensor, weights: Tensor) -> Tensor:
    """A product with a banded matrix, written so that an infinity reaches only the outputs that read it."""
    if x.device.type == "cpu":
        return _C.resample(x, dim, pixels, weights)
    (first, *others), (share, *shares) = (
        pixels.unbind(),
        weights.view(*pixels.shape, *[1] * (x.ndim - 1 - dim)).unbind(),
    )
    total = x.index_select(dim, first) * share
    for tap, share in zip(others, shares, strict=True):
        total = total.addcmul(x.index_select(dim, tap), share)
    return total


@op
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Deals out the channels of (N, C, ...), so that neighbours come from different ones of `groups` groups."""
    if input.ndim < 3 or groups <= 0 or input.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: cannot split (N, C, ...) = {tuple(input.shape)} into {groups} groups")
    return input.index_select(1, _dealt(input.shape[1], groups, input.device.type))


@functools.lru_cache(64)
def _dealt(channels: int, groups: int, device: str) -> Tensor:
    return ops.arange(channels, device=device).view(groups, channels // groups).T.flatten()


def _copy_of(blocks: Tensor) -> Tensor:
    """A contiguous one. `reshape` would give a view of the input where a size is 1."""
    return blocks.clone() if blocks.is_contiguous() else blocks.contiguous()


@op
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trades channels for resolution: (..., C r², H, W) becomes (..., C, H r, W r)."""
    r = upscale_factor
    if input.ndim < 3 or r <= 0 or input.shape[-3] % r**2:
        raise RuntimeError(f"pixel_shuffle: expected (..., C r², H, W) for r = {r}, but got {tuple(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels // r**2, r, r, height, width).permute(0, 3, 1, 4, 2)
    return _copy_of(blocks).view(*batch, channels // r**2, height * r, width * r)


@op
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: (..., C, H r, W r) becomes (..., C r², H, W)."""
    r = downscale_factor
    if input.ndim < 3 or r <= 0 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: expected (..., C, H r, W r) for r = {r}, but got {tuple(input.shape)}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels, height // r, r, width // r, r).permute(0, 2, 4, 1, 3)
    return _copy_of(blocks).view(*batch, channels * r**2, height // r, width // r)
