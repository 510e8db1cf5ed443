"""Max and average pooling over sequences and images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import _C
from minigrad._C import adaptive_avg_pool1d, adaptive_max_pool1d, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_unpool2d",
]

OutputSize = int | Sequence[int | None] | None


def _resolve(output_size: OutputSize, input: Tensor) -> int | Sequence[int]:
    """Replaces each None with the input's own size."""
    sizes = (None, None) if output_size is None else output_size
    if not isinstance(sizes, Sequence):
        return sizes
    return [input.size(axis) if size is None else size for axis, size in enumerate(sizes, -len(sizes))]


@op
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average pooling to a given height and width. None keeps the input's."""
    return _C.adaptive_avg_pool2d(input, _resolve(output_size, input))


@op
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Max pooling to a given height and width. None keeps the input's. It can also return the maxima's positions."""
    return _C.adaptive_max_pool2d(input, _resolve(output_size, input), return_indices)


@op
def max_unpool2d(
    input: Tensor, indices: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0, output_size: Sequence[int] | None = None,
) -> Tensor:  # fmt: skip
    """Puts maxima back at the `indices` that `max_pool2d` found them at, with zeros elsewhere."""
    if input.ndim not in (3, 4) or indices.shape != input.shape:
        shapes = f"{list(input.shape)} and {list(indices.shape)}"
        raise RuntimeError(f"max_unpool2d: expected images and indices of one shape, but got {shapes}")
    if output_size is None:
        window = ((n, n) if isinstance(n, int) else n for n in (kernel_size, stride or kernel_size, padding))
        output_size = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(input.shape[-2:], *window, strict=True)]
    height, width = output_size[-2:]
    planes = input.new_zeros(*input.shape[:-2], height * width)
    return planes.scatter(-1, indices.flatten(-2), input.flatten(-2)).unflatten(-1, (height, width))
