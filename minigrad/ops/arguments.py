"""The calling conventions that all composed ops share."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from minigrad import _C
from minigrad._seam import op as op
from minigrad._tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Dims: TypeAlias = int | Sequence[int] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])

ADDED_METHODS: dict[str, Any] = {}

_SEQUENCES = (tuple, list, range)


def method(function: _Function) -> _Function:
    """`op`, for a function that is also a method of Tensor."""
    declared = op(function)
    add_methods(**{function.__name__: declared})
    return declared


def add_methods(**functions: Any) -> None:
    """Gives Tensor these methods. `make stubs` then shows them to editors."""
    for name, function in functions.items():
        setattr(Tensor, name, function)
    ADDED_METHODS.update(functions)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of an op that overwrites its first argument."""

    def write(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        tensors = filter(is_tensor, (self, *args, *kwargs.values()))
        is_recorded = _C.is_grad_enabled() and may_be_differentiated(*tensors)  # a rule may need the old values
        result = function(self.clone() if is_recorded else self, *args, **kwargs)
        check_castable(write.__name__, result, self)
        if result.shape != self.shape:
            raise RuntimeError(
                f"{write.__name__}: a result of shape {list(result.shape)} cannot replace {list(self.shape)}"
            )
        return self.copy_(result)

    write.__name__, write.__qualname__ = f"{function.__name__}_", f"Tensor.{function.__name__}_"
    write.__doc__ = f"`{function.__name__}`, in place."
    return op(write)


def is_tensor(obj: object, /) -> TypeIs[Tensor]:
    """Whether `obj` is a minigrad tensor."""
    return isinstance(obj, _C.TensorBase)


def unpacked(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """The items of `f(a, b)` and of `f((a, b))` alike."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], _SEQUENCES) else arguments


def as_tuple(values: int | Sequence[int]) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    return tuple(values) if isinstance(values, _SEQUENCES) else (values,)  # type: ignore[return-value]


def wrap_dim(name: str, dim: int, ndim: int) -> int:
    """Turns a possibly negative dimension into [0, ndim). A 0-d tensor answers to 0 and -1."""
    count = ndim or 1
    if not -count <= operator.index(dim) < count:
        raise IndexError(
            f"{name}: dimension out of range (expected to be in range of [{-count}, {count - 1}], but got {dim})"
        )
    return dim % count


def wrap_dims(name: str, dims: int | Sequence[int], ndim: int) -> list[int]:
    """Wraps each dimension, and raises on a repeat."""
    wrapped = [wrap_dim(name, dim, ndim) for dim in as_tuple(dims)]
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"{name}: a dimension appears more than once in {dims}")
    return wrapped


def check_floating(name: str, input: Tensor) -> None:
    """Raises unless the tensor holds floats."""
    if not input.is_floating_point():
        raise RuntimeError(f"{name}: expected a floating-point tensor, but got {input.dtype}")


def check_castable(name: str, result: Tensor, target: Tensor) -> None:
    """Raises if writing the result to the target would take it down a category, as from floats to integers."""
    if result.dtype != target.dtype and _C.result_type([target.new_empty(1), result.new_empty(())]) != target.dtype:
        raise RuntimeError(
            f"{name}: result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )


def may_be_differentiated(*tensors: Tensor) -> bool:
    """False if an op may take a shortcut that gets only the values right. `requires_grad` misses tangents."""
    return _C.is_transformed() or any(x.requires_grad for x in tensors)
