"""EfficientNet B0 to B4 (Tan and Le, 2019)."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published
from minigrad.vision.models._utils import _make_divisible, initialize
from minigrad.vision.ops import Conv2dNormActivation, SqueezeExcitation, StochasticDepth
from minigrad.vision.ops.misc import Layer

__all__ = [
    "EfficientNet", "EfficientNet_B0_Weights", "EfficientNet_B1_Weights", "EfficientNet_B2_Weights",
    "EfficientNet_B3_Weights", "EfficientNet_B4_Weights", "efficientnet_b0", "efficientnet_b1", "efficientnet_b2",
    "efficientnet_b3", "efficientnet_b4",
]  # fmt: skip

# For each stage of B0: the expansion, the kernel's size, the first block's stride, the channels and the blocks.
_STAGES = (
    (1, 3, 1, 16, 1), (6, 3, 2, 24, 2), (6, 5, 2, 40, 2), (6, 3, 2, 80, 3), (6, 5, 1, 112, 3), (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)  # fmt: skip


class MBConv(nn.Module):
    """An inverted residual block with squeeze-and-excitation, which each sample skips with probability `p`."""

    def __init__(
        self, inputs: int, outputs: int, expansion: int, size: int, stride: int, p: float, unit: Layer
    ) -> None:
        super().__init__()
        self.out_channels, self.use_res_connect = outputs, stride == 1 and inputs == outputs
        wide = inputs * expansion
        self.block = nn.Sequential(
            *[unit(inputs, wide, 1)] if expansion > 1 else [],
            unit(wide, wide, size, stride, groups=wide),
            SqueezeExcitation(wide, inputs // 4, partial(nn.SiLU, inplace=True)),
            unit(wide, outputs, 1, activation_layer=None),
        )
        self.stochastic_depth = StochasticDepth(p, "row")

    def forward(self, x: Tensor) -> Any:
        return x + self.stochastic_depth(self.block(x)) if self.use_res_connect else self.block(x)


class EfficientNet(nn.Module):
    """B0, with its channels scaled by `width_mult` and its numbers of blocks by `depth_mult`."""

    def __init__(
        self, width_mult: float, depth_mult: float, *, dropout: float, stochastic_depth_prob: float = 0.2,
        num_classes: int = 1000, norm_layer: Layer | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        unit = partial(Conv2dNormActivation, norm_layer=norm_layer or nn.BatchNorm2d, activation_layer=nn.SiLU)
        counts = [math.ceil(stage[-1] * depth_mult) for stage in _STAGES]
        rates = (stochastic_depth_prob * block / sum(counts) for block in range(sum(counts)))
        channels = _make_divisible(32 * width_mult, 8)
        self.features = nn.Sequential(unit(3, channels, 3, 2))
        for (expansion, size, stride, width, _), count in zip(_STAGES, counts, strict=True):
            stage, outputs = nn.Sequential(), _make_divisible(width * width_mult, 8)
            for step in [stride] + [1] * (count - 1):
                stage.append(MBConv(channels, outputs, expansion, size, step, next(rates), unit))
                channels = outputs
            self.features.append(stage)
        self.features.append(unit(channels, 4 * channels, 1))
        self.avgpool, last = nn.AdaptiveAvgPool2d(1), nn.Linear(4 * channels, num_classes)
        self.classifier = nn.Sequential(nn.Dropout(dropout, True), last)
        initialize(self, linear_std=0)
        nn.init.uniform_(last.weight, -(num_classes**-0.5), num_classes**-0.5)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class EfficientNet_B0_Weights(WeightsEnum):
    """The weights for `efficientnet_b0`."""

    IMAGENET1K_V1 = published("efficientnet_b0_rwightman-7f5810bc", interpolation="bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B1_Weights(WeightsEnum):
    """The weights for `efficientnet_b1`."""

    IMAGENET1K_V1 = published("efficientnet_b1_rwightman-bac287d4", crop_size=240, interpolation="bicubic")
    IMAGENET1K_V2 = published("efficientnet_b1-c27df63c", 255, crop_size=240)
    DEFAULT = IMAGENET1K_V2


class EfficientNet_B2_Weights(WeightsEnum):
    """The weights for `efficientnet_b2`."""

    IMAGENET1K_V1 = published("efficientnet_b2_rwightman-c35c1473", 288, crop_size=288, interpolation="bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B3_Weights(WeightsEnum):
    """The weights for `efficientnet_b3`."""

    IMAGENET1K_V1 = published("efficientnet_b3_rwightman-b3899882", 320, crop_size=300, interpolation="bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B4_Weights(WeightsEnum):
    """The weights for `efficientnet_b4`."""

    IMAGENET1K_V1 = published("efficientnet_b4_rwightman-23ab8bcd", 384, crop_size=380, interpolation="bicubic")
    DEFAULT = IMAGENET1K_V1


efficientnet_b0 = builder("efficientnet_b0", EfficientNet_B0_Weights, EfficientNet, 1.0, 1.0, dropout=0.2)
efficientnet_b1 = builder("efficientnet_b1", EfficientNet_B1_Weights, EfficientNet, 1.0, 1.1, dropout=0.2)
efficientnet_b2 = builder("efficientnet_b2", EfficientNet_B2_Weights, EfficientNet, 1.1, 1.2, dropout=0.3)
efficientnet_b3 = builder("efficientnet_b3", EfficientNet_B3_Weights, EfficientNet, 1.2, 1.4, dropout=0.3)
efficientnet_b4 = builder("efficientnet_b4", EfficientNet_B4_Weights, EfficientNet, 1.4, 1.8, dropout=0.4)
