"""Tensors inside nested lists, tuples and dicts, as ops and transforms take and return them."""

from collections.abc import Callable, Mapping
from typing import Any

from minigrad import _C
from minigrad._types import Size


def map_leaves(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """Applies `function` to whatever is not a container, and to its like in `others`, and rebuilds the containers."""
    if isinstance(nest, _C.TensorBase):  # the usual case, and asking Mapping is slow
        return function(nest, *others)
    if isinstance(nest, list | tuple) and not isinstance(nest, Size):
        items = [map_leaves(function, *alike) for alike in zip(nest, *others, strict=True)]
        is_named = hasattr(nest, "_fields")  # `_make` passes by a constructor that checks, as PackedSequence's does
        return nest._make(items) if is_named else type(nest)(items)  # type: ignore[union-attr]
    if isinstance(nest, Mapping):
        return {key: map_leaves(function, item, *(other[key] for other in others)) for key, item in nest.items()}
    if isinstance(nest, slice):
        return slice(*map_leaves(function, (nest.start, nest.stop, nest.step)))
    return function(nest, *others)


def map_tensors(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """`map_leaves`, leaving alone whatever is not a tensor."""
    return map_leaves(lambda x, *alike: function(x, *alike) if isinstance(x, _C.TensorBase) else x, nest, *others)


def leaves_of(nest: Any, kind: Any = _C.TensorBase) -> list[Any]:
    """The instances of `kind` in a nest, in order."""
    if isinstance(nest, slice):
        nest = nest.start, nest.stop, nest.step
    if isinstance(nest, list | tuple | Mapping):
        return [
            leaf for item in (nest.values() if isinstance(nest, Mapping) else nest) for leaf in leaves_of(item, kind)
        ]
    return [nest] if isinstance(nest, kind) else []
