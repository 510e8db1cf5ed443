"""The regularised incomplete gamma functions: the shares of Gamma(a, 1)'s mass below and above x.

They are computed in float64, each region in a fixed number of steps. As in PyTorch, only x has a derivative.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function

_LARGE = 100  # the a from which the series and the fraction would need more than `_TERMS`
_TERMS = 110
_NO_DERIVATIVE = "the incomplete gamma function has no derivative in its first argument, a Gamma's concentration"


def _density(a: Tensor, x: Tensor) -> Tensor:
    return (ops.xlogy(a - 1, x) - x - a.lgamma()).exp()


def _below_by_series(a: Tensor, x: Tensor) -> Tensor:
    """xᵃ e⁻ˣ Σ xⁿ / Γ(a + n + 1), by Horner's rule."""
    total = ops.ones_like(x)
    for n in range(_TERMS, 0, -1):
        total.mul_(x).div_(a + n).add_(1)
    return _density(a + 1, x) * total


def _above_by_fraction(a: Tensor, x: Tensor) -> Tensor:
    """Legendre's continued fraction, from its far end."""
    gap, rest = x - a + 1, ops.zeros_like(x)
    for n in range(_TERMS, 0, -1):
        rest = n * (a - n) / rest.add_(gap).add_(2 * n)
    return x * _density(a, x) / (gap + rest)


@functools.cache
def _quadrature() -> list[tuple[float, float]]:
    """Gauss's points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(48)
    return list(zip(((points + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _tail_by_quadrature(a: Tensor, x: Tensor) -> Tensor:
    """The integral from x away from the peak, as far as the density takes to fall by e⁴⁵."""
    width = ops.minimum(13 * a.sqrt(), 45 / (1 - (a - 1) / x).abs())
    span, total = ops.where(x < a + 1, -ops.minimum(width, x), width), ops.zeros_like(x)
    for point, weight in _quadrature():
        total.add_(((a - 1) * (point * span / x).log1p() - point * span).exp(), alpha=weight)
    return _density(a, x) * span.abs() * total


class IncompleteGamma(Function):
    """The share above or below x, for tensors of one shape and dtype."""

    formula = "dx = ±g x^(a - 1) exp(-x) / gamma(a)"

    @staticmethod
    def forward(a: Tensor, x: Tensor, is_upper: bool) -> Tensor:
        dtype, a, x = x.dtype, a.double(), x.double()
        is_left = x < a + 1  # Each method gives the tail on x's side, which keeps its digits however small it is.
        tail = ops.where(is_left, _below_by_series(a, x), _above_by_fraction(a, x))
        tail = ops.where(a < _LARGE, tail, _tail_by_quadrature(a, x)).clamp(max=1)
        tail.masked_fill_((x == 0) | x.isinf() | a.isinf(), 0).masked_fill_(is_left & (a == 0), 1)
        is_defined = (a >= 0) & (x >= 0) & (a + x > 0) & (a.isfinite() | x.isfinite())
        return ops.where(is_left == is_upper, 1 - tail, tail).masked_fill(~is_defined, math.nan).to(dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        a, x, is_upper = inputs
        ctx.sign = -1 if is_upper else 1
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(a, x)
        ctx.save_for_forward(a, x)

    @staticmethod
    def backward(ctx: Any, g: Tensor | None) -> Any:
        if ctx.needs_input_grad[0]:
            raise NotImplementedError(_NO_DERIVATIVE)
        return None, None if g is None else g * _slope(ctx), None

    @staticmethod
    def jvp(ctx: Any, a_tangent: Tensor | None, x_tangent: Tensor, _: Any) -> Any:
        if a_tangent is not None:
            raise NotImplementedError(_NO_DERIVATIVE)
        return x_tangent * _slope(ctx)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], a: Tensor, x: Tensor, is_upper: bool) -> Any:
        pair = [t if dim is None else t.movedim(dim, 0) for t, dim in zip((a, x), in_dims, strict=False)]
        return IncompleteGamma.apply(*ops.broadcast_tensors(*pair), is_upper), 0


def _slope(ctx: Any) -> Tensor:
    a, x = ctx.saved_tensors
    return _density(a.double(), x.double()).to(x.dtype) * int(ctx.sign)


def share(a: Tensor, x: Tensor, is_upper: bool) -> Tensor:
    """`IncompleteGamma`, for tensors that broadcast and promote."""
    if not (dtype := ops.result_type(a, x)).is_floating_point:
        raise RuntimeError(f"the incomplete gamma function takes real floats, but got {dtype}")
    result: Tensor = IncompleteGamma.apply(*ops.broadcast_tensors(a.to(dtype), x.to(dtype)), is_upper)
    return result
