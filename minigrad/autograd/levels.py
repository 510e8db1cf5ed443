"""Opening the engine's transforms for the length of a `with` block; cpp/transforms/transform.h explains them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from minigrad import _C

if TYPE_CHECKING:
    from minigrad._tensor import Tensor
from minigrad.ops.unsigned import refuse_unsigned

_Result = TypeVar("_Result")


def require_values(op: str, x: Tensor) -> None:
    """For a tensor that reaches the engine outside any op, where its class cannot step in."""
    refuse_unsigned(op, x)
    if getattr(x, "is_meta", False):
        raise NotImplementedError(f"{op}: a meta tensor has no values")


def dense(op: str, x: Tensor) -> Tensor:
    """`x`, which goes into or comes out of a transform. The engine sees only the shape of a sparse tensor."""
    require_values(op, x)
    if x.is_sparse:
        raise NotImplementedError(f"{op}: a sparse tensor cannot be transformed; use its values(), or to_dense()")
    return x


class _Level:
    level: int

    def __exit__(self, *exception: object) -> None:
        _C.close_transform(self.level)


class Vmap(_Level):
    """Inside, `_C.batch` hides a dimension of `size` samples, and `_C.unbatch` shows it. `level` reopens an old one."""

    def __init__(self, size: int, randomness: str = "error", level: int | None = None) -> None:
        self.options = size, randomness, level

    def __enter__(self) -> None:
        self.level = _C.open_vmap(*self.options)


class ForwardMode(_Level):
    """Inside, `_C.make_dual` gives a tensor a tangent, and `_C.tangent_of` reads one."""

    def __enter__(self) -> None:
        self.level = _C.open_forward_mode()


class _Thread(threading.local):
    stands_in_for_forward = False
    innermost_reverse: ReverseMode | None = None


_thread = _Thread()


class ReverseMode:
    """One call of `func.grad` or its kin. All of them share one tape, but a hook belongs to the call that added it.

    It is open while the function runs, and during each of the call's own backward passes.
    """

    __slots__ = ("_outer",)

    def __init__(self) -> None:
        self._outer: list[ReverseMode | None] = []

    def __enter__(self) -> None:
        self._outer.append(_thread.innermost_reverse)
        _thread.innermost_reverse = self

    def __exit__(self, *exception: object) -> None:
        _thread.innermost_reverse = self._outer.pop()


def for_this_level(hook: Callable[..., Any]) -> Callable[..., Any]:
    """The hook, which does nothing in the passes of outer derivatives."""
    level = _thread.innermost_reverse
    return hook if level is None else lambda *gradients: hook(*gradients) if level._outer else None


class unrecorded:
    """`no_grad` inside an op, which has a rule for the whole of what it does. So both modes see it alike."""

    def __enter__(self) -> None:
        self._outer = _C.is_grad_enabled()
        _C.set_grad_enabled(False)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._outer)


class _NeedsForwardMode(BaseException):
    """Abandons a run in reverse mode."""


def modes_may_differ() -> None:
    """Comes before whatever forward mode and reverse mode may see differently, such as `no_grad`."""
    if _thread.stands_in_for_forward:
        raise _NeedsForwardMode


def in_reverse_if_alike(reverse: Callable[[], _Result], forward: Callable[[], _Result]) -> _Result:
    """What `forward()` gives. `reverse()` finds the same sooner, unless it comes to `modes_may_differ`."""
    outer, _thread.stands_in_for_forward = _thread.stands_in_for_forward, True
    try:
        return reverse()
    except _NeedsForwardMode:
        pass
    finally:
        _thread.stands_in_for_forward = outer
    return forward()
