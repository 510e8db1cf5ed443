"""Tensors on memory that the caller describes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import _C, _types
from minigrad._settings import resolve_device
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import is_tensor, method, op
from minigrad.ops.creation import as_tensor, leaf
from minigrad.ops.exchange import from_dlpack

__all__ = ["asarray", "empty_strided", "frombuffer"]


@op
def frombuffer(
    buffer: Any, *, dtype: _types.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector on the memory of a `bytearray` or its like, from `offset` bytes in."""
    array = np.frombuffer(buffer, "int16" if dtype.name == "bfloat16" else dtype.name, count, offset)
    if not len(array) or not array.flags.aligned:
        raise ValueError(f"frombuffer: found no aligned elements of {dtype} at offset {offset}")
    result = _C.from_numpy(array)
    return leaf(result if result.dtype == dtype else result.view(dtype), requires_grad)


@op
def asarray(
    obj: Any,
    *,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, also of DLPack capsules and raw buffers. `copy` demands a copy, or forbids one."""
    if is_tensor(obj) or hasattr(obj, "__array__"):
        source = obj if is_tensor(obj) else as_tensor(obj, device="cpu")
    elif type(obj).__name__ == "PyCapsule":
        source = from_dlpack(obj)
    elif isinstance(obj, bytes | bytearray | memoryview) or hasattr(obj, "buffer_info"):
        source = frombuffer(obj, dtype=dtype or _C.get_default_dtype())
    elif copy is False:
        raise ValueError(f"asarray: a {type(obj).__name__} must be copied, but copy=False")
    else:
        source = as_tensor(obj, dtype, device)
    result = source.to(device if is_tensor(obj) else resolve_device(device), dtype, copy=bool(copy))
    if copy is False and result is not source:
        raise ValueError(f"asarray: {source.dtype} on {source.device} must be copied, but copy=False")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)


@op
def empty_strided(size: Sequence[int], stride: Sequence[int], *, requires_grad: bool = False, **options: Any) -> Tensor:
    """`empty`, with this step in memory along each dimension."""
    reach = 1 + sum((length - 1) * step for length, step in zip(size, stride, strict=True)) if all(size) else 0
    return leaf(_C.empty(reach, **options).as_strided(size, stride).detach(), requires_grad)


@method
def new_empty_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """`empty_strided`, with this tensor's dtype and device."""
    return empty_strided(size, stride, **{"dtype": input.dtype, "device": input.device, **options})
