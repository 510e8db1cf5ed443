"""Calls that fit no op's signature, but that PyTorch takes: `out=`, and forms from before its version 1.5.

The bindings come here only once a call has failed to match, so ordinary calls pay nothing for these.
"""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import check_castable, is_tensor

# Where the factors stood among the arguments: `x.add_(2, y)` is `x.add_(y, alpha=2)`. By name and number of arguments.
_OLD_FACTORS: dict[tuple[str, int], list[dict[int, str]]] = {
    **{(name, 3): [{1: "alpha"}] for name in ("add", "sub")},
    **{(name, 4): [{1: "value"}] for name in ("addcmul", "addcdiv")},
    ("addmm", 4): [{0: "beta"}, {1: "beta"}],
    ("addmm", 5): [{0: "beta", 2: "alpha"}, {1: "beta", 2: "alpha"}],
}
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn", "randint", "randperm", "arange", "linspace", "eye")
_WIDENING = ("sum", "prod", "mean", "cumsum", "cumprod", "nansum")  # with `out`, they compute in its dtype

_IN_PLACE_OPERATORS = {"__iadd__": "add_", "__isub__": "sub_", "__itruediv__": "div_"}


def call_in_other_form(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of the call, or NotImplemented if it has none of these forms."""
    name = function.__name__.removesuffix("_")
    if kwargs.get("out") is not None:
        return _call_with_out(function, args, kwargs.pop("out"), kwargs)
    if method := _IN_PLACE_OPERATORS.get(function.__name__):  # which take their methods' keywords
        return getattr(args[0], method)(*args[1:], **kwargs)
    if name == "scatter" and "reduce" in kwargs:
        result = _scatter_reducing(*args, **kwargs)
        return args[0].copy_(result) if function.__name__.endswith("_") else result
    if function.__name__ == "__rtruediv__" and isinstance(
        args[1], np.ndarray
    ):  # the one operator that takes an array on its left
        return args[0].reciprocal() * args[1]
    for factors in _OLD_FACTORS.get((name, len(args)), ()):
        if all(isinstance(args[i], Number | np.number) or _is_one_value(args[i]) for i in factors):
            others = [x for i, x in enumerate(args) if i not in factors]
            return function(*others, **kwargs, **{keyword: args[i] for i, keyword in factors.items()})
    return NotImplemented


def _is_one_value(x: object) -> bool:
    return is_tensor(x) and not x.ndim


def _call_with_out(function: Any, args: tuple[Any, ...], out: Any, kwargs: dict[str, Any]) -> Any:
    """Computes the results as usual, and copies them to `out`."""
    name, targets = function.__name__, list(out) if isinstance(out, tuple | list) else [out]
    if not all(map(is_tensor, targets)):
        raise TypeError(f"{name}(): out must be a tensor or a tuple of them, not {type(out).__name__}")
    if name in _FACTORIES + _WIDENING and kwargs.get("dtype") is None:
        kwargs["dtype"] = targets[0].dtype
    requires_grad = kwargs.pop("requires_grad", False)
    result = function(*args, **kwargs)
    results = list(result) if isinstance(result, tuple) else [result]
    if len(results) != len(targets) or not all(map(is_tensor, results)):
        raise TypeError(f"{name}(): out must have one tensor for each result")
    if _C.is_grad_enabled() and any(x.requires_grad for x in results + targets):
        raise RuntimeError(
            f"{name}(): out= is not differentiable, but a tensor requires grad; assign the result instead"
        )
    for value, target in zip(results, targets, strict=True):
        check_castable(name, value, target)
    for value, target in zip(results, targets, strict=True):
        target.resize_(value.shape).copy_(value)
    if isinstance(result, tuple):
        return type(result)(targets)
    return out.requires_grad_() if requires_grad else out


def _scatter_reducing(
    input: Tensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None, reduce: str
) -> Tensor:
    """`scatter(reduce=)`, which came before `scatter_reduce`."""
    if reduce not in ("add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', but got {reduce!r}")
    source = src if is_tensor(src) else input.new_full(index.shape, value if src is None else src)
    if reduce == "add":
        return input.scatter_add(dim, index, source)
    return input.clone().scatter_reduce(dim, index, source, "prod")
