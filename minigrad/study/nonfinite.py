"""Tracing a NaN or an infinity back to the op that made it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad import _C
from minigrad._nests import leaves_of
from minigrad.study.difference import values_of
from minigrad.study.entries import Edge, Entry, Value
from minigrad.study.passes import Pass, Step
from minigrad.study.text import Array, number, position

_Suspect = tuple[Entry, str]  # an op that the user called, and "forward" or "backward"

_ELEMENTWISE = frozenset(op.name for op in _C.Op.all() if op.is_pointwise)


@dataclass(eq=False, repr=False)
class Fault:
    """The entry at which NaN or infinity began. It has the entry's attributes, and prints as an explanation."""

    entry: Entry
    phase: str  # "forward" or "backward"; "input" if a tensor was already bad when the entry read it
    position: tuple[int, ...]  # of the first bad element
    values: dict[str, float]  # what went in there, if the op is elementwise, and what came out
    explanation: str

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "entry"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.entry

    def __hash__(self) -> int:
        return hash(self.entry)

    def __repr__(self) -> str:
        return self.explanation


def first_nonfinite(last: Entry, loss: Array, backward: Pass) -> Fault | None:
    """Prefers a fault that reached the loss, which `last` returned, or a leaf's gradient."""
    symptoms = [] if is_finite(loss) else [(last, "forward")]
    for edge, arrivals in backward.arrivals.items():
        if edge.is_leaf:
            symptoms += [(step.entry.outermost, "backward") for step, g in arrivals if not is_finite(values_of(g))]
    if symptoms:
        return trace(symptoms, backward)
    if overflow := _bad_sum([edge for edge in backward.arrivals if edge.is_leaf], backward):
        return overflow
    entries = {step.entry.outermost for step in backward.steps.values()}
    fault = _first_fault([(entry, phase) for entry in entries for phase in ("forward", "backward")], backward)
    if fault:
        fault.explanation += "\nThis time it was masked before it reached the loss or a leaf's gradient."
    return fault


def raise_on_anomaly(step: Step, backward: Pass) -> None:
    """Adds the step to the pass, and raises if the loss is not finite, or on NaN, or if infinity reaches a leaf.

    An infinite gradient may yet be masked, and what happens between the parts of a composed op is its own affair.
    """
    entry, is_first = step.entry.outermost, not backward.steps
    backward.add(step)
    symptoms = []
    if is_first and any(value.array.size == 1 and not is_finite(value.array) for value in entry.calls[0].outputs):
        symptoms.append((entry, "forward"))
    inside = {part.sequence for part in entry.primitives()}
    for edge, gradient in step.sent():
        array = values_of(gradient)
        if edge.sequence not in inside and (not is_finite(array) if edge.is_leaf else np.isnan(array).any()):
            symptoms.append((entry, "backward"))
    if symptoms:
        hint = "" if entry.source else " Run the forward pass under detect_anomaly too, to see its line and its values."
        fault = trace(symptoms, backward) or f"The backward pass of {entry.where} returned nan or inf values.{hint}"
        raise RuntimeError(f"detect_anomaly: {fault}")


def trace(symptoms: list[_Suspect], backward: Pass) -> Fault | None:
    """Follows the values that are not finite back from the symptoms, and returns the earliest op that made one."""
    suspects, waiting = set(symptoms), list(symptoms)
    while waiting:
        causes = set(_causes(*waiting.pop(), backward)) - suspects
        suspects |= causes
        waiting += causes
    entries = sorted((entry for entry, phase in suspects if phase == "backward"), key=lambda entry: -entry.time)
    edges = [edge for entry in entries for edge in backward.incoming(entry)]
    return _first_fault(suspects, backward) or _bad_sum(edges, backward) or _bad_input(suspects)


def is_finite(array: Array) -> bool:
    """Whether every element is."""
    return bool(np.isfinite(array).all())


def is_elementwise(entry: Entry) -> bool:
    """Whether each element of its result depends on the same element of each input."""
    return entry.calls[-1].name.strip("_").removeprefix("true") in _ELEMENTWISE


def _causes(entry: Entry, phase: str, backward: Pass) -> Iterator[_Suspect]:
    if phase == "forward":
        yield from ((x.producer, "forward") for x in entry.calls[0].inputs if x.producer and not is_finite(x.array))
        return
    yield entry, "forward"
    for edge in backward.incoming(entry):
        for step, gradient in backward.arrivals.get(edge, ()):
            if not is_finite(values_of(gradient)):
                yield step.entry.outermost, "backward"


def _first_fault(suspects: Iterable[_Suspect], backward: Pass) -> Fault | None:
    def time(suspect: _Suspect) -> tuple[int, int]:
        return (0, suspect[0].time) if suspect[1] == "forward" else (1, -suspect[0].time)

    return next(filter(None, (_fault(*suspect, backward) for suspect in sorted(suspects, key=time))), None)


def _name(value: Value, index: int) -> str:
    return f"input {index}" + (f" ({value.identity.name})" if value.identity.name else "")


def _fault(entry: Entry, phase: str, backward: Pass) -> Fault | None:
    """What this op did wrong, if it did."""
    call = entry.calls[0]
    if not call.inputs:
        return None  # full(..., -inf) and the like
    read = {_name(value, i): value.array for i, value in enumerate(call.inputs)}
    constants = [x for x in leaves_of((call.args, call.kwargs), float) if not np.isfinite(x)]
    read |= {"the constant" + f" {i}" * (i > 0): np.array(x) for i, x in enumerate(constants)}
    made = {"its result" + f" {i}" * (i > 0): y.array for i, y in enumerate(call.outputs) if not is_finite(y.array)}
    if phase == "backward":
        read |= made
        for i, gradient in enumerate(backward.incoming(entry).values()):
            read["incoming gradient" + f" {i}" * (i > 0)] = gradient
        sent = backward.outgoing(entry)
        made = {f"the gradient of {_name(x, i)}": sent[x.edge] for i, x in enumerate(call.inputs) if x.edge in sent}

    for name, result in made.items():
        aligned = _aligned(read, result) if is_elementwise(entry) else None
        bad = _newly_bad(result, list((aligned or read).values()), aligned is not None)
        if not bad.any():
            continue
        index = _first(bad)
        values = {key: float(array[index]) for key, array in (aligned or {}).items()}
        if aligned:
            inputs = "There, " + ", ".join(f"{key} = {number(value)}" for key, value in values.items())
        else:
            inputs = "It read " + ", ".join(f"{key} {_extent(array)}" for key, array in read.items())
        text = f"The {phase} pass of {entry.where} put {_count(result, bad)} in {name}. {inputs}.{entry.quote}"
        return Fault(entry, phase, index, values | {name: float(result[index])}, text + _advice(entry, bad, backward))
    return None


def _aligned(read: dict[str, Array], result: Array) -> dict[str, Array] | None:
    try:
        return {key: np.broadcast_to(array, result.shape) for key, array in read.items()}
    except ValueError:  # The result is a gradient, summed over what was broadcast.
        return None


def _newly_bad(result: Array, read: list[Array], is_elementwise: bool) -> Array:
    """A NaN is new unless one came in. An infinity is new unless one, or a NaN, came in: it may be a mask's."""
    had_nan: Any = False
    had_either: Any = False
    for array in read:
        nan, either = np.isnan(array), ~np.isfinite(array)
        had_nan = had_nan | (nan if is_elementwise else nan.any())
        had_either = had_either | (either if is_elementwise else either.any())
    return np.asarray((np.isnan(result) & ~had_nan) | (np.isinf(result) & ~had_either))


def _first(bad: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.argwhere(bad)[0])


def _count(array: Array, bad: Array) -> str:
    first, others = bad.argmax(), int(bad.sum()) - 1
    value = "NaN" if np.isnan(array.flat[first]) else number(array.flat[first])
    place = f" at {position(first, array.shape)}" if array.ndim else ""
    return value + place + (f" (and {others} more of {array.size} elements)" if others else "")


def _extent(array: Array) -> str:
    if array.size <= 1:
        return f"= {number(array.flat[0])}" if array.size else "empty"
    return f"from {number(array.min())} to {number(array.max())}"


def _bad_sum(edges: list[Edge], backward: Pass) -> Fault | None:
    """No rule is to blame, but a tensor's finite gradients overflowed when they were added, or a hook spoilt them."""
    for edge in edges:
        arrivals, whole = backward.arrivals.get(edge), backward.gradient(edge)
        if not arrivals or whole is None or is_finite(whole) or not all(is_finite(values_of(g)) for _, g in arrivals):
            continue
        bad = np.asarray(~np.isfinite(whole))
        if backward.is_altered(edge):
            entry = backward.steps[edge.sequence].entry.outermost
            text = f"A hook on the result of {entry.where} put {_count(whole, bad)} in its gradient."
        else:
            entry = arrivals[-1][0].entry.outermost
            text = f"Adding the gradient that {entry.where} sent to those of other uses gave {_count(whole, bad)}."
        return Fault(entry, "backward", _first(bad), {"gradient": float(whole[_first(bad)])}, text + entry.quote)
    return None


def _bad_input(suspects: Iterable[_Suspect]) -> Fault | None:
    """No op is to blame, so the data or a weight was bad from the start. A NaN is likelier than a mask's infinity."""
    entries = sorted({entry for entry, _ in suspects}, key=lambda entry: entry.time)
    for test in (np.isnan, np.isinf):
        for entry in entries:
            call = entry.calls[0]
            named = [(_name(x, i), x.array) for i, x in enumerate(call.inputs)]
            for name, array in named + [("its result", y.array) for y in call.outputs]:
                if (bad := np.asarray(test(array))).any():
                    index = _first(bad)
                    text = f"{entry.where} was given {_count(array, bad)} in {name}; no recorded op computed that."
                    if name == "its result":
                        text = f"{entry.where} was told to put {_count(array, bad)} in {name}, and nothing masked it."
                    return Fault(entry, "input", index, {name: float(array[index])}, text + entry.quote)
    return None


def _advice(entry: Entry, bad: Array, backward: Pass) -> str:
    """Looks among the later ops for a `where` that gave the bad elements a gradient of zero."""
    waiting, seen = [entry], {entry}
    for earlier in waiting:
        for edge in backward.incoming(earlier):
            for step, gradient in backward.arrivals.get(edge, ()):
                later, array = step.entry.outermost, values_of(gradient)
                is_discarded = not array[bad].any() if array.shape == bad.shape else not array.all()
                if is_discarded and later.op.rstrip("_") in ("where", "masked_fill"):
                    return (
                        f"\nThose elements are in the unselected branch of {later.where}. That drops their values, but "
                        f"backward still runs through {entry.op}, and a gradient of 0 times an infinite or undefined "
                        f"derivative is NaN. To avoid it, make the input safe before {entry.op} sees it:\n"
                        "    safe = where(condition, x, 1.0)\n"
                        "    y = where(condition, f(safe), other)"
                    )
                if later not in seen:
                    seen.add(later)
                    waiting.append(later)
    return ""
