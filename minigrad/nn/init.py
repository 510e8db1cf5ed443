"""Ways to fill a new parameter. Each works in place, records nothing on the tape, and returns its tensor."""

from __future__ import annotations

import math

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad

_LINEAR = ["linear", "sigmoid", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))]
_GAINS: dict[str, float] = {**dict.fromkeys(_LINEAR, 1), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for what a nonlinearity does to the variance.

    `param` is the negative slope of "leaky_relu".
    """
    if nonlinearity == "leaky_relu":
        if isinstance(param, bool) or not isinstance(param, int | float | None):
            raise ValueError(f"calculate_gain: the negative slope must be a number, but got {param!r}")
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fills with one value."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fills with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fills with ones."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Makes a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ expects a matrix, but got shape {tuple(tensor.shape)}")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: ops.Generator | None = None) -> Tensor:
    """Draws uniformly from [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: ops.Generator | None = None) -> Tensor:
    """Draws from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: ops.Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies in [a, b]."""
    if not (a <= b and std > 0):
        raise ValueError(f"trunc_normal_ needs a <= b and std > 0, but got a={a}, b={b}, std={std}")
    # Inverts the distribution function on a uniform draw between the bounds' quantiles.
    scale = std * math.sqrt(2)
    low, high = math.erf((a - mean) / scale), math.erf((b - mean) / scale)
    uniform = tensor.new_empty(tensor.shape, dtype=ops.float64).uniform_(low, high, generator=generator)
    return tensor.copy_((ops.erfinv(uniform) * scale + mean).clamp(a, b))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs each output reads, and how many outputs each input feeds, for weights (out, in, *kernel)."""
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need at least 2 dimensions, but got shape {tuple(tensor.shape)}")
    taps = math.prod(tensor.shape[2:])
    return tensor.shape[1] * taps, tensor.shape[0] * taps


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', but got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(_calculate_correct_fan(tensor, mode), 1))


def _uniform_with_std(tensor: Tensor, std: float, generator: ops.Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: ops.Generator | None = None) -> Tensor:
    """Draws uniformly, with variance 2 gain² / (fan_in + fan_out)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: ops.Generator | None = None) -> Tensor:
    """Draws from a normal distribution with variance 2 gain² / (fan_in + fan_out)."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: ops.Generator | None = None,
) -> Tensor:
    """Draws uniformly, with variance gain² / fan. `a` is the negative slope of the leaky ReLU that follows."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: ops.Generator | None = None,
) -> Tensor:
    """Draws from a normal distribution with variance gain² / fan. `a` is as in `kaiming_uniform_`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: ops.Generator | None = None) -> Tensor:
    """Draws a matrix with orthonormal rows, or columns if those are fewer. Dimensions after the first count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs at least 2 dimensions, but got shape {tuple(tensor.shape)}")
    if tensor.numel() == 0:
        return tensor
    rows, columns = tensor.flatten(1).shape
    matrix = tensor.new_empty(sorted((rows, columns)), dtype=ops.float64).normal_(generator=generator)
    _orthonormalize_rows(matrix)
    return tensor.copy_(gain * (matrix if rows <= columns else matrix.t()).reshape(tensor.shape))


def _orthonormalize_rows(matrix: Tensor) -> None:
    """Gram-Schmidt in place, by halves so that the work is in matrix products."""
    if len(matrix) == 1:
        matrix /= matrix.norm()
        return
    top, bottom = matrix.chunk(2)
    _orthonormalize_rows(top)
    for _ in range(2):  # the second pass removes what rounding left
        bottom -= bottom @ top.t() @ top
    _orthonormalize_rows(bottom)


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution's weight the identity on as many channels as each group can pass on."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(f"dirac_ expects a convolution's weight for {groups} groups, but got {tuple(tensor.shape)}")
    centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    centres.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: ops.Generator | None = None) -> Tensor:
    """Draws a matrix from a normal distribution, then zeroes the share `sparsity` of each column, rounded up."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ expects a matrix, but got shape {tuple(tensor.shape)}")
    ranks = ops.rand(tensor.shape, generator=generator, device=tensor.device).argsort(0)
    return normal_(tensor, 0, std, generator).masked_fill_(ranks < math.ceil(sparsity * len(tensor)), 0)


def _default_(weight: Tensor, bias: Tensor | None) -> None:
    """What linear and convolution layers start from: uniform within ±1/√fan_in."""
    fan_in, _ = _calculate_fan_in_and_fan_out(weight)
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    uniform_(weight, -bound, bound)
    if bias is not None:
        uniform_(bias, -bound, bound)


# Older spellings, which also work in place.
constant, dirac, eye, normal, orthogonal, sparse, uniform = (
    constant_,
    dirac_,
    eye_,
    normal_,
    orthogonal_,
    sparse_,
    uniform_,
)
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
_no_grad_normal_, _no_grad_trunc_normal_, _no_grad_uniform_ = normal_, trunc_normal_, uniform_
_no_grad_fill_, _no_grad_zero_ = constant_, zeros_
