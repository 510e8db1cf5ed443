"""Elementwise ops and comparisons that are built from the primitive ones."""

from __future__ import annotations

import math
from typing import overload

from minigrad import _C, _types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, in_place, method, op
from minigrad.ops.shapes import broadcast_tensors

__all__ = [
    "allclose", "asinh", "atanh", "deg2rad", "equal", "erfinv", "exp2", "fmod", "frac", "hypot", "isclose", "logaddexp",
    "logical_xor", "logit", "rad2deg", "result_type", "where", "xlogy",
]  # fmt: skip


def result_type(tensor: Tensor | float, other: Tensor | float) -> _types.dtype:
    """The dtype of `tensor + other`."""
    return _C.result_type([tensor, other])


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Tensor | float, other: Tensor | float) -> Tensor: ...
@op
def where(
    condition: Tensor, input: Tensor | float | None = None, other: Tensor | float | None = None
) -> Tensor | tuple[Tensor, ...]:
    """`input` where the condition holds and `other` elsewhere. Alone, the indices at which it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where: expected both input and other, or neither")
    return _C.where(condition, input, other)


@method
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|. An infinity is close only to itself."""
    if input.dtype != other.dtype:
        raise RuntimeError(f"isclose: the dtypes must match, but got {input.dtype} and {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: tolerances must not be negative, but got rtol={rtol} and atol={atol}")
    a, b = (x.detach() if x.dtype.to_real().is_floating_point else x.to(_C.get_default_dtype()) for x in (input, other))
    close = input == other
    if rtol or atol:
        gap = (a - b).abs()
        close |= (gap <= b.abs().mul_(rtol).add_(atol)) & gap.isfinite()
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@method
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@method
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements. NaN equals nothing."""
    return input.shape == other.shape and not (input.numel() and input.ne(other).amax())


@method
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Where exactly one of the two is zero."""
    return input.bool() != other.bool()


@method
def frac(input: Tensor) -> Tensor:
    """What follows the decimal point, with the element's sign."""
    return input - input.trunc()


@method
def fmod(input: Tensor, other: Tensor | float) -> Tensor:
    """The remainder of division toward zero, which has the sign of `input`."""
    if not result_type(input, other).is_floating_point:
        return input - input.div(other, rounding_mode="trunc") * other
    sign = _C.where(input < 0, -1, 1).to(result_type(input, other))
    return (input * sign).remainder(other.__abs__()) * sign


@method
def exp2(input: Tensor) -> Tensor:
    """2 to the power of each element."""
    return 2.0**input


@method
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


@method
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)


@method
def atanh(input: Tensor) -> Tensor:
    """The inverse of tanh."""
    return (input.log1p() - (input * -1.0).log1p()) / 2


@method
def asinh(input: Tensor) -> Tensor:
    """The inverse of sinh."""
    x = input * 1.0
    sign = _C.where(x < 0, -1, 1)
    size = x * sign  # unlike abs, it has a slope at 0
    is_huge = size > 1e8  # where 1 + size² rounds to size², and soon overflows
    small, large = _C.where(is_huge, 0, size), _C.where(is_huge, size, 1)
    near = (small + small.square() / (1 + (1 + small.square()).sqrt())).log1p()
    return _C.where(is_huge, large.log() + math.log(2), near) * sign


@method
def erfinv(input: Tensor) -> Tensor:
    """The inverse of erf."""
    inside = input.abs() < 1
    y = _C.where(inside, input, 0).double()
    # Winitzki's approximation is right to 0.2%. Newton's steps refine it, and carry the derivatives.
    log = (-y.detach().square()).log1p()
    middle = 2 / (math.pi * 0.147) + log / 2
    x = y.detach().sign() * ((middle.square() - log / 0.147).sqrt() - middle).clamp_min(0).sqrt()
    for _ in range(4):
        x = x - (x.erf() - y) * x.square().exp() * (math.sqrt(math.pi) / 2)
    return _C.where(inside, x.to(result_type(input, 1.0)), input.detach().atanh())  # ±inf at ±1, and NaN beyond


@method
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of sigmoid. With `eps`, the input is first clamped to [eps, 1 - eps]."""
    if eps is not None:
        input = input.clamp(eps, 1 - eps)
    return (input / (1.0 - input)).log()


@method
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(exp(input) + exp(other)), without overflow."""
    return _C.stack(broadcast_tensors(input, other), 0).logsumexp(0)


@method
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """sqrt(input ** 2 + other ** 2), without overflow in the squares."""
    largest = input.detach().abs().maximum(other.detach().abs())
    scale = _C.where((largest > 0) & largest.isfinite(), largest, 1.0)
    length = ((input / scale).square() + (other / scale).square()).sqrt() * scale
    return _C.where(input.isinf() | other.isinf(), math.inf, length)  # even beside NaN


@method
def xlogy(input: Tensor, other: Tensor) -> Tensor:
    """input * log(other), and 0 where `input` is 0."""
    return input * _C.where((other <= 0) | other.isinf(), _C.where(input == 0, 1.0, other), other).log()


add_methods(erfinv_=in_place(erfinv))
