"""Runs as much of a chain of transforms as it can on a whole batch of stored images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from minigrad._tensor import Tensor
from minigrad.vision.batches import ImageBatch
from minigrad.vision.transforms import autoaugment, color, resampling, windows
from minigrad.vision.transforms.base import Compose, Function, Lambda
from minigrad.vision.transforms.conversion import Normalize, ToTensor

# Types are compared exactly, since a subclass may do anything.
_MOVE_BATCHES = (
    windows.CenterCrop,
    windows.Pad,
    windows.RandomCrop,
    windows.RandomHorizontalFlip,
    windows.RandomVerticalFlip,
)
# These go image by image, and give grey or RGB images, which can be packed into a batch again.
_KEEP_PIL = (
    autoaugment.AutoAugment,
    autoaugment.RandAugment,
    autoaugment.TrivialAugmentWide,
    color.ColorJitter,
    color.GaussianBlur,
    color.RandomSolarize,
    resampling.RandomPerspective,
    color.Grayscale,
    color.RandomGrayscale,
    resampling.RandomAffine,
    resampling.RandomResizedCrop,
    resampling.RandomRotation,
    resampling.Resize,
)

_FIXED = {
    "CenterCrop", "Compose", "ConvertImageDtype", "FiveCrop", "Grayscale", "ImageClassification", "Normalize",
    "PILToTensor", "Pad", "Resize", "TenCrop", "ToDtype", "ToImage", "ToPILImage", "ToTensor",
}  # fmt: skip

_Images = ImageBatch | list[Image.Image]


def steps_of(transform: Function | None) -> list[Function]:
    """The transforms in a chain, with nested chains opened."""
    if type(transform) is Compose:
        return [step for part in transform.transforms for step in steps_of(part)]
    return [] if transform is None else [transform]


def is_builtin(step: Any) -> bool:
    """Whether calling it runs none of the user's code."""
    is_ours = type(step).__module__.startswith("minigrad.vision.") and not getattr(step, "_hooked", False)
    return is_ours and not isinstance(step, Lambda) and all(map(is_builtin, getattr(step, "transforms", ())))


def is_fixed(step: Any) -> bool:
    """Whether it is built in, and draws no random number."""
    return is_builtin(step) and type(step).__name__ in _FIXED and all(map(is_fixed, getattr(step, "transforms", ())))


def transform_batch(batch: ImageBatch, steps: Sequence[Any]) -> tuple[Tensor | list[Image.Image], Sequence[Function]]:
    """The grey or RGB images after the first steps, and the steps that are left to apply to each one."""
    images: _Images = batch
    for position, step in enumerate(steps):
        kind = type(step)
        if kind not in (ToTensor, *_MOVE_BATCHES, *_KEEP_PIL) or not is_builtin(step):
            return _unpacked(images), steps[position:]
        packed = None if kind in _KEEP_PIL else _packed(images)
        if kind is ToTensor:
            if packed is None:
                return _unpacked(images), steps[position:]
            return _to_tensor(packed, steps[position + 1 :])
        moved = None if packed is None else step._on_batch(packed)
        images = [step(image) for image in _unpacked(images)] if moved is None else moved
    return _unpacked(images), []


def _to_tensor(batch: ImageBatch, rest: Sequence[Any]) -> tuple[Tensor, Sequence[Function]]:
    if rest and type(rest[0]) is Normalize and np.ndim(rest[0].mean) <= 1 and np.ndim(rest[0].std) <= 1:
        return batch.normalized(rest[0].mean, rest[0].std), rest[1:]
    return batch.normalized(0, 1), rest


def _packed(images: _Images) -> ImageBatch | None:
    """None if the images differ in size."""
    if isinstance(images, ImageBatch):
        return images
    if len({(image.size, image.mode) for image in images}) != 1:
        return None
    pixels = np.frombuffer(bytearray().join(image.tobytes() for image in images), np.uint8)
    return ImageBatch.of(pixels.reshape(len(images), images[0].height, images[0].width, -1).transpose(0, 3, 1, 2))


def _unpacked(images: _Images) -> list[Image.Image]:
    if not isinstance(images, ImageBatch):
        return images
    height, width = images.size
    pixels = images.bytes().numpy()
    if pixels.shape[1] == 1:
        return [Image.frombytes("L", (width, height), image.data) for image in pixels]
    return [
        Image.merge("RGB", [Image.frombytes("L", (width, height), plane.data) for plane in image]) for image in pixels
    ]
