"""Reading an image at learned positions, as a spatial transformer does. Positions are (x, y), from -1 to 1.

With `align_corners`, ±1 are the centres of the corner pixels. Without it they are those pixels' outer edges.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.function import Function
from minigrad.autograd.grad_mode import enable_grad
from minigrad.nn.functional.padding import pad
from minigrad.nn.functional.resampling import cubic

__all__ = ["affine_grid", "grid_sample"]

_MODES, _PADDING_MODES = ("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection")  # in the kernel's order


@op
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The (N, H, W, 2) positions to which (N, 2, 3) matrices take the pixels of images of `size` (N, C, H, W).

    For volumes, (N, 3, 4) matrices give (N, D, H, W, 3).
    """
    rank = len(size) - 2
    if (
        rank not in (2, 3)
        or theta.shape != (size[0], rank, rank + 1)
        or min(size) <= 0
        or not theta.is_floating_point()
    ):
        raise ValueError(
            f"affine_grid: expected floats (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), but got"
            f" {theta.dtype} {tuple(theta.shape)} for {tuple(size)}"
        )

    def centres(count: int) -> Tensor:
        steps = ops.arange(1 - count, count, 2, dtype=theta.dtype, device=theta.device)
        return steps / max(count - bool(align_corners), 1)

    axes = ops.meshgrid(*map(centres, size[2:]), indexing="ij")
    points = _C.stack([*reversed(axes), ops.ones_like(axes[0])], -1)
    return (points.view(-1, rank + 1) @ theta.mT).view(size[0], *size[2:], rank)


@op
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Reads (N, C, H, W) at the positions (N, H', W', 2), or (N, C, D, H, W) at (N, D', H', W', 3).

    It interpolates by "bilinear", "nearest" or "bicubic". Outside the image it reads "zeros", the nearest pixel of the
    "border", or the image's "reflection".
    """
    if mode not in _MODES or padding_mode not in _PADDING_MODES:
        raise ValueError(f"grid_sample: unknown mode {mode!r} or padding_mode {padding_mode!r}")
    rank = input.ndim - 2
    if rank not in (2, 3) or grid.ndim != input.ndim or (grid.shape[0], grid.shape[-1]) != (input.shape[0], rank):
        raise RuntimeError(f"grid_sample: expected (N, C, H, W) and (N, H', W', 2), not {input.shape} and {grid.shape}")
    if 0 in input.shape[2:] or grid.dtype is not input.dtype:
        raise RuntimeError(f"grid_sample: cannot read {input.dtype} {tuple(input.shape)} at {grid.dtype} positions")
    if rank == 3:  # In PyTorch's volumes, a position that is not finite reads what lies past an edge.
        grid = grid.nan_to_num(1, 1, 1) if padding_mode == "reflection" else grid.nan_to_num(4, 4, -4)
    suits_kernel = input.is_cpu and input.is_floating_point() and grid.numel() and 0 < input.numel() < 2**31
    if not suits_kernel or _C.is_transformed():
        return _composed(input, grid, mode, padding_mode, bool(align_corners))
    options = _MODES.index(mode), _PADDING_MODES.index(padding_mode), bool(align_corners)
    if not (input.requires_grad or grid.requires_grad):
        return _C.sample_grid(input, grid, *options)
    result: Tensor = GridSample.apply(input, grid, options)
    return result


class GridSample(Function):
    """The CPU's kernels. They give way to the composed form in a pass that is recorded or transformed."""

    formula = "dinput = 0, then dinput[pixels] += weights * g; dgrid = sum(g * input[pixels] * the weights' slopes)"

    @staticmethod
    def forward(ctx: Any, input: Tensor, grid: Tensor, options: tuple[int, int, bool]) -> Tensor:
        ctx.save_for_backward(input, grid)
        ctx.options = options
        return _C.sample_grid(input, grid, *options)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        (input, grid), (mode, outside, align_corners) = ctx.saved_tensors, ctx.options
        of_input, of_grid, _ = ctx.needs_input_grad
        if not (is_recorded := _C.is_grad_enabled()) and not _C.is_transformed():
            found = _C.sample_grid_backward(g, input, grid, mode, outside, align_corners, of_input, of_grid)
        else:
            with enable_grad():
                input, grid = input[...], grid[...]  # so that neither's gradient includes the other's
                result = _composed(input, grid, _MODES[mode], _PADDING_MODES[outside], align_corners)
                found = grad(result, [input] * of_input + [grid] * of_grid, g, create_graph=is_recorded)
        return found[0] if of_input else None, found[-1] if of_grid else None, None


def _composed(input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    rank = input.ndim - 2
    # Each tap is a flat position and a weight, both (N, 1, points). A frame of zeros stands for all that is outside.
    framed = pad(input, [1] * 2 * rank) if padding_mode == "zeros" else input
    taps: list[tuple[Any, Any]] = [(0, 1)]
    for dim, position in enumerate(reversed(grid.flatten(1, -2).mT.contiguous().split(1, 1)), 2):
        neighbours = _neighbours(position, input.shape[dim], mode, padding_mode, align_corners)
        taps = [(flat * framed.shape[dim] + at, share * weight) for flat, share in taps for at, weight in neighbours]
    pixels, channels = framed.flatten(2), input.shape[1]
    total: Tensor = pixels.gather(2, taps[0][0].expand(-1, channels, -1)) * taps[0][1]
    for flat, weight in taps[1:]:
        total = total.addcmul(pixels.gather(2, flat.expand(-1, channels, -1)), weight)
    return total.view(*input.shape[:2], *grid.shape[1:-1])


def _neighbours(
    position: Tensor, count: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """The pixels that each position reads along one dimension, with their weights."""

    def inside(x: Tensor) -> Tensor:
        if padding_mode == "reflection" and count > 1:
            low, span = (0, count - 1) if align_corners else (-0.5, count)
            x = low + span - ((x - low).abs() % (2 * span) - span).abs()
        return x if padding_mode == "zeros" else _C.hardtanh(x.nan_to_num(), 0, count - 1)

    def index(pixel: Tensor) -> Tensor:
        if padding_mode == "zeros":
            return (pixel + 1).clamp_max(count + 1).long().clamp(0, count + 1)
        return (inside(pixel) if mode == "bicubic" else pixel).long().clamp(0, count - 1)

    position = (position * (count - align_corners) + (count - 1)) / 2
    position = position if mode == "bicubic" else inside(position)
    if mode == "nearest":
        nearest = position.round()
        return [(index(nearest.detach()), 1 + (nearest - nearest.detach()).nan_to_num())]  # a gradient of 0, not None
    first = position.detach().floor()
    share = position - first
    if mode == "bilinear":
        return [(index(first), 1 - share), (index(first + 1), share)]
    weights = cubic(1 + share)[1], cubic(share)[0], cubic(1 - share)[0], cubic(2 - share)[1]
    return [(index(first + offset), weight) for offset, weight in enumerate(weights, -1)]
