"""Small blocks that many image models share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad.nn.modules.utils import Ints

Layer = Callable[..., nn.Module]

interpolate = nn.functional.interpolate


class FrozenBatchNorm2d(nn.Module):
    """BatchNorm2d with fixed statistics, scale and shift, all of them buffers: for fine-tuning on small batches."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in [("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)]:
            self.register_buffer(name, ops.full((num_features,), value))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **named: Any) -> None:
        state_dict.pop(prefix + "num_batches_tracked", None)
        super()._load_from_state_dict(state_dict, prefix, *rest, **named)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


class ConvNormActivation(nn.Sequential):
    """A convolution, a norm and an activation. By default it keeps the size, and has a bias only without a norm."""

    _conv: Layer = nn.Conv2d
    _norm: Layer = nn.BatchNorm2d

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Ints = 3, stride: Ints = 1,
        padding: Ints | str | None = None, groups: int = 1, norm_layer: Any = ...,
        activation_layer: Layer | None = nn.ReLU, dilation: Ints = 1, inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:  # fmt: skip
        norm_layer = self._norm if norm_layer is ... else norm_layer
        if padding is None:
            padding = ((ops.tensor(kernel_size, device="cpu") - 1) // 2 * ops.tensor(dilation, device="cpu")).tolist()
        bias = norm_layer is None if bias is None else bias
        super().__init__(self._conv(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias))
        self.out_channels = out_channels
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(activation_layer(**_in_place(inplace)))


def _in_place(inplace: bool | None) -> dict[str, bool]:
    return {} if inplace is None else {"inplace": inplace}


class Conv2dNormActivation(ConvNormActivation):
    """Conv2d, by default with BatchNorm2d and ReLU."""


class Conv3dNormActivation(ConvNormActivation):
    """Conv3d, by default with BatchNorm3d and ReLU."""

    _conv, _norm = nn.Conv3d, nn.BatchNorm3d


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate that a small net computes from all channels' means (Hu et al., 2018)."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Layer = nn.ReLU,
        scale_activation: Layer = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1, self.fc2 = (
            nn.Conv2d(input_channels, squeeze_channels, 1),
            nn.Conv2d(squeeze_channels, input_channels, 1),
        )
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        gates: Tensor = self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(input)))))
        return gates * input


class MLP(nn.Sequential):
    """Linear layers of the widths in `hidden_channels`, each followed by dropout. The last has no activation."""

    def __init__(
        self, in_channels: int, hidden_channels: Sequence[int], norm_layer: Layer | None = None,
        activation_layer: Layer = nn.ReLU, inplace: bool | None = None, bias: bool = True, dropout: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__()
        for number, (inputs, outputs) in enumerate(itertools.pairwise([in_channels, *hidden_channels]), 1):
            self.append(nn.Linear(inputs, outputs, bias))
            if number < len(hidden_channels):
                self.extend([norm_layer(outputs)] if norm_layer else []).append(activation_layer(**_in_place(inplace)))
            self.append(nn.Dropout(dropout, **_in_place(inplace)))


class Permute(nn.Module):
    """`Tensor.permute` as a layer."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)
