"""Transforms of a whole batch, which mix each image and its label with those of the one before it."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import Any

from minigrad._nests import map_leaves
from minigrad._tensor import Tensor
from minigrad.nn.functional import one_hot
from minigrad.vision.transforms.base import Transform, uniform
from minigrad.vision.transforms.v2.samples import _sample, images_of


def _labels_of(sample: Any) -> Any:
    """The second item, or in a dict the entry whose key says "label"."""
    found = sample[1] if isinstance(sample, tuple | list) else sample
    if not isinstance(found, Mapping):
        return found
    keys = sorted((key for key in found if "label" in key.lower()), key=lambda key: key.lower() != "labels")
    return found[keys[0]] if keys else None


class _Mixing(Transform):
    def __init__(self, *, alpha: float = 1.0, num_classes: int | None = None, labels_getter: Any = "default") -> None:
        super().__init__()
        self.alpha, self.num_classes, self.labels_getter = alpha, num_classes, labels_getter

    def _mixed(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        """The new images, and the share of each that is really its own."""
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        sample, name = _sample(inputs), type(self).__name__
        labels = (_labels_of if self.labels_getter == "default" else self.labels_getter)(sample)
        found = images_of(map_leaves(lambda x: None if x is labels else x, sample))
        if not isinstance(labels, Tensor) or labels.ndim not in (1, 2) or (labels.ndim == 1 and not self.num_classes):
            raise ValueError(f"{name} needs a tensor of labels: classes (N,) with num_classes, or probabilities (N, C)")
        if (
            len(found) != 1
            or not isinstance(images := found[0], Tensor)
            or images.ndim != 4
            or len(images) != len(labels)
        ):
            raise ValueError(
                f"{name} needs one batch of {len(labels)} images (N, C, H, W); apply it after the DataLoader"
            )
        draws = random.Random(uniform(0, 1))  # for one number, far quicker than tensors
        mixed, share = self._mixed(images, draws.betavariate(self.alpha, self.alpha))
        targets = one_hot(labels, self.num_classes or -1) if labels.ndim == 1 else labels
        targets = targets * share + targets.roll(1, 0) * (1 - share)
        return map_leaves(lambda x: mixed if x is images else targets if x is labels else x, sample)


class MixUp(_Mixing):
    """Blends pairs of images, by a share drawn from Beta(alpha, alpha) (Zhang et al., 2018)."""

    def _mixed(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        return images.roll(1, 0).lerp(images, share), share


class CutMix(_Mixing):
    """Pastes a rectangle from another image, and mixes the labels by area (Yun et al., 2019)."""

    def _mixed(self, images: Tensor, share: float) -> tuple[Tensor, float]:
        def span(side: int) -> slice:
            middle, half = int(uniform(0, side)), int(side * math.sqrt(1 - share) / 2)
            return slice(max(middle - half, 0), middle + half)

        box, mixed = (..., *map(span, images.shape[-2:])), images.clone()
        mixed[box] = images[box].roll(1, 0)
        return mixed, 1 - images[box].numel() / images.numel()
