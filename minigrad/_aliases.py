"""Import hooks: one gives modules second names, and one waits for a module to be imported."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class Aliases:
    """An alias is the very same module object, so classes and state exist once. Submodules follow their package."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        self.targets = targets

    def target_of(self, name: str) -> str | None:
        """The module that a name stands for, if it is an alias."""
        for alias, target in self.targets.items():
            if f"{name}.".startswith(f"{alias}."):
                return target + name.removeprefix(alias)
        return None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Part of the protocol of `sys.meta_path`, like the two methods below."""
        if (ours := self.target_of(name)) is None:
            return None
        try:
            exists = ours in sys.modules or importlib.util.find_spec(ours) is not None
        except ModuleNotFoundError:
            exists = False
        if not exists:  # Returning None would let the next finder supply PyTorch's own.
            raise ModuleNotFoundError(f"minigrad lacks the module {name}", name=name)
        return ModuleSpec(name, self, loader_state=ours, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python."""

    def exec_module(self, module: Any) -> None:
        """Puts the real module in the place of the empty one."""
        real = sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
        # Importing a submodule anew would put it in the place of a function of its name, such as nn.utils.weight_norm.
        for name, value in list(vars(real).items()):
            if callable(value) and (hidden := sys.modules.get(f"{real.__name__}.{name}")):
                sys.modules[f"{module.__name__}.{name}"] = hidden


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """Calls `callback(module)` once someone else has imported the module, which may be now or never."""
    if name in sys.modules:
        callback(importlib.import_module(name))
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))


class _Watcher:
    """Stands between one module and its loader, as both a finder and a loader."""

    loader: Any

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self.name, self.callback = name, callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or (spec := PathFinder.find_spec(name, path, target)) is None:
            return None
        self.loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.callback(module)
