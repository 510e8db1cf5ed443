"""Marking gradients that were worked out by hand, and recognising the usual mistakes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, position, values_of
from minigrad.autograd.observers import user_frame
from minigrad.study.context import edge_of
from minigrad.study.difference import magnitude
from minigrad.study.entries import Edge, Entry, Value
from minigrad.study.nonfinite import is_elementwise
from minigrad.study.passes import Pass
from minigrad.study.text import table

# An element may be off by this many roundings of itself, and a fifth as many of the largest.
_ROUNDINGS = {2: 10.0, 4: 1e3, 8: 1e7}  # by the bytes in a number
_WORST_SHOWN = 3


@dataclass(eq=False)
class Graded:
    """One gradient of yours."""

    name: str
    ok: bool
    error: float  # the largest, relative to the true gradient's largest element
    entry: Entry | None = None  # whose rule completes this gradient
    mistake: str = ""  # "sign", "transpose", "factor", "broadcast", "missing_use", "shape" or "unknown"
    explanation: str = ""
    factor: float | None = None  # yours over the true one, if that is a constant
    worst: list[tuple[tuple[int, ...], float, float]] = field(default_factory=list)  # position, yours, the true value


class Grades:
    """What `Tape.grade` found. The rows are in the order of the backward pass."""

    def __init__(self, rows: list[Graded]) -> None:
        self.rows = rows

    @property
    def first_wrong(self) -> Graded | None:
        """The one to mend first: later ones may only inherit its error."""
        return next((row for row in self.rows if not row.ok), None)

    @property
    def ok(self) -> bool:
        """Whether every gradient is right."""
        return self.first_wrong is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        cells = [(row.name, "right" if row.ok else "WRONG", f"{row.error:.1e}", row.explanation) for row in self.rows]
        lines = [table(["gradient of", "", "error", ""], cells)]
        if (row := self.first_wrong) is None:
            return f"{lines[0]}\n{'It is' if len(self.rows) == 1 else f'All {len(self.rows)} are'} right."
        lines.append(f"The first wrong one in backward order is that of {row.name}.")
        lines += [f"    at {list(at)}, yours is {mine:.6g}, not {true:.6g}" for at, mine, true in row.worst]
        if row.entry:
            lines.append(f"It comes from {row.entry.where}, whose rule is {row.entry.rule}{row.entry.quote}")
        return "\n".join(lines)


def grade(calls: list[Entry], backward: Pass, claims: Any) -> Grades:
    """`calls` are a tape's, and `claims` are pairs or a mapping."""
    pairs = list(claims.items() if isinstance(claims, Mapping) else claims)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("grade: expected pairs of (tensor, your gradient), or a dict of gradients by variable name")
    values = [value for entry in calls for value in (*entry.calls[0].inputs, *entry.calls[0].outputs)]
    frame = user_frame()
    variables = {**frame.f_globals, **frame.f_locals} if frame else {}
    sizes = {value.array.shape[0] for value in values if value.array.ndim and not value.edge}  # of the data
    rows = []
    for index, (subject, claim) in enumerate(pairs):
        name, edge, like = _find(subject, values, variables, index)
        if edge is None:
            raise ValueError(f"grade: {name} does not require grad, so it has none to compare with")
        true = backward.gradient(edge)
        senders = [step.entry for step, _ in backward.arrivals.get(edge, ())]
        marker = _Marker(_array(claim, name), np.zeros_like(like) if true is None else true, edge, backward)
        row = marker.mark(name, sizes)
        row.entry = senders[-1] if senders else None
        turn = senders[-1].sequence or 0 if senders else -1 if true is None else math.inf  # the loss comes first
        rows.append((turn, row))
    return Grades([row for _, row in sorted(rows, key=lambda pair: -pair[0])])


def _find(subject: Any, values: list[Value], variables: dict[str, Any], index: int) -> tuple[str, Edge | None, Array]:
    """A tensor's name, its edge and its values. The name "dx" also means x."""
    if isinstance(subject, Tensor):
        edge = edge_of(subject)[0]
        known = [x for x in values if x.identity.reference() is subject or (edge and x.edge == edge)]
        names = [key for key, x in variables.items() if x is subject and key[:1] != "_"]
        name = (known and known[-1].identity.name) or next(iter(names), f"tensor {index}")
        if not known:
            raise ValueError(f"grade: this tape did not see {name}")
        return name, edge, values_of(subject)
    if not isinstance(subject, str):
        raise TypeError(f"grade: expected a tensor or its name, but got {type(subject).__name__}")
    for name in subject, subject.removeprefix("d").removeprefix("_"):
        held = [x for x in values if x.identity.reference() is variables.get(name, x)]
        if known := held or [x for x in values if name and x.identity.name == name]:
            return name, known[-1].edge, known[-1].array
    names = list(dict.fromkeys(x.identity.name for x in values if x.identity.name and x.edge))
    raise KeyError(f"grade: this tape has no tensor named {subject!r}. It has {', '.join(names[:40])}")


def _array(claim: Any, name: str) -> Array:
    array = values_of(claim) if hasattr(claim, "numpy") else np.asarray(claim)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"grade: your gradient of {name} must be a tensor, an array or a number, not {claim!r:.60}")
    return array


class _Marker:
    def __init__(self, mine: Array, true: Array, edge: Edge, backward: Pass) -> None:
        self.arrivals = [(step, values_of(gradient)) for step, gradient in backward.arrivals.get(edge, ())]
        tensors = [g for step, _ in self.arrivals for g in step.grad_outputs if g is not None]
        floats = [np.finfo(x.dtype) for x in (mine, true) if x.dtype.kind in "fc"]
        epsilons = {x.dtype.itemsize: float(x.eps) for x in floats}
        if any(g.element_size() == 2 for g in tensors):
            epsilons[2] = 2**-7  # bfloat16's, which NumPy sees as float32
        self.tolerance = _ROUNDINGS[min(epsilons)] * epsilons[min(epsilons)]
        wide = np.result_type(mine, true, np.float64)
        self.mine, self.true = mine.astype(wide), true.astype(wide)
        # A sum that cancels, such as the gradient of a bias before batch norm, leaves only the rounding of its terms.
        terms = [magnitude(part) for _, part in self.arrivals]
        for step, part in self.arrivals:
            for g in filter(lambda g: g is not None, step.grad_outputs):
                if (array := values_of(g)).size > part.size or not is_elementwise(step.entry):
                    terms.append(magnitude(array) * math.sqrt(max(1.0, array.size / max(part.size, 1))))
        noise = self.tolerance / 100 * max(terms, default=0.0)
        self.floor = noise if magnitude(self.true) <= noise and self._has_sum() else 0.0

    def _has_sum(self) -> bool:
        return len(self.arrivals) > 1 or any(
            g is not None and g.numel() > part.size for step, part in self.arrivals for g in step.grad_outputs
        )

    def agrees(self, array: Array, true: Array) -> bool:
        allowed = self.tolerance * (np.abs(true) + magnitude(true) / 5) + self.floor
        return array.shape == true.shape and bool(((np.abs(array - true) <= allowed) | (array == true)).all())

    def mark(self, name: str, batch_sizes: set[int]) -> Graded:
        mine, true = self.mine, self.true
        with np.errstate(all="ignore"):
            if mine.size == true.size == 1:
                mine = self.mine = mine.reshape(true.shape)
            row = Graded(name, self.agrees(mine, true), math.inf)
            if mine.shape == true.shape:
                gaps = np.nan_to_num(np.where(mine == true, 0, np.abs(mine - true)), nan=np.inf, posinf=np.inf).ravel()
                row.error = float(gaps.max(initial=0)) / (max(magnitude(true), self.floor) or 1.0)
                for i in (
                    [] if row.ok else np.argsort(-gaps, kind="stable")[: min(_WORST_SHOWN, np.count_nonzero(gaps))]
                ):
                    at = tuple(map(int, np.unravel_index(i, true.shape)))
                    row.worst.append((at, mine[at].item(), true[at].item()))
            if not row.ok:
                row.mistake, row.explanation, row.factor = next(self._mistakes(batch_sizes))
        return row

    def _mistakes(self, batch_sizes: set[int]) -> Iterator[tuple[str, str, float | None]]:
        """The most telling first."""
        mine, true = self.mine, self.true
        if mine.ndim > 1 and self.agrees(mine.swapaxes(-1, -2), true):
            yield "transpose", "It is the transpose of the right one.", None
        if mine.shape != true.shape:
            shapes = f"Its shape is {list(mine.shape)}, not {list(true.shape)}"
            for dims, summed in _sums(mine, true.shape):
                if self.agrees(summed, true):
                    text = f"{shapes}. The tensor was broadcast, so its gradient needs a sum over dim {dims}."
                    yield "broadcast", text, None
            is_reshaped = mine.size == true.size and self.agrees(mine.reshape(true.shape), true)
            yield "shape", shapes + (", though its values are right." if is_reshaped else "."), None
        if self.agrees(-mine, true):
            yield "sign", "Its sign is wrong.", -1.0
        uses = len(self.arrivals)
        for step, part in self.arrivals if uses > 1 else ():
            if self.agrees(mine + part, true):
                text = f"It is missing one use of {uses}: add the gradient from {_place(step.entry)}."
                yield "missing_use", text, None
        for step, part in self.arrivals if uses > 2 else ():
            if self.agrees(mine, part):
                text = f"It is missing all of {uses} uses but that by {_place(step.entry)}: add up their gradients."
                yield "missing_use", text, None
        factor = float((np.vdot(true, mine) / np.vdot(true, true)).real)
        whole = max(abs(factor), 1 / abs(factor)) if factor and math.isfinite(factor) else 0.0
        is_whole = whole > 1.5 and abs(whole - round(whole)) < 10 * self.tolerance * whole < 0.2
        # Any wrong number is some multiple of the right one, so a lone one must be a whole multiple.
        if whole and self.agrees(mine / factor, true) and (is_whole or np.count_nonzero(true) > 1):
            size = "too large" if abs(factor) > 1 else "too small"
            text = f"It is {size} by a constant factor of {round(whole) if is_whole else format(whole, '.5g')}"
            text += ", which is the batch size" * (is_whole and round(whole) in batch_sizes)
            yield "factor", text + ", and its sign is wrong" * (factor < 0) + ".", factor
        bad = ~np.isfinite(mine) & np.isfinite(true)
        if bad.any():
            yield "unknown", f"It holds NaN or infinity, first at {position(bad.argmax(), bad.shape)}.", None
        wrong = np.count_nonzero(np.abs(mine - true) > self.tolerance * (np.abs(true) + magnitude(true) / 5))
        yield "unknown", f"{wrong} of its {true.size} elements {'is' if wrong == 1 else 'are'} wrong.", None


def _place(entry: Entry) -> str:
    return f"{entry.title} at {entry.source.short}"


def _sums(array: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    """The array, summed back to a shape that broadcasts to its own."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    if len(padded) == array.ndim and all(n in (1, m) for n, m in zip(padded, array.shape, strict=True)):
        dims = tuple(dim for dim, n in enumerate(padded) if n != array.shape[dim])
        if dims:
            yield ", ".join(map(str, dims)), array.sum(dims).reshape(shape)
