"""Turns samples into batches of tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor


def _is_array(value: Any) -> bool:
    """NumPy's arrays and numbers, and other libraries' tensors. Not PIL images, which need a transform."""
    return isinstance(value, np.number | np.bool_) or hasattr(value, "__dlpack__")


def _rebuilt(container: Any, entry: Callable[[Any], Any]) -> Any:
    """A container of the same kind with `entry(key)` at each key or position. A plain tuple becomes a list."""
    if isinstance(container, Mapping):
        result = copy.copy(container) if isinstance(container, MutableMapping) else {}
        result.update({key: entry(key) for key in container})
        return result
    entries = [entry(position) for position in range(len(container))]
    return type(container)(*entries) if isinstance(container, tuple) and hasattr(container, "_fields") else entries


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension, field by field in tuples, lists and dicts.

    Python floats become float64 and integers int64. Strings stay as they are.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return ops.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_array(first):
        arrays = [np.asarray(sample) for sample in batch]
        for position, array in enumerate(arrays):
            if array.shape != arrays[0].shape:
                raise RuntimeError(
                    f"default_collate: samples must be of equal size, but got {list(arrays[0].shape)} at entry 0 "
                    f"and {list(array.shape)} at entry {position}"
                )
        return ops.from_numpy(np.array(arrays))
    if isinstance(first, int | float):
        return ops.tensor(batch, dtype=ops.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _rebuilt(first, lambda key: default_collate([sample[key] for sample in batch]))
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: samples must be of equal size, but have the lengths {sorted(lengths)}"
            )
        fields = list(zip(*batch, strict=True))
        return _rebuilt(first, lambda position: default_collate(fields[position]))
    raise TypeError(
        f"default_collate: a batch must contain tensors, NumPy arrays, numbers, strings, dicts or lists, but found "
        f"{type(first)}. Give the dataset a transform such as ToTensor(), or the loader a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """Turns the arrays in one sample into tensors, for a loader with `batch_size=None`."""
    if isinstance(data, Tensor | str | bytes):
        return data
    if _is_array(data):
        array = np.asarray(data)
        return ops.as_tensor(array) if array.dtype.kind in "biufc" else data
    if isinstance(data, Mapping | Sequence):
        return _rebuilt(data, lambda key: default_convert(data[key]))
    return data
