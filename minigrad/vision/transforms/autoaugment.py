"""Augmentation by changes that are drawn from a list, each at one of several strengths."""

from __future__ import annotations

import enum
import math
from typing import Any

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.distributions import Dirichlet
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.base import Transform, uniform
from minigrad.vision.transforms.functional.resampling import BILINEAR, NEAREST, InterpolationMode
from minigrad.vision.transforms.functional.windows import Fill

_BLENDS: dict[str, Any] = {
    "Brightness": F.adjust_brightness, "Color": F.adjust_saturation, "Contrast": F.adjust_contrast,
    "Sharpness": F.adjust_sharpness,
}  # fmt: skip
_PLAIN: dict[str, Any] = {
    "Identity": lambda img: img,
    "AutoContrast": F.autocontrast,
    "Equalize": F.equalize,
    "Invert": F.invert,
}
_CHOICES = (
    "Identity",
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Rotate",
    *_BLENDS,
    "Posterize",
    "Solarize",
    "AutoContrast",
    "Equalize",
)

# The policies that Cubuk et al. (2019) found. Each word is two changes, as name:probability:strength out of 9.
_POLICIES = {
    "imagenet": """
        Posterize:0.4:8+Rotate:0.6:9 Solarize:0.6:5+AutoContrast:0.6 Equalize:0.8+Equalize:0.6
        Posterize:0.6:7+Posterize:0.6:6 Equalize:0.4+Solarize:0.2:4 Equalize:0.4+Rotate:0.8:8
        Solarize:0.6:3+Equalize:0.6 Posterize:0.8:5+Equalize:1 Rotate:0.2:3+Solarize:0.6:8
        Equalize:0.6+Posterize:0.4:6 Rotate:0.8:8+Color:0.4:0 Rotate:0.4:9+Equalize:0.6 Equalize:0+Equalize:0.8
        Invert:0.6+Equalize:1 Color:0.6:4+Contrast:1:8 Rotate:0.8:8+Color:1:2 Color:0.8:8+Solarize:0.8:7
        Sharpness:0.4:7+Invert:0.6 ShearX:0.6:5+Equalize:1 Color:0.4:0+Equalize:0.6 Equalize:0.4+Solarize:0.2:4
        Solarize:0.6:5+AutoContrast:0.6 Invert:0.6+Equalize:1 Color:0.6:4+Contrast:1:8 Equalize:0.8+Equalize:0.6
    """,
    "cifar10": """
        Invert:0.1+Contrast:0.2:6 Rotate:0.7:2+TranslateX:0.3:9 Sharpness:0.8:1+Sharpness:0.9:3
        ShearY:0.5:8+TranslateY:0.7:9 AutoContrast:0.5+Equalize:0.9 ShearY:0.2:7+Posterize:0.3:7
        Color:0.4:3+Brightness:0.6:7 Sharpness:0.3:9+Brightness:0.7:9 Equalize:0.6+Equalize:0.5
        Contrast:0.6:7+Sharpness:0.6:5 Color:0.7:7+TranslateX:0.5:8 Equalize:0.3+AutoContrast:0.4
        TranslateY:0.4:3+Sharpness:0.2:6 Brightness:0.9:6+Color:0.2:8 Solarize:0.5:2+Invert:0
        Equalize:0.2+AutoContrast:0.6 Equalize:0.2+Equalize:0.6 Color:0.9:9+Equalize:0.6
        AutoContrast:0.8+Solarize:0.2:8 Brightness:0.1:3+Color:0.7:0 Solarize:0.4:5+AutoContrast:0.9
        TranslateY:0.9:9+TranslateY:0.7:9 AutoContrast:0.9+Solarize:0.8:3 Equalize:0.8+Invert:0.1
        TranslateY:0.7:9+AutoContrast:0.9
    """,
    "svhn": """
        ShearX:0.9:4+Invert:0.2 ShearY:0.9:8+Invert:0.7 Equalize:0.6+Solarize:0.6:6 Invert:0.9+Equalize:0.6
        Equalize:0.6+Rotate:0.9:3 ShearX:0.9:4+AutoContrast:0.8 ShearY:0.9:8+Invert:0.4 ShearY:0.9:5+Solarize:0.2:6
        Invert:0.9+AutoContrast:0.8 Equalize:0.6+Rotate:0.9:3 ShearX:0.9:4+Solarize:0.3:3 ShearY:0.8:8+Invert:0.7
        Equalize:0.9+TranslateY:0.6:6 Invert:0.9+Equalize:0.6 Contrast:0.3:3+Rotate:0.8:4 Invert:0.8+TranslateY:0:2
        ShearY:0.7:6+Solarize:0.4:8 Invert:0.6+Rotate:0.8:4 ShearY:0.3:7+TranslateX:0.9:3 ShearX:0.1:6+Invert:0.6
        Solarize:0.7:2+TranslateY:0.6:7 ShearY:0.8:4+Invert:0.8 ShearX:0.7:9+TranslateY:0.8:3
        ShearY:0.8:5+AutoContrast:0.7 ShearX:0.7:2+Invert:0.1
    """,
}


def _one_of(count: int) -> int:
    return int(uniform(0, count))


class _Augment(Transform):
    # The strongest of each change. A move is a share of the image's side, unless it is given in pixels.
    _shear, _degrees, _blend, _dropped_bits = 0.3, 30.0, 0.9, 4
    _share, _kept_bits = 150 / 331, 8
    _pixels: float | None = None

    def __init__(self, interpolation: InterpolationMode, fill: Fill) -> None:
        super().__init__()
        self.interpolation, self.fill = InterpolationMode(interpolation), fill

    def _change(self, img: Any, name: str, strength: float) -> Any:
        """Applies one change at a strength from 0 to 1, in a random direction if it has two."""
        if name in _PLAIN:
            return _PLAIN[name](img)
        if name == "Posterize":
            return F.posterize(img, self._kept_bits - round(self._dropped_bits * strength))
        if name == "Solarize":
            return F.solarize(img, (1 - strength) * (1 if isinstance(img, Tensor) and img.is_floating_point() else 255))
        strength *= 1 if uniform() < 0.5 else -1
        if name in _BLENDS:
            return _BLENDS[name](img, 1 + self._blend * strength)
        if name == "Rotate":
            return F.rotate(img, self._degrees * strength, self.interpolation, fill=self.fill)
        axis, move, shear = "XY".index(name[-1]), [0, 0], [0.0, 0.0]
        if name.startswith("Shear"):
            shear[axis] = math.degrees(math.atan(self._shear * strength))
        else:
            move[axis] = int((self._pixels or self._share * F.get_image_size(img)[axis]) * strength)
        return F.affine(img, 0, move, 1, shear, self.interpolation, self.fill, center=(0, 0))


class AutoAugmentPolicy(enum.Enum):
    """The dataset for which a policy was found."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class AutoAugment(_Augment):
    """Applies one of a policy's 25 pairs of changes, each change with its own probability."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: InterpolationMode = NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.policy = AutoAugmentPolicy(policy)
        pairs = ([change.split(":") for change in word.split("+")] for word in _POLICIES[self.policy.value].split())
        self.policies = [
            tuple((name, float(p), int(*level) if level else None) for name, p, *level in pair) for pair in pairs
        ]

    def forward(self, img: Any) -> Any:
        for name, probability, level in self.policies[_one_of(len(self.policies))]:
            img = self._change(img, name, (level or 0) / 9) if uniform() < probability else img
        return img


class RandAugment(_Augment):
    """Applies `num_ops` random changes, all at the strength `magnitude` (Cubuk et al., 2020)."""

    def __init__(
        self, num_ops: int = 2, magnitude: int = 9, num_magnitude_bins: int = 31,
        interpolation: InterpolationMode = NEAREST, fill: Fill = None,
    ) -> None:  # fmt: skip
        super().__init__(interpolation, fill)
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(f"RandAugment: magnitude should be in [0, {num_magnitude_bins}), but got {magnitude}")
        self.num_ops, self.magnitude, self.num_magnitude_bins = num_ops, magnitude, num_magnitude_bins

    def forward(self, img: Any) -> Any:
        for _ in range(self.num_ops):
            img = self._change(img, _CHOICES[_one_of(len(_CHOICES))], self.magnitude / (self.num_magnitude_bins - 1))
        return img


class TrivialAugmentWide(_Augment):
    """Applies one random change at a random strength, from wider ranges (Müller and Hutter, 2021)."""

    _shear, _degrees, _blend, _dropped_bits, _pixels = 0.99, 135.0, 0.99, 6, 32

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: InterpolationMode = NEAREST, fill: Fill = None
    ) -> None:
        super().__init__(interpolation, fill)
        self.num_magnitude_bins = num_magnitude_bins

    def forward(self, img: Any) -> Any:
        strength = _one_of(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        return self._change(img, _CHOICES[_one_of(len(_CHOICES))], strength)


class AugMix(_Augment):
    """Blends the image with a random mixture of `mixture_width` chains of changes (Hendrycks et al., 2020).

    A chain has `chain_depth` changes, or by default 1 to 3. Without `all_ops`, none of them is a blend of colours.
    """

    _share, _kept_bits = 1 / 3, 4

    def __init__(
        self, severity: int = 3, mixture_width: int = 3, chain_depth: int = -1, alpha: float = 1.0,
        all_ops: bool = True, interpolation: InterpolationMode = BILINEAR, fill: Fill = None,
    ) -> None:  # fmt: skip
        super().__init__(interpolation, fill)
        if not 1 <= severity <= 10:
            raise ValueError(f"AugMix: severity should be from 1 to 10, but got {severity}")
        self.severity, self.mixture_width, self.chain_depth = severity, mixture_width, chain_depth
        self.alpha, self.all_ops = alpha, all_ops

    def _shares(self, images: Tensor, count: int) -> Tensor:
        """[count, len(images), 1, 1, 1]: random weights that add up to 1 for each image."""
        weights = Dirichlet(ops.full((len(images), count), float(self.alpha), device=images.device)).sample()
        return weights.t().reshape(count, -1, 1, 1, 1)

    def _chain(self, images: Tensor) -> Tensor:
        choices = [name for name in _CHOICES[1:] if self.all_ops or name not in _BLENDS]
        for _ in range(self.chain_depth if self.chain_depth > 0 else 1 + _one_of(3)):
            images = self._change(images, choices[_one_of(len(choices))], _one_of(self.severity) / 9)
        return images

    def forward(self, img: Any) -> Any:
        pixels = img if isinstance(img, Tensor) else F.pil_to_tensor(img)
        images = pixels.reshape(-1, *F.get_dimensions(pixels))
        (kept, changed), weights = self._shares(images, 2), self._shares(images, self.mixture_width)
        mixture = kept * images + changed * sum(weight * self._chain(images) for weight in weights)
        result = mixture.view(pixels.shape).to(pixels.dtype)
        return result if isinstance(img, Tensor) else F.to_pil_image(result)
