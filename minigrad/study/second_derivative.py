"""Checking that a custom Function's backward can itself be differentiated.

A backward that leaves the tape, or reads a value that forward computed off it, gives the right gradient and the wrong
second derivative. Here the recorded gradient's slope is compared with finite differences of the gradient.
"""

from __future__ import annotations

import numpy as np

import minigrad
from minigrad._tensor import Tensor
from minigrad.autograd.faults import number
from minigrad.study.entries import Call, Value
from minigrad.study.finite_differences import as_real_call
from minigrad.study.recorder import recorder

_STEPS = {"float64": (1e-6, 1e-8, 1e-4), "float32": (1e-2, 1e-3)}  # one that agrees is enough, as it may cross a kink
_TOLERANCE = {"float64": 1e-4, "float32": 2e-2}


def check_second_derivative(call: Call) -> str:
    """What is wrong, or nothing. A Function that refuses a second derivative cannot give a wrong one."""
    with recorder.rehearsing(), minigrad.enable_grad():
        for dtype in _STEPS:
            try:
                return _check(as_real_call(call), dtype)
            except (RuntimeError, TypeError):  # Forward may insist on float32.
                continue
    return ""


def _check(call: Call, dtype: str) -> str:
    _, points, slope = _gradient(call, dtype, 0.0)
    found = minigrad.autograd.grad(slope, points, allow_unused=True) if slope.requires_grad else [None] * len(points)
    claimed = sum(float((g * _noise(g, 2, i)).sum()) for i, g in enumerate(found) if g is not None)
    measurements = []
    for step in _STEPS[dtype]:
        (size, _, ahead), (_, _, behind) = (_gradient(call, dtype, sign * step) for sign in (1, -1))
        measurements.append(measured := (ahead.item() - behind.item()) / (2 * step))
        rounding = 10 * np.finfo(dtype).eps * size / step
        if not abs(claimed - measured) > _TOLERANCE[dtype] * max(abs(claimed), abs(measured)) + rounding:
            return ""
    if abs(measurements[0] - measurements[1]) > abs(claimed - measurements[0]) / 10:
        return ""  # The gradient jumps here, so it has no slope to compare with.
    return (
        f"its second derivative is wrong: along one direction, differentiating backward gives {number(claimed)}, but "
        f"finite differences of backward give {number(measurements[0])}. Compute it in tensor ops, from the incoming "
        "gradient and from saved inputs or results"
    )


def _gradient(call: Call, dtype: str, distance: float) -> tuple[float, list[Tensor], Tensor]:
    """Moves the inputs and the incoming gradients along a fixed direction, and runs forward and backward.

    Returns the size of the gradients, the tensors that were moved, and a fixed projection of the gradients.
    """
    points: list[Tensor] = []

    def moved(x: Tensor) -> Tensor:
        points.append((x + distance * _noise(x, 2, len(points))).requires_grad_())
        return points[-1]

    def argument(value: Value) -> Tensor:
        x = value.in_precision(dtype)
        return moved(x).clone() if value.edge else x

    outputs = [y for y in call.apply_again(argument) if y.requires_grad]
    inputs = list(points)
    incoming = [moved(_noise(y, 0, i)) for i, y in enumerate(outputs)]
    found = minigrad.autograd.grad(outputs, inputs, incoming, create_graph=True, materialize_grads=True)
    terms = minigrad.cat([(g * _noise(g, 1, i)).flatten() for i, g in enumerate(found)])
    return terms.detach().abs().sum().item(), points, terms.sum()


def _noise(like: Tensor, *seed: int) -> Tensor:
    return like.new_tensor(np.random.default_rng(seed).standard_normal(tuple(like.shape)))
