"""Transforms that move whole pixels: crops, padding and flips."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms.functional.conversion import Picture, check_tensor, get_dimensions

Sizes = int | Sequence[int]
Fill = float | Sequence[float] | None


def as_size(size: Sizes) -> tuple[int, int]:
    """(height, width) from one number or two."""
    values = list(size) if isinstance(size, Sequence | np.ndarray) else [size]
    if len(values) not in (1, 2) or min(values) <= 0:
        raise ValueError(f"size should be one positive number, or a height and a width, but got {size}")
    return int(values[0]), int(values[-1])


def as_borders(padding: Sizes) -> tuple[int, int, int, int]:
    """(left, top, right, bottom) from one number, two or four."""
    values = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(values) not in (1, 2, 4):
        raise ValueError(f"padding should be 1, 2 or 4 numbers, but got {padding}")
    left, top, right, bottom = map(int, (values * 4)[:4])
    return left, top, right, bottom


def check_padding_mode(mode: str) -> None:
    """Raises unless `pad` knows this mode."""
    if mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"padding_mode should be 'constant', 'edge', 'reflect' or 'symmetric', but got {mode!r}")


def _fill_values(fill: Fill, channels: int) -> list[float]:
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the image has {channels} channels")
    return values * (channels // len(values))


def pil_color(fill: Fill, img: Image.Image) -> Any:
    """`fill` as Pillow wants it for this image."""
    color = tuple(map(float if img.mode == "F" else int, _fill_values(fill, len(img.getbands()))))
    return color if len(color) > 1 else color[0]


def tensor_color(fill: Fill, img: Tensor) -> Tensor:
    """`fill` as a tensor that broadcasts over this image."""
    values = _fill_values(fill, get_dimensions(img)[0])
    return img.new_tensor(values).view([-1, 1, 1][-img.ndim :])


def _window(img: Picture, top: int, left: int, height: int, width: int, fill: Fill = 0) -> Picture:
    """A rectangle of the image, which may reach beyond it. There it is `fill`."""
    _, image_height, image_width = get_dimensions(img)
    if isinstance(img, Image.Image):
        window = img.crop((left, top, left + width, top + height))
        if fill:
            window.paste(pil_color(fill, img), (0, 0, width, height))
            window.paste(img, (-left, -top))
        return window
    inside = img[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if top >= 0 and left >= 0 and top + height <= image_height and left + width <= image_width:
        return inside
    canvas = tensor_color(fill, img).expand(*img.shape[:-2], height, width).contiguous()
    row, column = max(-top, 0), max(-left, 0)
    canvas[..., row : row + inside.shape[-2], column : column + inside.shape[-1]] = inside
    return canvas


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A rectangle of the image. Where it reaches beyond the image it is black."""
    return _window(img, top, left, height, width)


def center_corner(image_size: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    """The top and left of a centred window, with odd margins split as torchvision splits them."""
    margins = (outer - inner for outer, inner in zip(image_size, size, strict=True))
    top, left = (round(margin / 2) if margin >= 0 else -(-margin // 2) for margin in margins)
    return top, left


def center_crop(img: Picture, output_size: Sizes) -> Picture:
    """The middle of the image, with a black border if the image is smaller than `output_size`."""
    size = as_size(output_size)
    return _window(img, *center_corner(get_dimensions(img)[1:], size), *size)


def five_crop(img: Any, size: Sizes) -> tuple[Any, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    _, height, width = get_dimensions(img)
    rows, columns = as_size(size)
    if rows > height or columns > width:
        raise ValueError(f"five_crop: the crop, {(rows, columns)}, is larger than the image, {(height, width)}")
    tops, lefts = (0, height - rows), (0, width - columns)
    corners = [*itertools.product(tops, lefts), center_corner((height, width), (rows, columns))]
    return tuple(crop(img, top, left, rows, columns) for top, left in corners)


def ten_crop(img: Picture, size: Sizes, vertical_flip: bool = False) -> tuple[Picture, ...]:
    """`five_crop` of the image, and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def pad(img: Picture, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Adds borders: one width for all, (sides, top and bottom), or (left, top, right, bottom). Negative ones crop."""
    check_padding_mode(padding_mode)
    left, top, right, bottom = as_borders(padding)
    _, height, width = get_dimensions(img)
    size = top + height + bottom, left + width + right
    if padding_mode == "constant":
        return _window(img, -top, -left, *size, fill)
    rows, columns = _sources(height, top, bottom, padding_mode), _sources(width, left, right, padding_mode)
    if isinstance(img, Tensor):
        return img[..., ops.from_numpy(rows), :][..., ops.from_numpy(columns)]
    padded = _window(img, 0, 0, *size)  # for its mode and palette
    padded.frombytes(Image.fromarray(np.asarray(img)[rows][:, columns]).tobytes())
    return padded


def _sources(size: int, before: int, after: int, mode: Any) -> Any:
    """For each pixel along a padded axis, the pixel that it copies."""
    kept = np.arange(max(-before, 0), size + min(after, 0), dtype=np.int64)
    return np.pad(kept, (max(before, 0), max(after, 0)), mode)


def _flip(img: Picture, dim: int, method: Image.Transpose) -> Picture:
    get_dimensions(img)
    return img.flip(dim) if isinstance(img, Tensor) else img.transpose(method)


def hflip(img: Picture) -> Picture:
    """Mirrors the image from left to right."""
    return _flip(img, -1, Image.Transpose.FLIP_LEFT_RIGHT)


def vflip(img: Picture) -> Picture:
    """Mirrors the image from top to bottom."""
    return _flip(img, -2, Image.Transpose.FLIP_TOP_BOTTOM)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Writes `v` over the `h` by `w` rectangle whose top is `i` and whose left is `j`."""
    check_tensor("erase", img)
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img
