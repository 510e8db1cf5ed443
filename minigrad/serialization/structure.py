"""Turns a nested object into a JSON tree and named arrays, and back.

None, booleans, strings, lists and the numbers that JSON can hold stand for themselves. Everything else is an object
whose first key says what it is, such as {"tuple": [1, 2]} or {"tensor": "model.0.weight"}.
"""

from __future__ import annotations

import base64
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad import nn, ops
from minigrad._tensor import Tensor
from minigrad._types import DTYPES, Size, device, dtype
from minigrad.serialization.arrays import BFLOAT16, CODES, MAX_HEADER_BYTES, Arrays, name_of
from minigrad.serialization.tensors import MAX_DEPTH, Place

MAX_ITEMS = 10_000_000

# In both tables a subclass comes before its base.
_COLLECTIONS: dict[str, Any] = {"size": Size, "tuple": tuple, "set": set, "frozenset": frozenset}
_DICTS: dict[str, Any] = {"ordered_dict": OrderedDict, "counter": Counter, "dict": dict}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "int": lambda text: int(text, 16),
    "bytes": base64.b64decode,
    "dtype": DTYPES.__getitem__,
    "device": device,
    "path": Path,
}

# What the dtypes that minigrad lacks are widened to.
_WIDER = {"uint16": "int32", "uint32": "int64"}

Keys = tuple[Any, ...]  # the way from the root to an item


def encode(obj: object) -> tuple[Any, Arrays]:
    """The tree, and the arrays that it names. A flat dict's arrays are named by its keys."""
    _measure([obj], {}, -1)  # in a list, so that a bare string is checked too
    arrays: Arrays = {}
    return _encode(obj, (), arrays), arrays


def _measure(obj: object, known: dict[tuple[int, int], tuple[int, int]], depth: int) -> tuple[int, int]:
    """Counts the items and characters to be written, and enforces the limits at once, however often a part recurs."""
    if not isinstance(obj, list | tuple | set | frozenset | dict):
        return 1, len(obj) if isinstance(obj, str | bytes) else 0
    if depth >= MAX_DEPTH:
        raise ValueError(f"save: the object contains itself, or is nested more than {MAX_DEPTH} deep")
    if (id(obj), depth) not in known:
        items: Collection[object] = [*obj, *obj.values()] if isinstance(obj, dict) else obj
        count, characters = 1 + len(items), 0
        if count <= MAX_ITEMS and not {int, float, bool}.issuperset(map(type, items)):
            for item in items:
                inner, length = _measure(item, known, depth + 1)
                count, characters = count + inner - 1, characters + length
                if count > MAX_ITEMS or characters > MAX_HEADER_BYTES:
                    break
        if count > MAX_ITEMS:
            raise ValueError(f"save: the object has more than {MAX_ITEMS:,} items; put long runs of numbers in tensors")
        if characters > MAX_HEADER_BYTES:
            raise ValueError(f"save: all but the tensors must fit in {MAX_HEADER_BYTES:,} bytes, but its text does not")
        known[id(obj), depth] = count, characters
    return known[id(obj), depth]


def _encode(obj: Any, keys: Keys, arrays: Arrays) -> Any:
    if obj is None or isinstance(obj, bool | str):
        return obj
    if isinstance(obj, Tensor):
        node: dict[str, Any] = {"tensor": _add_array(_to_array(obj), keys, arrays)}
        traits = {"requires_grad": obj.requires_grad, "parameter": isinstance(obj, nn.Parameter)}
        node |= {trait: True for trait, holds in traits.items() if holds}
        return node if str(obj.device) == "cpu" else node | {"on": str(obj.device)}
    if isinstance(obj, float | np.floating):
        return float(obj) if math.isfinite(obj) else {"float": repr(float(obj))}
    if isinstance(obj, int | np.integer):
        return int(obj) if abs(int(obj)) <= 2**53 else {"int": hex(obj)}
    if isinstance(obj, np.bool_):
        return bool(obj)
    if isinstance(obj, list):
        return [_encode(item, (*keys, i), arrays) for i, item in enumerate(obj)]
    for tag, kind in _COLLECTIONS.items():
        if isinstance(obj, kind):
            return {tag: [_encode(item, (*keys, i), arrays) for i, item in enumerate(obj)]}
    for tag, kind in _DICTS.items():
        if isinstance(obj, kind):
            return {tag: [[_encode(x, (*keys, item[0]), arrays) for x in item] for item in obj.items()]}
    match obj:
        case np.ndarray() if obj.dtype.newbyteorder("<") in CODES and not np.ma.isMaskedArray(obj):
            return {"ndarray": _add_array(obj, keys, arrays)}
        case bytes():
            return {"bytes": base64.b64encode(obj).decode()}
        case dtype():
            return {"dtype": obj.name}
        case device():
            return {"device": str(obj)}
        case PurePath():
            return {"path": str(obj)}
    raise TypeError(_refusal(obj, keys))


def _add_array(array: NDArray[Any], keys: Keys, arrays: Arrays) -> str:
    name = ".".join(map(str, keys)).encode(errors="backslashreplace").decode() if keys else "tensor"
    while name in arrays or name == "__metadata__":
        name += f"#{len(arrays)}"
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return name


def _refusal(obj: object, keys: Keys) -> str:
    where = "obj" + "".join(f"[{key!r}]" for key in keys)
    what = f"NumPy array of {obj.dtype}" if isinstance(obj, np.ndarray) else type(obj).__name__
    remedy = "save its state_dict()" if hasattr(obj, "state_dict") else "save vars(it)"
    return (
        f"save: cannot save {where}, of type {what}. A .safetensors file holds tensors, numbers and strings in dicts, "
        f"lists and tuples; {remedy}, or give the file another ending, such as .pt"
    )


def _to_array(x: Tensor) -> NDArray[Any]:
    if x.is_sparse or x.dtype.name == "complex128":
        raise TypeError(
            "save: a .safetensors file holds no sparse or complex128 tensor; use another ending, such as .pt"
        )
    if x.dtype.name == "bfloat16":
        return x.detach().view(ops.int16).numpy(force=True).view(BFLOAT16)
    return x.numpy(force=True)


def to_tensor(array: NDArray[Any]) -> Tensor:
    """A tensor on the array's memory, or on a wider copy if minigrad lacks its dtype."""
    name = _WIDER.get(name_of(array), name_of(array))
    if name not in DTYPES or array.ndim > 8:
        raise NotImplementedError(f"minigrad cannot hold its {name} tensor of shape {list(array.shape)}")
    if name == "bfloat16":
        return to_tensor(array.view("<i2")).view(ops.bfloat16)
    if name == "bool":
        array = np.asarray(array.view(np.uint8) != 0)  # kernels rely on each byte being 0 or 1
    return ops.from_numpy(np.require(array, name, ["ALIGNED", "WRITEABLE"]))


def decode(tree: Any, arrays: Arrays, place: Place) -> Any:
    """Undoes `encode`. `place` moves a tensor, given the device that it was saved on."""

    def build(node: Any, depth: int) -> Any:
        if not isinstance(node, list | dict):
            return node
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if isinstance(node, list):
            return [build(item, depth + 1) for item in node]
        match next(iter(node.items()), None):
            case tag, list(items) if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](build(items, depth))
            case tag, list(pairs) if tag in _DICTS:
                return _DICTS[tag]({build(key, depth + 1): build(value, depth + 1) for key, value in pairs})
            case "tensor", str(name):
                tensor = place(to_tensor(arrays.pop(name)), node.get("on", "cpu"))
                trainable = node.get("requires_grad", False)
                return (nn.Parameter if node.get("parameter") else Tensor.requires_grad_)(tensor, trainable)
            case "ndarray", str(name):
                return arrays.pop(name)
            case tag, str(text) if tag in _FROM_TEXT:
                return _FROM_TEXT[tag](text)
        raise ValueError(f"it has an unknown item {str(node)[:60]}")

    return build(tree, 0)
