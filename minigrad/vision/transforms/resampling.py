"""Transforms that resize, rotate, shear and distort."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.base import Sometimes, Transform, as_range, draws, random_box, uniform
from minigrad.vision.transforms.functional.conversion import Picture
from minigrad.vision.transforms.functional.resampling import BILINEAR, NEAREST, InterpolationMode
from minigrad.vision.transforms.functional.windows import Fill, Sizes, as_size


class Resize(Transform):
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""

    def __init__(
        self,
        size: Sizes,
        interpolation: InterpolationMode = BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        as_size(size)
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Picture) -> Picture:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class RandomResizedCrop(Transform):
    """Resizes a random rectangle. `scale` bounds its share of the area, and `ratio` its width over its height."""

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode = BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size, self.scale, self.ratio = as_size(size), as_range("scale", scale), as_range("ratio", ratio)
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    @staticmethod
    def get_params(img: Picture, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width), or the largest centred one within `ratio` if no draw fits."""
        _, height, width = F.get_dimensions(img)
        if box := random_box(height, width, scale, ratio):
            return box
        rows, columns = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def forward(self, img: Picture) -> Picture:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomRotation(Transform):
    """Rotates anticlockwise by a random angle: within `degrees` either way, or in the range (low, high)."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: InterpolationMode = NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = as_range("degrees", degrees), InterpolationMode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle, to rotate several images alike."""
        return uniform(*degrees)

    def forward(self, img: Picture) -> Picture:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill or 0)


class RandomAffine(Transform):
    """Applies `functional.affine` at random.

    `translate` is the largest move, as fractions of the width and the height. `shear` is a range along x, or four
    numbers for ranges along x and y.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Any = None,
        interpolation: InterpolationMode = NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and (len(translate) != 2 or not 0 <= min(translate) <= max(translate) <= 1):
            raise ValueError(f"translate should be two fractions from 0 to 1, but got {translate}")
        self.degrees, self.translate = as_range("degrees", degrees), translate
        self.scale = None if scale is None else as_range("scale", scale, center=1)
        self.shear = shear if shear is None or np.size(shear) == 4 else (*as_range("shear", shear), 0, 0)
        self.interpolation, self.fill, self.center = InterpolationMode(interpolation), fill, center

    @staticmethod
    def get_params(
        degrees: Any, translate: Any, scale_ranges: Any, shears: Any, img_size: Any
    ) -> tuple[Any, Any, Any, Any]:
        """A random angle, move, scale and pair of shears, to change several images of (width, height) alike."""
        reaches = np.multiply(translate or 0, img_size).tolist()
        move = tuple(round(uniform(-reach, reach)) for reach in reaches)
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        shear = (uniform(*shears[:2]), uniform(*shears[2:] or (0, 0))) if shears else (0.0, 0.0)
        return uniform(*degrees), move, scale, shear

    def forward(self, img: Picture) -> Picture:
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, F.get_image_size(img))
        return F.affine(img, *drawn, self.interpolation, self.fill or 0, self.center)


class RandomPerspective(Sometimes):
    """With probability `p`, moves each corner inward by up to `distortion_scale` of half the image."""

    def __init__(
        self, distortion_scale: float = 0.5, p: float = 0.5, interpolation: InterpolationMode = BILINEAR, fill: Fill = 0
    ) -> None:
        super().__init__(p)
        self.distortion_scale, self.interpolation, self.fill = distortion_scale, InterpolationMode(interpolation), fill

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """The corners (x, y), clockwise from the top left, and random places for them."""
        sides = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        reach = (distortion_scale * np.array([width // 2, height // 2])).astype(int)
        corners, moves = sides * (width - 1, height - 1), (draws(4, 2) * (reach + 1)).astype(int)
        return corners.tolist(), (corners + (1 - 2 * sides) * moves).tolist()

    def _change(self, img: Picture) -> Picture:
        _, height, width = F.get_dimensions(img)
        return F.perspective(
            img, *self.get_params(width, height, self.distortion_scale), self.interpolation, self.fill or 0
        )


class ElasticTransform(Transform):
    """Moves each pixel by smoothed noise (Simard et al., 2003). `alpha` scales the noise, and `sigma` smooths it."""

    def __init__(
        self, alpha: Any = 50.0, sigma: Any = 5.0, interpolation: InterpolationMode = BILINEAR, fill: Fill = 0
    ) -> None:
        super().__init__()
        if np.size(alpha) not in (1, 2) or np.size(sigma) not in (1, 2):
            raise ValueError(f"ElasticTransform: alpha and sigma are one or two numbers, but got {alpha} and {sigma}")
        self.alpha, self.sigma = np.resize(alpha, 2).tolist(), np.resize(sigma, 2).tolist()
        self.interpolation, self.fill = InterpolationMode(interpolation), fill

    @staticmethod
    def get_params(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
        """A random displacement [1, height, width, 2], to distort several images alike."""
        fields = []
        for scale, deviation, length in zip(alpha, sigma, size[::-1], strict=True):
            noise = ops.from_numpy(2 * draws(1, *size) - 1).float()
            smooth = F.gaussian_blur(noise, int(8 * deviation + 1) | 1, sigma) if deviation > 0 else noise
            fields.append(smooth * scale / length)
        return ops.stack(fields, -1)

    def forward(self, img: Picture) -> Picture:
        displacement = self.get_params(self.alpha, self.sigma, F.get_dimensions(img)[1:])
        return F.elastic_transform(img, displacement, self.interpolation, self.fill)
