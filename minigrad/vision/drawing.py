"""Draws a model's results on an image [3, H, W], of uint8 or of floats from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor

Color = str | tuple[int, ...]
_PALETTE_STEPS = (2**25 - 1, 2**15 - 1, 2**21 - 1)  # torchvision's, so that a class keeps its colour


def _colors(colors: Color | list[Color] | None, count: int) -> list[tuple[int, ...]]:
    from PIL import ImageColor

    if colors is None:
        return [tuple(i * step % 255 for step in _PALETTE_STEPS) for i in range(count)]
    each = colors if isinstance(colors, list) else [colors] * count
    if len(each) < count:
        raise ValueError(f"expected a colour for each of {count} objects, but got {len(each)}")
    return [ImageColor.getrgb(color) if isinstance(color, str) else color for color in each[:count]]


def _require_image(image: Tensor, channels: Sequence[int]) -> None:
    if image.ndim != 3 or len(image) not in channels or not (image.dtype == ops.uint8 or image.is_floating_point()):
        raise ValueError(f"expected an image [3, H, W] of uint8 or floats, not {list(image.shape)} of {image.dtype}")


def draw_segmentation_masks(
    image: Tensor, masks: Tensor, alpha: float = 0.8, colors: Color | list[Color] | None = None
) -> Tensor:
    """Blends a colour into the image for each of the boolean masks [N, H, W]. Where they overlap, it is black."""
    _require_image(image, [3])
    if masks.dtype != ops.bool or masks.ndim not in (2, 3) or masks.shape[-2:] != image.shape[1:]:
        raise ValueError(f"expected boolean masks of the image's size, but got {list(masks.shape)} of {masks.dtype}")
    masks, painted = masks if masks.ndim == 3 else masks[None], image.detach().clone()
    if not len(masks):
        return image
    for mask, color in zip(masks, _colors(colors, len(masks)), strict=True):
        paint = image.new_tensor(color)
        painted[:, mask] = (paint / 255 if image.is_floating_point() else paint)[:, None]
    painted[:, masks.sum(0) > 1] = 0
    return (image * (1 - alpha) + painted * alpha).to(image.dtype)


def draw_bounding_boxes(
    image: Tensor,
    boxes: Tensor,
    labels: Sequence[str] | None = None,
    colors: Color | list[Color] | None = None,
    fill: bool = False,
    width: int = 1,
    font: str | None = None,
    font_size: int | None = None,
) -> Tensor:
    """Outlines the boxes [N, 4], given by their corners, and writes each one's label inside it."""
    from PIL import Image, ImageDraw, ImageFont

    _require_image(image, [1, 3])
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"expected a label for each of {len(boxes)} boxes, but got {len(labels)}")
    if not len(boxes):
        return image
    pixels = (image.detach() * 255.999).to(ops.uint8) if image.is_floating_point() else image
    picture = Image.fromarray(pixels.expand(3, -1, -1).permute(1, 2, 0).cpu().numpy())
    pen = ImageDraw.Draw(picture, "RGBA" if fill else None)
    letters: Any = ImageFont.load_default() if font is None else ImageFont.truetype(font, font_size or 10)
    for i, (box, color) in enumerate(zip(boxes.long().tolist(), _colors(colors, len(boxes)), strict=True)):
        pen.rectangle(box, width=width, outline=color, fill=(*color[:3], 100) if fill else None)
        if labels is not None:
            pen.text((box[0] + width + 1, box[1] + width + 1), labels[i], fill=color, font=letters)
    drawn = ops.from_numpy(np.array(picture)).permute(2, 0, 1)
    return drawn.to(image.dtype) / 255 if image.is_floating_point() else drawn
