"""Residual networks (He et al., 2016), with their grouped (ResNeXt) and wide variants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import nn
from minigrad._tensor import Tensor
from minigrad.vision.models._api import WeightsEnum, builder, on_model_hub, published
from minigrad.vision.models._utils import initialize
from minigrad.vision.ops.misc import Layer

__all__ = [
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    """A 3×3 convolution without a bias, padded to keep the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A 1×1 convolution without a bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class BasicBlock(nn.Module):
    """Two 3×3 convolutions, added to their input. `downsample` brings the input to the same shape."""

    expansion = 1

    def __init__(
        self, inplanes: int, planes: int, stride: int = 1, downsample: nn.Module | None = None, groups: int = 1,
        base_width: int = 64, dilation: int = 1, norm_layer: Layer | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock has no groups, other widths or dilation; use Bottleneck")
        norm = norm_layer or nn.BatchNorm2d
        self.conv1, self.bn1, self.relu = conv3x3(inplanes, planes, stride), norm(planes), nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Any:
        branch = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(branch + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """Narrows the channels, convolves 3×3 with the stride, widens them to 4 * `planes`, and adds the input."""

    expansion = 4

    def __init__(
        self, inplanes: int, planes: int, stride: int = 1, downsample: nn.Module | None = None, groups: int = 1,
        base_width: int = 64, dilation: int = 1, norm_layer: Layer | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        norm, width, outputs = norm_layer or nn.BatchNorm2d, planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inplanes, width), norm(width)
        self.conv2, self.bn2 = conv3x3(width, width, stride, groups, dilation), norm(width)
        self.conv3, self.bn3 = conv1x1(width, outputs), norm(outputs)
        self.relu, self.downsample, self.stride = nn.ReLU(inplace=True), downsample, stride

    def forward(self, x: Tensor) -> Any:
        branch = self.relu(self.bn1(self.conv1(x)))
        branch = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(branch)))))
        return self.relu(branch + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Module):
    """A stem, four stages of `layers[i]` blocks, and the classifier `fc`. Each later stage halves the resolution.

    `zero_init_residual` starts each block as the identity.
    """

    def __init__(
        self, block: Any, layers: Sequence[int], num_classes: int = 1000, zero_init_residual: bool = False,
        groups: int = 1, width_per_group: int = 64, replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Layer | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if len(dilates := replace_stride_with_dilation or [False] * 3) != 3:
            raise ValueError(f"replace_stride_with_dilation needs a flag for each of the last 3 stages, not {dilates}")
        self._norm_layer, self.groups, self.base_width = norm_layer or nn.BatchNorm2d, groups, width_per_group
        self.inplanes, self.dilation = 64, 1  # of the next block to be made
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << i, layers[i], 2, dilates[i - 1]) for i in (1, 2, 3)
        )
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(512 * block.expansion, num_classes)
        initialize(self)
        for part in self.modules() if zero_init_residual else ():
            if isinstance(part, BasicBlock | Bottleneck):
                nn.init.zeros_(part.get_parameter("bn3.weight" if isinstance(part, Bottleneck) else "bn2.weight"))

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Sequential:
        stage, outputs, dilation = nn.Sequential(), planes * block.expansion, self.dilation
        if dilate:
            self.dilation, stride = dilation * stride, 1
        for _ in range(blocks):
            shortcut = None
            if (stride, self.inplanes) != (1, outputs):
                shortcut = nn.Sequential(conv1x1(self.inplanes, outputs, stride), self._norm_layer(outputs))
            stage.append(
                block(self.inplanes, planes, stride, shortcut, self.groups, self.base_width, dilation, self._norm_layer)
            )
            self.inplanes, stride, dilation = outputs, 1, self.dilation
        return stage

    def _forward_impl(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self.fc(self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(x))))).flatten(1))

    def forward(self, x: Tensor) -> Any:
        return self._forward_impl(x)


class ResNet18_Weights(WeightsEnum):
    """The weights for `resnet18`."""

    IMAGENET1K_V1 = published("resnet18-f37072fd")
    A1_IN1K = on_model_hub("timm/resnet18.a1_in1k", resize_size=235, interpolation="bicubic")
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(WeightsEnum):
    """The weights for `resnet34`."""

    IMAGENET1K_V1 = published("resnet34-b627a593")
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(WeightsEnum):
    """The weights for `resnet50`."""

    IMAGENET1K_V1 = published("resnet50-0676ba61")
    IMAGENET1K_V2 = published("resnet50-11ad3fa6", 232)
    A1_IN1K = on_model_hub("timm/resnet50.a1_in1k", resize_size=235, interpolation="bicubic")
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(WeightsEnum):
    """The weights for `resnet101`."""

    IMAGENET1K_V1 = published("resnet101-63fe2227")
    IMAGENET1K_V2 = published("resnet101-cd907fc2", 232)
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(WeightsEnum):
    """The weights for `resnet152`."""

    IMAGENET1K_V1 = published("resnet152-394f9c45")
    IMAGENET1K_V2 = published("resnet152-f82ba261", 232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt50_32X4D_Weights(WeightsEnum):
    """The weights for `resnext50_32x4d`."""

    IMAGENET1K_V1 = published("resnext50_32x4d-7cdf4587")
    IMAGENET1K_V2 = published("resnext50_32x4d-1a0047aa", 232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet50_2_Weights(WeightsEnum):
    """The weights for `wide_resnet50_2`."""

    IMAGENET1K_V1 = published("wide_resnet50_2-95faca4d")
    IMAGENET1K_V2 = published("wide_resnet50_2-9ba9bcbe", 232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_32X8D_Weights(WeightsEnum):
    """The weights for `resnext101_32x8d`."""

    IMAGENET1K_V1 = published("resnext101_32x8d-8ba56ff5")
    IMAGENET1K_V2 = published("resnext101_32x8d-110c445d", 232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet101_2_Weights(WeightsEnum):
    """The weights for `wide_resnet101_2`."""

    IMAGENET1K_V1 = published("wide_resnet101_2-32ee1156")
    IMAGENET1K_V2 = published("wide_resnet101_2-d733dc28", 232)
    DEFAULT = IMAGENET1K_V2


resnet18 = builder("resnet18", ResNet18_Weights, ResNet, BasicBlock, (2, 2, 2, 2))
resnet34 = builder("resnet34", ResNet34_Weights, ResNet, BasicBlock, (3, 4, 6, 3))
resnet50 = builder("resnet50", ResNet50_Weights, ResNet, Bottleneck, (3, 4, 6, 3))
resnet101 = builder("resnet101", ResNet101_Weights, ResNet, Bottleneck, (3, 4, 23, 3))
resnet152 = builder("resnet152", ResNet152_Weights, ResNet, Bottleneck, (3, 8, 36, 3))
resnext50_32x4d = builder(
    "resnext50_32x4d", ResNeXt50_32X4D_Weights, ResNet, Bottleneck, (3, 4, 6, 3), groups=32, width_per_group=4
)
wide_resnet50_2 = builder(
    "wide_resnet50_2", Wide_ResNet50_2_Weights, ResNet, Bottleneck, (3, 4, 6, 3), width_per_group=128
)
resnext101_32x8d = builder(
    "resnext101_32x8d", ResNeXt101_32X8D_Weights, ResNet, Bottleneck, (3, 4, 23, 3), groups=32, width_per_group=8
)
wide_resnet101_2 = builder(
    "wide_resnet101_2", Wide_ResNet101_2_Weights, ResNet, Bottleneck, (3, 4, 23, 3), width_per_group=128
)
