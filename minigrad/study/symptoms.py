"""What one step's layers show: dead or saturated units, and gradients that vanish or explode on their way back.

The monitor looks for these over a run, and `why_no_grad` on a tape.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of

DEAD_SHARE = 0.8  # Half of a healthy layer's ReLUs can be off for a whole batch.
SATURATED_SHARE = 0.5
VANISHING = 1e-4  # an early gradient's norm, over the largest later one
EXPLODING = 300.0  # the same, over the last one
SWELLING = 100.0  # a result's spread, over the first layer's or over 1
FEWEST_EXAMPLES = 16  # on which a unit must be off to count as dead

RECTIFIERS = frozenset(["relu", "relu6", "gelu", "silu", "mish", "hardswish"])  # flat, or nearly, below zero
# The middle of each range, and the distance from it beyond which the slope is under 6% of its largest.
SQUASHERS = {"tanh": (0.0, 0.97), "sigmoid": (0.5, 0.485), "hardsigmoid": (0.5, 0.499), "softsign": (0.0, 0.76)}

ADVICE = {
    "dead": "Lower the learning rate, start the biases at zero, normalise the layer's input, or use leaky_relu.",
    "saturated": "Scale the weights before it down (nn.init.xavier_uniform_), or normalise its input.",
    "vanishing": "Initialise for the activation (nn.init.kaiming_normal_), use ReLU, or add norms or residual paths.",
    "exploding": "Scale the initial weights down, add norms, or clip with nn.utils.clip_grad_norm_.",
}


@dataclass(slots=True)
class Reading:
    """One layer's result in one step. NaN stands for what was not measured."""

    mean: float = math.nan
    spread: float = math.nan  # the standard deviation
    gradient: float = math.nan  # the norm of the result's gradient
    gradient_spread: float = math.nan  # its root mean square
    dead: float = math.nan  # the share of units
    saturated: float = math.nan  # the share of values
    units: int = 0
    through_time: float = math.nan  # for a recurrent layer: the gradient's norm at its first step over its last
    update: float = math.nan  # the norm of the change in its weights over theirs


class Symptom(NamedTuple):
    """`layer` is a position in the readings."""

    kind: str
    layer: int
    evidence: str


def real(tensor: Tensor) -> Tensor:
    """In a type that statistics can be taken in."""
    tensor = tensor.detach().to_dense() if tensor.is_sparse else tensor.detach()
    return tensor.abs() if tensor.is_complex() else tensor if tensor.element_size() > 2 else tensor.float()


def norm(tensor: Tensor) -> float:
    """The Euclidean norm, even where float32 cannot hold its square."""
    value = float((tensor := real(tensor)).norm())
    return value if 1e-15 < value < math.inf else float(tensor.double().norm())


def active_units(result: Tensor, channels_first: bool) -> Array:
    """For each of a rectifier's units, whether it is on for any example."""
    unit_dim = 1 if channels_first and result.ndim > 1 else result.ndim - 1
    others = [dim for dim in range(result.ndim) if dim != unit_dim]
    return np.atleast_1d(~(values_of(real(result).amax(others) if others else real(result)) <= 0))


def saturated_share(result: Tensor, activation: str) -> float:
    """The share of a squashing function's results that lie on its flat ends."""
    middle, reach = SQUASHERS[activation]
    return float(((real(result) - middle).abs() > reach).sum()) / result.numel()


def peaked_share(weights: Tensor, dim: int) -> float:
    """The share of a softmax's rows that put nearly all of their weight in one place, which makes it flat."""
    return float((real(weights).amax(dim) > 0.99).float().mean())


def swelling(readings: Sequence[Reading], names: Sequence[str]) -> list[Symptom]:
    """Whether the results grow by orders of magnitude on their way forward. Norms can hide that from the gradients."""
    sizes = {i: reading.spread for i, reading in enumerate(readings) if math.isfinite(reading.spread)}
    first, largest = next(iter(sizes), 0), max(sizes, key=sizes.__getitem__, default=0)
    if not sizes or sizes[largest] <= SWELLING * max(sizes[first], 1.0):
        return []
    growth = f"from {sizes[first]:.2g} at {names[first]} to {sizes[largest]:.2g} at {names[largest]}"
    return [Symptom("exploding", largest, f"on their way forward, the results' spread grows {growth}")]


def dead(readings: Sequence[Reading]) -> list[Symptom]:
    """The layers in which nearly every rectifier is off."""
    return [
        Symptom("dead", i, f"{round(r.dead * r.units)} of its {r.units} units are off for every example")
        for i, r in enumerate(readings)
        if r.dead >= DEAD_SHARE
    ]


def saturated(readings: Sequence[Reading], share: float = SATURATED_SHARE) -> list[Symptom]:
    """The layers that are mostly flat."""
    return [
        Symptom("saturated", i, f"{r.saturated:.0%} of its values lie on its flat ends, where little gradient passes")
        for i, r in enumerate(readings)
        if r.saturated >= share
    ]


def vanishing(readings: Sequence[Reading], names: Sequence[str]) -> list[Symptom]:
    """Whether the first layer gets next to nothing of a later one's gradient. A faint side branch does not count."""
    sizes = _gradients(readings)
    if len(sizes) < 2:
        return []
    first, largest = next(iter(sizes)), max(sizes, key=sizes.__getitem__)
    if not sizes[first] < VANISHING * sizes[largest]:
        return []
    return [Symptom("vanishing", first, _course("falls", sizes, largest, first, names))]


def exploding(readings: Sequence[Reading], names: Sequence[str]) -> list[Symptom]:
    """Whether the gradient grows by orders of magnitude on its way back from the last layer."""
    sizes = {i: size for i, size in _gradients(readings).items() if size > 0}
    if not sizes:
        return []
    last, largest = next(reversed(sizes)), max(sizes, key=sizes.__getitem__)
    if not sizes[largest] > EXPLODING * sizes[last]:
        return []
    return [Symptom("exploding", largest, _course("grows", sizes, last, largest, names))]


def _gradients(readings: Sequence[Reading]) -> dict[int, float]:
    return {i: reading.gradient for i, reading in enumerate(readings) if math.isfinite(reading.gradient)}


def _course(verb: str, sizes: dict[int, float], start: int, end: int, names: Sequence[str]) -> str:
    return (
        f"on its way back, the gradient's norm {verb} from {sizes[start]:.2g} at {names[start]} to {sizes[end]:.2g} at "
        f"{names[end]}"
    )
