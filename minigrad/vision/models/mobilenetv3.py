"""MobileNetV3 (Howard et al., 2019)."""

from __future__ import annotations

from functools import partial
from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published
from minigrad.vision.models._utils import _make_divisible, initialize
from minigrad.vision.ops.misc import Conv2dNormActivation, Layer, SqueezeExcitation

__all__ = [
    "MobileNetV3", "MobileNet_V3_Large_Weights", "MobileNet_V3_Small_Weights", "mobilenet_v3_large",
    "mobilenet_v3_small",
]  # fmt: skip

# For each block: the kernel's size, the inner and the outer channels, the stride, and whether it has
# squeeze-and-excitation (E) and a hard swish (H) in place of ReLU.
_Block = tuple[int, int, int, int, str]
_SMALL: list[_Block] = [
    (3, 16, 16, 2, "E"), (3, 72, 24, 2, ""), (3, 88, 24, 1, ""), (5, 96, 40, 2, "EH"), (5, 240, 40, 1, "EH"),
    (5, 240, 40, 1, "EH"), (5, 120, 48, 1, "EH"), (5, 144, 48, 1, "EH"), (5, 288, 96, 2, "EH"), (5, 576, 96, 1, "EH"),
    (5, 576, 96, 1, "EH"),
]  # fmt: skip
_LARGE: list[_Block] = [
    (3, 16, 16, 1, ""), (3, 64, 24, 2, ""), (3, 72, 24, 1, ""), (5, 72, 40, 2, "E"), (5, 120, 40, 1, "E"),
    (5, 120, 40, 1, "E"), (3, 240, 80, 2, "H"), (3, 200, 80, 1, "H"), (3, 184, 80, 1, "H"), (3, 184, 80, 1, "H"),
    (3, 480, 112, 1, "EH"), (3, 672, 112, 1, "EH"), (5, 672, 160, 2, "EH"), (5, 960, 160, 1, "EH"),
    (5, 960, 160, 1, "EH"),
]  # fmt: skip


class InvertedResidual(nn.Module):
    """MobileNetV2's block, which may also weigh its inner channels by their means."""

    def __init__(self, inputs: int, block: _Block, norm_layer: Layer) -> None:
        super().__init__()
        size, wide, self.out_channels, stride, traits = block
        self.use_res_connect = stride == 1 and inputs == self.out_channels
        unit = partial(
            Conv2dNormActivation, norm_layer=norm_layer, activation_layer=nn.Hardswish if "H" in traits else nn.ReLU
        )
        self.block = nn.Sequential(
            *[unit(inputs, wide, 1)] if wide != inputs else [], unit(wide, wide, size, stride, groups=wide)
        )
        if "E" in traits:
            self.block.append(SqueezeExcitation(wide, _make_divisible(wide // 4, 8), scale_activation=nn.Hardsigmoid))
        self.block.append(unit(wide, self.out_channels, 1, activation_layer=None))

    def forward(self, x: Tensor) -> Any:
        return x + self.block(x) if self.use_res_connect else self.block(x)


class MobileNetV3(nn.Module):
    """Inverted residual blocks, and a classifier with one hidden layer. `width_mult` scales all channels."""

    def __init__(
        self, blocks: list[_Block], last_channel: int, num_classes: int = 1000, *, width_mult: float = 1.0,
        norm_layer: Layer | None = None, dropout: float = 0.2,
    ) -> None:  # fmt: skip
        super().__init__()
        norm = norm_layer or partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        unit = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.Hardswish)
        channels, hidden = (_make_divisible(width * width_mult, 8) for width in (16, last_channel))
        self.features = nn.Sequential(unit(3, channels, stride=2))
        for size, *widths, stride, traits in blocks:
            wide, outputs = (_make_divisible(width * width_mult, 8) for width in widths)
            self.features.append(InvertedResidual(channels, (size, wide, outputs, stride, traits), norm))
            channels = outputs
        self.features.append(unit(channels, 6 * channels, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, hidden),
            nn.Hardswish(True),
            nn.Dropout(dropout, True),
            nn.Linear(hidden, num_classes),
        )
        initialize(self, linear_std=0.01)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class MobileNet_V3_Small_Weights(WeightsEnum):
    """The weights for `mobilenet_v3_small`."""

    IMAGENET1K_V1 = published("mobilenet_v3_small-047dcff4")
    DEFAULT = IMAGENET1K_V1


class MobileNet_V3_Large_Weights(WeightsEnum):
    """The weights for `mobilenet_v3_large`."""

    IMAGENET1K_V1 = published("mobilenet_v3_large-8738ca79")
    IMAGENET1K_V2 = published("mobilenet_v3_large-5c1a4163", 232)
    DEFAULT = IMAGENET1K_V2


mobilenet_v3_small = builder("mobilenet_v3_small", MobileNet_V3_Small_Weights, MobileNetV3, _SMALL, 1024)
mobilenet_v3_large = builder("mobilenet_v3_large", MobileNet_V3_Large_Weights, MobileNetV3, _LARGE, 1280)
