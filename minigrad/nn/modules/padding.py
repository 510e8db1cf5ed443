"""Padding layers. `padding` is one amount for all sides, or (left, right, top, bottom, ...)."""

from __future__ import annotations

from typing import ClassVar

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.nn.modules.module import Module
from minigrad.nn.modules.utils import Ints, _ntuple


class _PadNd(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value = 0.0

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return super().extra_repr() or str(self.padding)


class _ConstantPadNd(_PadNd):
    _repr_fields = ("padding", "value")

    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with one value."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with one value."""

    _rank = 2


class ZeroPad1d(_PadNd):
    """Pads the last dimension with zeros."""

    _rank = 1


class ZeroPad2d(_PadNd):
    """Pads the last two dimensions with zeros."""

    _rank = 2


class ReflectionPad1d(_PadNd):
    """Pads the last dimension with its mirror image, without repeating the edge."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dimensions with their mirror image, without repeating the edge."""

    _rank, _mode = 2, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dimension by repeating its edges."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dimensions by repeating their edges."""

    _rank, _mode = 2, "replicate"


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with one value."""

    _rank = 3


class ZeroPad3d(_PadNd):
    """Pads the last three dimensions with zeros."""

    _rank = 3


class ReflectionPad3d(_PadNd):
    """Pads the last three dimensions with their mirror image, without repeating the edge."""

    _rank, _mode = 3, "reflect"


class ReplicationPad3d(_PadNd):
    """Pads the last three dimensions by repeating their edges."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads the last dimension by wrapping round."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dimensions by wrapping round."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dimensions by wrapping round."""

    _rank, _mode = 3, "circular"
