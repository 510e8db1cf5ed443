"""Taking complex numbers apart. cpp/ops/complex.cpp makes them, and has the views that these build on."""

from __future__ import annotations

import math

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, in_place, method, op

__all__ = [
    "adjoint",
    "angle",
    "conj",
    "conj_physical",
    "imag",
    "is_conj",
    "isreal",
    "real",
    "resolve_conj",
    "sgn",
    "vdot",
]


@op
def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    return input.real


@op
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor."""
    return input.imag


@method
def conj(input: Tensor) -> Tensor:
    """The complex conjugates, as a copy. A real tensor is returned as it is."""
    return _C.conjugate(input) if input.is_complex() else input


@method
def conj_physical(input: Tensor) -> Tensor:
    """`conj`, which in PyTorch only marks a view as conjugated."""
    return conj(input)


@method
def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself, since `conj` leaves nothing to be done later."""
    return input


@method
def is_conj(input: Tensor) -> bool:
    """False, since `conj` leaves nothing to be done later."""
    return False


@method
def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
    return input.imag == 0 if input.is_complex() else _C.ones_like(input, dtype=bool)  # type: ignore[arg-type]


@method
def angle(input: Tensor) -> Tensor:
    """The angle from the positive real axis, from -pi to pi."""
    if input.is_complex():
        return input.imag.atan2(input.real)
    signs = (input * 1.0).sign()  # which keeps the result on the tape, with a gradient of zero
    return _C.where(input.isnan(), math.nan, (signs.abs() - signs) * (math.pi / 2))


@method
def sgn(input: Tensor) -> Tensor:
    """input / abs(input), and 0 at 0."""
    if not input.is_complex():
        return input.sign()
    size = input.abs()
    return _C.where(size == 0, 0, input / _C.where(size == 0, 1, size))


@method
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The dot product of two vectors, the first of them conjugated."""
    return conj(input).dot(other)


@method
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of a matrix, or of each in a batch."""
    return input.mH


add_methods(sgn_=in_place(sgn), conj_physical_=in_place(conj_physical))
