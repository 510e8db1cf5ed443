"""Sharing memory with NumPy and, through DLPack, with any other array library."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import add_methods, is_tensor, method

_DLPACK_CPU, _DLPACK_CUDA = (1, 0), (2, 0)  # the device's type and number
_DEFAULT_STREAM = 1  # DLPack's name for the CUDA stream that all of minigrad's work is on


@method
def numpy(input: Tensor, *, force: bool = False) -> NDArray[Any]:
    """An array on the tensor's own memory. `force=True` also detaches, and copies from the GPU."""
    if input.requires_grad and not force and _C.is_grad_enabled():
        raise RuntimeError("Can't call numpy() on a tensor that requires grad. Use tensor.detach().numpy() instead.")
    input = input.detach() if input.requires_grad else input
    array: NDArray[Any] = _C.to_numpy(input.cpu() if force else input)
    return array


def as_array(input: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    """What `numpy.asarray(tensor)` calls."""
    return np.asarray(numpy(input), dtype, copy=copy)


def wrap_array(input: Tensor, array: NDArray[Any], context: object = None, return_scalar: bool = False) -> Tensor:
    """Makes NumPy's elementwise functions return a tensor when they are given one. As in PyTorch, bool turns uint8."""
    return _C.from_numpy(np.asarray(array, np.uint8 if array.dtype == bool else None))


def to_dlpack(input: Tensor, *, stream: int | None = None, **options: Any) -> Any:
    """A DLPack capsule for the tensor's memory. The options are those of the array API standard."""
    if input.requires_grad:
        raise BufferError("Can't export a tensor that requires grad. Use tensor.detach() instead.")
    if input.is_cuda or input.dtype.name == "bfloat16":  # NumPy exports the rest
        if options.get("dl_device") not in (None, dlpack_device(input)):
            raise BufferError(f"Can't export a tensor on {input.device} to another device. Use tensor.to() first.")
        input = input.clone() if options.get("copy") else input
        if input.is_cuda and stream not in (None, -1, _DEFAULT_STREAM):
            _C.cuda_wait()
        return _C.cuda_to_dlpack(input)
    return numpy(input).__dlpack__(stream=None if stream == -1 else stream, **options)  # -1 asks for no stream


def dlpack_device(input: Tensor) -> tuple[int, int]:
    """The tensor's device in DLPack's numbering."""
    return _DLPACK_CUDA if input.is_cuda else _DLPACK_CPU


class _Capsule:
    """Lets NumPy import a bare capsule, which it expects to ask an object for."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule."""
    if hasattr(ext_tensor, "__dlpack_device__") and ext_tensor.__dlpack_device__()[0] == _DLPACK_CUDA[0]:
        ext_tensor = ext_tensor.__dlpack__(stream=_DEFAULT_STREAM)
    elif "bfloat16" in str(getattr(ext_tensor, "dtype", "")) and hasattr(ext_tensor, "__dlpack__"):  # NumPy lacks it
        ext_tensor = ext_tensor.__dlpack__()
    if type(ext_tensor).__name__ == "PyCapsule":
        if (shared := _C.from_dlpack_capsule(ext_tensor)) is not None:
            return shared.to(device, copy=bool(copy))
        ext_tensor = _Capsule(ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):
        raise TypeError(f"from_dlpack: expected an object with __dlpack__, but got {type(ext_tensor).__name__}")
    return _C.from_numpy(np.from_dlpack(ext_tensor)).to(device, copy=bool(copy))


def as_ours(value: Any) -> Tensor | None:
    """`value` if it is a minigrad tensor, a copy if it is PyTorch's, and otherwise None."""
    if is_tensor(value):
        return value
    if not (hasattr(value, "__dlpack__") and hasattr(value, "detach")):
        return None
    # A copy, because a tensor that was mapped from a file need not be aligned.
    return from_dlpack(value.detach().cpu().clone())


add_methods(__array__=as_array, __array_wrap__=wrap_array, __dlpack__=to_dlpack, __dlpack_device__=dlpack_device)
