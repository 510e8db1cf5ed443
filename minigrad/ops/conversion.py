"""Changing a tensor's dtype, device or order in memory."""

from __future__ import annotations

import builtins
from typing import Any

from minigrad import _C, _types
from minigrad._settings import resolve_device
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import is_tensor, method

_PREFIXES = {
    "bool": "Bool", "uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int", "int64": "Long",
    "float16": "Half", "bfloat16": "BFloat16", "float32": "Float", "float64": "Double",
    "complex64": "ComplexFloat", "complex128": "ComplexDouble",
}  # fmt: skip

# What PyTorch calls a tensor of each dtype.
TYPE_NAMES = {_types.DTYPES[name]: f"{prefix}Tensor" for name, prefix in _PREFIXES.items()}

_DEVICE_TYPES = (str, _types.device)
_DTYPE_TYPES = (_types.dtype, builtins.type)  # `float`, `int` and `bool` name dtypes too


@method
def to(
    input: Tensor,
    *args: Any,
    device: DeviceLike = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: str | None = None,
) -> Tensor:
    """`to(dtype)`, `to(device, dtype)` or `to(other)`. Returns the tensor itself if nothing would change."""
    for argument in args:
        if isinstance(argument, _DEVICE_TYPES):
            device = argument
        elif isinstance(argument, _DTYPE_TYPES):
            if dtype is not None:
                raise TypeError(f"to() got two dtypes, {dtype} and {argument}")
            dtype = argument
        elif isinstance(argument, bool):  # non_blocking, then copy
            copy = copy or [flag for flag in args if isinstance(flag, bool)][1:] == [True]
        elif is_tensor(argument):
            device, dtype = argument.device, argument.dtype
        elif argument is not None:
            device = argument
    result = input if device is None else _C.move_to(input, resolve_device(device))
    if dtype is not None:
        result = _C.cast(result, dtype)
    if memory_format is not None:
        result = result.contiguous(memory_format=memory_format)
    return input.clone() if copy and result is input else result


@method
def type(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Casts to a dtype, to a class such as FloatTensor or to that class's name. Alone, gives the tensor's own."""
    if dtype is None:
        return f"{_types.library_name}.{'cuda.' * input.is_cuda}{TYPE_NAMES[input.dtype]}"
    if isinstance(dtype, _types.dtype):
        return to(input, dtype)
    *modules, name = str(getattr(dtype, "__name__", dtype)).split(".")
    by_name = {"Tensor": _C.get_default_dtype()} | {name: dtype for dtype, name in TYPE_NAMES.items()}
    if name not in by_name:
        raise ValueError(f"type: expected a dtype or one of {', '.join(by_name)}, but got {dtype!r}")
    return to(input, "cuda" if "cuda" in modules else "cpu", by_name[name])
