"""torchviz labels a node with `type(node).__name__`. In minigrad every node has one class, so it is told the name."""

from __future__ import annotations

from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

MODULE = "torchviz.dot"


def _type_of(obj: object) -> type:
    return obj.__class__


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["type"] = _type_of
        super().exec_module(module)


def find_spec(path: Any) -> ModuleSpec | None:
    """The module as Python would find it, but with that `type` among its globals."""
    if (spec := PathFinder.find_spec(MODULE, path)) and spec.origin:
        spec.loader = _Loader(MODULE, spec.origin)
    return spec
