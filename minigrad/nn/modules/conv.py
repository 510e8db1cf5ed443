"""Convolution layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.utils import DeviceLike, DType, Ints, _ntuple, new_parameter
from minigrad.nn.parameter import Parameter

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _named(function: str) -> Callable[..., Tensor]:
    """Looked up at each call, since tools that count or quantize ops replace the functions."""
    return getattr(F, function)  # type: ignore[no-any-return]


class _ConvNd(Module):
    """The settings and parameters of any convolution layer."""

    bias: Parameter | None
    _spatial_rank = 0  # unless a subclass says, the length of kernel_size
    _function: ClassVar[str]

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints, padding: Ints | str, dilation: Ints,
        transposed: bool, output_padding: Ints, groups: int, bias: bool, padding_mode: str = "zeros",
        device: DeviceLike = None, dtype: DType = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._spatial_rank = self._spatial_rank or len(_ntuple(1)(kernel_size))
        per_dimension = _ntuple(self._spatial_rank)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = map(per_dimension, (kernel_size, stride, dilation))
        self.padding: Any = padding if isinstance(padding, str) else per_dimension(padding)
        self.transposed, self.output_padding = transposed, per_dimension(output_padding)
        self.padding_mode = padding_mode
        self._check_settings()
        self._reversed_padding_repeated_twice  # noqa: B018  # As in PyTorch, it does not follow a later `padding`.
        rows, columns = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight: Parameter = new_parameter((rows, columns // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", new_parameter(out_channels, device, dtype, bias))
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{name}: groups must be positive and divide in_channels and out_channels, "
                f"but got groups={self.groups} for {self.in_channels} and {self.out_channels} channels"
            )
        if isinstance(self.padding, str) and (self.transposed or self.padding not in ("same", "valid")):
            raise ValueError(f"{name}: invalid padding {self.padding!r}")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"{name}: padding='same' needs a stride of 1, but got {self.stride}")
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be one of {modes}, but got {self.padding_mode!r}")

    @functools.cached_property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The padding as `F.pad` takes it: before and after, from the last dimension backward."""
        if self.padding == "same":
            totals = [dilation * (size - 1) for dilation, size in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [0] * self._spatial_rank if self.padding == "valid" else [2 * side for side in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def reset_parameters(self) -> None:
        """Draws the weight and the bias anew, uniformly within ±1/√fan_in."""
        init._default_(self.weight, self.bias)

    def extra_repr(self) -> str:
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"]
        zeros, ones = (0,) * self._spatial_rank, (1,) * self._spatial_rank
        for name, value, default in [
            ("padding", self.padding, zeros),
            ("dilation", self.dilation, ones),
            ("output_padding", self.output_padding, zeros),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]:
            if value != default:
                parts.append(f"{name}={value}")
        return ", ".join(parts)


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, False, 0, groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return _named(self._function)(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """Cross-correlates (N, in_channels, L) with learned kernels. `padding` may be "same" or "valid"."""

    _spatial_rank = 1
    _function = "conv1d"


class Conv2d(_Conv):
    """Cross-correlates (N, in_channels, H, W) with learned kernels. `padding` may be "same" or "valid"."""

    _spatial_rank = 2
    _function = "conv2d"


class Conv3d(_Conv):
    """Cross-correlates (N, in_channels, D, H, W) with learned kernels. `padding` may be "same" or "valid"."""

    _spatial_rank = 3
    _function = "conv3d"


class _ConvTransposeNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, True, output_padding, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """A stride maps several sizes to one; `output_size` says which of them to return to."""
        extra = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, self._spatial_rank, self.dilation
        )
        return _named(self._function)(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> tuple[int, ...]:
        """What must be added to reach `output_size`. Subclasses call it, so it has PyTorch's arguments."""
        if output_size is None:
            return self.output_padding
        name, rank, dilation = type(self).__name__, num_spatial_dims, dilation or (1,) * num_spatial_dims
        if len(output_size) not in (rank, input.ndim):
            raise ValueError(f"{name}: output_size must have {rank} or {input.ndim} items, but got {output_size}")
        extra = []
        for d in range(-rank, 0):
            span = dilation[d] * (kernel_size[d] - 1) + 1
            least = (input.shape[d] - 1) * stride[d] - 2 * padding[d] + span
            if not least <= output_size[d] < least + stride[d]:
                raise ValueError(
                    f"{name}: an input of size {input.shape[d]} gives outputs from {least} to "
                    f"{least + stride[d] - 1}, but output_size is {tuple(output_size)}"
                )
            extra.append(output_size[d] - least)
        return tuple(extra)


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of Conv1d: a learned upsampling by `stride`."""

    _spatial_rank = 1
    _function = "conv_transpose1d"


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of Conv2d: a learned upsampling by `stride`."""

    _spatial_rank = 2
    _function = "conv_transpose2d"


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of Conv3d: a learned upsampling by `stride`."""

    _spatial_rank = 3
    _function = "conv_transpose3d"


# Subclasses write `super(Conv2d, self).__init__(...)` to reach `_ConvNd`, so no `__init__` may lie between the two.
for _base in (_Conv, _ConvTransposeNd):
    for _layer in _base.__subclasses__():
        _layer.__init__ = _base.__init__  # type: ignore[method-assign]
    del _base.__init__


class SeparableConv2d(Module):
    """A convolution in two steps, which together have far fewer weights than Conv2d.

    `depthwise` filters each channel alone, into `depth_multiplier` channels, and has the stride, padding and dilation.
    `pointwise` mixes those channels with a 1×1 kernel, and has the bias.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        depth_multiplier: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if not isinstance(depth_multiplier, int) or depth_multiplier < 1:
            raise ValueError(f"SeparableConv2d: depth_multiplier must be a positive integer, not {depth_multiplier!r}")
        self.in_channels, self.out_channels, self.depth_multiplier = in_channels, out_channels, depth_multiplier
        middle = in_channels * depth_multiplier
        self.depthwise = Conv2d(
            in_channels, middle, kernel_size, stride, padding, dilation, in_channels, False, padding_mode, device, dtype
        )
        self.pointwise = Conv2d(middle, out_channels, 1, bias=bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self.pointwise(self.depthwise(input))
        return output


_ConvTransposeMixin = _ConvTransposeNd  # its older name
