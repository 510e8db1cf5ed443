"""Densely connected networks (Huang et al., 2017)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad.utils.checkpoint import checkpoint
from minigrad.vision.models._api import WeightsEnum, builder, published

__all__ = [
    "DenseNet",
    "DenseNet121_Weights",
    "DenseNet161_Weights",
    "DenseNet169_Weights",
    "DenseNet201_Weights",
    "densenet121",
    "densenet161",
    "densenet169",
    "densenet201",
]


class _DenseLayer(nn.Module):
    """Makes `growth_rate` new channels from all earlier ones."""

    def __init__(
        self, num_input_features: int, growth_rate: int, bn_size: int, drop_rate: float, memory_efficient: bool = False
    ) -> None:
        super().__init__()
        width = bn_size * growth_rate
        self.norm1, self.relu1 = nn.BatchNorm2d(num_input_features), nn.ReLU(inplace=True)
        self.conv1 = nn.Conv2d(num_input_features, width, 1, bias=False)
        self.norm2, self.relu2 = nn.BatchNorm2d(width), nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(width, growth_rate, 3, padding=1, bias=False)
        self.drop_rate, self.memory_efficient = drop_rate, memory_efficient

    def _narrowed(self, *earlier: Tensor) -> Any:
        return self.conv1(self.relu1(self.norm1(ops.cat(earlier, 1))))

    def forward(self, input: Tensor | Sequence[Tensor]) -> Tensor:
        earlier = [input] if isinstance(input, Tensor) else input
        x = (
            checkpoint(self._narrowed, *earlier, use_reentrant=False)
            if self.memory_efficient
            else self._narrowed(*earlier)
        )
        return nn.functional.dropout(self.conv2(self.relu2(self.norm2(x))), self.drop_rate, self.training)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **named: Any) -> None:
        for key in list(state_dict):  # The published files say "norm.1" for "norm1".
            state_dict[re.sub(r"(norm|conv)\.([12]\.\w+)$", r"\1\2", key)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *rest, **named)


class _DenseBlock(nn.ModuleDict):
    def forward(self, init_features: Tensor) -> Tensor:
        features = [init_features]
        for layer in self.values():
            features.append(layer(features))
        return ops.cat(features, 1)


class _Transition(nn.Sequential):
    def __init__(self, num_input_features: int, num_output_features: int) -> None:
        super().__init__()
        self.norm, self.relu = nn.BatchNorm2d(num_input_features), nn.ReLU(inplace=True)
        self.conv, self.pool = nn.Conv2d(num_input_features, num_output_features, 1, bias=False), nn.AvgPool2d(2, 2)


class DenseNet(nn.Module):
    """Blocks of `block_config[i]` dense layers. Between blocks, the channels and the resolution are halved."""

    def __init__(
        self, growth_rate: int = 32, block_config: Sequence[int] = (6, 12, 24, 16), num_init_features: int = 64,
        bn_size: int = 4, drop_rate: float = 0, num_classes: int = 1000, memory_efficient: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        channels, features = num_init_features, nn.Sequential()
        features.conv0, features.norm0 = nn.Conv2d(3, channels, 7, 2, 3, bias=False), nn.BatchNorm2d(channels)
        features.relu0, features.pool0 = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        for number, depth in enumerate(block_config, 1):
            features.add_module(f"denseblock{number}", block := _DenseBlock())
            for layer in range(1, depth + 1):
                block[f"denselayer{layer}"] = _DenseLayer(channels, growth_rate, bn_size, drop_rate, memory_efficient)
                channels += growth_rate
            if number < len(block_config):
                features.add_module(f"transition{number}", _Transition(channels, channels // 2))
                channels //= 2
        features.norm5 = nn.BatchNorm2d(channels)
        self.features, self.classifier = features, nn.Linear(channels, num_classes)
        for parameter in features.parameters():
            if parameter.ndim == 4:
                nn.init.kaiming_normal_(parameter)
        nn.init.zeros_(self.classifier.get_parameter("bias"))

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x).relu().mean((2, 3)))


class DenseNet121_Weights(WeightsEnum):
    """The weights for `densenet121`."""

    IMAGENET1K_V1 = published("densenet121-a639ec97")
    DEFAULT = IMAGENET1K_V1


class DenseNet161_Weights(WeightsEnum):
    """The weights for `densenet161`."""

    IMAGENET1K_V1 = published("densenet161-8d451a50")
    DEFAULT = IMAGENET1K_V1


class DenseNet169_Weights(WeightsEnum):
    """The weights for `densenet169`."""

    IMAGENET1K_V1 = published("densenet169-b2777c0a")
    DEFAULT = IMAGENET1K_V1


class DenseNet201_Weights(WeightsEnum):
    """The weights for `densenet201`."""

    IMAGENET1K_V1 = published("densenet201-c1103571")
    DEFAULT = IMAGENET1K_V1


densenet121 = builder("densenet121", DenseNet121_Weights, DenseNet)
densenet161 = builder("densenet161", DenseNet161_Weights, DenseNet, 48, (6, 12, 36, 24), 96)
densenet169 = builder("densenet169", DenseNet169_Weights, DenseNet, 32, (6, 12, 32, 32))
densenet201 = builder("densenet201", DenseNet201_Weights, DenseNet, 32, (6, 12, 48, 32))
