"""Python runs this at the start of each process below `minigrad run`, which puts this folder on PYTHONPATH."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


class _FirstImport:
    """Waits until PyTorch is asked for, so that a process that never does so pays nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in ("torch", "torchvision"):
            return None
        importlib.import_module("minigrad.as_torch")  # whose hook then comes before this one
        return importlib.util.find_spec(name)


sys.meta_path.insert(0, _FirstImport())

# This file hides any other of its name.
_others = [folder for folder in sys.path if os.path.abspath(folder) != os.path.dirname(os.path.abspath(__file__))]
if (_hidden := importlib.machinery.PathFinder.find_spec(__name__, _others)) and _hidden.loader:
    _hidden.loader.exec_module(
        sys.modules.setdefault("_hidden_sitecustomize", importlib.util.module_from_spec(_hidden))
    )
