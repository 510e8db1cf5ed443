"""Reading an image at learned positions, as a spatial transformer does. Positions are (x, y), from -1 to 1.

With `align_corners`, ±1 are the centres of the corner pixels. Without it they are those pixels' outer edges.
"""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["affine_grid", "grid_sample"]


@op
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The (N, H, W, 2) positions to which (N, 2, 3) matrices take the pixels of images of `size` (N, C, H, W)."""
    if len(size) != 4 or theta.shape != (size[0], 2, 3) or min(size) <= 0:
        raise ValueError(f"affine_grid: expected (N, 2, 3) for a size (N, C, H, W), but got {theta.shape} for {size}")

    def centres(count: int) -> Tensor:
        steps = ops.arange(1 - count, count, 2, dtype=theta.dtype, device=theta.device)
        return steps / max(count - bool(align_corners), 1)

    y, x = ops.meshgrid(centres(size[2]), centres(size[3]), indexing="ij")
    return _C.stack([x, y, ops.ones_like(x)], -1) @ theta.mT.unsqueeze(1)


@op
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Reads (N, C, H, W) at the positions (N, H', W', 2), by "bilinear" or "nearest" interpolation.

    Outside the image it reads "zeros", or the nearest pixel of the "border".
    """
    if mode not in ("bilinear", "nearest") or padding_mode not in ("zeros", "border"):
        raise NotImplementedError(f"grid_sample: minigrad lacks mode {mode!r} with padding_mode {padding_mode!r}")
    if input.ndim != 4 or grid.ndim != 4 or (grid.shape[0], grid.shape[3]) != (input.shape[0], 2):
        raise RuntimeError(f"grid_sample: expected (N, C, H, W) and (N, H', W', 2), not {input.shape} and {grid.shape}")

    def neighbours(position: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        """The pixels that each position reads along one dimension, with their weights."""
        position = (position * (count - bool(align_corners)) + (count - 1)) / 2
        if padding_mode == "border":
            position = _C.hardtanh(position, 0, count - 1)
        if mode == "nearest":
            position = position.round()
        first = position.detach().floor()
        share = position - first
        pairs = [(first, 1 - share), (first + 1, share)][: 1 if mode == "nearest" else 2]
        return [(at.long().clamp(0, count - 1), _C.where((at >= 0) & (at < count), weight, 0)) for at, weight in pairs]

    count, channels, height, width = input.shape
    x, y = grid.flatten(1, 2).unsqueeze(1).unbind(-1)
    columns = neighbours(x, width)
    terms = [
        input.flatten(2).gather(2, (row * width + column).expand(-1, channels, -1)) * (row_weight * column_weight)
        for row, row_weight in neighbours(y, height)
        for column, column_weight in columns
    ]
    return sum(terms[1:], terms[0]).view(count, channels, *grid.shape[1:3])
