"""Convolution and pooling of volumes (N, C, D, H, W), on the kernels for images.

Pooling is separable: it pools each slice as an image, and then the slices, as the rows of one image (D, H W).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.padding import pad
from minigrad.nn.functional.pooling import Ints, OutputSize, per_dimension, root_of_sums

__all__ = [
    "adaptive_avg_pool3d",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool3d",
    "conv3d",
    "conv_transpose3d",
    "lp_pool3d",
    "max_pool3d",
    "max_pool3d_with_indices",
]


@op
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The convolution of (N, C, D, H, W), as a 2D one: each window along D is an image with more channels."""
    if input.ndim == 4:
        return conv3d(input.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
    if input.ndim != 5 or weight.ndim != 5:
        raise RuntimeError(f"conv3d: expected 5D input and weight, but got {tuple(input.shape)}, {tuple(weight.shape)}")
    (step, *strides), (gap, *gaps) = (per_dimension("conv3d", n, 3) for n in (stride, dilation))
    if gap <= 0 or (padding == "same" and step != 1):
        raise RuntimeError(f"conv3d: invalid stride {stride} or dilation {dilation} for padding {padding!r}")
    reach = gap * (weight.shape[2] - 1)
    if isinstance(padding, str):
        added = reach if padding == "same" else 0
    else:
        front, *padding = per_dimension("conv3d", padding, 3)
        added = 2 * front
    windows = pad(input, [0, 0, 0, 0, added // 2, added - added // 2]).unfold(2, reach + 1, step)[..., ::gap]
    images = windows.permute(0, 2, 1, 5, 3, 4).flatten(2, 3)  # (N, windows, C * taps, H, W)
    output = _C.conv2d(images.flatten(0, 1), weight.flatten(1, 2), bias, strides, padding, gaps, groups)
    return output.unflatten(0, images.shape[:2]).transpose(1, 2).contiguous()


@op
def conv_transpose3d(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0,
    output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1,
) -> Tensor:  # fmt: skip
    """The transpose of `conv3d`. Each slice gives an image for each tap along D, and those that meet are added."""
    if input.ndim == 4:
        return conv_transpose3d(input[None], weight, bias, stride, padding, output_padding, groups, dilation)[0]
    name = "conv_transpose3d"
    if input.ndim != 5 or weight.ndim != 5:
        raise RuntimeError(f"{name}: expected 5D input and weight, but got {tuple(input.shape)}, {tuple(weight.shape)}")
    (step, *steps), (margin, *margins), (extra, *extras), (gap, *gaps) = (
        per_dimension(name, n, 3) for n in (stride, padding, output_padding, dilation)
    )
    (count, _, depth, _, _), channels, taps = input.shape, weight.shape[1] * groups, weight.shape[2]
    length = (depth - 1) * step + gap * (taps - 1) + 1 + extra
    if min(step, gap, margin + 1, extra + 1, length - 2 * margin) <= 0 or extra >= max(step, gap):
        settings = f"stride {stride}, padding {padding}, output_padding {output_padding} and dilation {dilation}"
        raise RuntimeError(f"{name}: {settings} do not fit an input of shape {tuple(input.shape)}")
    if bias is not None and bias.shape != (channels,):
        raise RuntimeError(f"{name}: expected a bias of shape ({channels},), but got {tuple(bias.shape)}")
    slices = input.transpose(1, 2).flatten(0, 1)
    images = _C.conv_transpose2d(slices, weight.flatten(1, 2), None, steps, margins, extras, groups, gaps)
    size = images.shape[2:]
    images = images.reshape(count, depth, channels, taps, size.numel())

    def along(dim: int, n: int, spacing: int) -> Tensor:
        return (ops.arange(n, device=input.device) * spacing).view(n, *[1] * (2 - dim))

    rows = along(0, depth, step) + along(1, channels, length) + along(2, taps, gap)
    total = images.new_zeros(count, channels * length, size.numel()).index_add(1, rows.flatten(), images.flatten(1, 3))
    output = total.view(count, channels, length, *size).narrow(2, margin, length - 2 * margin)
    return output.contiguous() if bias is None else output + bias.view(-1, 1, 1, 1)


def _pool(name: str, input: Tensor, slices: Callable[[Tensor], Any], depth: Callable[[Tensor, int], Any]) -> Any:
    """`slices` pools (C, H, W), and `depth` pools (C, D, columns) along D. Both give values, or values and indices."""
    if input.ndim not in (4, 5) or 0 in input.shape[-3:]:
        raise RuntimeError(f"{name}: expected (N, C, D, H, W) or (C, D, H, W), but got shape {tuple(input.shape)}")
    first = slices(input.flatten(-4, -3))
    images, pixels = (first, None) if isinstance(first, Tensor) else first
    size = images.shape[-2:]
    rows = *input.shape[:-2], size.numel()
    second = depth(images.reshape(rows), size.numel())
    if pixels is None:
        return second.unflatten(-1, size)
    layers = second[1] // size.numel()
    indices = layers * input.shape[-2:].numel() + pixels.reshape(rows).gather(-2, layers)
    return second[0].unflatten(-1, size), indices.unflatten(-1, size)


def _windows(name: str, *settings: Any) -> tuple[list[Any], list[Any]]:
    """Kernel size, stride, padding and perhaps dilation: for the slices, and for pooling along D alone."""
    kernel_size, stride, *rest = settings
    triples = [per_dimension(name, n, 3) for n in (kernel_size, stride or kernel_size, *rest)]
    return [n[1:] for n in triples], [(n[0], neutral) for n, neutral in zip(triples, (1, 1, 0, 1), strict=False)]


@op
def max_pool3d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1,
    ceil_mode: bool = False, return_indices: bool = False,
) -> Any:  # fmt: skip
    """The largest value in each window of (N, C, D, H, W), and if asked its position in the flattened volume."""
    flat, deep = (
        [*w, ceil_mode, return_indices] for w in _windows("max_pool3d", kernel_size, stride, padding, dilation)
    )
    return _pool("max_pool3d", input, lambda x: _C.max_pool2d(x, *flat), lambda x, _: _C.max_pool2d(x, *deep))


@op
def avg_pool3d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False,
    count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each window of (N, C, D, H, W)."""
    flat, deep = ([*w, ceil_mode, count_include_pad] for w in _windows("avg_pool3d", kernel_size, stride, padding))
    flat.append(divisor_override)
    deep.append(divisor_override and 1)
    output: Tensor = _pool("avg_pool3d", input, lambda x: _C.avg_pool2d(x, *flat), lambda x, _: _C.avg_pool2d(x, *deep))
    return output


@op
def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """(Σ input ** norm_type) ** (1 / norm_type) over each window of (N, C, D, H, W)."""
    return root_of_sums(avg_pool3d, 3, input, norm_type, kernel_size, stride, ceil_mode)


def _adaptive(name: str, pool: Callable[..., Any], input: Tensor, output_size: OutputSize, *options: bool) -> Any:
    if isinstance(output_size, tuple | list) and len(output_size) != 3:
        raise RuntimeError(f"{name}: output_size must be one size or three, but got {output_size}")
    sizes = [input.size(dim) if n is None else n for dim, n in enumerate(per_dimension(name, output_size, 3), -3)]
    return _pool(name, input, lambda x: pool(x, sizes[1:], *options), lambda x, n: pool(x, (sizes[0], n), *options))


@op
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling to a given depth, height and width. None keeps the input's."""
    output: Tensor = _adaptive("adaptive_avg_pool3d", _C.adaptive_avg_pool2d, input, output_size)
    return output


@op
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Max pooling to a given depth, height and width. None keeps the input's."""
    return _adaptive("adaptive_max_pool3d", _C.adaptive_max_pool2d, input, output_size, return_indices)


max_pool3d_with_indices = functools.partial(max_pool3d, return_indices=True)
adaptive_max_pool3d_with_indices = functools.partial(adaptive_max_pool3d, return_indices=True)
