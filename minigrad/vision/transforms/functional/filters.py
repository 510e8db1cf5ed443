"""Transforms that mix each pixel with its neighbours."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.vision.transforms.functional.color import _enhance
from minigrad.vision.transforms.functional.conversion import Picture, pil_to_tensor, to_pil_image
from minigrad.vision.transforms.functional.resampling import _as_floats, _back_to
from minigrad.vision.transforms.functional.windows import Sizes, as_size


def _planes(img: Tensor) -> Tensor:
    return _as_floats(img).reshape(-1, 1, *img.shape[-2:])


def odd_sizes(kernel_size: Sizes) -> tuple[int, int]:
    """(width, height) of a kernel that has a middle."""
    if any(size % 2 == 0 for size in as_size(kernel_size)):
        raise ValueError(f"kernel_size should be odd, but got {kernel_size}")
    return as_size(kernel_size)


def gaussian_blur(img: Picture, kernel_size: Sizes, sigma: float | Sequence[float] | None = None) -> Picture:
    """Blurs, with the edges mirrored. Sizes and deviations go (x, y), and by default the deviation follows the size."""
    if isinstance(img, Image.Image):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    width, height = sizes = odd_sizes(kernel_size)
    sigmas = np.multiply(sizes, 0.15) + 0.35 if sigma is None else np.resize(sigma, 2)
    if not (sigmas > 0).all():
        raise ValueError(f"gaussian_blur: sigma should be positive, but got {sigma}")
    planes = F.pad(_planes(img), [width // 2] * 2 + [height // 2] * 2, "reflect")
    for size, deviation, shape in zip(sizes, sigmas, [(1, width), (height, 1)], strict=True):
        weights = np.exp(-(((np.arange(size) - size // 2) / deviation) ** 2) / 2)
        planes = F.conv2d(planes, planes.new_tensor(weights / weights.sum()).view(1, 1, *shape))
    return _back_to(img.dtype, planes.view(img.shape))


def _smoothed(img: Tensor) -> Tensor:
    """Pillow's smoothing, which leaves the outermost pixels alone."""
    if min(img.shape[-2:]) <= 2:
        return img
    planes = _planes(img)
    inner = F.conv2d(planes, planes.new_tensor([[[[1, 1, 1], [1, 5, 1], [1, 1, 1]]]]) / 13)
    is_inner = F.pad(ops.ones_like(inner[0]), [1] * 4) > 0
    return _back_to(img.dtype, ops.where(is_inner, F.pad(inner, [1] * 4), planes).view(img.shape))


def adjust_sharpness(img: Picture, sharpness_factor: float) -> Picture:
    """0 gives a blurred image, 1 the image, and 2 a sharpened one."""
    return _enhance("adjust_sharpness", img, sharpness_factor, ImageEnhance.Sharpness, _smoothed)
