"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Any

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published

__all__ = ["SqueezeNet", "SqueezeNet1_0_Weights", "SqueezeNet1_1_Weights", "squeezenet1_0", "squeezenet1_1"]


# The stem's width and kernel size, and the Fire blocks that follow a pooling.
_VERSIONS = {"1_0": (96, 7, (0, 3, 7)), "1_1": (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    """Squeezes to a few channels, then expands them by 1×1 and 3×3 convolutions side by side."""

    def __init__(self, inplanes: int, squeeze_planes: int, expand1x1_planes: int, expand3x3_planes: int) -> None:
        super().__init__()
        self.inplanes = inplanes
        self.squeeze, self.squeeze_activation = nn.Conv2d(inplanes, squeeze_planes, 1), nn.ReLU(True)
        self.expand1x1, self.expand1x1_activation = nn.Conv2d(squeeze_planes, expand1x1_planes, 1), nn.ReLU(True)
        self.expand3x3, self.expand3x3_activation = nn.Conv2d(squeeze_planes, expand3x3_planes, 3, 1, 1), nn.ReLU(True)

    def forward(self, x: Tensor) -> Tensor:
        x = self.squeeze_activation(self.squeeze(x))
        return ops.cat([self.expand1x1_activation(self.expand1x1(x)), self.expand3x3_activation(self.expand3x3(x))], 1)


class SqueezeNet(nn.Module):
    """Eight Fire blocks, and a convolution in place of a linear classifier."""

    def __init__(self, version: str = "1_0", num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueError(f"SqueezeNet: version must be '1_0' or '1_1', but got {version!r}")
        channels, kernel_size, pooled = _VERSIONS[version]
        self.num_classes, self.features = (
            num_classes,
            nn.Sequential(nn.Conv2d(3, channels, kernel_size, 2), nn.ReLU(True)),
        )
        for number, width in enumerate((16, 16, 32, 32, 48, 48, 64, 64)):
            if number in pooled:
                self.features.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            self.features.append(Fire(channels, width, 4 * width, 4 * width))
            channels = 8 * width
        last = nn.Conv2d(channels, num_classes, 1)
        self.classifier = nn.Sequential(nn.Dropout(dropout), last, nn.ReLU(True), nn.AdaptiveAvgPool2d((1, 1)))
        for name, parameter in self.named_parameters():
            (nn.init.zeros_ if name.endswith("bias") else nn.init.kaiming_uniform_)(parameter)
        nn.init.normal_(last.weight, 0, 0.01)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x)).flatten(1)


class SqueezeNet1_0_Weights(WeightsEnum):
    """The weights for `squeezenet1_0`."""

    IMAGENET1K_V1 = published("squeezenet1_0-b66bff10")
    DEFAULT = IMAGENET1K_V1


class SqueezeNet1_1_Weights(WeightsEnum):
    """The weights for `squeezenet1_1`."""

    IMAGENET1K_V1 = published("squeezenet1_1-b8a52dc0")
    DEFAULT = IMAGENET1K_V1


squeezenet1_0 = builder("squeezenet1_0", SqueezeNet1_0_Weights, SqueezeNet, "1_0")
squeezenet1_1 = builder("squeezenet1_1", SqueezeNet1_1_Weights, SqueezeNet, "1_1")
