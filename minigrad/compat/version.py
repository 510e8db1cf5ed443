"""What scripts print and compare at their start."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

# minigrad uses none of PyTorch's CUDA or ROCm libraries. `minigrad.cuda.is_available()` says whether it has a GPU.
cuda = hip = None


def _by_version(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        from packaging.version import InvalidVersion, Version

        try:
            text = ".".join(map(str, other)) if isinstance(other, tuple | list) else str(other)
            return compare(Version(str(self)), Version(text))
        except InvalidVersion:
            return compare(str(self), other)

    return method


class TorchVersion(str):
    """A version that compares by its numbers with strings, tuples and `packaging`'s versions."""

    __lt__, __le__, __gt__, __ge__ = map(_by_version, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__ = _by_version(operator.eq)
    __hash__ = str.__hash__


INTERFACE_VERSION = TorchVersion("2.14.1")  # of the PyTorch that minigrad follows


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return sys.modules["minigrad"].__version__
    raise AttributeError(f"minigrad lacks minigrad.version.{name}")


def vision_version() -> str:
    """torchvision's, whenever minigrad's is PyTorch's."""
    version: str = __getattr__("__version__")
    return "0.29.1" if version is INTERFACE_VERSION else version
