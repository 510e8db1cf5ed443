"""Small helpers for writing layers. The underscored ones have the names under which PyTorch programs import them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad import _types, ops
from minigrad.nn.parameter import Parameter

Ints = int | Sequence[int]
DeviceLike = _types.device | str | None
DType = _types.dtype | None


def _ntuple(n: int, name: str = "") -> Callable[[Any], tuple[Any, ...]]:
    """A function that repeats one setting for `n` dimensions, and leaves a sequence of settings as it is."""
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def new_parameter(shape: Ints, device: DeviceLike, dtype: DType, present: bool = True) -> Any:
    """An uninitialised parameter, or None if it is not `present`."""
    return Parameter(ops.empty(shape, device=device, dtype=dtype)) if present else None


def _reverse_repeat_tuple(values: Sequence[int], n: int) -> tuple[int, ...]:
    """Padding for each dimension, in the order that `pad` takes it if `n` is 2."""
    return tuple(value for value in reversed(values) for _ in range(n))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Removes a prefix, such as the "module." of DataParallel, from the keys that have it."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for path in [path for path in metadata if f"{path}.".startswith(prefix)]:
        metadata[f"{path}.".removeprefix(prefix)[:-1]] = metadata.pop(path)
