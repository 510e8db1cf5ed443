"""Transforms of a sample: any nest of tuples, lists and dicts. All of its images get the same random change.

Its images are the PIL images and what `ToImage` made, or if it has none of those, its first tensor.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from minigrad import ops
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor
from minigrad.vision import transforms as v1
from minigrad.vision.transforms.base import Function, Transform, _Choosing
from minigrad.vision.transforms.v2 import functional as F


def _sample(inputs: tuple[Any, ...]) -> Any:
    return inputs if len(inputs) > 1 else inputs[0]


def _is_image(x: Any) -> bool:
    return isinstance(x, Image.Image) or getattr(x, "_is_image", False)


def marked(x: Any) -> Any:
    """A tensor that later transforms will know for an image."""
    if isinstance(x, Tensor):
        vars(x)["_is_image"] = True
    return x


def images_of(sample: Any, kinds: Any = (Tensor, Image.Image)) -> list[Any]:
    """The sample's images that are of these kinds."""
    found = list(filter(_is_image, leaves_of(sample, object))) or leaves_of(sample)[:1]
    return [x for x in leaves_of(sample, kinds) if not isinstance(x, Tensor) or any(x is image for image in found)]


class _EachImage(Transform):
    """Applies `_on_image` to each image. That is by default the `forward` of the next base class."""

    _kinds: Any = (Tensor, Image.Image)

    def _on_image(self, image: Any) -> Any:
        return super().forward(image)

    def forward(self, *inputs: Any) -> Any:
        images = images_of(sample := _sample(inputs), self._kinds)
        state = ops.get_rng_state() if len(images) > 1 else None

        def changed(x: Any) -> Any:
            if not any(x is image for image in images):
                return x
            if state is not None:
                ops.set_rng_state(state)
            result = self._on_image(x)
            return marked(result) if isinstance(x, Tensor) and _is_image(x) else result

        return map_leaves(changed, sample)


def _on_samples(transform: type, base: type = _EachImage) -> Any:
    return type(transform.__name__, (base, transform), {"__doc__": transform.__doc__, "__module__": __name__})


AugMix = _on_samples(v1.AugMix)
AutoAugment = _on_samples(v1.AutoAugment)
CenterCrop = _on_samples(v1.CenterCrop)
ColorJitter = _on_samples(v1.ColorJitter)
ConvertImageDtype = _on_samples(v1.ConvertImageDtype)
ElasticTransform = _on_samples(v1.ElasticTransform)
FiveCrop = _on_samples(v1.FiveCrop)
GaussianBlur = _on_samples(v1.GaussianBlur)
Grayscale = _on_samples(v1.Grayscale)
LinearTransformation = _on_samples(v1.LinearTransformation)
Normalize = _on_samples(v1.Normalize)
Pad = _on_samples(v1.Pad)
RandAugment = _on_samples(v1.RandAugment)
RandomAdjustSharpness = _on_samples(v1.RandomAdjustSharpness)
RandomAffine = _on_samples(v1.RandomAffine)
RandomAutocontrast = _on_samples(v1.RandomAutocontrast)
RandomCrop = _on_samples(v1.RandomCrop)
RandomEqualize = _on_samples(v1.RandomEqualize)
RandomErasing = _on_samples(v1.RandomErasing)
RandomGrayscale = _on_samples(v1.RandomGrayscale)
RandomHorizontalFlip = _on_samples(v1.RandomHorizontalFlip)
RandomInvert = _on_samples(v1.RandomInvert)
RandomPerspective = _on_samples(v1.RandomPerspective)
RandomPosterize = _on_samples(v1.RandomPosterize)
RandomResizedCrop = _on_samples(v1.RandomResizedCrop)
RandomRotation = _on_samples(v1.RandomRotation)
RandomSolarize = _on_samples(v1.RandomSolarize)
RandomVerticalFlip = _on_samples(v1.RandomVerticalFlip)
Resize = _on_samples(v1.Resize)
TenCrop = _on_samples(v1.TenCrop)
TrivialAugmentWide = _on_samples(v1.TrivialAugmentWide)


class ToImage(_EachImage):
    """Turns PIL images and arrays [H, W, C] into tensors [C, H, W] with the same values."""

    _kinds = (Tensor, Image.Image, np.ndarray)

    def _on_image(self, image: Any) -> Any:
        return marked(F.to_image(image))


class ToTensor(_EachImage):
    """Turns PIL images and arrays [H, W, C] into tensors [C, H, W]. Bytes become floats from 0 to 1."""

    _kinds = (Image.Image, np.ndarray)

    def _on_image(self, image: Any) -> Tensor:
        return v1.functional.to_tensor(image)


class PILToTensor(_EachImage):
    """Turns PIL images into tensors [C, H, W] with the same values."""

    _kinds = Image.Image

    def _on_image(self, image: Any) -> Tensor:
        return v1.functional.pil_to_tensor(image)


class ToPILImage(_EachImage, v1.ToPILImage):
    """Turns tensors [C, H, W] and arrays [H, W, C] into PIL images."""

    _kinds = (Tensor, np.ndarray)


class ToDtype(_EachImage):
    """Casts tensor images. With `scale`, it also converts between bytes from 0 to 255 and floats from 0 to 1."""

    _kinds = Tensor

    def __init__(self, dtype: ops.dtype, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, ops.dtype):
            raise ValueError(f"ToDtype needs one dtype, but got {dtype!r}")
        self.dtype, self.scale = dtype, scale

    def _on_image(self, image: Tensor) -> Tensor:
        return F.to_dtype(image, self.dtype, self.scale)


class GaussianNoise(_EachImage):
    """Adds normal noise to float images, and with `clip` keeps them from 0 to 1."""

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        self.mean, self.sigma, self.clip = mean, sigma, clip

    def _on_image(self, image: Any) -> Tensor:
        if not (isinstance(image, Tensor) and image.is_floating_point()):
            raise ValueError("GaussianNoise needs a tensor of floats; apply ToImage() and ToDtype() first")
        noisy = image + ops.empty_like(image).normal_(self.mean, self.sigma)
        return noisy.clamp(0, 1) if self.clip else noisy


class RGB(_EachImage):
    """Gives a grey image three channels."""

    def _on_image(self, image: Any) -> Any:
        if isinstance(image, Image.Image):
            return image.convert("RGB")
        planes = image if image.ndim > 2 else image[None]
        return planes.repeat_interleave(3, -3) if planes.size(-3) == 1 else planes


class SampleTransform(Transform):
    """`v2.Transform`. A subclass draws its parameters once for each sample, and then changes each image with them."""

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        """The parameters for these images."""
        return {}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        """Changes one image."""
        raise NotImplementedError(f"{type(self).__name__} must define transform or forward")

    def forward(self, *inputs: Any) -> Any:
        params = self.make_params(images := images_of(sample := _sample(inputs)))

        def changed(x: Any) -> Any:
            result = self.transform(x, params)
            return marked(result) if isinstance(x, Tensor) and _is_image(x) else result

        return map_leaves(lambda x: changed(x) if any(x is image for image in images) else x, sample)


class Identity(Transform):
    """Changes nothing."""

    def forward(self, *inputs: Any) -> Any:
        return _sample(inputs)


class ToPureTensor(Transform):
    """Makes later transforms take the results of `ToImage` for plain tensors."""

    def forward(self, *inputs: Any) -> Any:
        return map_leaves(lambda x: x.view_as(x) if isinstance(x, Tensor) else x, _sample(inputs))


class Lambda(v1.Lambda):
    """Applies a function to each part of the sample, or to those of the given types."""

    def __init__(self, lambd: Function, *types: type) -> None:
        super().__init__(lambd)
        self.types = types or (object,)

    def forward(self, *inputs: Any) -> Any:
        images = images_of(sample := _sample(inputs))

        def applies(x: Any) -> bool:  # As in torchvision, a tensor that is no image is left alone.
            return isinstance(x, self.types) and (not isinstance(x, Tensor) or any(x is image for image in images))

        return map_leaves(lambda x: self.lambd(x) if applies(x) else x, sample)


class Compose(Transform):
    """Applies each of `transforms` in turn."""

    def __init__(self, transforms: Any) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, *inputs: Any) -> Any:
        sample = _sample(inputs)
        for transform in self.transforms:
            sample = transform(*sample) if len(inputs) > 1 else transform(sample)
        return sample


class _ChoosingForSamples(_Choosing):
    def forward(self, *inputs: Any) -> Any:
        return Compose(self._chosen())(*inputs)


RandomApply = _on_samples(v1.RandomApply, _ChoosingForSamples)
RandomChoice = _on_samples(v1.RandomChoice, _ChoosingForSamples)
RandomOrder = _on_samples(v1.RandomOrder, _ChoosingForSamples)
