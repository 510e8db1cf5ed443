"""Transforms that interpolate. Pillow resamples its own images; tensors go through differentiable ops.

In the coordinates here, x runs right, y runs down, and the centre of pixel i is at i + 0.5.
"""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.amp import autocast
from minigrad.nn.functional import grid_sample, interpolate
from minigrad.vision.transforms.functional.conversion import Picture, get_dimensions, pil_to_tensor, to_pil_image
from minigrad.vision.transforms.functional.windows import Fill, Sizes, as_size, crop, pil_color, tensor_color

Matrix = NDArray[np.float64]


class InterpolationMode(enum.Enum):
    """How values between pixels are found. Pillow's integer constants name the same modes."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> InterpolationMode | None:
        return cls[Image.Resampling(value).name] if isinstance(value, int) else None


NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR


def _pil_filter(mode: InterpolationMode | int) -> Image.Resampling:
    return Image.Resampling[InterpolationMode(mode).name.removesuffix("_EXACT")]


def _as_floats(img: Tensor) -> Tensor:
    return img if img.is_floating_point() else img.float()


def _back_to(dtype: ops.dtype, result: Tensor) -> Tensor:
    if dtype.is_floating_point:
        return result
    return (result.clamp(0, 255) if dtype is ops.uint8 else result).round().to(dtype)


def _resized_size(height: int, width: int, size: Sizes, max_size: int | None) -> tuple[int, int]:
    wanted = as_size(size)
    if np.size(size) == 2:
        if max_size is not None:
            raise ValueError(f"resize: max_size needs a single size, but size is {size}")
        return wanted
    short = wanted[0]
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"resize: max_size, {max_size}, must be larger than size, {short}")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


@functools.lru_cache(maxsize=16)
def _filter_weights(old: int, new: int, mode: InterpolationMode, antialias: bool) -> Matrix:
    """[new, old]: each new pixel's share of each old one. Antialiasing widens the filter by the factor of shrinking."""
    step = old / new
    distance = np.abs(np.arange(old) + 0.5 - (np.arange(new)[:, None] + 0.5) * step) / max(step * antialias, 1)
    if mode is BILINEAR:
        weights = np.maximum(1 - distance, 0)
    elif mode is InterpolationMode.BICUBIC and antialias:  # the Catmull-Rom spline
        near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
        weights = np.select([distance < 1, distance < 2], [near, far])
    else:
        raise NotImplementedError(f"resize: {mode.value} with antialias={antialias} needs a PIL image, not a tensor")
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _nearest_sources(old: int, new: int, mode: InterpolationMode) -> Tensor:
    positions = np.arange(new, dtype=np.float32) + (0 if mode is NEAREST else 0.5)
    return ops.from_numpy(np.minimum(positions * np.float32(old / new), old - 1).astype(np.int64))


def resize(
    img: Picture,
    size: Sizes,
    interpolation: InterpolationMode = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""
    _, height, width = get_dimensions(img)
    new_height, new_width = _resized_size(height, width, size, max_size)
    if (new_height, new_width) == (height, width):
        return img
    if isinstance(img, Image.Image):
        return img.resize((new_width, new_height), _pil_filter(interpolation))
    mode = InterpolationMode(interpolation)
    if mode in (NEAREST, InterpolationMode.NEAREST_EXACT):
        rows, columns = _nearest_sources(height, new_height, mode), _nearest_sources(width, new_width, mode)
        return img[..., rows, :][..., columns]
    values = _as_floats(img)
    if mode is InterpolationMode.BICUBIC and not antialias:
        planes = interpolate(values.reshape(-1, 1, height, width), (new_height, new_width), mode="bicubic")
        return _back_to(img.dtype, planes.view(*img.shape[:-2], new_height, new_width))
    rows = values.new_tensor(_filter_weights(height, new_height, mode, bool(antialias)))
    columns = values.new_tensor(_filter_weights(width, new_width, mode, bool(antialias)))
    with autocast(img.device.type, enabled=False):
        return _back_to(img.dtype, rows @ (values @ columns.T))


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: InterpolationMode = BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """Crops a rectangle and resizes it."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def _rotation(degrees: float) -> Matrix:
    """Clockwise on the screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _warp(img: Tensor, linear: Matrix, offset: Matrix, size: Sequence[int], mode: Any, fill: Fill) -> Tensor:
    """The image of `size` whose point (x, y) shows the point `linear @ (x, y) + offset` of `img`."""
    return _sample(img, _centres(size) @ linear.T + offset, mode, fill)


def _centres(size: Sequence[int]) -> Matrix:
    """[height, width, 2]: the (x, y) of each pixel."""
    return np.indices(size, np.float64)[::-1].transpose(1, 2, 0) + 0.5


def _sample(img: Tensor, points: Matrix, mode: Any, fill: Fill) -> Tensor:
    """The image that shows these points of `img`."""
    mode, size = InterpolationMode(mode), points.shape[:2]
    _, height, width = get_dimensions(img)
    x, y = np.moveaxis(points - 0.5, -1, 0)
    if mode is NEAREST:
        taps = [(np.rint(x), np.rint(y), 1.0)]
    elif mode is BILINEAR:
        neighbours = itertools.product((np.floor(x), np.floor(x) + 1), (np.floor(y), np.floor(y) + 1))
        taps = [(column, row, (1 - abs(x - column)) * (1 - abs(y - row))) for column, row in neighbours]
    else:
        raise ValueError(f"a tensor is warped with nearest or bilinear interpolation, not {mode.value}")

    pixels = _as_floats(img).flatten(-2)
    result, coverage = pixels.new_zeros(size), pixels.new_zeros(size)
    for column, row, weight in taps:
        is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        sources = ops.from_numpy(np.where(is_inside, row * width + column, 0).astype(np.int64))
        share = pixels.new_tensor(weight * is_inside)
        result = result + (pixels[..., sources] * share).masked_fill(share == 0, 0)
        coverage = coverage + share
    if fill is not None:
        result = result * coverage + tensor_color(fill, result) * (1 - coverage)
    return _back_to(img.dtype, result)


def rotate(
    img: Picture,
    angle: float,
    interpolation: InterpolationMode = NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Rotates anticlockwise by `angle` degrees about `center`, (x, y). `expand` enlarges the result to hold it all."""
    _, height, width = get_dimensions(img)
    middle = np.array([width / 2, height / 2])
    if isinstance(img, Image.Image):
        point = None if center is None else (center[0], center[1])
        return img.rotate(angle, _pil_filter(interpolation), expand, point, fillcolor=pil_color(fill, img))
    linear = _rotation(angle)
    pivot = middle if center is None else np.array(center, float)
    source_of_middle = pivot + linear @ (middle - pivot)
    if expand:
        corners = (middle * [(-1, -1), (-1, 1), (1, -1), (1, 1)] @ linear.T + source_of_middle).round(4)
        width, height = (np.ceil(corners.max(0)) - np.floor(corners.min(0))).astype(int).tolist()
    return _warp(img, linear, source_of_middle - linear @ (width / 2, height / 2), (height, width), interpolation, fill)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: InterpolationMode = NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shears along x then y, scales and rotates clockwise about `center`, in degrees, then moves by (dx, dy)."""
    if scale <= 0 or len(translate) != 2 or np.size(shear) not in (1, 2):
        raise ValueError(
            f"affine needs scale > 0, 2 translations and 1 or 2 shears, but got {scale}, {translate}, {shear}"
        )
    _, height, width = get_dimensions(img)
    slopes = np.tan(np.radians(np.resize(shear, 2) if np.ndim(shear) else np.array([shear, 0])))
    # Resampling needs the inverse map, so each step is undone, the last one first.
    linear = np.array([[1, slopes[0]], [0, 1]]) @ np.array([[1, 0], [slopes[1], 1]]) @ _rotation(-angle) / scale
    pivot = np.array((width / 2, height / 2) if center is None else center, float)
    offset = pivot - linear @ (pivot + translate)
    if isinstance(img, Tensor):
        return _warp(img, linear, offset, (height, width), interpolation, fill)
    coefficients = np.column_stack([linear, offset]).ravel().tolist()
    resample, color = _pil_filter(interpolation), pil_color(fill, img)
    return img.transform(img.size, Image.Transform.AFFINE, coefficients, resample, fillcolor=color)


def perspective(
    img: Picture, startpoints: Sequence[Sequence[int]], endpoints: Sequence[Sequence[int]],
    interpolation: InterpolationMode = BILINEAR, fill: Fill = None,
) -> Picture:  # fmt: skip
    """The projective map that takes four points (x, y) to four others."""
    _, height, width = get_dimensions(img)
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueError(f"perspective needs four points (x, y) twice, but got {startpoints} and {endpoints}")
    # The point (x, y) shows (u, v) = (a x + b y + c, d x + e y + f) / (g x + h y + 1), which is linear in a to h.
    equations = [
        [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
        for (u, v), (x, y) in zip(startpoints, endpoints, strict=True)
    ]
    coefficients = np.linalg.lstsq(np.reshape(equations, (8, 8)), np.ravel(startpoints))[0]
    if isinstance(img, Image.Image):
        resample, color = _pil_filter(interpolation), pil_color(fill, img)
        rounded = coefficients.astype(np.float32).tolist()  # as torchvision's are
        return img.transform(img.size, Image.Transform.PERSPECTIVE, rounded, resample, fillcolor=color)
    matrix = np.append(coefficients, 1).reshape(3, 3)
    projected = _centres((height, width)) @ matrix[:, :2].T + matrix[:, 2]
    return _sample(img, projected[..., :2] / projected[..., 2:], interpolation, fill)


def elastic_transform(
    img: Picture, displacement: Tensor, interpolation: InterpolationMode = BILINEAR, fill: Fill = None
) -> Picture:
    """Each pixel shows the point at its (dx, dy) in `displacement` [1, H, W, 2], measured in halves of the image."""
    if isinstance(img, Image.Image):
        return to_pil_image(elastic_transform(pil_to_tensor(img), displacement, interpolation, fill), img.mode)
    _, height, width = get_dimensions(img)
    if displacement.shape != (1, height, width, 2):
        raise ValueError(f"displacement should have the shape {[1, height, width, 2]}, not {list(displacement.shape)}")
    planes = _as_floats(img).reshape(1, -1, height, width)
    grid = planes.new_tensor(2 * _centres((height, width)) / (width, height) - 1) + displacement.to(planes)
    planes = ops.cat([planes, ops.ones_like(planes[:, :1])], 1)  # the last one tells how much of a pixel is inside
    moved = grid_sample(planes, grid, InterpolationMode(interpolation).value, align_corners=False)[0]
    result = moved[:-1].view(img.shape)
    if fill is not None:
        result = result * moved[-1] + tensor_color(fill, result) * (1 - moved[-1])
    return _back_to(img.dtype, result)
