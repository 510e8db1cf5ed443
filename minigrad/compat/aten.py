"""`torch.ops.aten`, for the ops that have a public name too."""

from __future__ import annotations

import builtins
import functools
import importlib
from collections.abc import Callable
from typing import Any

from minigrad._tensor import Tensor
from minigrad.compat.stand_ins import lacking
from minigrad.ops.arguments import wrap_dim

# Any other function of `nn.functional` may order its arguments otherwise than the op does.
_FUNCTIONAL = frozenset(
    "adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d gelu glu hardsigmoid hardswish hardtanh "  # noqa: SIM905
    "leaky_relu linear mish one_hot relu6 scaled_dot_product_attention silu softplus softshrink".split()
)


class _Op:
    """A function whose overloads, such as `add.Tensor` and `relu.default`, are all the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, overload: str) -> _Op:
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return input[(*[builtins.slice(None)] * wrap_dim("slice", dim, input.ndim), builtins.slice(start, end, step))]


slice = _Op(_slice)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    package = importlib.import_module("minigrad")
    owners = [package.nn.functional] if name in _FUNCTIONAL else [package, package.Tensor]
    function = next((found for owner in owners if callable(found := getattr(owner, name, None))), None)
    if (
        function and getattr(function, "__module__", "") == "minigrad.compat.losses"
    ):  # the ops take the mean unless they are told
        function = functools.partial(function, usual_reduction=1)
    is_alike = name not in ("unique", "unique_consecutive")  # these ops always give three results
    op = (
        _Op(function)
        if function and is_alike
        else lacking(f"torch.ops.aten.{name}", "it has the ops that have public names")
    )
    return globals().setdefault(name, op)
