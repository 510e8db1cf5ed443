"""Small helpers for writing layers. The underscored ones have the names under which PyTorch programs import them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad import _types, ops
from minigrad.nn.parameter import Parameter

Ints = int | Sequence[int]
DeviceLike = _types.device | str | None
DType = _types.dtype | None


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    """A function that repeats one setting for `n` dimensions, and leaves a sequence of settings as it is."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def new_parameter(shape: Ints, device: DeviceLike, dtype: DType, present: bool = True) -> Any:
    """An uninitialised parameter, or None if it is not `present`."""
    return Parameter(ops.empty(shape, device=device, dtype=dtype)) if present else None
