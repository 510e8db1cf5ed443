"""Lays images out for viewing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

from minigrad import ops
from minigrad._files import atomic_write
from minigrad._tensor import Tensor
from minigrad.vision.drawing import draw_bounding_boxes, draw_segmentation_masks

__all__ = ["draw_bounding_boxes", "draw_segmentation_masks", "make_grid", "save_image"]


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image [C, H, W] that shows a batch [B, C, H, W], or a list of images, in rows of `nrow`. Grey becomes RGB.

    `normalize` maps `value_range` to [0, 1]. By default that is the range of all images, or with `scale_each` of each.
    """
    images = ops.stack(list(tensor)) if isinstance(tensor, list | tuple) else tensor
    if not isinstance(images, Tensor):
        raise TypeError(f"make_grid: expected a tensor or a list of tensors, but got {type(tensor)}")
    if images.ndim not in (2, 3, 4) or images.numel() == 0:
        raise ValueError(f"make_grid: expected images [B, C, H, W], but got the shape {list(images.shape)}")
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: nrow must be positive and padding not negative, but got {nrow} and {padding}")
    images = images.detach().reshape([1, 1, *images.shape][-4:])
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        if value_range is None:
            dims = (1, 2, 3) if scale_each else (0, 1, 2, 3)
            low, high = images.amin(dims, keepdim=True), images.amax(dims, keepdim=True)
        else:
            low, high = images.new_tensor(value_range)
        images = (images.clamp(low, high) - low) / (high - low).clamp(min=1e-5)

    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    rows = -(-count // columns)
    grid = images.new_full(
        (channels, padding + rows * (height + padding), padding + columns * (width + padding)), pad_value
    )
    for position, image in enumerate(images):
        row, column = divmod(position, columns)
        top, left = padding + row * (height + padding), padding + column * (width + padding)
        grid[:, top : top + height, left : left + width] = image
    return grid


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Writes `make_grid(tensor, **kwargs)`, whose values run from 0 to 1, to an image file."""
    from PIL import Image

    pixels = (make_grid(tensor, **kwargs) * 255 + 0.5).clamp(0, 255).to(ops.uint8)
    image = Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy())
    if not isinstance(fp, str | os.PathLike):
        return image.save(fp, format)
    if not (format := format or Image.registered_extensions().get(os.path.splitext(fp)[1].lower())):
        raise ValueError(f"save_image: unknown file extension in {os.fspath(fp)!r}; give format=")
    with atomic_write(fp) as file:
        image.save(file, format)
