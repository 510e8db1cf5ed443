"""Model code often asks PyTorch to compile it, which changes no result. minigrad runs such code as it is."""

from __future__ import annotations

import importlib
from typing import Any, Final, TypeVar

from minigrad import _types
from minigrad._missing import missing_name

__all__ = ["Final", "annotate", "compile", "export", "ignore", "is_scripting", "is_tracing", "script", "unused"]

__path__: list[str] = []  # PyTorch's is a package, and `tables` stands in for its modules
__getattr__ = missing_name(__name__)

Code = TypeVar("Code")


def script(obj: Code, optimize: None = None, example_inputs: object = None) -> Code:
    """Returns the function or module itself."""
    return obj


export = unused = _overload_method = script


def unchanged(model: Any = None, **options: Any) -> Any:
    """A decorator, with or without options, that returns what it is given."""
    return script if model is None else model


def compile(model: Any = None, **options: Any) -> Any:
    """Returns the function or module itself, or without one a decorator that does.

    Under `minigrad run` a module comes back as the `_orig_mod` of a wrapper, as it does from PyTorch.
    """
    if options.get("disable"):
        return unchanged(model)
    if _types.library_name == "torch" and isinstance(model, importlib.import_module("minigrad.nn").Module):
        return importlib.import_module("minigrad.compat.compiled").OptimizedModule(model)
    return compile if model is None else model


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
