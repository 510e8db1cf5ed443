"""The small value types that the extension shares with Python: dtypes, devices and sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias, overload

library_name = "minigrad"  # in reprs and type names; "torch" under `minigrad run`


class OutOfMemoryError(RuntimeError):
    """An allocation failed. Nothing is lost: free some tensors and go on."""


class dtype:
    """The type of a tensor's elements. There are twelve, and they compare by identity."""

    def __init__(self, name: str, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_signed = name not in ("bool", "uint8")
        self.is_complex = "complex" in name

    def to_real(self) -> dtype:
        """The dtype of a complex number's parts. Any other stays as it is."""
        return DTYPES[f"float{4 * self.itemsize}"] if self.is_complex else self

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this floating one."""
        if not self.is_floating_point and not self.is_complex:
            raise RuntimeError(f"{self} has no complex counterpart")
        return DTYPES["complex128" if self.to_real().itemsize == 8 else "complex64"]

    def __repr__(self) -> str:
        return f"{library_name}.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _dtype_named, (self.name,)


_ITEM_SIZES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8,
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "complex64": 8, "complex128": 16,
}  # fmt: skip
DTYPES = {name: dtype(name, itemsize) for name, itemsize in _ITEM_SIZES.items()}


def _dtype_named(name: str) -> dtype:
    return DTYPES[name]


class device:
    """Where a tensor lives: "cpu", or "cuda" with an optional index."""

    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if isinstance(type, bool) or not isinstance(type, str | int | device):
            raise TypeError(f"device() expects a string such as 'cpu', but got {type!r}")
        name, colon, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        if name not in ("cpu", "cuda", "meta") or (colon and (index is not None or not number.isdecimal())):
            raise RuntimeError(f"invalid device {type!r}: expected 'cpu', 'cuda', 'cuda:0' or 'meta'")
        self.type = name
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (")" if self.index is None else f", index={self.index})")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))


# In the order of `Device` in cpp/tensor/dtype.h.
DEVICES = (device("cpu"), device("cuda:0"))


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        return tuple.__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice) -> int | Size:
        if isinstance(key, slice):
            return tuple.__new__(Size, tuple.__getitem__(self, key))
        return tuple.__getitem__(self, key)

    def __add__(self, other: tuple[int, ...]) -> Size:  # type: ignore[override]
        return tuple.__new__(Size, tuple.__add__(self, other))

    def __radd__(self, other: tuple[int, ...]) -> Size:
        return tuple.__new__(Size, other + tuple(self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, times: SupportsIndex) -> Size:
        return Size(tuple.__mul__(self, times))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"{library_name}.Size({list(self)})"


DeviceLike: TypeAlias = device | str | int | None

strided = "strided"  # the layout of a dense tensor
