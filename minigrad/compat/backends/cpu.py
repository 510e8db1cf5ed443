"""Switches for the CPU kernels.

`allow_winograd = True` lets float32 convolutions with 3×3 windows use Winograd's algorithm. It is faster, but mixes
neighbouring windows: results that should be exactly zero, or independent of a pixel, carry rounding noise.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from minigrad import _C

allow_winograd: bool


class _Switches(ModuleType):
    allow_winograd = property(lambda _: _C.allows_winograd(), lambda _, allowed: _C.allow_winograd(allowed))


sys.modules[__name__].__class__ = _Switches


@contextmanager
def flags(allow_winograd: bool) -> Iterator[None]:
    """Sets the switch for the length of a block."""
    outer = _C.allows_winograd()
    _C.allow_winograd(allow_winograd)
    try:
        yield
    finally:
        _C.allow_winograd(outer)


def get_cpu_capability() -> str:
    """The instruction set of the kernels in use, by PyTorch's name."""
    return _C.cpu_target().upper().replace("BASELINE", "DEFAULT")
