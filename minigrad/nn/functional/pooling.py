"""Max and average pooling over sequences and images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C
from minigrad._C import adaptive_avg_pool1d, adaptive_max_pool1d, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

Ints = int | Sequence[int]
OutputSize = int | Sequence[int | None] | None

max_pool1d_with_indices = functools.partial(max_pool1d, return_indices=True)
adaptive_max_pool1d_with_indices = functools.partial(adaptive_max_pool1d, return_indices=True)
max_pool2d_with_indices = functools.partial(max_pool2d, return_indices=True)


def per_dimension(op: str, value: Any, rank: int) -> tuple[Any, ...]:
    """One setting, or one for each of `rank` dimensions, as a tuple of `rank`."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, rank):
        raise RuntimeError(f"{op}: expected one value or {rank}, but got {value}")
    return values * (rank // len(values))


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


adaptive_max_pool2d_with_indices = functools.partial(adaptive_max_pool2d, return_indices=True)


def root_of_sums(
    average: Callable[..., Tensor], rank: int, input: Tensor, p: float, kernel_size: Ints, stride: Ints | None,
    ceil_mode: bool,
) -> Tensor:  # fmt: skip
    """The p-norm of each window. A window of zeros has no gradient."""
    if p == 0:
        raise ValueError("lp_pool: norm_type cannot be 0")
    if math.isinf(p):
        raise NotImplementedError("lp_pool: for an infinite norm_type, use max pooling of the absolute values")
    means = average(input**p, kernel_size, kernel_size if stride is None else stride, 0, ceil_mode)
    return (_C.where(means == 0, 0, means) * math.prod(per_dimension("lp_pool", kernel_size, rank))) ** (1 / p)


@op
def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """(Σ input ** norm_type) ** (1 / norm_type) over each window of (N, C, L)."""
    return root_of_sums(avg_pool1d, 1, input, norm_type, kernel_size, stride, ceil_mode)


@op
def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """(Σ input ** norm_type) ** (1 / norm_type) over each window of (N, C, H, W)."""
    return root_of_sums(avg_pool2d, 2, input, norm_type, kernel_size, stride, ceil_mode)


def _unpooling(rank: int) -> Callable[..., Tensor]:
    name = f"max_unpool{rank}d"

    def unpool(
        input: Tensor, indices: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:  # fmt: skip
        """Puts maxima back at the `indices` that max pooling found them at, with zeros elsewhere."""
        if input.ndim - rank not in (1, 2) or indices.shape != input.shape:
            shapes = f"{list(input.shape)} and {list(indices.shape)}"
            raise RuntimeError(f"{name}: expected a {rank}D input and indices of one shape, but got {shapes}")
        if output_size is None:
            window = (per_dimension(name, n, rank) for n in (kernel_size, stride or kernel_size, padding))
            output_size = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(input.shape[-rank:], *window, strict=True)]
        size = tuple(output_size)[-rank:]
        planes = input.new_zeros(*input.shape[:-rank], math.prod(size))
        return planes.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, size)

    unpool.__name__ = unpool.__qualname__ = name
    return op(unpool)


max_unpool1d, max_unpool2d, max_unpool3d = map(_unpooling, (1, 2, 3))
