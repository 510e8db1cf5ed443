"""Activation functions. The hot ones are single ops of the engine, and the rest are a few ops each."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable

from minigrad import _C, _types, ops
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]

sigmoid = _C.sigmoid
logsigmoid = _C.logsigmoid
tanh = _C.tanh
softplus = _C.softplus
relu_ = _C.relu_
leaky_relu_ = _C.leaky_relu_
elu_ = _C.elu_
hardtanh_ = _C.hardtanh_


def _composed(function: Callable[[Tensor], Tensor], input: Tensor, inplace: bool) -> Tensor:
    # The ops in `function` may save their input for backward, so they must not see the memory that is overwritten.
    return input.copy_(function(input.clone())) if inplace else function(input)


@op
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return _C.relu_(input) if inplace else _C.relu(input)


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input where it is positive, else negative_slope * input."""
    return _C.leaky_relu_(input, negative_slope) if inplace else _C.leaky_relu(input, negative_slope)


@op
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is a tensor: one value, or one for each channel (dimension 1)."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu: expected 1 or {channels} slopes, but got shape {tuple(weight.shape)}")
    slopes = weight.reshape([-1] + [1] * (input.ndim - 2) if input.ndim else [])
    return _C.where(input > 0, input, slopes * input)


@op
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """input where it is above the threshold, else `value`."""
    below = input <= threshold
    return input.masked_fill_(below, value) if inplace else input.masked_fill(below, value)


@op
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamps to [min_val, max_val], with no gradient at the bounds."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val ({min_val}) cannot be greater than max_val ({max_val})")
    return _C.hardtanh_(input, min_val, max_val) if inplace else _C.hardtanh(input, min_val, max_val)


@op
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamps to [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


@op
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, else alpha * (exp(input) - 1)."""
    return _C.elu_(input, alpha) if inplace else _C.elu(input, alpha)


@op
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, else alpha * (exp(input / alpha) - 1)."""
    if not alpha > 0:
        raise RuntimeError(f"celu: alpha must be positive, but got {alpha}")
    return _composed(lambda x: alpha * _C.elu(x / alpha), input, inplace)


@op
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An ELU with the two constants at which a mean of 0 and a variance of 1 are a fixed point."""
    return _composed(lambda x: 1.0507009873554805 * _C.elu(x, 1.6732632423543772), input, inplace)


@op
def gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    """input times the standard normal distribution function at input, which `approximate="tanh"` estimates."""
    if approximate == "none":
        return _C.gelu(input)
    if approximate != "tanh":
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', but got {approximate!r}")
    return _C.tanh_gelu(input)


@op
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return _C.silu_(input) if inplace else _C.silu(input)


@op
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return _composed(lambda x: x * _C.tanh(_C.softplus(x)), input, inplace)


@op
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """input / 6 + 1 / 2, clamped to [0, 1]."""
    return _C.hardsigmoid_(input) if inplace else _C.hardsigmoid(input)


@op
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * hardsigmoid(input)."""
    return _C.hardswish_(input) if inplace else _C.hardswish(input)


@op
def softsign(input: Tensor) -> Tensor:
    """input / (1 + |input|)."""
    return input / (1 + input.abs())


@op
def tanhshrink(input: Tensor) -> Tensor:
    """input - tanh(input)."""
    return input - input.tanh()


@op
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |input| is at most `lambd`, else input."""
    return _C.hardshrink(input, lambd)


@op
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """input moved toward 0 by `lambd`, and no further than 0."""
    if not 0 <= lambd <= ops.finfo(input.dtype).max:
        raise RuntimeError(f"softshrink: lambd must be from 0 to the largest {input.dtype}, but got {lambd}")
    return _C.softshrink(input, lambd)


@op
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper) in training, and are otherwise the middle of that."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower ({lower}) cannot be greater than upper ({upper})")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes = _C.where(input > 0, 1, ops.rand_like(input) * (upper - lower) + lower)
    return input.mul_(slopes) if inplace else input * slopes


celu_, rrelu_, selu_, threshold_ = (functools.partial(f, inplace=True) for f in (celu, rrelu, selu, threshold))


@op
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of a dimension, gated by the sigmoid of its second half."""
    if input.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} must have an even size, but got shape {tuple(input.shape)}")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def _implicit_dim(name: str, input: Tensor) -> int:
    """The class dimension, if `input` is a vector, a batch of vectors, an image or a batch of images."""
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{name} was called without dim, and uses dim={dim} for this input", stacklevel=3)
    return dim


@op
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`. The input is first cast to `dtype`, if that is given."""
    return input.softmax(_implicit_dim("softmax", input) if dim is None else dim, dtype=dtype)


@op
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None) -> Tensor:
    """The softmax of -input."""
    return softmax(-input, dim, dtype=dtype)


@op
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _types.dtype | None = None
) -> Tensor:
    """The logarithm of the softmax, without overflow."""
    return input.log_softmax(_implicit_dim("log_softmax", input) if dim is None else dim, dtype=dtype)


@op
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable draw of a class: nearly one-hot at a low temperature `tau`.

    With `hard` the value is exactly one-hot, and the gradient is still that of the soft draw. As in PyTorch,
    `eps` has no effect.
    """
    uniform = ops.rand_like(logits).clamp_min(ops.finfo(logits.dtype).tiny)
    soft = ((logits - (-uniform.log()).log()) / tau).softmax(dim)
    if not hard:
        return soft
    one_hot = ops.zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return one_hot + (soft - soft.detach())
