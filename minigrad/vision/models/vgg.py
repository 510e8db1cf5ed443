"""Stacks of 3×3 convolutions (Simonyan and Zisserman, 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published
from minigrad.vision.models._utils import initialize

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


# The widths of the convolutions of VGG-11, 13, 16 and 19, with "M" for each max pooling.
cfgs = {
    name: [
        step for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True) for step in [width] * depth + ["M"]
    ]
    for name, depths in {"A": (1, 1, 2, 2, 2), "B": (2, 2, 2, 2, 2), "D": (2, 2, 3, 3, 3), "E": (2, 2, 4, 4, 4)}.items()
}


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """The convolutional part for one of `cfgs`."""
    layers, channels = nn.Sequential(), 3
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2d(2, 2))
        else:
            norm = [nn.BatchNorm2d(step)] if batch_norm else []
            layers.extend([nn.Conv2d(channels, step, 3, padding=1), *norm, nn.ReLU(inplace=True)])
            channels = step
    return layers


class VGG(nn.Module):
    """`features`, pooled to 7×7, and three linear layers."""

    def __init__(
        self, features: nn.Module, num_classes: int = 1000, init_weights: bool = True, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = features, nn.AdaptiveAvgPool2d((7, 7)), nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialize(self, linear_std=0.01)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _vgg(cfg: str, batch_norm: bool, **kwargs: Any) -> VGG:
    return VGG(make_layers(cfgs[cfg], batch_norm), **kwargs)


class VGG11_Weights(WeightsEnum):
    """The weights for `vgg11`."""

    IMAGENET1K_V1 = published("vgg11-8a719046")
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(WeightsEnum):
    """The weights for `vgg11_bn`."""

    IMAGENET1K_V1 = published("vgg11_bn-6002323d")
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(WeightsEnum):
    """The weights for `vgg13`."""

    IMAGENET1K_V1 = published("vgg13-19584684")
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(WeightsEnum):
    """The weights for `vgg13_bn`."""

    IMAGENET1K_V1 = published("vgg13_bn-abd245e5")
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(WeightsEnum):
    """The weights for `vgg16`."""

    IMAGENET1K_V1 = published("vgg16-397923af")
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(WeightsEnum):
    """The weights for `vgg16_bn`."""

    IMAGENET1K_V1 = published("vgg16_bn-6c64b313")
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(WeightsEnum):
    """The weights for `vgg19`."""

    IMAGENET1K_V1 = published("vgg19-dcbb9e9d")
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(WeightsEnum):
    """The weights for `vgg19_bn`."""

    IMAGENET1K_V1 = published("vgg19_bn-c79401a0")
    DEFAULT = IMAGENET1K_V1


vgg11 = builder("vgg11", VGG11_Weights, _vgg, "A", batch_norm=False)
vgg11_bn = builder("vgg11_bn", VGG11_BN_Weights, _vgg, "A", batch_norm=True)
vgg13 = builder("vgg13", VGG13_Weights, _vgg, "B", batch_norm=False)
vgg13_bn = builder("vgg13_bn", VGG13_BN_Weights, _vgg, "B", batch_norm=True)
vgg16 = builder("vgg16", VGG16_Weights, _vgg, "D", batch_norm=False)
vgg16_bn = builder("vgg16_bn", VGG16_BN_Weights, _vgg, "D", batch_norm=True)
vgg19 = builder("vgg19", VGG19_Weights, _vgg, "E", batch_norm=False)
vgg19_bn = builder("vgg19_bn", VGG19_BN_Weights, _vgg, "E", batch_norm=True)
