"""Transforms that remap each channel's levels. Floats run from 0 to 1."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageOps

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.vision.transforms.functional.conversion import Picture, check_tensor, convert_image_dtype


def _white(op: str, img: Tensor) -> int:
    check_tensor(op, img)
    return 1 if img.is_floating_point() else 255


def invert(img: Picture) -> Picture:
    """The negative."""
    return ImageOps.invert(img) if isinstance(img, Image.Image) else _white("invert", img) - img


def solarize(img: Picture, threshold: float) -> Picture:
    """Inverts the values from `threshold` up."""
    if isinstance(img, Image.Image):
        return ImageOps.solarize(img, threshold)  # type: ignore[arg-type]
    if threshold > (white := _white("solarize", img)):
        raise TypeError(f"solarize: the threshold cannot be above {white} for {img.dtype}, but is {threshold}")
    return ops.where(img >= threshold, white - img, img)


def posterize(img: Picture, bits: int) -> Picture:
    """Keeps the highest `bits` of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize: bits should be from 0 to 8, but got {bits}")
    if isinstance(img, Image.Image):
        return ImageOps.posterize(img, bits)
    if _white("posterize", img) == 1:
        return (img * (1 << bits)).floor().clamp(0, (1 << bits) - 1) / (1 << bits)
    return img & (256 - (256 >> bits))


def autocontrast(img: Picture) -> Picture:
    """Stretches each channel so that it spans from black to white."""
    if isinstance(img, Image.Image):
        return ImageOps.autocontrast(img)
    white, values = _white("autocontrast", img), img * 1.0
    low, high = values.amin((-2, -1), keepdim=True), values.amax((-2, -1), keepdim=True)
    stretched = (values - low) * (white * (high - low).reciprocal())
    return ops.where(high > low, stretched, values).clamp(0, white).to(img.dtype)


def equalize(img: Picture) -> Picture:
    """Remaps each channel so that its 256 levels are about equally common."""
    if isinstance(img, Image.Image):
        return ImageOps.equalize(img)
    check_tensor("equalize", img)
    planes = convert_image_dtype(img.detach(), ops.uint8).flatten(0, -3).cpu().numpy()
    equalized = np.array([ImageOps.equalize(Image.fromarray(plane)) for plane in planes])
    return convert_image_dtype(ops.from_numpy(equalized).to(img.device).view(img.shape), img.dtype)


def adjust_gamma(img: Picture, gamma: float, gain: float = 1) -> Picture:
    """gain * value ** gamma, for values from 0 to 1."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma: gamma cannot be negative, but is {gamma}")
    if isinstance(img, Image.Image):
        levels = [int(255.999 * gain * (level / 255) ** gamma) for level in range(256)]
        return img.convert("RGB").point(levels * 3).convert(img.mode)
    values = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * values**gamma).clamp(0, 1), img.dtype)
