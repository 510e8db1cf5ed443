"""Other names of ops, the in-place forms of composed ones, and the shift operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops import indexing, pointwise, products, reductions, shapes
from minigrad.ops.arguments import add_methods, in_place, method

_WITH_IN_PLACE_FORMS: tuple[Any, ...] = (
    _C.addmm, _C.cumsum, indexing.index_reduce, indexing.put, pointwise.deg2rad, pointwise.exp2, pointwise.float_power,
    pointwise.fmod, pointwise.frac, pointwise.heaviside, pointwise.lcm, pointwise.ldexp,
    pointwise.logical_xor, pointwise.logit, pointwise.mvlgamma, pointwise.rad2deg, products.addbmm, products.addmv,
    products.addr, products.baddbmm, reductions.cumprod, reductions.renorm,
)  # fmt: skip
add_methods(**{f"{function.__name__}_": in_place(function) for function in _WITH_IN_PLACE_FORMS})

# Each is also a method, with an in-place form if the op has one.
absolute, negative, fix = _C.abs, _C.neg, _C.trunc
subtract, multiply, divide, true_divide = _C.sub, _C.mul, _C.div, _C.div
arcsin, arccos, arctan, arctan2 = _C.asin, _C.acos, _C.atan, _C.atan2
arcsinh, arccosh, arctanh = _C.asinh, _C.acosh, _C.atanh
greater, greater_equal, less, less_equal, not_equal = _C.gt, _C.ge, _C.lt, _C.le, _C.ne
ger, moveaxis, swapdims = products.outer, shapes.movedim, _C.transpose

_ALSO_METHODS = [
    "absolute", "negative", "subtract", "multiply", "divide", "true_divide", "fix", "arcsin", "arccos", "arctan",
    "arctan2", "arcsinh", "arccosh", "arctanh", "greater", "greater_equal", "less", "less_equal", "not_equal", "ger",
    "moveaxis", "swapdims",
]  # fmt: skip
for _alias in _ALSO_METHODS:
    for _end in ("", "_"):
        if hasattr(Tensor, _name := globals()[_alias].__name__ + _end):
            add_methods(**{_alias + _end: getattr(Tensor, _name)})

concat = concatenate = _C.cat
row_stack = shapes.vstack

# The in-place methods that are also functions.
_ALSO_FUNCTIONS = [
    "abs_", "acos_", "acosh_", "addmv_", "arccos_", "arccosh_", "arcsin_", "arcsinh_", "arctan_", "arctanh_", "asin_",
    "asinh_", "atan_", "atanh_", "ceil_", "clamp_", "clamp_max_", "clamp_min_", "clip_", "cos_", "cosh_", "deg2rad_",
    "detach_", "erf_", "erfc_", "exp2_", "exp_", "expm1_", "fill_", "fix_", "floor_", "frac_", "gcd_", "i0_",
    "index_put_", "lcm_", "ldexp_", "log10_", "log1p_", "log2_", "log_", "logit_", "nan_to_num_", "neg_", "negative_",
    "rad2deg_", "reciprocal_", "relu_", "round_", "rsqrt_", "sigmoid_", "sin_", "sinc_", "sinh_", "sqrt_", "square_",
    "tan_", "tanh_", "trunc_", "xlogy_", "zero_",
]  # fmt: skip
globals().update({name: getattr(_C, name, None) or getattr(Tensor, name) for name in _ALSO_FUNCTIONS})


@method
def __lshift__(self: Tensor, other: Tensor | int) -> Tensor:
    return self.bitwise_left_shift(other)


@method
def __rshift__(self: Tensor, other: Tensor | int) -> Tensor:
    return self.bitwise_right_shift(other)


@method
def __ilshift__(self: Tensor, other: Tensor | int) -> Tensor:
    return self.bitwise_left_shift_(other)


@method
def __irshift__(self: Tensor, other: Tensor | int) -> Tensor:
    return self.bitwise_right_shift_(other)


@method
def __rlshift__(self: Tensor, other: int) -> Tensor:
    return _C.bitwise_left_shift(other, self)


@method
def __rrshift__(self: Tensor, other: int) -> Tensor:
    return _C.bitwise_right_shift(other, self)


if not TYPE_CHECKING:
    __all__ = [*_ALSO_METHODS, *_ALSO_FUNCTIONS, "concat", "concatenate", "row_stack"]
