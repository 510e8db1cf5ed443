"""Elementwise ops and comparisons that are built from the primitive ones."""

from __future__ import annotations

import math
from typing import overload

from minigrad import _C, _types
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, in_place, is_tensor, method, op
from minigrad.ops.creation import arange

__all__ = [
    "allclose", "deg2rad", "equal", "exp2", "float_power", "fmod", "frac", "heaviside", "is_nonzero",
    "is_same_size", "isclose", "isneginf", "isposinf", "lcm", "ldexp", "logaddexp2", "logical_xor", "logit", "mvlgamma",
    "polygamma", "positive", "rad2deg", "result_type", "where",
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
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of sigmoid. With `eps`, the input is first clamped to [eps, 1 - eps]."""
    input = input if input.is_floating_point() else input * 1.0
    if eps is not None:  # Where the bounds cross, PyTorch tries the lower one first.
        input = input.clamp(eps, 1 - eps) if eps <= 0.5 else _C.where(input < eps, eps, input.clamp_max(1 - eps))
    return (input / (1.0 - input)).log()


@op
def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError(f"polygamma: n must not be negative, but got {n}")
    if n < 2:
        return _C.trigamma(input) if n else input.digamma()
    return (_C.zeta(n + 1, input.double()) * (math.gamma(n + 1) * (1 if n % 2 else -1))).to(result_type(input, 1.0))


def polygamma_method(input: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma(n, input)


@method
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions."""
    if p < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, but got {p}")
    shifts = arange(p, dtype=result_type(input, 1.0), device=input.device) / 2
    return (input.unsqueeze(-1) - shifts).lgamma().sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


@method
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    if input.dtype.name == "bool":
        raise RuntimeError("positive: the `+` operator is not supported for a bool tensor")
    return input


@method
def isposinf(input: Tensor) -> Tensor:
    """Where an element is +inf."""
    return input == math.inf


@method
def isneginf(input: Tensor) -> Tensor:
    """Where an element is -inf."""
    return input == -math.inf


@method
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


@method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape."""
    return input.shape == other.shape


@method
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below zero, 1 above it, and `values` at zero."""
    if input.dtype != values.dtype:
        raise RuntimeError(f"heaviside: the dtypes must match, but got {input.dtype} and {values.dtype}")
    return _C.where(input == 0, values, input > 0)


@method
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """input * 2 ** other."""
    dtype = result_type(input, other)
    if not dtype.is_floating_point:
        return input * 2.0**other
    if other.is_floating_point():
        return input * 2.0 ** other.to(dtype)
    # The power can overflow where the product does not. A third of it cannot, in float64.
    exponent = other.double().clamp(-3000, 3000)
    third = (exponent / 3).trunc()
    return (input.double() * 2.0**third * 2.0**third * 2.0 ** (exponent - 2 * third)).to(dtype)


@method
def float_power(input: Tensor | float, exponent: Tensor | float) -> Tensor:
    """`pow` in float64."""
    base, power = ((x.cdouble() if x.is_complex() else x.double()) if is_tensor(x) else x for x in (input, exponent))
    return _C.pow(base, power)


@method
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """log2(2 ** input + 2 ** other), without overflow."""
    dtype = result_type(input, other)
    return _C.logaddexp(input.to(dtype) * math.log(2), other.to(dtype) * math.log(2)) / math.log(2)


@method
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple of each pair of integers."""
    return (input // input.gcd(other).clamp_min_(1)).mul_(other).abs_()


add_methods(polygamma=polygamma_method, polygamma_=in_place(polygamma_method))
