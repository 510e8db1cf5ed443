"""Inception v3 (Szegedy et al., 2016), on which the Inception score and the FID of generated images rest."""

from __future__ import annotations

from typing import Any, NamedTuple

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.vision.models._api import WeightsEnum, builder, published

__all__ = ["Inception3", "InceptionOutputs", "Inception_V3_Weights", "inception_v3"]


class InceptionOutputs(NamedTuple):
    """What the model gives in training, if it has its second classifier."""

    logits: Tensor
    aux_logits: Tensor | None


class BasicConv2d(nn.Module):
    """A convolution, a batch norm and a ReLU."""

    def __init__(self, in_channels: int, out_channels: int, **kwargs: Any) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, bias=False, **kwargs)
        self.bn = nn.BatchNorm2d(out_channels, eps=0.001)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn(self.conv(x)), inplace=True)


def _keeping(inputs: int, outputs: int, height: int, width: int) -> BasicConv2d:
    return BasicConv2d(inputs, outputs, kernel_size=(height, width), padding=(height // 2, width // 2))


def _halving(inputs: int, outputs: int) -> BasicConv2d:
    return BasicConv2d(inputs, outputs, kernel_size=3, stride=2)


class _Mixed(nn.Module):
    """Branches side by side, and last a pooling. A branch is a list of stages, each one or two layers side by side."""

    branch_pool: nn.Module

    def __init__(self, channels: int, pooled: int | None, **branches: list[tuple[int, ...]]) -> None:
        """A stage is its (width, kernel's height, kernel's width), or only its width if it halves the image."""
        super().__init__()
        self._branches: list[list[list[str]]] = []
        for branch, stages in branches.items():
            inputs = channels
            self._branches.append([])
            for number, (outputs, *kernel) in enumerate(stages, 1):
                name = branch + f"_{number}" * (len(stages) > 1)
                if kernel == [1, 3]:  # goes together with its transpose
                    layers = {name + "a": _keeping(inputs, outputs, 1, 3), name + "b": _keeping(inputs, outputs, 3, 1)}
                else:
                    layers = {name: _keeping(inputs, outputs, *kernel) if kernel else _halving(inputs, outputs)}
                for name, layer in layers.items():
                    self.add_module(name, layer)
                self._branches[-1].append(list(layers))
                inputs = outputs
        if pooled:
            self.branch_pool = _keeping(channels, pooled, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for branch in self._branches:
            ends = [x]
            for stage in branch:
                ends = [getattr(self, name)(ends[0]) for name in stage]
            results += ends
        pooled = self.branch_pool(F.avg_pool2d(x, 3, 1, 1)) if hasattr(self, "branch_pool") else F.max_pool2d(x, 3, 2)
        return ops.cat([*results, pooled], 1)


class InceptionA(_Mixed):
    """The block for 35×35 pixels."""

    def __init__(self, in_channels: int, pool_features: int) -> None:
        super().__init__(
            in_channels, pool_features, branch1x1=[(64, 1, 1)], branch5x5=[(48, 1, 1), (64, 5, 5)],
            branch3x3dbl=[(64, 1, 1), (96, 3, 3), (96, 3, 3)],
        )  # fmt: skip


class InceptionB(_Mixed):
    """From 35×35 pixels to 17×17."""

    def __init__(self, in_channels: int) -> None:
        super().__init__(in_channels, None, branch3x3=[(384,)], branch3x3dbl=[(64, 1, 1), (96, 3, 3), (96,)])


class InceptionC(_Mixed):
    """The block for 17×17 pixels, with each 7×7 kernel as a row and a column."""

    def __init__(self, in_channels: int, channels_7x7: int) -> None:
        point, row, column = (channels_7x7, 1, 1), (channels_7x7, 1, 7), (channels_7x7, 7, 1)
        super().__init__(
            in_channels, 192, branch1x1=[(192, 1, 1)], branch7x7=[point, row, (192, 7, 1)],
            branch7x7dbl=[point, column, row, column, (192, 1, 7)],
        )  # fmt: skip


class InceptionD(_Mixed):
    """From 17×17 pixels to 8×8."""

    def __init__(self, in_channels: int) -> None:
        super().__init__(
            in_channels, None, branch3x3=[(192, 1, 1), (320,)],
            branch7x7x3=[(192, 1, 1), (192, 1, 7), (192, 7, 1), (192,)],
        )  # fmt: skip


class InceptionE(_Mixed):
    """The block for 8×8 pixels."""

    def __init__(self, in_channels: int) -> None:
        super().__init__(
            in_channels, 192, branch1x1=[(320, 1, 1)], branch3x3=[(384, 1, 1), (384, 1, 3)],
            branch3x3dbl=[(448, 1, 1), (384, 3, 3), (384, 1, 3)],
        )  # fmt: skip


class InceptionAux(nn.Module):
    """A second classifier, halfway up, for training."""

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = BasicConv2d(in_channels, 128, kernel_size=1), BasicConv2d(128, 768, kernel_size=5)
        self.fc = nn.Linear(768, num_classes)

    def forward(self, x: Tensor) -> Any:
        return self.fc(self.conv1(self.conv0(F.avg_pool2d(x, 5, 3))).mean((2, 3)))


class Inception3(nn.Module):
    """It takes 299×299 pixels. `transform_input` changes ImageNet's usual normalisation to one from -1 to 1."""

    def __init__(
        self, num_classes: int = 1000, aux_logits: bool = True, transform_input: bool = False,
        init_weights: bool | None = None, dropout: float = 0.5,
    ) -> None:  # fmt: skip
        super().__init__()
        self.aux_logits, self.transform_input = aux_logits, transform_input
        self.Conv2d_1a_3x3, self.Conv2d_2a_3x3 = _halving(3, 32), BasicConv2d(32, 32, kernel_size=3)
        self.Conv2d_2b_3x3, self.maxpool1 = _keeping(32, 64, 3, 3), nn.MaxPool2d(3, 2)
        self.Conv2d_3b_1x1, self.Conv2d_4a_3x3 = _keeping(64, 80, 1, 1), BasicConv2d(80, 192, kernel_size=3)
        self.maxpool2 = nn.MaxPool2d(3, 2)
        self.Mixed_5b, self.Mixed_5c, self.Mixed_5d = InceptionA(192, 32), InceptionA(256, 64), InceptionA(288, 64)
        self.Mixed_6a = InceptionB(288)
        self.Mixed_6b, self.Mixed_6c, self.Mixed_6d, self.Mixed_6e = (InceptionC(768, c) for c in (128, 160, 160, 192))
        self.AuxLogits = InceptionAux(768, num_classes) if aux_logits else None
        self.Mixed_7a, self.Mixed_7b, self.Mixed_7c = InceptionD(768), InceptionE(1280), InceptionE(2048)
        self.avgpool, self.dropout = nn.AdaptiveAvgPool2d((1, 1)), nn.Dropout(dropout)
        self.fc = nn.Linear(2048, num_classes)
        self._trunk = list(self._modules)[:-2]  # without what a subclass or a script adds later
        for name, layer in self.named_modules() if init_weights is not False else ():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.trunc_normal_(layer.weight, 0, 0.001 if name == "AuxLogits.fc" else 0.1)

    def forward(self, x: Tensor) -> Any:
        if self.transform_input:
            mean, std = x.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
            x = x * (2 * std) + (2 * mean - 1)
        aux = None
        for name in self._trunk:
            if name != "AuxLogits":
                x = getattr(self, name)(x)
            elif self.training and self.AuxLogits is not None:
                aux = self.AuxLogits(x)
        logits = self.fc(self.dropout(x).flatten(1))
        return InceptionOutputs(logits, aux) if self.training and self.aux_logits else logits


class Inception_V3_Weights(WeightsEnum):
    """The weights for `inception_v3`."""

    IMAGENET1K_V1 = published("inception_v3_google-0cc3c7bd", 342, crop_size=299)
    DEFAULT = IMAGENET1K_V1


inception_v3 = builder(
    "inception_v3", Inception_V3_Weights, Inception3, if_pretrained={"transform_input": True, "init_weights": False}
)
