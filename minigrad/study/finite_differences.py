"""Checking a custom Function's backward against finite differences of its own forward.

The rule claims that moving an input along a direction v changes <g, output> at the rate <gradient, v>. Two more calls
of forward measure that rate, in float64 if forward will take it, whatever the size of the input.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

import minigrad
from minigrad._nests import map_leaves, map_tensors
from minigrad.autograd.faults import Array, number, position, values_of
from minigrad.study.difference import difference, magnitude
from minigrad.study.entries import Call, Edge, Value
from minigrad.study.recorder import recorder

# A short step seldom crosses a kink, and a long one drowns less in rounding. One that agrees is enough.
_STEPS = {"float64": (1e-7, 1e-9, 1e-5, 1e-3), "float32": (1e-2, 2e-3, 4e-4)}
_TOLERANCE = {"float64": 1e-5, "float32": 2e-4}
_MOST_ELEMENTS_TRIED = 64
_FLOAT32_FORWARD_TOLERANCE = 2e-3


class Uncheckable(Exception):
    """Says why an entry cannot be checked."""


@dataclass
class Slope:
    """A rate of change, as the rule claims it and as it was measured."""

    claimed: float
    measured: float
    scale: float  # the size to expect of such a rate
    allowed: float  # the error that the rule's own rounding explains
    step: float = 1.0
    bends: Array | float = 0.0  # for each result, how far its two one-sided slopes are from their mean
    rounding: float = 0.0  # the error that rounding in forward may put in the measurement

    @property
    def error(self) -> float:
        """Infinite if either is not a number."""
        return float(np.nan_to_num(abs(self.claimed - self.measured), nan=np.inf, posinf=np.inf))

    def doubt(self, longer: Slope) -> float:
        """The error that the measurement may have. A curve's bend shrinks with the step, but a kink's does not."""
        kinks = min(np.abs(self.bends).sum(), np.abs(self.bends - longer.bends * self.step / longer.step).sum())
        return float(np.nan_to_num(kinks + abs(self.measured - longer.measured) + self.rounding, nan=np.inf))


def check_function(call: Call, incoming: dict[Edge, Array], claimed: dict[Edge, Array]) -> tuple[float, str]:
    """Returns the largest relative error, and what is wrong if anything is. Raises Uncheckable."""
    kinds = {x.identity.dtype for x in call.inputs + call.outputs if x.array.dtype.kind in "fc"}
    if others := sorted(kind.name for kind in kinds if kind.to_real().name not in _STEPS):
        raise Uncheckable(f"finite differences need float32 or float64, but it has {others[0]}")
    call = as_real_call(call)
    incoming, claimed = ({edge: _pairs(array) for edge, array in each.items()} for each in (incoming, claimed))
    with recorder.rehearsing(), minigrad.no_grad(), np.errstate(all="ignore"):
        try:
            return _check_with(_Probe(call, incoming, "float64"), claimed)
        except Uncheckable:  # Forward may insist on float32, or use it inside.
            if all(gradient.dtype == np.float64 for gradient in claimed.values()):
                raise
            return _check_with(_Probe(call, incoming, "float32"), claimed)


def as_real_call(call: Call) -> Call:
    """The same Function, taking and giving each complex number as a pair. Gradients are then pairs in the same way."""
    if not any(value.array.dtype.kind == "c" for value in call.inputs + call.outputs):
        return call

    def paired(x: Any) -> Any:
        return replace(x, array=_pairs(x.array)) if isinstance(x, Value) else x

    def joined(x: Any, was: Any) -> Any:
        return minigrad.view_as_complex(x) if isinstance(was, Value) and was.array.dtype.kind == "c" else x

    def apply(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(joined, (args, kwargs), (call.args, call.kwargs))
        result = call.function.apply(*args, **kwargs)
        return map_tensors(lambda y: minigrad.stack([y.real, y.imag], -1) if y.is_complex() else y, result)

    args, kwargs, inputs, outputs = map_leaves(paired, (call.args, call.kwargs, call.inputs, call.outputs))
    return replace(
        call, args=args, kwargs=kwargs, inputs=inputs, outputs=outputs, function=SimpleNamespace(apply=apply)
    )


def _pairs(array: Array) -> Array:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _check_with(probe: _Probe, claimed: dict[Edge, Array]) -> tuple[float, str]:
    worst, doubts = 0.0, []
    for edge, gradient in claimed.items():
        index, value = next((i, value) for i, value in enumerate(probe.call.inputs) if value.edge == edge)
        try:
            slopes = probe.slopes(value, gradient)
        except Uncheckable as doubt:
            doubts.append(f"for input {index}, {doubt}")
            continue
        for slope in slopes:
            relative = slope.error / slope.scale if slope.scale > 0 else 0.0 if slope.error == 0 else np.inf
            if not slope.error <= slope.allowed:
                return relative, (
                    f"along one direction of input {index}, backward gives the slope {number(slope.claimed)}, but "
                    f"finite differences of forward give {number(slope.measured)}"
                    + probe.wrong_elements(value, gradient)
                )
            worst = max(worst, relative)
    if doubts:
        raise Uncheckable(doubts[0])
    return worst, ""


class _Probe:
    """Runs the Function's forward again, on copies of its inputs."""

    def __init__(self, call: Call, incoming: dict[Edge, Array], dtype: str) -> None:
        self.call, self.dtype = call, dtype
        self.used = [i for i, value in enumerate(call.outputs) if value.edge in incoming]
        self.g = _joined([incoming[edge] for i in self.used if (edge := call.outputs[i].edge)])
        self.random = np.random.default_rng(0)
        try:
            outputs = self._forward()
        except Exception as error:
            raise Uncheckable(f"its forward raised {error!r} when run again") from error
        self.centre = _joined(outputs)
        if difference(self.centre, _joined([call.outputs[i].array for i in self.used])).relative > 1e-3:
            raise Uncheckable("its forward gives another result when run again")
        if any(output.dtype.itemsize < np.dtype(dtype).itemsize for output in outputs):
            raise Uncheckable(f"its forward does not return {dtype}")

    def _forward(self, edge: Edge | None = None, shift: Array | None = None) -> list[Array]:
        outputs = self.call.apply_again(lambda x: x.in_precision(self.dtype, shift if x.edge == edge else None))
        return [values_of(outputs[i]) for i in self.used]

    def slopes(self, value: Value, gradient: Array) -> list[Slope]:
        """The gradient's own direction shows a wrong scale best, and random ones show everything else."""
        steepest = np.nan_to_num(gradient / (magnitude(gradient) or 1.0), posinf=1, neginf=-1)
        directions = [steepest, *self.random.standard_normal((2, *gradient.shape))]
        _, kinds, counts = np.unique(value.array, return_inverse=True, return_counts=True)
        is_untied = (counts[kinds].reshape(gradient.shape) == 1) & (value.array != 0)
        slopes = []
        for direction in filter(np.any, directions):
            # Zeros and ties often sit exactly on a kink, as they do after a ReLU. If so, they are held still.
            slope = self._settled_slope(value, gradient, direction)
            if slope is None and (direction * is_untied).any():
                slope = self._settled_slope(value, gradient, direction * is_untied)
            slopes.append(slope)
        settled = [slope for slope in slopes if slope]
        if len(settled) < len(slopes) and all(slope.error <= slope.allowed for slope in settled):
            raise Uncheckable("finite differences do not settle: forward has a kink here, or too little precision")
        return settled

    def wrong_elements(self, value: Value, gradient: Array) -> str:
        """Tries each element of a small input. In a large one, it keeps the half that is further off."""
        suspects = np.arange(gradient.size)
        direction = self.random.uniform(0.5, 1.5, gradient.size) * self.random.choice([-1, 1], gradient.size)

        def slope_along(elements: Array, weights: Array | float) -> Slope | None:
            chosen = np.zeros(gradient.size)
            chosen[elements] = weights
            slope = self._settled_slope(value, gradient, chosen.reshape(gradient.shape))
            return slope if slope and not slope.error <= slope.allowed else None

        while suspects.size > _MOST_ELEMENTS_TRIED:
            halves = np.array_split(suspects, 2)
            errors = [slope.error if (slope := slope_along(half, direction[half])) else 0.0 for half in halves]
            suspects = halves[int(np.argmax(errors))]
        wrong = [(i, slope) for i in suspects if (slope := slope_along(np.array([i]), 1.0))]
        worst = ", ".join(
            f"{position(i, gradient.shape)} is {number(float(gradient.flat[i]))}, not {number(slope.measured)}"
            for i, slope in sorted(wrong, key=lambda pair: -pair[1].error)[:3]
        )
        tried = f"its {gradient.size}" if suspects.size == gradient.size else f"{suspects.size} tried"
        return f". The gradient is wrong in {len(wrong)} of {tried} elements: {worst}" if wrong else ""

    def _settled_slope(self, value: Value, gradient: Array, direction: Array) -> Slope | None:
        """A measurement that agrees with the rule, or else one that clearly does not."""
        finite = np.abs(value.array[np.isfinite(value.array) & (value.array != 0)], dtype=np.float64)
        unit = min(float(np.median(finite)), 1e2) if finite.size else 1.0
        tried = []
        for step in _STEPS[self.dtype]:
            tried.append(slope := self._slope(value, gradient, direction.astype(np.float64), step * unit))
            if slope.error <= slope.allowed:
                return slope
        tried.sort(key=lambda slope: slope.step)
        doubt, best = min(((short.doubt(long), short) for short, long in pairwise(tried)), key=lambda pair: pair[0])
        noise = 100 * np.finfo(gradient.dtype).eps * np.linalg.norm(self.g) * np.linalg.norm(direction)
        if abs(tried[-1].measured) <= tried[-1].rounding and abs(best.claimed) <= noise:
            return Slope(0.0, 0.0, 0.0, 0.0)  # Forward ignores this direction, and the rule's answer is only rounding.
        return best if best.error > best.allowed + 3 * doubt else None

    def _slope(self, value: Value, gradient: Array, direction: Array, step: float) -> Slope:
        ahead, behind = (_joined(self._forward(value.edge, sign * step * direction)) for sign in (1, -1))
        matters = (self.g != 0) & np.isfinite(self.centre)
        g, ahead, centre, behind = (array[matters] for array in (self.g, ahead, self.centre, behind))
        terms = g * (ahead - behind) / (2 * step)
        scale = float(np.linalg.norm(np.nan_to_num(gradient * direction, posinf=0, neginf=0)))
        claimed, measured = float(np.sum(gradient * direction)), float(terms.sum())
        scale = max(scale, abs(measured))
        tolerance = _TOLERANCE[gradient.dtype.name] if self.dtype == "float64" else _FLOAT32_FORWARD_TOLERANCE
        cancellation = 100 * np.finfo(gradient.dtype).eps * np.linalg.norm(terms)
        bends = g * (ahead - 2 * centre + behind) / (2 * step)
        rounding = 4 * np.finfo(self.dtype).eps * np.linalg.norm(g * centre) / step
        return Slope(claimed, measured, scale, float(tolerance * scale + cancellation), step, bends, float(rounding))


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)
