"""The list of benchmark cases. A case is written once, in the interface that minigrad and PyTorch share."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

Call = Callable[[], object]
Maker = Callable[[ModuleType], Any]


@dataclass(frozen=True)
class Case:
    prepare: Callable[[ModuleType], Call]  # takes the library, and returns the call to time
    flops: float = 0
    bytes: float = 0


CASES: dict[str, Case] = {}


def floats(*shape: int, dtype: str = "float32", positive: bool = False, transposed: bool = False) -> Maker:
    """An input of normal values. A transposed one has this shape and the reverse order in memory."""

    def make(lib: ModuleType) -> Any:
        values = np.random.default_rng(shape).standard_normal(shape, dtype=dtype)
        values = np.abs(values) + 0.1 if positive else values
        return lib.from_numpy(np.asfortranarray(values) if transposed else values).to(
            lib.get_default_device(), copy=True
        )

    return make


def integers(high: int, *shape: int) -> Maker:
    return lambda lib: lib.from_numpy(np.random.default_rng(shape).integers(high, size=shape)).to(
        lib.get_default_device(), copy=True
    )


def mask(*shape: int) -> Maker:
    return lambda lib: integers(2, *shape)(lib) == 1


def add_op(
    name: str, expression: str, *inputs: Maker, flops: float = 0, bytes: float = 0, backward: bool = True
) -> None:
    """Registers `expression` of the inputs a, b, c..., alone and followed by its backward pass."""

    def prepare(lib: ModuleType, with_backward: bool) -> Call:
        tensors = [make(lib) for make in inputs]
        scope = {"lib": lib, "F": lib.nn.functional, **dict(zip("abcde", tensors, strict=False))}
        forward = eval(f"lambda: {expression}", scope)
        if not with_backward:
            return forward
        leaves = [x.requires_grad_() for x in tensors if x.is_floating_point() or x.is_complex()]
        cotangent, grad = lib.randn_like(forward()), lib.autograd.grad
        return lambda: grad(forward(), leaves, cotangent)

    CASES[name] = Case(functools.partial(prepare, with_backward=False), flops, bytes)
    if backward:
        CASES[f"{name} +backward"] = Case(functools.partial(prepare, with_backward=True), 3 * flops)


def size_in_bytes(shape: tuple[int, ...], dtype: str = "float32") -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize
