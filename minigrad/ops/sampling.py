"""Ops that make random tensors. They match PyTorch's in distribution, but not draw for draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad import _C, _types
from minigrad._deferred import require
from minigrad._settings import resolve_device
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike
from minigrad.ops.arguments import check_floating, is_tensor, may_be_differentiated, method, op
from minigrad.ops.creation import leaf
from minigrad.random import Generator

__all__ = ["bernoulli", "normal", "randint", "randint_like", "randperm"]

_INT64, _FLOAT64 = _types.DTYPES["int64"], _types.DTYPES["float64"]


def _bounds(name: str, bounds: tuple[Any, ...], low: int, high: int | None) -> tuple[int, int]:
    """The range of `f(high)`, `f(low, high)` and their forms with keywords."""
    given = bounds if high is None else (*bounds, high)
    if len(given) not in (1, 2) or (low and len(given) == 2):
        raise TypeError(f"{name}: expected high, or low and high, but got {given}" + f" and {low=}" * bool(low))
    return (low, given[0]) if len(given) == 1 else (given[0], given[1])


@op
def randint(
    *args: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randint(low=0, high, size)`: uniform integers from [low, high)."""
    if size is None:
        if not args or not isinstance(args[-1], tuple | list):
            raise TypeError(f"randint: the last argument must be a size such as (3,), but got {args}")
        args, size = args[:-1], args[-1]
    result = _C.empty(size, dtype=dtype or _INT64, device=resolve_device(device))
    return leaf(result.random_(*_bounds("randint", args, low, high), generator=generator), requires_grad)


@op
def randint_like(
    input: Tensor,
    *bounds: int,
    low: int = 0,
    high: int | None = None,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`randint_like(input, low=0, high)`: `randint`, with the shape, dtype and device of `input`."""
    result = _C.empty_like(input, **options).random_(*_bounds("randint_like", bounds, low, high), generator=generator)
    return leaf(result, requires_grad)


@op
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: _types.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers from 0 to n - 1, in random order."""
    return leaf(_C.randperm(n, dtype or _INT64, resolve_device(device), generator), requires_grad)


@op
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal samples. `mean` and `std` are tensors that broadcast, or else numbers with a `size`."""
    tensors = [value for value in (mean, std) if is_tensor(value)]
    if size is not None or not tensors:
        if size is None:
            raise TypeError("normal: expected a size, as neither mean nor std is a tensor")
        return leaf(_C.empty(size, **options).normal_(float(mean), float(std), generator=generator), requires_grad)
    deviations = std if is_tensor(std) else _C.from_nested(std, None)
    require(deviations >= 0, deviations, lambda _: RuntimeError("normal: std must be at least 0 everywhere"))
    values = _C.randn_like(tensors[0] + tensors[-1], generator=generator, **options) * std + mean
    # As in PyTorch, a sample is on the tape, but gives the distribution's parameters a gradient of zero.
    values = values.copy_(values.detach()) if may_be_differentiated(values) else values
    return leaf(values, requires_grad and values.is_leaf)


@method
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """1 with each element of `input` as its probability, or with probability `p`, and otherwise 0."""
    if p is None:
        check_floating("bernoulli", input)
    draws = _C.empty_like(input).bernoulli_(input.detach() if p is None else p, generator=generator)
    return draws + 0 * input.sign() if input.requires_grad else draws  # on the tape, with a gradient of 0


def _exponentials(like: Tensor, generator: Generator | None) -> Tensor:
    """Samples of rate 1. They are float64, since float32 would often give 0."""
    return _C.rand_like(like, generator=generator, dtype=_FLOAT64).neg_().log1p_().neg_()


@method
def exponential_(input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with samples from the exponential distribution whose rate is `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_: lambd must be above 0, but got {lambd}")
    check_floating("exponential_", input)
    return input.copy_(_exponentials(input, generator).div_(lambd))


@method
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with the number of trials up to the first success, if each has probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must be between 0 and 1, but got {p}")
    return input.copy_(_exponentials(input, generator).div_(-math.log1p(-p)).floor_().add_(1))


@method
def cauchy_(input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with samples from Cauchy's distribution, half of which are within `sigma` of the median."""
    if not sigma > 0:
        raise RuntimeError(f"cauchy_: sigma must be above 0, but got {sigma}")
    check_floating("cauchy_", input)
    angles = _C.empty_like(input, dtype=_FLOAT64).uniform_(-math.pi / 2, math.pi / 2, generator=generator)
    return input.copy_(angles.tan_().mul_(sigma).add_(median))


@method
def log_normal_(input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with samples whose logarithms are normal."""
    if not std > 0:
        raise RuntimeError(f"log_normal_: std must be above 0, but got {std}")
    return input.normal_(mean, std, generator=generator).exp_()
