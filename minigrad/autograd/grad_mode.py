"""Switching the tape on and off. The mode belongs to the thread."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from minigrad import _C
from minigrad.autograd.levels import modes_may_differ

__all__ = ["enable_grad", "inference_mode", "is_inference_mode_enabled", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _switch(enabled: bool) -> None:
    if not enabled and _C.is_grad_enabled():
        modes_may_differ()
    _C.set_grad_enabled(enabled)


class _GradMode:
    """A context manager and decorator that sets the mode, and restores it afterwards."""

    _enabled: bool
    _outer_modes: tuple[bool, ...] = ()  # a stack, so that one object can be entered again while it is open

    def __enter__(self) -> None:
        outer = _C.is_grad_enabled()
        _switch(self._enabled)
        self._outer_modes += (outer,)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._outer_modes[-1])
        self._outer_modes = self._outer_modes[:-1]

    def __call__(self, function: _Function) -> _Function:
        return _decorate(function, self._enabled)


def _decorate(function: _Function, enabled: bool) -> _Function:
    def call(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        outer = _C.is_grad_enabled()
        _switch(enabled)
        try:
            return target(*args, **kwargs)
        finally:
            _C.set_grad_enabled(outer)

    return _wrap(function, call)


def _wrap(function: _Function, call: Callable[..., Any]) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    def generator_wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        # The mode holds while the generator runs, and not while its caller does.
        generator = function(*args, **kwargs)
        resume, message = generator.send, None
        while True:
            try:
                item = call(resume, message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = generator.send, (yield item)
            except BaseException as error:
                resume, message = generator.throw, error

    chosen = generator_wrapper if inspect.isgeneratorfunction(function) else wrapper
    return cast(_Function, functools.wraps(function)(chosen))


class _BareDecorator(_GradMode):
    """Also works as a decorator without parentheses."""

    @overload
    def __new__(cls, orig_func: None = None) -> Self: ...
    @overload
    def __new__(cls, orig_func: _Function) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, orig_func: Any = None) -> Any:
        if orig_func is None:
            return object.__new__(cls)
        if not callable(orig_func):
            raise TypeError(f"{cls.__name__} takes no argument, or a function to decorate, but got {orig_func!r}")
        return _decorate(orig_func, cls._enabled)


class no_grad(_BareDecorator):
    """Records nothing: results need no gradient, whatever their inputs. A context manager or a decorator."""

    _enabled = False


class enable_grad(_BareDecorator):
    """Records ops again inside `no_grad`. A context manager or a decorator."""

    _enabled = True


class _Thread(threading.local):
    inference_modes: tuple[bool, ...] = (False,)


_thread = _Thread()


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return _thread.inference_modes[-1]


class inference_mode(_GradMode):
    """`no_grad` that also drops tangents, or `enable_grad` if `mode` is false. Its results are ordinary tensors."""

    _outer_levels: tuple[int, ...] = ()

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else object.__new__(cls)

    def __init__(self, mode: Any = True) -> None:
        self._enabled = not mode

    def __enter__(self) -> None:
        super().__enter__()
        _thread.inference_modes += (not self._enabled,)
        self._outer_levels += (_C.hide_tangents(0 if self._enabled else None),)

    def __exit__(self, *exception: object) -> None:
        _C.hide_tangents(self._outer_levels[-1])
        self._outer_levels = self._outer_levels[:-1]
        _thread.inference_modes = _thread.inference_modes[:-1]
        super().__exit__()

    def __call__(self, function: _Function) -> _Function:
        def call(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with inference_mode(not self._enabled):
                return target(*args, **kwargs)

        return _wrap(function, call)


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager it restores the mode afterwards; it is also a decorator."""

    def __init__(self, mode: bool) -> None:
        self._enabled, self._outer_mode = mode, _C.is_grad_enabled()
        _switch(mode)

    def __enter__(self) -> None:
        _C.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._outer_mode)

    def __call__(self, function: _Function) -> _Function:
        _C.set_grad_enabled(self._outer_mode)
        return super().__call__(function)
