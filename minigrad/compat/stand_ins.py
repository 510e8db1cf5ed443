"""Gives the modules and names in `tables` when nothing real has answered for them."""

from __future__ import annotations

import abc
import importlib
import pkgutil
import sys
from typing import Any, NoReturn

from minigrad.compat import tables

_PACKAGES = {path.rpartition(".")[0] for path in (*tables.NAMES, *tables.KEPT_IN, *tables.OUT_OF_SCOPE)}


class Lacking(abc.ABCMeta):
    """A class or function that can be imported, subclassed and asked about, and raises when it is called."""

    path: str
    reason: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"minigrad lacks {cls.path}: {cls.reason}")

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__") or not vars(cls).get("path"):
            raise AttributeError(name)
        member = type(cls)(name, (), {"path": f"{cls.path}.{name}", "reason": cls.reason})  # such as ReduceOp.SUM
        setattr(cls, name, member)
        return member

    def __getitem__(cls, parameters: object) -> Lacking:
        return cls


def lacking(path: str, reason: str) -> Lacking:
    """The stand-in for one of PyTorch's names."""
    return Lacking(path.rpartition(".")[2], (), {"path": path, "reason": reason})


def as_pytorch(module: str) -> str:
    """PyTorch's name for one of minigrad's modules."""
    path = f"{module}.".replace(".compat.", ".").replace("minigrad.vision.", "torchvision.")
    return path.replace("minigrad.", "torch.", 1)[:-1]


def why_out_of_scope(path: str) -> str | None:
    """The reason, if the name is in an area that minigrad leaves out whole."""
    while path and path not in tables.OUT_OF_SCOPE:
        path = path.rpartition(".")[0]
    return tables.OUT_OF_SCOPE.get(path)


def has_module(path: str) -> bool:
    """Whether the tables give a module of this name."""
    return path in tables.NAMES or path in tables.KEPT_IN or why_out_of_scope(path) is not None


def has_submodules(path: str) -> bool:
    """Whether they give any below it."""
    return path in _PACKAGES or why_out_of_scope(path) is not None


def find(module: str, name: str) -> Any:
    """What the tables have for `module.name`. Raises KeyError if that is nothing."""
    owner = as_pytorch(module)
    path = f"{owner}.{name}"
    if name == "__path__" and has_submodules(owner):
        return []
    if name in tables.NAMES.get(owner, ()):
        value = tables.NAMES[owner][name]
        if isinstance(value, tables.Lacks):
            return lacking(path, value)
        return pkgutil.resolve_name(value) if isinstance(value, tables.At) else value
    if name == "__all__" and owner in tables.LISTED_LAYERS:
        layers = importlib.import_module("minigrad.nn.modules").__all__
        return [each for each in vars(sys.modules[module]) if each in layers and each != "Module"]
    if name.startswith("__"):
        raise KeyError(name)
    if owner == "torch" and name.startswith("_foreach_"):
        return importlib.import_module("minigrad.compat.foreach").function_named(name)
    if path in tables.NAMES or path in tables.KEPT_IN or path in tables.OUT_OF_SCOPE:
        return importlib.import_module(f"{module}.{name}")
    if owner in tables.KEPT_IN and hasattr(home := importlib.import_module(tables.KEPT_IN[owner]), name):
        return getattr(home, name)
    if reason := why_out_of_scope(path):
        return lacking(path, reason)
    raise KeyError(name)
