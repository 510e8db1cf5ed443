"""Crops, padding and flips. Those with `_on_batch` can also move a whole batch; it gives None where it cannot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.batches import ImageBatch
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.base import (
    Sometimes,
    Transform,
    as_range,
    draws,
    random_box,
    uniform,
)
from minigrad.vision.transforms.functional.conversion import Picture, check_tensor
from minigrad.vision.transforms.functional.windows import (
    Fill,
    Sizes,
    as_borders,
    as_size,
    center_corner,
    check_padding_mode,
    tensor_color,
)


class CenterCrop(Transform):
    """Takes the middle of the image."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = as_size(size)

    def forward(self, img: Picture) -> Picture:
        return F.center_crop(img, self.size)

    def _on_batch(self, batch: ImageBatch) -> ImageBatch:
        return batch.cropped(center_corner(batch.size, self.size), self.size)


def _padded(batch: ImageBatch, borders: Sequence[int], fill: Fill, mode: Any) -> ImageBatch:
    left, top, right, bottom = borders
    if mode == "constant" and not fill:
        return batch.cropped((-top, -left), (top + batch.size[0] + bottom, left + batch.size[1] + right))
    return ImageBatch.of(F.pad(batch.bytes(), borders, fill, mode).numpy())


class Pad(Transform):
    """Adds borders: one width for all, (sides, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        as_borders(padding)
        check_padding_mode(padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Picture) -> Picture:
        return F.pad(img, self.padding, self.fill, self.padding_mode)

    def _on_batch(self, batch: ImageBatch) -> ImageBatch:
        return _padded(batch, as_borders(self.padding), self.fill, self.padding_mode)


def _random_corners(count: int, image_size: Sequence[int], size: Sequence[int]) -> Any:
    """[count, 2]: the top and left of windows that lie within the image."""
    if size[0] > image_size[0] or size[1] > image_size[1]:
        raise ValueError(f"RandomCrop: the crop, {tuple(size)}, is larger than the image, {tuple(image_size)}")
    return (draws(count, 2) * (image_size[0] - size[0] + 1, image_size[1] - size[1] + 1)).astype(np.int64)


class RandomCrop(Transform):
    """Pads as `Pad` does, and further with `pad_if_needed` if the image is too small, then crops at a random place."""

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        check_padding_mode(padding_mode)
        self.size, self.padding, self.pad_if_needed = as_size(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Picture, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width), to crop several images alike."""
        top, left = _random_corners(1, F.get_dimensions(img)[1:], output_size)[0].tolist()
        return top, left, output_size[0], output_size[1]

    def forward(self, img: Picture) -> Picture:
        if self.padding:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            missing = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = F.pad(img, missing, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))

    def _on_batch(self, batch: ImageBatch) -> ImageBatch | None:
        if self.pad_if_needed:
            return None
        left, top, right, bottom = borders = as_borders(self.padding or 0)
        padded_size = top + batch.size[0] + bottom, left + batch.size[1] + right
        corners = _random_corners(len(batch), padded_size, self.size)
        if self.padding_mode == "constant" and not self.fill:  # Beyond the image, a crop is black anyway.
            return batch.cropped(corners - (top, left), self.size)
        return _padded(batch, borders, self.fill, self.padding_mode).cropped(corners, self.size)


class FiveCrop(Transform):
    """Gives a tuple of the four corners and the middle."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = as_size(size)

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return F.five_crop(img, self.size)


class TenCrop(Transform):
    """FiveCrop of the image, and of its mirror image."""

    def __init__(self, size: Sizes, vertical_flip: bool = False) -> None:
        super().__init__()
        self.size, self.vertical_flip = as_size(size), vertical_flip

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class RandomHorizontalFlip(Sometimes):
    """With probability `p`, mirrors the image from left to right."""

    def forward(self, img: Picture) -> Picture:
        return F.hflip(img) if uniform() < self.p else img

    def _on_batch(self, batch: ImageBatch) -> ImageBatch:
        return batch.flipped(draws(len(batch)) < self.p)


class RandomVerticalFlip(Sometimes):
    """With probability `p`, mirrors the image from top to bottom."""

    def forward(self, img: Picture) -> Picture:
        return F.vflip(img) if uniform() < self.p else img

    def _on_batch(self, batch: ImageBatch) -> ImageBatch:
        images, flips = batch.bytes().numpy(), draws(len(batch)) < self.p
        images[flips] = images[flips, :, ::-1]
        return ImageBatch.of(images)


class RandomErasing(Sometimes):
    """With probability `p`, covers a rectangle of a tensor with `value`, or with normal noise if that is "random".

    `scale` bounds the rectangle's share of the area, and `ratio` its height over its width.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value should be numbers or 'random', but got {value!r}")
        self.scale, self.ratio = as_range("scale", scale), as_range("ratio", ratio)
        self.value, self.inplace = value, inplace

    @staticmethod
    def get_params(img: Tensor, scale: Any, ratio: Any, value: Any = None) -> tuple[int, int, int, int, Tensor]:
        """A random top, left, height and width, and their cover: `value`, or noise. If none fits, the whole image."""
        channels, height, width = F.get_dimensions(img)
        if (box := random_box(height, width, scale, (1 / ratio[0], 1 / ratio[1]), margin=1)) is None:
            return 0, 0, height, width, img
        return *box, ops.randn(channels, *box[2:], device=img.device) if value is None else tensor_color(value, img)

    def forward(self, img: Tensor) -> Tensor:
        check_tensor("RandomErasing", img)
        if uniform() >= self.p:
            return img
        *box, cover = self.get_params(img, self.scale, self.ratio, None if self.value == "random" else self.value)
        return img if cover is img else F.erase(img, box[0], box[1], box[2], box[3], cover, self.inplace)
