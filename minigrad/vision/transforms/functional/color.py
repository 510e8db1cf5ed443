"""Transforms of each pixel's colour."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PIL import Image, ImageEnhance

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms.functional.conversion import Picture, check_tensor, convert_image_dtype, get_dimensions


def _is_grey(op: str, img: Tensor) -> bool:
    check_tensor(op, img)
    if img.shape[-3] not in (1, 3):
        raise TypeError(f"{op}: expected 1 or 3 channels, but got the shape {list(img.shape)}")
    return img.shape[-3] == 1


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The image's brightness (ITU-R BT.601 luma), in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels should be 1 or 3, but got {num_output_channels}")
    if isinstance(img, Image.Image):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    if _is_grey("rgb_to_grayscale", img):
        return img.clone()
    red, green, blue = img.split(1, -3)
    grey = (red * 0.2989 + green * 0.587 + blue * 0.114).to(img.dtype)
    return grey.expand(*img.shape[:-3], num_output_channels, -1, -1)


to_grayscale = rgb_to_grayscale


def _enhance(op: str, img: Picture, factor: float, enhancer: Any, at_zero: Callable[[Tensor], Tensor]) -> Picture:
    """The point at `factor` on the line from `at_zero(img)`, at 0, through the image, at 1."""
    if factor < 0:
        raise ValueError(f"{op}: the factor cannot be negative, but is {factor}")
    if isinstance(img, Image.Image):
        enhanced: Image.Image = enhancer(img).enhance(factor)
        return enhanced
    _is_grey(op, img)
    blend = img * float(factor) + at_zero(img) * (1.0 - factor)
    return blend.clamp(0, 1 if img.is_floating_point() else 255).to(img.dtype)


def _mean_grey(img: Tensor) -> Tensor:
    return (rgb_to_grayscale(img) * 1.0).mean((-3, -2, -1), keepdim=True)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """0 gives black, 1 the image, and 2 twice its brightness."""
    return _enhance("adjust_brightness", img, brightness_factor, ImageEnhance.Brightness, ops.zeros_like)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """0 gives solid grey, 1 the image, and 2 twice its contrast."""
    return _enhance("adjust_contrast", img, contrast_factor, ImageEnhance.Contrast, _mean_grey)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """0 gives shades of grey, 1 the image, and 2 twice its saturation."""
    if isinstance(img, Tensor) and saturation_factor >= 0 and _is_grey("adjust_saturation", img):
        return img
    return _enhance("adjust_saturation", img, saturation_factor, ImageEnhance.Color, rgb_to_grayscale)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turns each colour round the colour wheel by a fraction of a turn, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor should be from -0.5 to 0.5, but is {hue_factor}")
    if get_dimensions(img)[0] == 1 and getattr(img, "mode", None) != "P":
        return img
    if isinstance(img, Image.Image):
        hues, *others = img.convert("HSV").split()
        turned = hues.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
        return Image.merge("HSV", [turned, *others]).convert(img.mode)

    _is_grey("adjust_hue", img)
    rgb = img if img.is_floating_point() else convert_image_dtype(img)
    red, green, blue = rgb.split(1, -3)
    value = rgb.amax(-3, keepdim=True)
    chroma = value - rgb.amin(-3, keepdim=True)
    # Hue counts sixths of a turn: red is at 0, green at 2 and blue at 4.
    not_red = ops.where(value == green, 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = ops.where(value == red, green - blue, not_red) / chroma.masked_fill(chroma == 0, 1) + 6 * hue_factor
    # A channel is at `value` within one sixth of its own hue, and falls by `chroma` over the next sixth.
    distance = ((hue - rgb.new_tensor([0, 2, 4]).view(3, 1, 1) + 3) % 6 - 3).abs()
    return convert_image_dtype(value - chroma * (distance - 1).clamp(0, 1), img.dtype)
