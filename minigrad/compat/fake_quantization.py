"""Rounding to a grid of integers while staying in floats, with which quantised nets are trained."""

from __future__ import annotations

from minigrad import ops
from minigrad._tensor import Tensor


def fake_quantize_per_tensor_affine(
    input: Tensor, scale: float | Tensor, zero_point: int | Tensor, quant_min: int, quant_max: int
) -> Tensor:
    """Rounds to (level - zero_point) * scale. The gradient passes straight through wherever the level is in range."""
    if quant_min > quant_max:
        raise RuntimeError(f"fake_quantize: quant_min, {quant_min}, is above quant_max, {quant_max}")
    step, zero = (ops.as_tensor(x, ops.float32, input.device).detach() for x in (scale, zero_point))
    levels = (input.detach() * step.reciprocal()).round() + zero
    kept = levels.clamp(quant_min, quant_max)
    return ((kept - zero) * step).to(input.dtype) + ops.where(kept == levels, input - input.detach(), 0)


def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """The same, with a scale and a zero point for each slice along `axis`."""
    shape = [1] * input.ndim
    shape[axis] = input.size(axis)
    return fake_quantize_per_tensor_affine(input, scale.reshape(shape), zero_point.reshape(shape), quant_min, quant_max)
