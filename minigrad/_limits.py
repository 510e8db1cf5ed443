"""The range and precision of each dtype."""

from __future__ import annotations

import builtins
import math

import numpy as np

from minigrad import _C, _types

__all__ = ["finfo", "iinfo"]

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


class finfo:
    """The limits of a floating dtype, of a complex one's parts, or of the default dtype."""

    def __init__(self, type: _types.dtype | builtins.type[float] | None = None) -> None:
        type = _types.DTYPES["float64"] if type is float else type or _C.get_default_dtype()
        if not isinstance(type, _types.dtype) or not type.to_real().is_floating_point:
            raise TypeError(f"finfo() needs a floating-point dtype, but got {type!r}; use iinfo() for integers")
        self.dtype = type.to_real().name
        self.bits = 8 * type.to_real().itemsize
        fraction_bits = _FRACTION_BITS[self.dtype]
        largest_exponent = 2 ** (self.bits - fraction_bits - 2) - 1
        self.eps = 2.0**-fraction_bits
        self.max = (2 - self.eps) * 2.0**largest_exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - largest_exponent)
        self.resolution = 10.0 ** math.ceil(math.log10(self.eps))

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, tiny={self.tiny:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: _types.dtype) -> None:
        if not isinstance(type, _types.dtype) or "int" not in type.name:
            raise TypeError(f"iinfo() needs an integer dtype, but got {type!r}; use finfo() for floats")
        limits = np.iinfo(type.name)
        self.dtype = type.name
        self.bits = limits.bits
        self.min = limits.min
        self.max = limits.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
