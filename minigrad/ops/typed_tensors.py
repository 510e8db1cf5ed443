"""FloatTensor and its kin, which make, and recognise, ordinary tensors of one dtype on one kind of device."""

from __future__ import annotations

from typing import Any

from minigrad import _types
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops import conversion, creation

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor",
    "FloatTensor", "HalfTensor", "IntTensor", "LongTensor", "ShortTensor",
]  # fmt: skip


class _TypedTensor(type):
    dtype: _types.dtype
    is_cuda: bool

    def __call__(cls, *args: Any, size: Any = None, device: DeviceLike = None) -> Tensor:
        args = args if size is None else (*args, _types.Size(size))
        return creation.from_data_or_shape(args, cls.dtype, _types.DEVICES[cls.is_cuda] if device is None else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype and instance.is_cuda == cls.is_cuda


def typed_tensors(is_cuda: bool) -> list[_TypedTensor]:
    """The class for each dtype, from bool to float64. `Tensor.type` reads the dtype and device from its name."""
    return [
        _TypedTensor(
            "cuda." * is_cuda + name,
            (),
            {"dtype": dtype, "is_cuda": is_cuda, "__doc__": f"Makes a {dtype.name} tensor from data or from a shape."},
        )
        for dtype, name in conversion.TYPE_NAMES.items()
        if not dtype.is_complex
    ]


(
    BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor,
    HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor,
) = typed_tensors(is_cuda=False)  # fmt: skip
