"""Ops that make tensors from numbers, sequences and arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import _C, _types
from minigrad._settings import resolve_device
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import is_tensor, method, op, unpacked
from minigrad.ops.unsigned import from_numpy

__all__ = ["arange", "as_tensor", "cartesian_prod", "eye", "linspace", "logspace", "meshgrid", "tensor"]

_INT64, _FLOAT64 = _types.DTYPES["int64"], _types.DTYPES["float64"]


def leaf(result: Tensor, requires_grad: bool) -> Tensor:
    """Finishes a new tensor."""
    return result.requires_grad_() if requires_grad else result


def _number(value: Any) -> Any:
    """A Python number for a NumPy scalar or a one-element tensor."""
    return value.item() if hasattr(value, "item") else value


def _from_array(array: Any, dtype: _types.dtype | None) -> Tensor:
    """A tensor on the array's memory if a tensor can describe it, and on a copy otherwise."""
    array = np.asarray(array)
    try:
        return from_numpy(array)
    except ValueError:  # reversed, unaligned or byte-swapped
        return from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    except TypeError:  # a dtype that minigrad lacks, which is harmless if another is asked for
        if not isinstance(dtype, _types.dtype) or array.dtype.kind not in "iuf":
            raise
        return _C.from_numpy(array.astype(np.float64 if dtype.name == "bfloat16" else dtype.name))


def _is_array(data: object) -> bool:
    return hasattr(data, "__array__")


@op
def as_tensor(data: Any, dtype: _types.dtype | None = None, device: DeviceLike = None) -> Tensor:
    """`data` as a tensor, sharing its memory, and a tensor's history, where the dtype and device allow."""
    if is_tensor(data):
        return data.to(device, dtype)
    if _is_array(data):
        return _from_array(data, dtype).to(resolve_device(device), dtype)
    return _C.move_to(_C.from_nested(data, dtype), resolve_device(device))


def as_index(key: Any) -> Tensor:
    """The tensor that a list or an array stands for in `x[key]`."""
    if isinstance(key, str | bytes) or not (isinstance(key, Sequence) or _is_array(key)):
        raise IndexError(f"an index must be an integer, a slice, None, ..., a list or a tensor, but got {key!r}")
    is_narrow = isinstance(key, np.ndarray) and key.dtype.kind in "iu" and key.dtype != np.uint8
    index = as_tensor(key, _INT64 if is_narrow else None, "cpu")
    return index.long() if index.is_floating_point() and not index.numel() else index


@op
def tensor(
    data: Any, dtype: _types.dtype | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested sequences, an array or a tensor."""
    if _is_array(data):
        source = data.detach() if is_tensor(data) else _from_array(data, dtype)
        device = data.device if device is None and is_tensor(data) else resolve_device(device)
        return leaf(source.to(device, dtype, copy=True), requires_grad)
    return leaf(as_tensor(data, dtype, device), requires_grad)


@method
def new_tensor(
    input: Tensor, data: Any, dtype: _types.dtype | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """`tensor`, with this tensor's dtype and device."""
    return tensor(data, dtype or input.dtype, input.device if device is None else device, requires_grad)


def from_data_or_shape(arguments: tuple[Any, ...], dtype: _types.dtype, device: DeviceLike) -> Tensor:
    """What `Tensor(...)` and `FloatTensor(...)` make: integers or a Size are a shape, and anything else is data."""
    if len(arguments) == 1 and not isinstance(arguments[0], int | np.integer | _types.Size):
        if isinstance(arguments[0], float):
            raise TypeError(f"expected a sequence or a shape, but got {arguments[0]}; use tensor() for one number")
        return as_tensor(arguments[0], dtype, device)
    return _C.empty(*arguments or (0,), dtype=dtype, device=resolve_device(device))


@op
def eye(n: int, m: int | None = None, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """An n by m matrix with ones on its diagonal. It also takes `dtype` and `device`."""
    result = _C.zeros(n, n if m is None else m, **options)
    result.diagonal().fill_(1)
    return leaf(result, requires_grad)


@op
def arange(
    start: float | Tensor | None = None,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    *,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """start, start + step, ... up to but without `end`. A single argument is the end."""
    if end is None:
        start, end = 0, start
    first, last, stride = 0 if start is None else _number(start), _number(end), _number(step)
    are_integers = isinstance(first, int) and isinstance(last, int) and isinstance(stride, int)
    if not stride or not 0 <= (last - first) / stride < 2**63:
        raise RuntimeError(f"arange: cannot go from {first} to {last} in steps of {stride}")
    count = -((first - last) // stride) if are_integers else math.ceil((last - first) / stride)
    kind: Any = dtype or (_INT64 if are_integers else _C.get_default_dtype())  # Python's `float` names a dtype too
    if not are_integers and not getattr(kind, "is_floating_point", kind is float):
        first, stride = int(first), int(stride)  # as in PyTorch
    return leaf(_C.arange(first, stride, count, kind, resolve_device(device)), requires_grad)


@op
def linspace(
    start: float | Tensor,
    end: float | Tensor,
    steps: int,
    *,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    if any(is_tensor(bound) and bound.ndim for bound in (start, end)):
        raise RuntimeError("linspace: start and end must be numbers or 0-dimensional tensors")
    first, last = _number(start), _number(end)
    step = (last - first) / (steps - 1) if steps > 1 else 0.0
    result = _C.arange(first, step, steps, dtype or _C.get_default_dtype(), resolve_device(device))
    if steps > 1:
        result[-1] = last
    return leaf(result, requires_grad)


@op
def logspace(
    start: float,
    end: float,
    steps: int,
    base: float = 10.0,
    *,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the power of each value of `linspace(start, end, steps)`."""
    powers = base ** linspace(start, end, steps, dtype=_FLOAT64, device=device)
    return leaf(powers.to(dtype or _C.get_default_dtype()), requires_grad)


@op
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Expands each vector along its own dimension of a grid. `indexing="xy"` swaps the first two dimensions."""
    vectors = unpacked(tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', but got {indexing!r}")
    if len({vector.dtype for vector in vectors}) != 1 or any(vector.ndim > 1 for vector in vectors):
        found = [(vector.dtype, list(vector.shape)) for vector in vectors]
        raise RuntimeError(f"meshgrid: expected vectors of one dtype, but got {found}")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    shape = [vectors[dim].numel() for dim in dims]
    return tuple(
        vector.view([size if d == dim else 1 for d, size in enumerate(shape)]).expand(shape)
        for vector, dim in zip(vectors, dims, strict=True)
    )


@op
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """One row for each way to take an element from every vector. A single vector is returned as it is."""
    grids = meshgrid(*tensors)
    return _C.stack([grid.flatten() for grid in grids], 1) if len(grids) > 1 else grids[0]


@method
def new(self: Tensor, *args: Any, device: DeviceLike = None) -> Tensor:
    """`Tensor(*args)`, with this tensor's dtype and device."""
    return from_data_or_shape(args, self.dtype, self.device if device is None else device)
