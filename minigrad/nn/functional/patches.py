"""Sliding windows, written out as data."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.padding import pad

__all__ = ["fold", "local_response_norm", "unfold"]

Ints = int | Sequence[int]


def _each(value: Ints, rank: int = 2) -> tuple[int, ...]:
    return (value,) * rank if isinstance(value, int) else tuple(value)


def _pixels_of_windows(op: str, like: Tensor, image: Ints, *window: Ints) -> tuple[Tensor, list[int], list[int]]:
    """The flat position in the padded image of each (tap, window), that image's size, and its padding by side."""
    positions, padded = [], []
    sides: list[int] = []
    for length, kernel, dilation, padding, stride in zip(*map(_each, (image, *window)), strict=True):
        room = length + 2 * padding - dilation * (kernel - 1)
        if min(kernel, dilation, stride, room, padding + 1) <= 0:
            settings = f"kernel_size, dilation, padding and stride {window}"
            raise RuntimeError(f"{op}: no window with {settings} fits an image of size {_each(image)}")
        taps = ops.arange(kernel, device=like.device) * dilation
        positions.append(taps.unsqueeze(1) + ops.arange(0, room, stride, device=like.device))
        padded.append(length + 2 * padding)
        sides = [padding, padding, *sides]
    rows, columns = positions
    pixels = rows[:, None, :, None] * padded[1] + columns[None, :, None, :]
    return pixels.flatten(2).flatten(0, 1), padded, sides


@op
def unfold(input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor:
    """Each window of (N, C, H, W) as a column of (N, C * taps, windows): what makes a convolution a matrix product."""
    if input.ndim not in (3, 4):
        raise RuntimeError(f"unfold: expected (N, C, H, W) or (C, H, W), but got shape {tuple(input.shape)}")
    pixels, _, sides = _pixels_of_windows("unfold", input, input.shape[-2:], kernel_size, dilation, padding, stride)
    return pad(input, sides).flatten(-2)[..., pixels].flatten(-3, -2)


@op
def fold(
    input: Tensor, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """The transpose of `unfold`: puts each column back in its window, and adds where windows overlap."""
    pixels, padded, sides = _pixels_of_windows("fold", input, output_size, kernel_size, dilation, padding, stride)
    taps, windows = pixels.shape
    if input.ndim not in (2, 3) or input.shape[-2] % taps or input.shape[-1] != windows:
        raise RuntimeError(f"fold: expected (N, C * {taps}, {windows}), but got shape {tuple(input.shape)}")
    values = input.unflatten(-2, (input.shape[-2] // taps, taps)).flatten(-2)
    image = input.new_zeros(*values.shape[:-1], padded[0] * padded[1]).index_add(-1, pixels.flatten(), values)
    return pad(image.unflatten(-1, padded), [-side for side in sides])


@op
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divides (N, C, ...) by (k + alpha * the mean square of `size` neighbouring channels) ** beta."""
    if input.ndim < 3 or size < 1:
        raise ValueError(f"local_response_norm: expected (N, C, ...) and size >= 1, but got {input.shape} and {size}")
    reach = input.shape[1] if input.numel() else 0  # neighbours farther than this are all zero
    before, after = min(size // 2, reach), min((size - 1) // 2, reach)
    squares = pad(input.square(), [0, 0] * (input.ndim - 2) + [before, after])
    total = sum(squares.narrow(1, start, input.shape[1]) for start in range(before + 1 + after))
    return input / (k + alpha / size * total) ** beta
