"""MobileNetV2 (Sandler et al., 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published
from minigrad.vision.models._utils import _make_divisible, initialize
from minigrad.vision.ops.misc import Conv2dNormActivation, Layer

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]


# For each stage: the expansion, the channels, the number of blocks, and the first block's stride.
_STAGES = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)


class InvertedResidual(nn.Module):
    """Widens the channels, filters each alone, and narrows them linearly. It adds its input if the shapes allow."""

    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Layer | None = None) -> None:
        super().__init__()
        self.stride, self.out_channels, self.use_res_connect = stride, oup, stride == 1 and inp == oup
        norm, wide = norm_layer or nn.BatchNorm2d, round(inp * expand_ratio)
        unit: dict[str, Any] = {"norm_layer": norm, "activation_layer": nn.ReLU6}
        widen = [] if expand_ratio == 1 else [Conv2dNormActivation(inp, wide, 1, **unit)]
        depthwise = Conv2dNormActivation(wide, wide, 3, stride, groups=wide, **unit)
        self.conv = nn.Sequential(*widen, depthwise, nn.Conv2d(wide, oup, 1, bias=False), norm(oup))

    def forward(self, x: Tensor) -> Any:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """Stages of inverted residual blocks. `width_mult` scales all channels, to multiples of `round_nearest`."""

    def __init__(
        self, num_classes: int = 1000, width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None, round_nearest: int = 8,
        block: Layer | None = None, norm_layer: Layer | None = None, dropout: float = 0.2,
    ) -> None:  # fmt: skip
        super().__init__()
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        unit: dict[str, Any] = {"norm_layer": norm, "activation_layer": nn.ReLU6}
        channels = _make_divisible(32 * width_mult, round_nearest)
        self.last_channel = _make_divisible(1280 * max(width_mult, 1), round_nearest)
        self.features = nn.Sequential(Conv2dNormActivation(3, channels, stride=2, **unit))
        for expansion, width, count, stride in inverted_residual_setting or _STAGES:
            outputs = _make_divisible(width * width_mult, round_nearest)
            for step in [stride] + [1] * (count - 1):
                self.features.append(block(channels, outputs, step, expand_ratio=expansion, norm_layer=norm))
                channels = outputs
        self.features.append(Conv2dNormActivation(channels, self.last_channel, 1, **unit))
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes))
        initialize(self, linear_std=0.01)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x).mean((2, 3)))


class MobileNet_V2_Weights(WeightsEnum):
    """The weights for `mobilenet_v2`."""

    IMAGENET1K_V1 = published("mobilenet_v2-b0353104")
    IMAGENET1K_V2 = published("mobilenet_v2-7ebf99e0", 232)
    DEFAULT = IMAGENET1K_V2


mobilenet_v2 = builder("mobilenet_v2", MobileNet_V2_Weights, MobileNetV2)
