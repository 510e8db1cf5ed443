"""Old and low-level spellings of ops, for `tables`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from minigrad import autograd, distributions, ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.nn import functional as F
from minigrad.ops.arguments import check_floating
from minigrad.testing import assert_close


class ByteStorage(ops.TypedStorage):
    """Old image readers write `ByteTensor(ByteStorage.from_buffer(image.tobytes()))`."""

    @classmethod
    def from_buffer(cls, buffer: Any) -> ops.TypedStorage:
        """A copy of the bytes."""
        return ops.frombuffer(bytearray(buffer), dtype=ops.uint8).storage()


def scalar_tensor(s: float, *, dtype: Any = None, **options: Any) -> Tensor:
    """A 0-d tensor, of the default dtype even for an integer."""
    return ops.full((), s, dtype=dtype or ops.get_default_dtype(), **options)


def inclusive_range(start: float, end: float, step: float = 1, *, dtype: Any = None, **options: Any) -> Tensor:
    """`torch.range`: `arange` with its end, in the default dtype."""
    stop = start + (math.floor((end - start) / step) + 0.5) * step
    return ops.arange(start, stop, step, dtype=dtype or ops.get_default_dtype(), **options)


def rsub(input: Tensor, other: Tensor | float, alpha: float = 1) -> Tensor:
    """`other - alpha * input`."""
    return other - (input if alpha == 1 else alpha * input)


def typename(obj: Any, /) -> str:
    """A tensor's `type()`, and the full name of anything else."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def chain_matmul(*matrices: Tensor) -> Tensor:
    """Their product."""
    return functools.reduce(ops.mm, matrices)


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    return F.pad(input, pad, value=value)


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return F.dropout(input, p, train)


def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`, in place."""
    return F.dropout(input, p, train, True)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.alpha_dropout`."""
    return F.alpha_dropout(input, p, train)


def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """Drops whole channels, at any rank."""
    return input * F.dropout(input.new_ones(*input.shape[:2], *[1] * (input.ndim - 2)), p, train)


def fill(input: Tensor, value: Tensor | float) -> Tensor:
    """`fill_` on a copy."""
    return input.clone().fill_(value)


def binomial(count: Tensor, prob: Tensor) -> Tensor:
    """The number of successes in `count` trials."""
    return distributions.Binomial(count, prob, validate_args=False).sample()


def convolution(
    input: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, transposed: bool,
    output_padding: Any, groups: int,
) -> Tensor:  # fmt: skip
    """Any of the six convolutions."""
    name = f"conv{'_transpose' * transposed}{weight.ndim - 2}d"
    options = {"output_padding": output_padding} if transposed else {}
    output: Tensor = getattr(F, name)(input, weight, bias, stride, padding, dilation=dilation, groups=groups, **options)
    return output


class _MantissaAndExponent(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


def frexp(input: Tensor) -> _MantissaAndExponent:
    """Undoes `ldexp`, with mantissas from 0.5 up to 1 in magnitude."""
    check_floating("frexp", input)
    size = input.detach().double().abs()
    size = size.where(size.isfinite() & (size > 0), 0.5)
    exponent = size.log2().floor().int() + 1
    mantissa = size.ldexp(-exponent)  # The logarithm may have been rounded across an integer.
    exponent += (mantissa >= 1).int() - (mantissa < 0.5).int()
    return _MantissaAndExponent(input.ldexp(-exponent), exponent)


def _check(cond: object, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise RuntimeError(message() if message else "Expected cond to be True, but got False")


def embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, *options: bool) -> Tensor:
    """`nn.functional.embedding`, with the weight first."""
    return F.embedding(indices, weight, None if padding_idx == -1 else padding_idx, None, 2.0, *options)


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weights first."""
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weights first."""
    return F.instance_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes numbered."""
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return F.grid_sample(input, grid, mode, ("zeros", "border", "reflection")[padding_mode], align_corners)


def _shape_as_tensor(input: Tensor) -> Tensor:
    return ops.tensor(input.shape, dtype=ops.int64, device="cpu")


def _softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return (input.float() if half_to_float else input).softmax(dim)


def _log_softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return (input.float() if half_to_float else input).log_softmax(dim)


def _standard_gamma(input: Tensor) -> Tensor:
    return distributions.Gamma(input, 1.0).rsample()


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    mean = precision.new_zeros(precision.size(-1))
    return distributions.MultivariateNormal(mean, precision_matrix=precision, validate_args=False).scale_tril


def _sample_dirichlet(input: Tensor) -> Tensor:
    return distributions.Dirichlet(input).sample()


def frobenius_norm(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """The 2-norm over these dimensions."""
    return input.norm(2, dim, keepdim)


def nuclear_norm(input: Tensor, dim: Any = (-2, -1), keepdim: bool = False) -> Tensor:
    """The sum of the singular values."""
    return input.norm("nuc", dim, keepdim)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The order that undoes this one."""
    return None if permutation is None else permutation.argsort()


def assert_allclose(
    actual: Any, expected: Any, rtol: Any = None, atol: Any = None, equal_nan: bool = True, msg: str = ""
) -> None:
    """`assert_close`, with looser defaults and across dtypes."""
    actual = ops.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else ops.as_tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        usual = {"float16": (1e-3, 1e-3), "float32": (1e-4, 1e-5), "float64": (1e-5, 1e-8)}
        rtol, atol = max(usual.get(x.dtype.name, (0, 0)) for x in (actual, expected))
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None)


def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, or for -1 of the whole."""
    if dim == -1:
        return v.norm(pow)
    return v.norm(pow, [d for d in range(v.ndim) if d != dim % v.ndim], True) if v.ndim > 1 else v.abs()


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))


def _convolution_gradients(rank: int) -> list[Callable[..., Tensor]]:
    """`nn.grad`'s pair of functions, by differentiating the convolution, which is linear in each operand."""

    def gradient(operands: list[Any], wanted: int, grad_output: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        is_recorded = ops.is_grad_enabled() and (grad_output.requires_grad or operands[1 - wanted].requires_grad)
        with enable_grad():
            operands[wanted] = grad_output.new_zeros(operands[wanted]).requires_grad_()
            output = getattr(F, f"conv{rank}d")(*operands, None, *args, **kwargs)
            result: Tensor = autograd.grad(output, operands[wanted], grad_output, create_graph=is_recorded)[0]
        return result

    return [
        lambda input_size, weight, grad_output, *a, **k: gradient([input_size, weight], 0, grad_output, *a, **k),
        lambda input, weight_size, grad_output, *a, **k: gradient([input, weight_size], 1, grad_output, *a, **k),
    ]


conv1d_input, conv1d_weight = _convolution_gradients(1)
conv2d_input, conv2d_weight = _convolution_gradients(2)
conv3d_input, conv3d_weight = _convolution_gradients(3)
