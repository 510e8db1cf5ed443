"""Assertions for tests of tensor code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad._types import DTYPES
from minigrad.ops.creation import as_tensor

__all__ = ["assert_close"]
__getattr__ = missing_name(__name__)

# Relative and absolute. Integers are exact.
_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless |actual - expected| <= atol + rtol * |expected| for every element.

    Takes tensors, arrays and numbers, and sequences and mappings of them. The default tolerances follow the dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    try:
        for path, got, wanted in _pairs(actual, expected, ""):
            if not allow_subclasses and type(got) is not type(wanted):
                raise TypeError(f"assert_close: cannot compare {type(got).__name__} with {type(wanted).__name__}")
            a, b = _as_tensor(got), _as_tensor(wanted)
            _require_same("shape", a.shape, b.shape, path)
            if check_device:
                _require_same("device", a.device, b.device, path)
            if check_dtype and not isinstance(got, int | float | complex):
                _require_same("dtype", a.dtype, b.dtype, path)
            if check_stride:
                _require_same("stride", a.stride(), b.stride(), path)
            _require_close(a, b, tolerances, equal_nan, path)
    except AssertionError as error:
        if msg is None:
            raise
        raise AssertionError(msg if isinstance(msg, str) else msg(str(error))) from None


def _require_same(what: str, actual: object, expected: object, path: str) -> None:
    if actual != expected:
        raise AssertionError(f"The {what} of actual{path} is {actual}, but expected {expected}.")


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """The matching leaves of two nested containers."""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        _require_same("set of keys", set(actual), set(expected), path)
        keys: Any = actual
    elif all(isinstance(side, Sequence) and not isinstance(side, str) for side in (actual, expected)):
        _require_same("length", len(actual), len(expected), path)
        keys = range(len(actual))
    elif actual is None or expected is None:
        return _require_same("type", type(actual), type(expected), path)
    else:
        yield path, actual, expected
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _as_tensor(value: Any) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"assert_close: cannot compare a {type(value).__name__} here")
    return as_tensor(np.asarray(value) if isinstance(value, float | complex) else value).detach()


def _require_close(a: Tensor, b: Tensor, tolerances: tuple[float, float] | None, equal_nan: bool, path: str) -> None:
    rtol, atol = tolerances or max(_TOLERANCES.get(x.dtype.to_real().name, (0.0, 0.0)) for x in (a, b))
    wide = DTYPES["complex128" if a.is_complex() or b.is_complex() else "float64"]
    if a.dtype != b.dtype or rtol or atol:
        a, b = a.to(wide), b.to(wide)
    is_wrong = ~a.isclose(b, rtol, atol, equal_nan)
    if is_wrong.any():
        gaps = (a.to(wide) - b.to(wide)).abs().masked_fill(~is_wrong, -1)
        worst = tuple(int(i) for i in np.unravel_index(int(gaps.argmax()), a.shape))
        raise AssertionError(
            f"actual{path} is not close to expected{path}: {is_wrong.sum()} of {a.numel()} elements differ by more "
            f"than atol={atol} and rtol={rtol} allow. The worst, at {worst}, is {a[worst]} rather than {b[worst]}."
        )
