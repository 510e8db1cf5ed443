"""Explaining why a tensor's gradient is missing or all zero."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import minigrad
from minigrad import _C
from minigrad._nests import leaves_of
from minigrad._tensor import Tensor
from minigrad.autograd.faults import is_finite, number, values_of
from minigrad.autograd.observers import Source
from minigrad.study import symptoms
from minigrad.study.difference import magnitude
from minigrad.study.entries import Edge, Entry, Value
from minigrad.study.passes import Pass

_RELUS = {"relu", "relu6"}
_ACTIVATIONS = symptoms.RECTIFIERS | symptoms.SQUASHERS.keys()
_STAIRCASES = {op.name for op in _C.Op.all() if op.formula.startswith("da = 0")}
_SATURATING = {"sigmoid", "tanh", "softmax", "hardtanh", "hardsigmoid", "hardswish", "clamp", "clip", "clamp_min"}
_DETACHING = {"detach", "data", "tensor", "as_tensor", "new_tensor", "Tensor", "Parameter"}
_EXPORTING = {"item", "tolist", "numpy", "to_numpy", "__float__", "__int__", "__array__"}
_OVERWRITING = {"fill", "zero", "copy", "setitem", "masked_fill", "index_put"}

# When several things stand in the way, the likeliest mistake is reported.
_REASONS = ["requires_grad", "detach", "no_grad", "dead_relu", "no_derivative", "zero"]


class Diagnosis(str):
    """An explanation in words. `reason` is one of "requires_grad", "detach", "no_grad", "no_derivative", "dead_relu",
    "zero", "saturated", "vanishing", "exploding", "unused", "not_leaf", "nonfinite" and, if the gradient is fine,
    "none". `entry` is the op that it names."""

    reason: str
    entry: Entry | None

    @property
    def op(self) -> str:
        """The name of the op."""
        return self.entry.op if self.entry else ""

    @property
    def source(self) -> Source:
        """The op's place in the user's program."""
        return self.entry.source if self.entry else Source()

    def __repr__(self) -> str:
        return str(self)


def _diagnosis(reason: str, entry: Entry | None, text: str) -> Diagnosis:
    diagnosis = Diagnosis(text + (entry.quote if entry else ""))
    diagnosis.reason, diagnosis.entry = reason, entry
    return diagnosis


def why_no_grad(calls: list[Entry], last: Entry, backward: Pass, tensor: Tensor, edge: Edge | None) -> Diagnosis:
    """`calls` are all recorded calls, those off the tape included. `last` returned the loss. `edge` is the tensor's."""

    def is_tensor(value: Value) -> bool:
        return value.identity.reference() is tensor

    uses = [(entry, value) for entry in calls for value in entry.calls[0].inputs if is_tensor(value)]
    maker = next((entry for entry in reversed(calls) if any(map(is_tensor, entry.calls[0].outputs))), None)
    name = (uses and uses[0][1].identity.name) or "the tensor"

    gradient = backward.gradient(edge)
    if gradient is not None and gradient.any():
        if not is_finite(gradient):
            text = f"{name} gets a gradient, but it holds NaN or infinity. tape.first_nonfinite(loss) tells from where."
            return _diagnosis("nonfinite", None, text)
        size = f"its largest element is {number(magnitude(gradient))}"
        if unhealthy := _unhealthy(calls, last, backward, is_tensor, f"{name} gets a gradient, and {size}."):
            return unhealthy
        if tensor.is_leaf:
            unfilled = " Its .grad is None because backward has not run, or it was cleared." * (tensor.grad is None)
            if tensor.grad is not None and not values_of(tensor.grad).any():
                unfilled = " Its .grad is zero because it was cleared, or because a hook on it returned zeros."
            return _diagnosis("none", None, f"Nothing is wrong: {name} gets a gradient, and {size}.{unfilled}")
        origin = f"it is the result of {maker.where}" if maker else "it is the result of an op"
        return _diagnosis(
            "not_leaf",
            maker,
            f"{name} is not a leaf: {origin}. A gradient passes through it ({size}), but backward fills only the .grad "
            "of leaves. Call retain_grad() on it before backward, or read tape.grad(tensor).",
        )

    if edge is None or (uses and not any(value.edge for _, value in uses)):
        for entry in sorted(_ancestors(maker), key=lambda entry: -entry.time):
            call = entry.calls[0]
            if any(x.edge for x in sources(entry)) and call.outputs and not any(y.edge for y in call.outputs):
                return _cut(entry, call.outputs[0], name)
        first = uses[0][0] if uses else maker
        seen = f" when {first.where} {'read' if uses else 'made'} it" if first else ""
        advice = (
            "Call requires_grad_() on it first." if tensor.is_floating_point() else f"{tensor.dtype} cannot have one."
        )
        return _diagnosis("requires_grad", first, f"{name} gets no gradient: requires_grad was off{seen}. {advice}")

    downstream: dict[Entry, list[Value]] = {}  # each call that depends on the tensor, and the inputs by which it does
    live = {edge, *(x.edge for _, x in uses if x.edge)}  # the edges from which the engine leads back to the tensor
    for entry in calls:
        if inputs := [x for x in sources(entry) if is_tensor(x) or x.producer in downstream]:
            downstream[entry] = inputs
        for part in entry.primitives():
            if any(x.edge in live for x in part.calls[-1].inputs):
                live |= {y.edge for y in part.calls[-1].outputs if y.edge}
    upstream = _ancestors(last)
    between = {entry: inputs for entry, inputs in downstream.items() if entry in upstream}
    # If backward gets through to the tensor, a cut on another path is beside the point.
    found = list(_blockages(between, live, backward, name)) or list(_cuts(between, live, last, name))
    if found:
        return min(found, key=lambda diagnosis: _REASONS.index(diagnosis.reason))
    if gradient is not None:
        entry = uses[0][0] if uses else last
        return _diagnosis("zero", entry, f"The gradient of {name} is zero: what {entry.where} and others send cancels.")
    for entry in calls:
        if entry in upstream and any(reference() is tensor for call in entry.calls for reference in call.touched):
            text = f"{entry.where} uses it in its forward, which is off the tape. Pass it to apply as an argument."
            return _diagnosis("no_grad", entry, f"{name} gets no gradient: {text}")
    return _unused(downstream, last, name)


def _unhealthy(
    calls: list[Entry], last: Entry, backward: Pass, is_tensor: Callable[[Value], bool], start: str
) -> Diagnosis | None:
    """The monitor's symptoms, looked for between a tensor and the loss."""
    downstream: dict[Entry, None] = {}
    for entry in calls:
        if any(is_tensor(x) or x.producer in downstream for x in sources(entry)):
            downstream[entry] = None
    upstream = _ancestors(last)
    path = [entry for entry in downstream if entry in upstream and entry.is_recorded and entry is not last]
    readings = [_reading(entry, backward) for entry in path]
    names = [f"{entry.title} ({entry.source.short})" for entry in path]
    # Only the nearest activation decides how much of this tensor learns. Later ones count through the gradient's size.
    nearest = next((i for i, entry in enumerate(path) if entry.op.rstrip("_") in _ACTIVATIONS), -1)
    found = [*symptoms.dead(readings[: nearest + 1]), *symptoms.saturated(readings[: nearest + 1])]
    if len(path) > 2:
        found += [*symptoms.vanishing(readings, names), *symptoms.exploding(readings, names)]
    for kind, index, evidence in found[:1]:
        problem = f"{path[index].where} is {kind}" if kind in ("dead", "saturated") else f"it is {kind}"
        text = f"{start} But {problem}: {evidence}. {symptoms.ADVICE[kind]}"
        return _diagnosis("dead_relu" if kind == "dead" else kind, path[index], text)
    return None


def _reading(entry: Entry, backward: Pass) -> symptoms.Reading:
    reading, op, result = symptoms.Reading(), entry.op.rstrip("_"), entry.calls[0].outputs[0].array
    if incoming := backward.incoming(entry):
        reading.gradient = math.hypot(*(symptoms.norm(minigrad.tensor(g)) for g in incoming.values()))
    if op in symptoms.SQUASHERS and result.size:
        reading.saturated = symptoms.saturated_share(minigrad.tensor(result), op)
    elif op in symptoms.RECTIFIERS and result.size:
        active = symptoms.active_units(
            minigrad.tensor(result), any(x.op[:4] == "conv" for x in _ancestors(entry)) and result.ndim > 2
        )
        reading.units, share = len(active), 1 - float(active.mean())
        # On a few examples, a healthy layer has more units off by chance.
        is_clear = result.size >= symptoms.FEWEST_EXAMPLES * len(active) or (share >= 0.9 and len(active) >= 16)
        reading.dead = share if is_clear else math.nan
    return reading


def cut_by(entry: Entry) -> str:
    """For a call that is off the tape: how it drops its input's history, if it does so and needed not to."""
    call = entry.calls[0]
    if not any(x.edge for x in sources(entry)) or not any(
        y.array.dtype.kind == "f" and not y.edge for y in call.outputs
    ):
        return ""
    how = (
        "drops its history" if entry.op.rstrip("_") in _DETACHING else "" if call.grad_enabled else "ran under no_grad"
    )
    is_the_users = bool(how) and entry.parent is None
    return (
        f"No gradient goes back through one of its inputs: {entry.title} at {entry.source.short} {how}." * is_the_users
    )


def sources(entry: Entry) -> list[Value]:
    """The inputs whose values the call reads, and not only their shape or dtype."""
    call = entry.calls[0]
    if call.function is None and (entry.op.endswith("_like") or entry.op.startswith("new_")):
        return call.inputs[1:]
    return call.inputs[:1] if call.name in ("view_as", "reshape_as", "expand_as", "type_as", "to") else call.inputs


def _ancestors(entry: Entry | None) -> set[Entry]:
    """The entry and every call that its inputs depend on."""
    found, waiting = set(), [entry]
    while waiting:
        if (entry := waiting.pop()) and entry not in found:
            found.add(entry)
            waiting += [value.producer for value in sources(entry)]
    return found


def _blockages(between: dict[Entry, list[Value]], live: set[Edge], backward: Pass, name: str) -> Iterator[Diagnosis]:
    """Where a gradient on its way to the tensor turns into zeros."""
    for entry, inputs in between.items():
        incoming, sent = backward.incoming(entry), backward.outgoing(entry)
        if not (inputs := [value for value in inputs if value.edge in live]):
            continue
        if any(gradient.any() for gradient in incoming.values()):
            if not any(sent[x.edge].any() for x in inputs if x.edge in sent):
                yield _blocked(entry, inputs, name)
        elif any(map(backward.is_altered, incoming)):
            text = f"The gradient of {name} is all zero: a hook on the result of {entry.where} returned zeros."
            yield _diagnosis("zero", entry, text)


def _cuts(between: dict[Entry, list[Value]], live: set[Edge], last: Entry, name: str) -> Iterator[Diagnosis]:
    """Where a value goes on towards the loss, but its history does not."""
    passed_on = [(x.producer, x) for inputs in between.values() for x in inputs]
    for entry, value in passed_on + [(last, y) for y in last.calls[0].outputs]:
        if entry in between and value.edge not in live and any(x.edge in live for x in between[entry]):
            yield _cut(entry, value, name)


def _cut(entry: Entry, result: Value, name: str) -> Diagnosis:
    """For a call that took a tensor with history, and whose result has lost it."""
    call, op, start = entry.calls[0], entry.op.rstrip("_"), f"{name} gets no gradient:"
    if op == "requires_grad":
        return _diagnosis("requires_grad", entry, f"{start} requires_grad is off, because of {entry.where}.")
    if op in _DETACHING:
        where = f".{entry.where}" if op == "data" else entry.where
        return _diagnosis("detach", entry, f"{start} {where} cut the path. Its result has the values but no history.")
    if not call.grad_enabled:
        return _diagnosis("no_grad", entry, f"{start} {entry.where} ran under no_grad, so it is not on the tape.")
    if entry.is_recorded and all(y.identity is not result.identity for y in call.outputs):
        text = f"{start} the result of {entry.where} went into another tensor without its history, as through .data."
        return _diagnosis("detach", entry, text)
    kind = f"returns {result.array.dtype} values and " * (result.array.dtype.kind != "f")
    return _diagnosis("no_derivative", entry, f"{start} {entry.where} {kind}has no useful derivative.")


def _blocked(entry: Entry, inputs: list[Value], name: str) -> Diagnosis:
    """For an entry that received a gradient and passed none of it on to `inputs`."""
    op, start = entry.op.rstrip("_"), f"The gradient of {name} is all zero:"
    if op in _STAIRCASES:
        text = f"{start} {entry.where} has no useful derivative. It is flat between its steps."
        return _diagnosis("no_derivative", entry, text)
    zeros = [value for value in entry.calls[0].inputs if value not in inputs and not value.array.any()]
    if relu := entry if op in _RELUS else next(filter(None, map(_dead_relu_behind, zeros)), None):
        array = relu.calls[0].inputs[0].array
        scope = f"Its largest input is {number(array.max())}" if (array <= 0).all() else "It is off wherever it matters"
        effect = "no gradient passes" if relu is entry else f"{entry.op} multiplies the gradient by zeros"
        return _diagnosis("dead_relu", relu, f"{start} the ReLU is dead, {relu.where}. {scope}, so {effect}.")
    if op in _SATURATING:
        extent = f"{number(inputs[0].array.min())} to {number(inputs[0].array.max())}"
        cause = f"It is saturated: flat at its inputs, which run from {extent}"
    elif op == "where":
        cause = "It selects the other branch wherever it matters"
    elif op in _OVERWRITING:
        cause = "It overwrote the values"
    elif zeros:
        cause = f"Its input {zeros[0].identity.name or entry.calls[0].inputs.index(zeros[0])} is all zero"
    elif op == "mul" and 0 in leaves_of(entry.calls[0].args, int | float):
        cause = "It multiplies by zero"
    else:
        cause = f"Its rule is {entry.rule}"
    return _diagnosis("zero", entry, f"{start} {entry.where} received a gradient and passed on zeros. {cause}.")


def _dead_relu_behind(zeros: Value | None) -> Entry | None:
    while zeros and (entry := zeros.producer):
        if entry.op.rstrip("_") in _RELUS:
            return entry
        zeros = next((value for value in entry.calls[0].inputs if not value.array.any()), None)
    return None


def _unused(downstream: dict[Entry, list[Value]], last: Entry, name: str) -> Diagnosis:
    start = f"{name} gets no gradient: it is unused by the loss, which comes from {last.where}."
    for entry in downstream:
        if entry.calls[0].name in _EXPORTING and entry.time < last.time:
            text = f"{start} Its value left the tape through {entry.where}; numbers and arrays carry no history."
            return _diagnosis("detach", entry, text)
    if recorded := [entry for entry in downstream if entry.is_recorded]:
        return _diagnosis("unused", recorded[-1], f"{start} It leads only as far as {recorded[-1].where}.")
    return _diagnosis("unused", last, f"{start} No recorded op read it.")
