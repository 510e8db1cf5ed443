"""Transforms of colour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.base import Sometimes, Transform, as_range, check_probability, draws, uniform
from minigrad.vision.transforms.functional.conversion import Picture
from minigrad.vision.transforms.functional.filters import odd_sizes
from minigrad.vision.transforms.functional.windows import Sizes

Amount = float | Sequence[float]


class Grayscale(Transform):
    """Keeps only the brightness, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomGrayscale(Transform):
    """With probability `p`, turns the image grey. It keeps its number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__()
        self.p = check_probability(p)

    def forward(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0]) if uniform() < self.p else img


def _factors(name: str, amount: Amount) -> tuple[float, float] | None:
    low, high = as_range(name, amount, center=1)
    if low < 0 and isinstance(amount, Sequence):
        raise ValueError(f"{name} cannot be negative, but got {amount}")
    return None if low == high == 1 else (max(low, 0), high)


class ColorJitter(Transform):
    """Changes four properties by random factors, in a random order. Each is a range, or a largest change."""

    def __init__(self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0) -> None:
        super().__init__()
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        low, high = as_range("hue", hue)
        if low < -0.5 or high > 0.5:
            raise ValueError(f"hue should stay within -0.5 and 0.5, but got {hue}")
        self.hue = None if low == high == 0 else (low, high)

    @staticmethod
    def get_params(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> tuple[Any, ...]:
        """A random order of the four changes, and then a factor from each range, to change several images alike."""
        order, ranges = draws(4).argsort(), (brightness, contrast, saturation, hue)
        factors = {position: uniform(*bounds) for position in order if (bounds := ranges[position])}
        return ops.from_numpy(order), *map(factors.get, range(4))

    def forward(self, img: Picture) -> Picture:
        changes: list[Any] = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue]
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        for position in np.asarray(order).tolist():
            if factors[position] is not None:
                img = changes[position](img, factors[position])
        return img


class RandomInvert(Sometimes):
    """With probability `p`, takes the negative."""

    def _change(self, img: Picture) -> Picture:
        return F.invert(img)


class RandomAutocontrast(Sometimes):
    """With probability `p`, stretches each channel from black to white."""

    def _change(self, img: Picture) -> Picture:
        return F.autocontrast(img)


class RandomEqualize(Sometimes):
    """With probability `p`, makes each channel's levels about equally common."""

    def _change(self, img: Picture) -> Picture:
        return F.equalize(img)


class RandomSolarize(Sometimes):
    """With probability `p`, inverts the values from `threshold` up."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _change(self, img: Picture) -> Picture:
        return F.solarize(img, self.threshold)


class RandomPosterize(Sometimes):
    """With probability `p`, keeps only the highest `bits` of each byte."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _change(self, img: Picture) -> Picture:
        return F.posterize(img, self.bits)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blurs with a factor below 1, or sharpens with one above."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _change(self, img: Picture) -> Picture:
        return F.adjust_sharpness(img, self.sharpness_factor)


class GaussianBlur(Transform):
    """Blurs with the deviation `sigma`, or with a random one from that range."""

    def __init__(self, kernel_size: Sizes, sigma: Amount = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = odd_sizes(kernel_size)
        self.sigma = as_range("sigma", sigma if isinstance(sigma, Sequence) else (sigma, sigma))
        if self.sigma[0] <= 0:
            raise ValueError(f"GaussianBlur: sigma should be positive, but got {sigma}")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random deviation, to blur several images alike."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: Picture) -> Picture:
        return F.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))
