"""The Python half of the seam that every call passes; cpp/python/scopes.h is the other.

A call of an op, a module or a Function is a scope. Interceptors on this thread's stack wrap each one, and a subclass of
Tensor may take an op over. While there are neither, none of this code runs.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Self, TypeVar, cast

from minigrad import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])

# "bound" is a function of the extension, and "composed" an op written in Python. "function" is `Function.apply`, inside
# which the user's "forward" runs, as its "backward" does later. "recompute" is a checkpoint's second run.
Kind = Literal["bound", "composed", "constructor", "module", "function", "forward", "backward", "recompute"]


class Scope(NamedTuple):
    """One call. For a method, `args` starts with the object."""

    kind: Kind
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Interceptor:
    """Hears of this thread's calls inside a `with` block. No interceptor hears of the calls that its methods make."""

    hears_ops = False  # whether it also wants `before_op` and `after_op`, for each primitive, a rule's included
    opens_fused_ops = False  # whether attention and recurrent layers should run as their parts
    hears_only: Container[str] | None = None  # the scopes that it wants: ops by name, and the others by kind

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        """Gives the result of a call, usually `proceed(scope)`."""
        return proceed(scope)

    def setting(self) -> object:
        """None if it must hear of every call. One that only changes kernels gives its state, and `replay` goes on."""
        return None

    def before_op(self, op: _C.Op, arguments: tuple[Any, ...]) -> None:
        """A primitive is about to run, with an argument for each of `op.parameters`."""

    def after_op(self, op: _C.Op, result: Any) -> None:
        """It has returned."""

    def __enter__(self) -> Self:
        _C.push_interceptor(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _C.remove_interceptor(self)


# A replayed call runs no Python, so a tool that counts on hooks must decide which calls may replay. By thread: what
# `minigrad.replay` calls instead of replaying, with itself, its plain function, and the arguments.
replay_supervisors: dict[int, Callable[[Any, Callable[..., Any], Any, Any], Any]] = {}


_INSPECTED = (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__")


def scoped(kind: Kind) -> Callable[[_Function], _Function]:
    """A decorator that makes each call of a function a scope."""

    def decorate(function: _Function) -> _Function:
        return cast(_Function, functools.update_wrapper(_C.Scoped(function, kind), function, _INSPECTED))

    return decorate


def op(function: _Function) -> _Function:
    """Declares an op that is written in other ops. It gets the keywords that all ops share, such as `axis`."""
    return scoped("composed")(function)


def open_scope(listeners: list[Interceptor], kind: Kind, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Passes a call down the stack, from the innermost interceptor."""

    proceed: Callable[[Scope], Any] = _run
    for listener in listeners[:0:-1]:
        proceed = functools.partial(listener.scope, proceed=proceed)
    scope = tuple.__new__(Scope, (kind, function, args, kwargs))  # a frame less than Scope()
    return listeners[0].scope(scope, proceed)


def _run(scope: Scope) -> Any:
    return _C.call_in_scope(scope.function, scope.args, scope.kwargs)


@contextmanager
def hearing_scopes(hears: bool) -> Iterator[None]:
    """Shows the block's calls to Python's interceptors, or hides them."""
    outer = _C.hear_scopes(hears)
    try:
        yield
    finally:
        _C.hear_scopes(outer)


# Subclasses


@contextmanager
def hearing_subclasses(hears: bool = False) -> Iterator[None]:
    """Whether ops in the block look for a `__torch_function__` among their arguments."""
    outer = _C.hear_subclasses(hears)
    try:
        yield
    finally:
        _C.hear_subclasses(outer)


def _disabled(function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a subclass that opts out, as Parameter does: its ops give plain tensors."""
    with hearing_subclasses(False):
        return function(*args, **kwargs or {})


disabled_torch_function = staticmethod(_disabled)


def overriding(arguments: Any) -> list[Any]:
    """One argument of each type that may take an op over: subclasses before their bases, or else from left to right."""
    found: list[Any] = []
    for argument in arguments:
        for x in argument if isinstance(argument, list | tuple) else [argument]:
            kind = type(x)
            overrides = getattr(kind, "__torch_function__", _disabled) is not _disabled
            if overrides and kind.__base__ is not _C.TensorBase and kind not in map(type, found):
                found.insert(next((i for i, other in enumerate(found) if isinstance(x, type(other))), len(found)), x)
    return found


# As in PyTorch, an override hears of these operators as methods. The others keep their own names.
_METHODS_OF_OPERATORS = {
    f"__{operator}__": method
    for operator, method in dict(
        add="add", radd="add", iadd="add_", sub="sub", isub="sub_", mul="mul", rmul="mul", imul="mul_",
        truediv="div", itruediv="div_", ifloordiv="floor_divide_", mod="remainder", imod="remainder_", pow="pow",
        ipow="pow_", matmul="matmul", neg="neg", abs="abs", rand="bitwise_and", ror="bitwise_or",
        rxor="bitwise_xor", pos="positive", ne="ne", lt="lt", le="le", gt="gt", ge="ge",
    ).items()
}  # fmt: skip


def as_overrides_see(function: Any, args: Any) -> Any:
    """The method for an operator, unless that must decline its operand so that Python can ask the operand instead."""
    method = _METHODS_OF_OPERATORS.get(function.__name__)
    if method and all(isinstance(x, numbers.Number) or hasattr(x, "__torch_function__") for x in args):
        return getattr(_C.TensorBase, method, None) or getattr(type(args[0]), method)  # the latter is composed
    return function


function_modes: ContextVar[tuple[Any, ...]] = ContextVar("function_modes", default=())  # the innermost is last


def hand_to_overrides(function: Any, args: Any, kwargs: dict[str, Any], candidates: Any = None) -> Any:
    """The result of the first `__torch_function__` that accepts the call. Modes come before the arguments' own."""
    if modes := [mode for mode in function_modes.get() if not mode._is_running]:
        return modes[-1]._take(function, args, kwargs)
    takers = overriding([*args, *kwargs.values()] if candidates is None else candidates)
    types, shown = tuple(map(type, takers)), as_overrides_see(function, args)
    for taker in takers:
        if (result := taker.__torch_function__(shown, types, args, kwargs)) is not NotImplemented:
            return result
    if function.__name__.startswith("__"):
        return NotImplemented
    raise TypeError(
        f"no implementation found for '{function.__name__}' on types with __torch_function__: {list(types)}"
    )


_ATTRIBUTES = "shape", "ndim", "dtype", "device", "requires_grad", "is_leaf", "grad", "grad_fn"


def show_attributes_to(subclass: Any) -> None:
    """Lets a `__torch_function__` hear `x.shape` as `Tensor.shape.__get__`. Other classes keep the quick attributes."""
    for name in _ATTRIBUTES:
        if getattr(subclass, name) is (plain := getattr(_C.TensorBase, name)):
            setattr(subclass, name, property(_offered(plain.__get__), _offered(plain.__set__), plain.__delete__))


def _offered(accessor: Callable[..., Any]) -> Callable[..., Any]:
    def access(x: Any, *value: Any) -> Any:
        _C.hear_subclasses(is_heard := _C.hear_subclasses(True))
        result = x.__torch_function__(accessor, (type(x),), (x, *value), {}) if is_heard else NotImplemented
        return accessor(x, *value) if result is NotImplemented else result

    return access
