"""`_foreach_add_` and its kin, with which optimizers apply one op to lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad._tensor import Tensor

_OTHERWISE: dict[str, Callable[..., Any]] = {
    "maximum": lambda x, y: x.clamp(min=y),
    "minimum": lambda x, y: x.clamp(max=y),
    "maximum_": lambda x, y: x.clamp_(min=y),
    "minimum_": lambda x, y: x.clamp_(max=y),
    "norm": lambda x, ord=2, dtype=None: x.to(dtype or x.dtype).norm(ord),
    "pow": lambda x, exponent: x**exponent,
}


def function_named(name: str) -> Callable[..., Any]:
    """Raises KeyError if Tensor has no such method."""
    op = name.removeprefix("_foreach_")
    if op not in _OTHERWISE and not hasattr(Tensor, op):
        raise KeyError(name)
    method = _OTHERWISE.get(op) or getattr(Tensor, op)

    def each(*args: Any, **kwargs: Any) -> Sequence[Any]:
        if op.startswith("addc") and len(args) == 3 and "scalars" in kwargs:
            args = (*args, kwargs.pop("scalars"))
        count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
        rows = zip(*(arg if isinstance(arg, list | tuple) else [arg] * count for arg in args), strict=True)
        if op.startswith("addc") and len(args) == 4:
            if isinstance(args[3], Tensor):
                return each(*args[:3], args[3].tolist())
            return tuple(method(*row[:3], value=row[3]) for row in rows)
        return tuple(method(*row, **kwargs) for row in rows)

    each.__name__ = name
    return each
