"""What a pickle may name, and how each is built, when the file is not trusted."""

from __future__ import annotations

import contextlib
import math
import pathlib
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad import nn
from minigrad._types import Size, device
from minigrad.serialization import tensors


class Refused(Exception):
    """The file may be whole, but `load` will not build what it holds. The message gives the remedy."""


_added: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets `load` use these classes and functions. A pair `(thing, "module.name")` gives the name in the file."""
    _added.extend(safe_globals)


def get_safe_globals() -> list[Any]:
    """What has been added."""
    return list(dict.fromkeys(_added))


def clear_safe_globals() -> None:
    """Takes back all that has been added."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    add_safe_globals(things := list(safe_globals))
    try:
        yield
    finally:
        for thing in things:
            with contextlib.suppress(ValueError):
                _added.remove(thing)


def added_by_name() -> dict[str, Any]:
    """The user's additions. One of minigrad's own classes also answers to its name in PyTorch."""
    found = {}
    for entry in _added:
        thing, name = entry if isinstance(entry, tuple) else (entry, f"{entry.__module__}.{entry.__qualname__}")
        found[name] = found[re.sub(r"^minigrad\.", "torch.", name)] = thing
    return found


# Each builder takes arguments that come from the file, and must do no more work than they are long.


def _exactly(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, but found {type(value).__name__}")
    return value


def _latin1(text: Any, encoding: str = "latin1") -> bytes:
    """How bytes are written before protocol 3."""
    return bytes(_exactly(text, str), "latin1") if isinstance(text, str) else bytes(_exactly(text, bytes, bytearray))


def _path(*parts: str) -> pathlib.Path:
    return pathlib.Path(*(_exactly(part, str) for part in parts))


def _numpy_dtype(code: str, align: object = False, copy: object = True) -> np.dtype[Any]:
    if not re.fullmatch(r"[biufcSU]\d{1,6}", _exactly(code, str)):
        raise Refused(f"it holds NumPy data of type {code[:20]!r}; if you trust the file, pass weights_only=False")
    return np.dtype(code, False, True)


def _checked_dtype(kind: Any) -> np.dtype[Any]:
    if not isinstance(kind, np.dtype) or kind.hasobject:
        raise ValueError("an array has an impossible dtype")
    return kind


def _numpy_array(data: Any, kind: np.dtype[Any], shape: tuple[int, ...], order: str) -> NDArray[Any]:
    return (
        np.frombuffer(_latin1(data), _checked_dtype(kind)).reshape(shape, order="F" if order == "F" else "C").copy("K")
    )


def _numpy_scalar(kind: np.dtype[Any], data: Any) -> Any:
    return np.frombuffer(_latin1(data), kind, 1)[0] if _checked_dtype(kind).itemsize else kind.type()


def _empty_array(kind: object, shape: object, code: object) -> NDArray[Any]:
    return np.empty(0)


def set_numpy_state(target: Any, state: tuple[Any, ...]) -> None:
    """NumPy's own `__setstate__` trusts its input, so it is given only what has been checked."""
    if isinstance(target, np.dtype):
        untyped: Any = target
        version, order, *rest = untyped.__reduce__()[2]
        untyped.__setstate__((version, order if order == "|" else ">" if state[1] == ">" else "<", *rest))
        return
    shape, kind, is_fortran, data = state[-4:]
    sizes = tuple(min(abs(_exactly(size, int)), 2**63) for size in _exactly(shape, tuple)[:65])
    if target.size or math.prod(sizes) * max(_checked_dtype(kind).itemsize, 1) != len(data := _latin1(data)):
        raise ValueError("an array does not fit its data")
    target.__setstate__((1, sizes, kind, bool(is_fortran), data))


def key_of(pair: Any) -> Any:
    """The first half of one of a dict's items."""
    return _exactly(pair, list, tuple)[0]


def _named_tuple(*fields: Any) -> tuple[Any, ...]:
    return fields


def _pairs(kind: type) -> Callable[..., Any]:
    return lambda items=(): kind(dict(_exactly(items, dict, list, tuple)))


def _items(kind: type) -> Callable[..., Any]:
    return lambda items=(): kind(_exactly(items, list, tuple))


# How each is called. Whatever is allowed but not here may only be named, as a dtype or a `default_factory` is.
BUILDERS: dict[Any, Callable[..., Any]] = {
    **{kind: _pairs(kind) for kind in (dict, OrderedDict, Counter)},
    **{kind: _items(kind) for kind in (list, tuple, set, frozenset)},
    Size: lambda sizes: Size(_exactly(size, int) for size in _exactly(sizes, tuple, list)),
    defaultdict: lambda factory=None: defaultdict(factory),
    bytes: lambda data=b"": _latin1(data),
    bytearray: lambda data=b"", encoding=None: bytearray(_latin1(data)),
    str: lambda text: _exactly(text, str),
    int: lambda number: _exactly(number, int),
    float: lambda number: _exactly(number, float),
    complex: lambda real, imaginary: complex(_exactly(real, float), _exactly(imaginary, float)),
    device: lambda kind, index=None: device(_exactly(kind, str), _exactly(index, int, type(None))),
    nn.Parameter: lambda data=None, requires_grad=True: nn.Parameter(data, bool(requires_grad)),
    np.dtype: _numpy_dtype,
    **{function: function for function in (_latin1, _path, _numpy_array, _numpy_scalar, _empty_array, _named_tuple)},
    **{f: f for f in (tensors.view, tensors.tensor, tensors.parameter, tensors.subclass, tensors.sparse)},
    **{f: f for f in (tensors.meta, tensors.unsigned, tensors.layout_named)},
}

_BUILT_IN = dict, list, tuple, set, frozenset, bytes, bytearray, complex, int, float, str
BY_NAME: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in _BUILT_IN},
    **{f"collections.{kind.__name__}": kind for kind in (OrderedDict, Counter, defaultdict)},
    **{
        f"{module}.{pure}{system}Path": _path
        for module in ("pathlib", "pathlib._local")
        for pure in ("", "Pure")
        for system in ("Posix", "Windows")
    },
    "_codecs.encode": _latin1,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    **{
        f"numpy.{core}.{name}": function
        for core in ("core", "_core")
        for name, function in [
            ("multiarray._reconstruct", _empty_array),
            ("multiarray.scalar", _numpy_scalar),
            ("numeric._frombuffer", _numpy_array),
        ]
    },
}

# What stands in for a subclass, by the name that `save` noted for its base.
BASES: dict[str, Any] = {kind.__name__: kind for kind in (OrderedDict, Counter, dict, list, tuple, set, frozenset)}
BASES |= {kind.__name__: kind for kind in (str, bytes, int, float)}
BASES["namedtuple"] = _named_tuple
