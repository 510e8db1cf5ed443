"""Model code often asks PyTorch to compile it, which changes no result. minigrad runs such code as it is."""

from __future__ import annotations

from typing import Any, Final, TypeVar

from minigrad._missing import missing_name

__all__ = ["Final", "annotate", "compile", "export", "ignore", "is_scripting", "is_tracing", "script", "unused"]

__path__: list[str] = []  # PyTorch's is a package, and `tables` stands in for its modules
__getattr__ = missing_name(__name__)

Code = TypeVar("Code")


def script(obj: Code, optimize: None = None, example_inputs: object = None) -> Code:
    """Returns the function or module itself."""
    return obj


export = unused = _overload_method = script


def compile(model: Any = None, **options: Any) -> Any:
    """Returns the function or module itself, or without one a decorator that does."""
    return script if model is None else model


def ignore(drop: Any = False, **options: Any) -> Any:
    """A decorator, with or without options, that returns what it is given."""
    return drop if callable(drop) else script


def annotate(the_type: object, the_value: Code) -> Code:
    """Returns the value."""
    return the_value


def is_scripting() -> bool:
    """False: code always runs eagerly."""
    return False


is_tracing = is_scripting
