"""Tracing a NaN or an infinity back to the op that made it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad._nests import leaves_of
from minigrad.autograd import faults
from minigrad.autograd.faults import Array, is_finite, values_of
from minigrad.study.entries import Edge, Entry, Value
from minigrad.study.passes import Pass

_Suspect = tuple[Entry, str]  # an op that the user called, and "forward" or "backward"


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


def is_elementwise(entry: Entry) -> bool:
    """Whether each element of its result depends on the same element of each input."""
    return faults.is_pointwise(entry.calls[-1].name)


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
    return faults.input_name(index, value.identity.name)


def _fault(entry: Entry, phase: str, backward: Pass) -> Fault | None:
    """What this op did wrong, if it did."""
    call = entry.calls[0]
    if not call.inputs:
        return None  # full(..., -inf) and the like
    read = {_name(value, i): value.array for i, value in enumerate(call.inputs)}
    constants = [x for x in leaves_of((call.args, call.kwargs), float) if not np.isfinite(x)]
    read |= faults.numbered("the constant", constants)
    results = faults.numbered("its result", (y.array for y in call.outputs))
    made = {name: y for name, y in results.items() if not is_finite(y)}
    if phase == "backward":
        read |= made | faults.numbered("incoming gradient", backward.incoming(entry).values())
        sent = backward.outgoing(entry)
        made = {f"the gradient of {_name(x, i)}": sent[x.edge] for i, x in enumerate(call.inputs) if x.edge in sent}
    if damage := faults.damage_done(entry.where, phase, read, made, is_elementwise(entry)):
        return _report(entry, phase, damage, _advice(entry, damage.bad, backward))
    return None


def _report(entry: Entry, phase: str, damage: faults.Damage, advice: str = "") -> Fault:
    return Fault(entry, phase, damage.position, damage.values, damage.text + entry.quote + advice)


def _bad_sum(edges: list[Edge], backward: Pass) -> Fault | None:
    """No rule is to blame, but a tensor's finite gradients overflowed when they were added, or a hook spoilt them."""
    for edge in edges:
        arrivals, whole = backward.arrivals.get(edge), backward.gradient(edge)
        if not arrivals or whole is None or is_finite(whole) or not all(is_finite(values_of(g)) for _, g in arrivals):
            continue
        bad = np.asarray(~np.isfinite(whole))
        if backward.is_altered(edge):
            entry = backward.steps[edge.sequence].entry.outermost
            text = f"A hook on the result of {entry.where} put {faults.count(whole, bad)} in its gradient."
        else:
            entry = arrivals[-1][0].entry.outermost
            text = (
                f"Adding the gradient that {entry.where} sent to those of other uses gave {faults.count(whole, bad)}."
            )
        return _report(entry, "backward", faults.Damage(text, bad, {"gradient": whole[bad][0].item()}))
    return None


def _bad_input(suspects: Iterable[_Suspect]) -> Fault | None:
    """No op is to blame, so the data or a weight was bad from the start. A NaN is likelier than a mask's infinity."""
    entries = sorted({entry for entry, _ in suspects}, key=lambda entry: entry.time)
    for test in (np.isnan, np.isinf):
        for entry in entries:
            call = entry.calls[0]
            named = {_name(x, i): x.array for i, x in enumerate(call.inputs)}
            if damage := faults.damage_given(entry.where, named, (y.array for y in call.outputs), test):
                return _report(entry, "input", damage)
    return None


def _advice(entry: Entry, bad: Array, backward: Pass) -> str:
    """Looks among the later ops for a `where` that gave the bad elements a gradient of zero."""
    waiting, seen = [entry], {entry}
    for earlier in waiting:
        for edge in backward.incoming(earlier):
            for step, gradient in backward.arrivals.get(edge, ()):
                later = step.entry.outermost
                if later.op in faults.MASKING_OPS and (
                    advice := faults.masking_advice(entry.op, bad, later.where, values_of(gradient))
                ):
                    return advice
                if later not in seen:
                    seen.add(later)
                    waiting.append(later)
    return ""
