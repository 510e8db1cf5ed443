"""Taking over ops: for the types that define `__torch_function__`, and for a whole block."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from minigrad import _C, _seam
from minigrad._missing import missing_name

__all__ = ["TorchFunctionMode", "handle_torch_function", "has_torch_function", "is_tensor_like"]
__getattr__ = missing_name(__name__)


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of the arguments would take an op over."""
    _C.hear_subclasses(is_on := _C.hear_subclasses(True))
    return is_on and bool(_seam.overriding(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function` of loose arguments."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Lets `relevant_args` take over a call of a function of your own."""
    return _seam.hand_to_overrides(public_api, args, kwargs, relevant_args)


def is_tensor_like(inp: object) -> bool:
    """Whether it is a tensor, or can stand in for one."""
    return hasattr(type(inp), "__torch_function__")


class TorchFunctionMode(_seam.Interceptor):
    """Inside a `with` block, each op that the program calls goes to this object's `__torch_function__`."""

    _is_running = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def scope(self, scope: _seam.Scope, proceed: Callable[[_seam.Scope], Any]) -> Any:
        is_method = hasattr(scope.function, "__objclass__")
        is_op = scope.kind == "composed" or (scope.kind == "bound" and (is_method or scope.function.__name__ in _OPS))
        return proceed(scope) if self._is_running or not is_op else self._take(*scope[1:])

    def _take(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Hands one call to `__torch_function__`, which does not hear of the calls that it makes itself."""
        self._is_running = True
        try:
            with _seam.hearing_scopes(True):  # for the interceptors around it
                types = tuple(map(type, _seam.overriding([*args, *kwargs.values()])))
                return self.__torch_function__(_seam.as_overrides_see(function, args), types, args, kwargs)
        finally:
            self._is_running = False

    def __enter__(self) -> Self:
        _seam.function_modes.set((*_seam.function_modes.get(), self))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        _seam.function_modes.set(tuple(mode for mode in _seam.function_modes.get() if mode is not self))
        super().__exit__(*exception)


_OPS = frozenset([*_C.__all__, *(op.name for op in _C.Op.all())])
