"""AlexNet, in its form for one device (Krizhevsky, 2014)."""

from __future__ import annotations

from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, published

__all__ = ["AlexNet", "AlexNet_Weights", "alexnet"]


class AlexNet(nn.Module):
    """Five convolutions, pooled to 6×6, and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features, self.avgpool, self.classifier = nn.Sequential(), nn.AdaptiveAvgPool2d((6, 6)), nn.Sequential()
        convolutions = (
            (3, 64, 11, 4, 2),
            (64, 192, 5, 1, 2),
            (192, 384, 3, 1, 1),
            (384, 256, 3, 1, 1),
            (256, 256, 3, 1, 1),
        )
        for number, settings in enumerate(convolutions):
            self.features.extend([nn.Conv2d(*settings), nn.ReLU(inplace=True)])
            if number in (0, 1, 4):
                self.features.append(nn.MaxPool2d(3, 2))
        for inputs in (256 * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(inplace=True)])
        self.classifier.append(nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class AlexNet_Weights(WeightsEnum):
    """The weights for `alexnet`."""

    IMAGENET1K_V1 = published("alexnet-owt-7be5be79")
    DEFAULT = IMAGENET1K_V1


alexnet = builder("alexnet", AlexNet_Weights, AlexNet)
