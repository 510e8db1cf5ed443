"""The tape that `record` returns."""

from __future__ import annotations

import html
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from typing import Any, Self, overload

import minigrad
from minigrad import _C
from minigrad._files import atomic_write
from minigrad._tensor import Tensor
from minigrad.autograd.faults import values_of
from minigrad.autograd.history import history_of
from minigrad.run import real_torch
from minigrad.study import check, dot, grader, missing_gradient, nonfinite, page
from minigrad.study.context import edge_of
from minigrad.study.entries import Edge, Entry, Identity
from minigrad.study.marks import Mark, cuts
from minigrad.study.passes import Pass, Step
from minigrad.study.recorder import recorder
from minigrad.study.report import Report
from minigrad.study.text import shapes, size_in_bytes, table


class AmbiguousLoss(ValueError):
    """The tape was not told which tensor is the loss, and there is more than one that could be."""


def record(*, unfused: bool = False) -> Tape:
    """`with record() as tape:` notes each op that this thread runs, with a copy of every tensor that it touches.

    With `unfused`, recurrent layers, attention, norms and cross-entropy run as their parts.
    """
    return Tape(unfused)


class Tape(Sequence[Entry]):
    """The entries that a block of code put on the engine's tape, in the order that they ran.

    The checks and diagnoses run a backward pass of their own, which changes nothing. If a real pass has already freed
    the graph, they use the gradients that it computed.
    """

    def __init__(self, unfused: bool = False) -> None:
        self.unfused = unfused
        self._marks: dict[object, list[Mark]] = {}  # what each check or diagnosis last found
        self.loss: Tensor | None = None  # of a step that the monitor kept
        self._entries: list[Entry] = []
        self._calls: list[Entry] = []  # the entries, and the calls that stayed off the tape
        self._passes: dict[int, Pass] = {}  # the real ones, by number
        self._likely_loss: Tensor | None = None  # the one that the user named, or else the last result
        self._is_loss_named = False
        self._unused_scalars: dict[Edge | None, tuple[Entry, Tensor]] = {}  # any of them could be the loss
        self._is_loss_newer = False  # than the last real pass

    def __enter__(self) -> Self:
        if self in recorder.tapes:
            raise RuntimeError("this tape is already recording")
        recorder.tapes.append(self)
        recorder.update()
        return self

    def __exit__(self, *exception: object) -> None:
        recorder.learn_names()
        recorder.tapes.remove(self)
        recorder.update()

    def _on_call(self, entry: Entry, possible_loss: Tensor | None) -> None:
        self._calls.append(entry)
        if entry.is_recorded:
            self._entries.append(entry)
            if possible_loss is not None:
                self._likely_loss, self._is_loss_newer, self._is_loss_named = possible_loss, True, False
                for value in entry.calls[0].inputs:
                    self._unused_scalars.pop(value.edge, None)
                if possible_loss.numel() == 1:
                    self._unused_scalars[entry.calls[0].outputs[0].edge] = entry, possible_loss

    def _on_step(self, step: Step, number: int, has_targets: bool) -> None:
        if number not in self._passes:
            self._passes[number] = Pass(number, has_targets)
        self._passes[number].add(step)
        if not has_targets:
            self._is_loss_newer = False
            self._unused_scalars.clear()

    # Reading

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        return self._entries[index]

    def __contains__(self, entry: object) -> bool:
        return any(part == entry for whole in self for part in whole.walk())

    def labelled(self, label: str) -> list[Entry]:
        """The parts of unfused ops with this label, such as "hidden state", in the order that they ran."""
        parts = [part for entry in self for part in entry.walk() if part.label]
        if not (found := [part for part in parts if part.label == label]):
            labels = ", ".join(dict.fromkeys(part.label for part in parts)) or "none; they need record(unfused=True)"
            raise KeyError(f"no entry is labelled {label!r}. This tape's labels are: {labels}")
        return found

    def __repr__(self) -> str:
        def rows(entry: Entry, label: object, indent: str) -> Iterator[tuple[object, ...]]:
            call = entry.calls[-1]
            yield (
                label,
                indent
                + entry.op
                + (f" ({entry.backward_of.op} backward)" if entry.backward_of else "")
                + f" ({entry.caption})" * bool(entry.label),
                entry.module,
                shapes(value.array for value in call.inputs),
                shapes(value.array for value in call.outputs),
                size_in_bytes(entry.saved_bytes),
                entry.source.short,
                entry.arguments_text,
            )
            for part in entry.parts:
                yield from rows(part, "", indent + "  ")

        header = ["#", "op", "module", "inputs", "output", "saved", "source", "arguments"]
        return table(header, (row for index, entry in enumerate(self) for row in rows(entry, index, "")))

    # Backward

    def backward(
        self, loss: Tensor, gradient: Tensor | None = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> Iterator[Step]:
        """Runs the real backward pass as you iterate, and yields each entry's step.

        The last step fills `.grad`, exactly as `loss.backward()` would, and frees the graph. Until then neither has
        changed, so you may stop early and start again.
        """
        self._check_leads_here(loss, "backward")
        engine = _C.start_pass(loss, gradient, create_graph, True)
        return self._steps(engine, loss, create_graph, create_graph if retain_graph is None else retain_graph)

    def _steps(self, engine: Any, loss: Tensor, create_graph: bool, retain_graph: bool) -> Iterator[Step]:
        is_done = False
        while not is_done:
            steps: list[Step] = []
            with self if create_graph and self not in recorder.tapes else nullcontext():
                with recorder.stepping(steps.append):
                    _C.step_pass(engine)
                if is_done := _C.next_in_pass(engine) is None:
                    _C.finish_pass(engine, retain_graph)
            self._likely_loss, self._is_loss_newer, self._is_loss_named = loss, not is_done, True
            yield from steps

    def grad(self, tensor: Tensor | Entry, loss: Tensor | None = None) -> Tensor | None:
        """The gradient of any recorded tensor, or of an entry's result: of `loss`, or else from the latest pass."""
        with recorder.looking_away():
            if isinstance(tensor, Entry):
                edge, kind = (result := tensor.calls[0].outputs[0]).edge, result.identity
            else:
                edge, kind = edge_of(tensor)[0], Identity(weakref.ref(tensor), tensor.device, tensor.dtype)
            gradient = self._gradients(loss, "grad").gradient(edge)
            return None if gradient is None else kind.like(gradient)

    def _sequences(self) -> set[int | None]:
        return {part.sequence for entry in self for part in entry.primitives()}

    def _check_leads_here(self, loss: Tensor, method: str) -> None:
        """The last few ops before the loss may have run after the recording ended."""
        if not isinstance(loss, Tensor):
            raise TypeError(f"{method}: the loss must be a tensor, not {type(loss).__name__}")
        known = self._sequences()
        if not any(node.sequence in known for node in history_of([loss])):
            self._maker(loss, method)

    def _maker(self, loss: Tensor, method: str) -> Entry:
        edge = edge_of(loss)[0]
        for entry in reversed(self._calls):
            if any(y.identity.reference() is loss or (edge and y.edge == edge) for y in entry.calls[0].outputs):
                return entry
        raise ValueError(
            f"{method}: this tape did not see the loss computed. Compute it inside the `with record()` block."
        )

    def _gradients(self, loss: Tensor | None, method: str, may_fail: bool = False) -> Pass:
        """The backward pass from `loss`, or from what seems to be the loss."""
        real = list(self._passes.values())
        if loss is None:
            whole = [past for past in real if not past.has_targets]
            if self._likely_loss is None or (whole and not self._is_loss_newer and not self._is_loss_named):
                return whole[-1] if whole else Pass()
            if whole and not self._is_loss_named and not self._runs_again(whole[-1]):
                return whole[-1]  # what came after it only measured something
            root = self._likely_loss if self._is_loss_named else self._only_candidate(method)
        else:
            self._check_leads_here(root := loss, method)
            if loss.numel() != 1:
                raise ValueError(f"{method}: the loss must have one element, but its shape is {list(loss.shape)}")
            self._likely_loss, self._is_loss_named = loss, True
        if (edge := edge_of(root)[0]) is None:
            return Pass()
        dry = _dry_run(root)
        if dry.failure:
            # A real pass that went further, or as far, has freed the graph since.
            real = [past for past in real if dry.failure[0] in past.steps]
            if real := [past for past in real if edge.sequence in past.steps]:
                return real[-1]
            if not may_fail:
                raise dry.failure[1]
        return dry

    def _runs_again(self, past: Pass) -> bool:
        """Whether a later result comes from a new forward pass, and not from the one that `past` differentiated."""
        latest = [tensor for _, tensor in self._unused_scalars.values()]
        return bool(latest) and not any(node.sequence in past.steps for node in history_of(latest))

    def _only_candidate(self, method: str) -> Tensor:
        candidates = list(self._unused_scalars.values())
        if len(candidates) > 1:
            places = "; ".join(entry.where for entry, _ in candidates[-5:])
            raise AmbiguousLoss(f"{method}: several results could be the loss ({places}). Name it, with loss=")
        assert self._likely_loss is not None
        return candidates[0][1] if candidates else self._likely_loss

    # Checks and diagnoses

    def check_against_torch(self, loss: Tensor) -> Report:
        """Replays each entry alone in PyTorch, from the same inputs and incoming gradient, and reports any that differ.

        Custom Functions are checked by finite differences, and random ops reuse their recorded draw.
        """
        torch = real_torch()
        with recorder.looking_away():
            backward = self._gradients(loss, "check_against_torch", may_fail=True)
            if not loss.requires_grad:
                raise ValueError("check_against_torch: the loss does not require grad; why_no_grad can tell you why")
            known = self._sequences()
            strangers = [step.entry for step in reversed(backward.steps.values()) if step.entry.sequence not in known]
            report = check.check(torch, self._entries, strangers, backward, list(self._passes.values()))
        self._marks["check"] = [Mark(row.entry, row.status, f"{row.entry.op}: {row.note}.") for row in report.causes]
        return report

    def grade(self, loss: Tensor, gradients: Iterable[tuple[Tensor | str, Any]] | Mapping[Any, Any]) -> grader.Grades:
        """Marks gradients of `loss` that you worked out by hand, as tensors or arrays, and names the usual mistakes.

        Give pairs of (tensor, your gradient), or a dict by the names of variables or parameters.
        """
        with recorder.looking_away():
            backward = self._gradients(loss, "grade")
            if not loss.requires_grad:
                raise ValueError("grade: the loss does not require grad; why_no_grad can tell you why")
            grades = grader.grade(self._calls, backward, gradients)
        self._marks["grade"] = [
            Mark(row.entry, "wrong", f"Your gradient of {row.name}: {row.explanation}")
            for row in grades.rows
            if row.entry and not row.ok
        ]
        return grades

    def first_nonfinite(self, loss: Tensor) -> nonfinite.Fault | None:
        """The first entry that turned finite values into NaN or infinity, forward or backward; print it for details.

        An infinity that you put in, as in an attention mask, is not a fault.
        """
        with recorder.looking_away():
            self._check_leads_here(loss, "first_nonfinite")
            backward = self._gradients(loss, "first_nonfinite", may_fail=not loss.isfinite().all())
            return nonfinite.first_nonfinite(self._maker(loss, "first_nonfinite"), values_of(loss), backward)

    def why_no_grad(self, loss: Tensor, tensor: Tensor) -> missing_gradient.Diagnosis:
        """Explains why `tensor` gets no gradient from `loss`, or only zeros, and names the op and the line."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"why_no_grad: expected the tensor whose gradient is missing, not {type(tensor).__name__}")
        with recorder.looking_away():
            backward, last = self._gradients(loss, "why_no_grad"), self._maker(loss, "why_no_grad")
            found = missing_gradient.why_no_grad(self._calls, last, backward, tensor, edge_of(tensor)[0])
        if found.entry and found.reason != "not_leaf":
            self._marks[found.entry] = [Mark(found.entry, found.reason, found)]
        return found

    # Pictures

    def to_dot(self) -> str:
        """The graph as Graphviz text, grouped by module."""
        return dot.to_dot(self._entries)

    def to_html(self, loss: Tensor | None = None, title: str = "Backward, step by step", quiz: bool = False) -> str:
        """A self-contained page that walks the pass from `loss`, by default the one last named or the only one.

        It marks the first NaN, cut paths, and whatever this tape's checks have found. With `quiz`, it hides each rule
        and gradient until the reader asks.
        """
        page.check_size(self._entries)
        with recorder.looking_away():
            backward = self._gradients(loss, "save_html", may_fail=True)
            found = [mark for each in self._marks.values() for mark in each]
            return page.render(
                self._entries, backward, [*self._nan_marks(backward), *found, *cuts(self._calls)], title, quiz
            )

    def _nan_marks(self, backward: Pass) -> list[Mark]:
        last = next((step.entry.outermost for step in backward.steps.values()), self._entries[-1] if self else None)
        if last is None or not last.calls[0].outputs:
            return []
        fault = nonfinite.first_nonfinite(last, last.calls[0].outputs[0].array, backward)
        return [Mark(fault.entry, "first NaN" if "NaN" in str(fault) else "first inf", str(fault))] if fault else []

    def save_html(self, path: str | PathLike[str], loss: Tensor | None = None, **options: Any) -> None:
        """Writes the page of `to_html`, which works offline."""
        with atomic_write(path) as file:
            file.write(self.to_html(loss, **options).encode(errors="backslashreplace"))

    def _repr_html_(self) -> str:
        try:
            frame = page.Frame(self.to_html(), height=720)._repr_html_()
        except page.TooLarge as error:
            return f"<p>{html.escape(str(error))}</p>"
        except AmbiguousLoss as error:
            frame = f"<p>{html.escape(str(error))}</p>"
        return f'<pre style="max-height:24em;overflow:auto">{html.escape(repr(self))}</pre>{frame}'


def _dry_run(root: Tensor) -> Pass:
    """A pass that keeps the graph and stops short of the leaves. Whatever its rules change is put back."""
    backward = Pass()
    engine = _C.start_pass(root, minigrad.ones_like(root), False, False)
    with recorder.rehearsing(), recorder.stepping(backward.add):
        while (node := _C.next_in_pass(engine)) is not None:
            try:
                _C.step_pass(engine)
            except Exception as error:
                backward.failure = node.sequence, error
                break
    return backward
