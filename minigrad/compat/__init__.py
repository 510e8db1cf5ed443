"""Names that exist only so that PyTorch's scripts run. Most are in `tables`; each of `NAMES` is `minigrad.NAME`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from minigrad._aliases import Aliases
from minigrad._missing import missing_name

NAMES = ("accelerator", "backends", "jit", "version")
_ALSO_FUNCTIONS = ("data_parallel", "spawn")


class _ModulesFromTables:
    """The last import hook to be asked, so a real module always wins."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("minigrad."):
            return None
        stand_ins = importlib.import_module("minigrad.compat.stand_ins")
        kind = ModuleType
        if not stand_ins.has_module(stand_ins.as_pytorch(name)):
            unused = importlib.import_module("minigrad.compat.unused_imports")
            if not unused.is_module_wanted(name):
                return None
            kind = unused.UnknownModule
        return ModuleSpec(name, self, loader_state=kind, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Any:
        return spec.loader_state(spec.name)

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = missing_name(module.__name__)
        package, _, name = module.__name__.rpartition(".")
        if name in _ALSO_FUNCTIONS:  # Importing the module puts it in the function's place, so it is made callable.
            setattr(module, name, function := getattr(sys.modules[package], name))
            module.__class__ = type("module", (type(module),), {"__call__": staticmethod(function)})


sys.meta_path.insert(0, Aliases({f"minigrad.{name}": f"minigrad.compat.{name}" for name in NAMES}))
sys.meta_path.append(_ModulesFromTables())
