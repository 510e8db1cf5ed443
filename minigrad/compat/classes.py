"""What `minigrad run` changes in the core classes, for code that looks at the classes themselves."""

import functools
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.nn.modules.tree import give_modules_getattr
from minigrad.nn.parameter import Parameter


def speak_as(library: str) -> None:
    """Packages that serve several libraries, such as opt_einsum, tell them apart by `type(x).__module__`."""
    Tensor.__module__ = "torch" if library == "torch" else "minigrad._tensor"
    Parameter.__module__ = f"{library}.nn.parameter"
    if library == "torch":
        give_modules_getattr()
    _C.Entry.__getattribute__ = _attribute_of_entry if library == "torch" else object.__getattribute__  # type: ignore[method-assign, assignment]


@functools.cache
def _class_named(name: str) -> type:
    """PyTorch has a class for each kind of `grad_fn`, and code that walks the tape reads their names."""
    return type(name, (), {})


def _attribute_of_entry(entry: _C.Entry, name: str) -> Any:
    return _class_named(entry.name()) if name == "__class__" else object.__getattribute__(entry, name)
