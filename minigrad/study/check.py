"""Checking each entry of a tape alone, so that errors do not compound and the culprit stands out."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from minigrad.autograd.faults import Array
from minigrad.study.difference import difference, magnitude, widened
from minigrad.study.entries import Call, Edge, Entry
from minigrad.study.finite_differences import Uncheckable, check_function
from minigrad.study.other_gradient import check_other_gradient
from minigrad.study.passes import Pass
from minigrad.study.report import CheckedEntry, Report
from minigrad.study.second_derivative import check_second_derivative
from minigrad.study.twins import Twin

# Relative to a tensor's largest element. Results that lose more than this to cancellation get more room: see `_noise`.
_TOLERANCE = {
    "bfloat16": 3e-2,
    "float16": 4e-3,
    "float32": 1e-4,
    "float64": 1e-9,
    "complex64": 1e-4,
    "complex128": 1e-9,
}
HARDSIGMOID_TOLERANCE = 1e-7  # PyTorch's rule holds its 1/6 in float32
_NOISE_ALLOWED = 30


def check(torch: Any, entries: list[Entry], strangers: list[Entry], backward: Pass, earlier: list[Pass]) -> Report:
    """Checks the entries by the gradients that `backward` saw. It also passed through `strangers`.

    A Function that it does not reach may still have run its rule in an `earlier` pass, as in a gradient penalty.
    """

    def pass_for(entry: Entry) -> Pass:
        if backward.failure or not any(call.function for part in entry.walk() for call in part.calls):
            return backward
        return next((each for each in (backward, *reversed(earlier)) if each.steps_of(entry)), backward)

    rows = [CheckedEntry(entry, "unchecked", note="it ran while this tape was not recording") for entry in strangers]
    with warnings.catch_warnings(action="ignore"), torch.enable_grad():
        rows += [_check_with_parts(torch, entry, pass_for(entry)) for entry in entries]
    for row in rows:
        for _, part in row.walk():
            if problem := _wrong_second_derivative(part.entry):
                part.status, part.method, part.note = "mismatch", "finite differences of backward", problem
                row.status = "mismatch"
    return Report(rows)


def _wrong_second_derivative(entry: Entry) -> str:
    """For a Function whose backward was itself recorded, and may therefore be differentiated."""
    call = next((call for call in entry.calls if call.function is not None), None)
    return check_second_derivative(call) if call and entry.is_differentiated_on_the_tape else ""


def _check_with_parts(torch: Any, entry: Entry, backward: Pass) -> CheckedEntry:
    row = _check_alone(torch, entry, backward)
    row.parts = [_check_with_parts(torch, part, backward) for part in entry.parts]
    statuses = {part.status for part in row.parts}
    if "mismatch" in statuses:
        row.status = "mismatch"
    elif row.status == "unchecked" and statuses == {"ok"}:
        row.status, row.method, row.note = "ok", "its parts", ""
    elif row.status == "ok":
        for _, part in row.walk():
            if part.status == "unchecked":
                part.status, part.method, part.note = "ok", f"the whole {entry.op}", ""
    return row


def _check_alone(torch: Any, entry: Entry, backward: Pass) -> CheckedEntry:
    if backward.failure:
        sequence, error = backward.failure
        if entry.sequence == sequence:
            return CheckedEntry(entry, "mismatch", note=f"its backward raised {type(error).__name__}: {error}")
        if any((part.sequence or 0) <= sequence for part in entry.primitives()):
            return CheckedEntry(entry, "unchecked", note="backward failed before it got here")
    incoming, outgoing = backward.incoming(entry), backward.outgoing(entry)
    reasons = []
    for call in entry.calls:
        try:
            if not (
                incoming.keys() <= {y.edge for y in call.outputs} and outgoing.keys() <= {x.edge for x in call.inputs}
            ):
                raise Uncheckable("its gradient flows through tensors that are not its arguments")
            # A rule that returns nothing means zero, unless the pass did not ask for that gradient.
            silent = [] if backward.has_targets or not incoming else call.inputs
            claimed = {x.edge: np.zeros_like(x.array) for x in silent if x.edge} | outgoing
            if call.function is None:
                return _replay(Twin(torch, call), entry, incoming, claimed)
            if not incoming:
                return CheckedEntry(entry, "ok", "no gradient reaches it")
            error_size, problem = check_function(call, incoming, claimed)
            if problem and any(map(backward.is_altered, incoming)):
                problem += "; g is not what later ops sent, so if no hook changed it, backward wrongly wrote to it"
            if not problem and claimed:
                other_size, problem = check_other_gradient(call, incoming, list(claimed))
                error_size = max(error_size, other_size)
            return CheckedEntry(entry, "mismatch" if problem else "ok", "finite differences", None, error_size, problem)
        except Uncheckable as reason:
            reasons.append(str(reason))
            if call.function is not None:
                break
    return CheckedEntry(entry, "unchecked", note=reasons[0])


def _replay(twin: Twin, entry: Entry, incoming: dict[Edge, Array], claimed: dict[Edge, Array]) -> CheckedEntry:
    call = twin.call
    expected = twin.run(incoming)
    ours: dict[int | Edge, Array] = {i: y.array for i, y in enumerate(call.outputs) if i in expected}
    ours.update(claimed.items())
    found = {key: difference(array, expected[key]) for key, array in ours.items()}
    floats = [
        np.finfo(value.array.dtype).dtype for value in call.inputs + call.outputs if value.array.dtype.kind in "fc"
    ]
    precision = min(floats, key=lambda dtype: dtype.itemsize)

    loosest = max(_TOLERANCE.get(value.identity.dtype.name, 0.0) for value in call.inputs + call.outputs)
    tolerance = max(loosest, HARDSIGMOID_TOLERANCE * entry.op.startswith("hardsigmoid"))
    wrong = [key for key in found if found[key].relative > tolerance * (ours[key].dtype.kind in "fc")]
    method = "PyTorch" if incoming else "PyTorch; no gradient reaches it"
    if wrong:
        method = "PyTorch, allowing for cancellation"
        noise = _noise(twin, incoming, expected, precision)
        wrong = [key for key in wrong if found[key].absolute > _NOISE_ALLOWED * noise.get(key, 0.0)]
    wrong_outputs = [key for key in wrong if isinstance(key, int)]
    if wrong_outputs and not call.is_public:
        raise Uncheckable(f"PyTorch's {call.name} computes something else")
    if wrong_outputs == [1] and _is_a_tie(call):
        if wrong != wrong_outputs:
            raise Uncheckable("PyTorch breaks a tie another way")
        wrong = []

    outputs, gradients = [[found[key].relative for key in found if isinstance(key, kind)] for kind in (int, Edge)]
    row = CheckedEntry(entry, "ok", method, max(outputs, default=None), max(gradients, default=None))
    if wrong:
        row.method = "PyTorch"
        row.status, row.note = "mismatch", f"in {_name(call, wrong[0])}, {found[wrong[0]].where} as in PyTorch"
    return row


def _is_a_tie(call: Call) -> bool:
    """Whether the second result holds distinct positions at which the input really has the first."""
    if call.name not in ("sort", "topk", "kthvalue", "median", "mode", "max", "min") or len(call.outputs) != 2:
        return False
    x, values, indices = (value.array for value in (call.inputs[0], *call.outputs))
    place = 2 if call.name in ("topk", "kthvalue") else 1
    dim = call.args[place] if len(call.args) > place else call.kwargs.get("dim", call.kwargs.get("axis", -1))
    if values.ndim < x.ndim:
        values, indices = np.expand_dims(values, dim), np.expand_dims(indices, dim)
    if (
        not x.ndim
        or ((indices < 0) | (indices >= x.shape[dim])).any()
        or not np.diff(np.sort(indices, dim), axis=dim).all()
    ):
        return False
    return np.array_equal(np.take_along_axis(x, indices, dim), values, equal_nan=True)


def _name(call: Call, key: int | Edge) -> str:
    if isinstance(key, int):
        return f"result {key}" if len(call.outputs) > 1 else "its result"
    index, value = next((i, value) for i, value in enumerate(call.inputs) if value.edge == key)
    return f"the gradient of {value.identity.name or f'input {index}'}"


def _narrowed(array: Array) -> Array:
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def _noise(
    twin: Twin, incoming: dict[Edge, Array], expected: dict[int | Edge, Array], precision: np.dtype[Any]
) -> dict[int | Edge, float]:
    """How far rounding alone moves each result. A bias before batch norm has a gradient that is nothing else.

    PyTorch runs again in the other precision, and with its inputs or the incoming gradient off by one rounding.
    """
    epsilon, random = float(np.finfo(precision).eps), np.random.default_rng(0)
    is_single = precision != np.float64
    noise = dict.fromkeys(expected, 0.0)

    def shaken(array: Array) -> Array:
        return np.asarray(array * (1 + 2 * epsilon * random.standard_normal(array.shape)), array.dtype)

    def measure(results: dict[int | Edge, Array], kind: Any, weight: float = 1.0) -> None:
        for key, array in results.items():
            if isinstance(key, kind) and array.dtype.kind in "fc" and array.shape == expected[key].shape:
                with np.errstate(all="ignore"):
                    noise[key] = max(noise[key], weight * magnitude(widened(array) - expected[key]))

    try:
        for _ in range(3):
            measure(twin.run({}, shaken), int)  # Shaken inputs may cross a kink, so their gradients say nothing.
            measure(twin.run({edge: shaken(g) for edge, g in incoming.items()}), Edge)
        other = twin.run(incoming, lambda array: widened(array) if is_single else _narrowed(array))
        measure(other, object, 1.0 if is_single else epsilon / float(np.finfo(np.float32).eps))
    except Uncheckable:
        pass  # An op that names its dtype has no other precision.
    if not is_single:  # A saturated op can give less than float32 sees, and than one rounding of what it read.
        read = {int: [x.array for x in twin.call.inputs if x.array.dtype.kind in "fc"], Edge: list(incoming.values())}
        for key in noise:
            noise[key] = max(noise[key], epsilon * max(map(magnitude, read[type(key)]), default=0.0))
    return noise
