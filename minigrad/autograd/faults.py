"""Deciding whether one op made a NaN or an infinity, and saying so. Anomaly mode and the study tools share this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from minigrad import _C

Array = NDArray[Any]

MASKING_OPS = ("where", "masked_fill", "where_", "masked_fill_")
_POINTWISE = frozenset(op.name for op in _C.Op.all() if op.is_pointwise)


class Damage(NamedTuple):
    """The bad elements of one tensor."""

    text: str
    bad: Array
    values: dict[str, float]  # at the first of them: what went in, if the op is elementwise, and what came out

    @property
    def position(self) -> tuple[int, ...]:
        """Of the first bad element."""
        return _first(self.bad)


def is_finite(array: Array) -> bool:
    """Whether every element is."""
    return bool(np.isfinite(array).all())


def is_pointwise(name: str) -> bool:
    """Whether each element of this op's or this operator's result depends on the same element of each input."""
    return name.strip("_").removeprefix("true") in _POINTWISE


def number(value: Any) -> str:
    """Four significant digits."""
    return f"{value:.4g}" if isinstance(value, float | complex | np.inexact) else str(value)


def position(flat_index: Any, shape: Sequence[int]) -> str:
    """The position of an element, as in "[0, 2]"."""
    return str([int(i) for i in np.unravel_index(flat_index, shape)])


def input_name(index: int, variable: str) -> str:
    """For example, "input 0 (x)"."""
    return f"input {index}" + (f" ({variable})" if variable else "")


def numbered(name: str, arrays: Iterable[Any]) -> dict[str, Array]:
    """Under the keys "name", "name 1" and so on."""
    return {name + f" {i}" * (i > 0): np.asarray(array) for i, array in enumerate(arrays)}


def damage_done(
    where: str, phase: str, read: dict[str, Array], made: dict[str, Array], is_elementwise: bool
) -> Damage | None:
    """What an op did wrong, if it did, in making some arrays from others."""
    for name, result in made.items():
        aligned = _aligned(read, result) if is_elementwise else None
        bad = _newly_bad(result, list((aligned or read).values()), aligned is not None)
        if not bad.any():
            continue
        index = _first(bad)
        values = {key: array[index].item() for key, array in (aligned or {}).items()}
        if aligned:
            inputs = "There, " + ", ".join(f"{key} = {number(value)}" for key, value in values.items())
        else:
            inputs = "It read " + ", ".join(f"{key} {_extent(array)}" for key, array in read.items())
        text = f"The {phase} pass of {where} put {count(result, bad)} in {name}. {inputs}."
        return Damage(text, bad, values | {name: result[index].item()})
    return None


def damage_given(
    where: str, inputs: dict[str, Array], results: Iterable[Array], test: Callable[[Array], Any]
) -> Damage | None:
    """For an op that is not to blame: the elements that `test` finds in its data or its weights, or in its fill."""
    for name, array in [*inputs.items(), *(("its result", y) for y in results)]:
        if (bad := np.asarray(test(array))).any():
            text = f"{where} was given {count(array, bad)} in {name}; no recorded op computed that."
            if name == "its result":
                text = f"{where} was told to put {count(array, bad)} in {name}, and nothing masked it."
            return Damage(text, bad, {name: array[_first(bad)].item()})
    return None


def masking_advice(op: str, bad: Array, masker: str, gradient: Array) -> str:
    """Empty unless the later op `masker` gave the bad elements of `op` a gradient of zero."""
    if gradient[bad].any() if gradient.shape == bad.shape else gradient.all():
        return ""
    return (
        f"\nThose elements are in the unselected branch of {masker}. That drops their values, but backward still runs "
        f"through {op}, and a gradient of 0 times an infinite or undefined derivative is NaN. To avoid it, make the "
        f"input safe before {op} sees it:\n"
        "    safe = where(condition, x, 1.0)\n"
        "    y = where(condition, f(safe), other)"
    )


def count(array: Array, bad: Array) -> str:
    """For example, "NaN at [1] (and 2 more of 6 elements)"."""
    first, others = bad.argmax(), int(bad.sum()) - 1
    value = "NaN" if np.isnan(array.flat[first]) else number(array.flat[first])
    place = f" at {position(first, array.shape)}" if array.ndim else ""
    return value + place + (f" (and {others} more of {array.size} elements)" if others else "")


def _aligned(read: dict[str, Array], result: Array) -> dict[str, Array] | None:
    try:
        return {key: np.broadcast_to(array, result.shape) for key, array in read.items()}
    except ValueError:  # The result is a gradient, summed over what was broadcast.
        return None


def _newly_bad(result: Array, read: list[Array], is_elementwise: bool) -> Array:
    """A NaN is new unless one came in. An infinity is new unless one, or a NaN, came in: it may be a mask's."""
    had_nan: Any = False
    had_either: Any = False
    for array in read:
        nan, either = np.isnan(array), ~np.isfinite(array)
        had_nan = had_nan | (nan if is_elementwise else nan.any())
        had_either = had_either | (either if is_elementwise else either.any())
    return np.asarray((np.isnan(result) & ~had_nan) | (np.isinf(result) & ~had_either))


def _first(bad: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.argwhere(bad)[0])


def _extent(array: Array) -> str:
    if array.size <= 1:
        return f"= {number(array.flat[0])}" if array.size else "empty"
    if array.dtype.kind == "c":
        return f"up to {number(np.abs(array).max())} in size"
    return f"from {number(array.min())} to {number(array.max())}"


def values_of(tensor: Any) -> Array:
    """The elements of a tensor of either library, with bfloat16 as float32. The array may share the tensor's memory."""
    if tensor.is_sparse:
        tensor = tensor.detach().to_dense()
    if tensor.dtype.itemsize == 2 and str(tensor.dtype).endswith("bfloat16"):
        tensor = tensor.detach().float()
    array: Array = tensor.numpy(force=True)
    return array


def holds_finite(tensor: Any) -> bool:
    """Whether every element of a tensor is finite. It usually costs one sum."""
    if tensor.is_sparse:
        tensor = tensor._values()
    return (not tensor.dtype.is_complex and _C.has_finite_sum(tensor)) or is_finite(values_of(tensor))
