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
    _repr_fields: ClassVar[tuple[str, ...]] = ("padding", "value")

    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


class _ZeroPadNd(_ConstantPadNd):
    _repr_fields = ()

    def __init__(self, padding: Ints) -> None:
        super().__init__(padding, 0.0)


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with one value."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with one value."""

    _rank = 2


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ReflectionPad1d(_ReflectionPadNd):
    """Pads the last dimension with its mirror image, without repeating the edge."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads the last two dimensions with their mirror image, without repeating the edge."""

    _rank = 2


class ReplicationPad1d(_ReplicationPadNd):
    """Pads the last dimension by repeating its edges."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads the last two dimensions by repeating their edges."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with one value."""

    _rank = 3


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class ReflectionPad3d(_ReflectionPadNd):
    """Pads the last three dimensions with their mirror image, without repeating the edge."""

    _rank = 3


class ReplicationPad3d(_ReplicationPadNd):
    """Pads the last three dimensions by repeating their edges."""

    _rank = 3


class CircularPad1d(_CircularPadNd):
    """Pads the last dimension by wrapping round."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads the last two dimensions by wrapping round."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads the last three dimensions by wrapping round."""

    _rank = 3
