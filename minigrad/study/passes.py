"""What the engine did in one backward pass: its steps, and the gradient that travelled along each edge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of
from minigrad.study.entries import Edge, Entry


@dataclass(eq=False)
class Step:
    """One entry's turn in a backward pass."""

    entry: Entry
    grad_outputs: tuple[Tensor | None, ...]  # one for each result; None for one that was not used
    grad_inputs: tuple[Tensor | None, ...]  # one for each of `entry.inputs`; None where none is needed
    edges: tuple[Edge | None, ...]  # where each of those goes
    seconds: float

    @property
    def rule(self) -> str:
        """The formula that turned `grad_output`, called `g` there, into `grad_inputs`."""
        return self.entry.rule

    @property
    def grad_output(self) -> Any:
        """The gradient of the entry's result, or a tuple if there are several."""
        return self.grad_outputs[0] if len(self.grad_outputs) == 1 else self.grad_outputs

    def sent(self) -> Iterator[tuple[Edge, Tensor]]:
        """Each gradient that it found, and where that went."""
        for edge, gradient in zip(self.edges, self.grad_inputs, strict=True):
            if edge and gradient is not None:
                yield edge, gradient

    def __repr__(self) -> str:
        return f"<backward of {self.entry.where}: {self.rule}>"


class Pass:
    """The steps of one backward pass. A composed op's gradients are those that cross its boundary."""

    def __init__(self, number: int = -1, has_targets: bool = False) -> None:
        self.number = number
        self.has_targets = has_targets  # if so, it skipped the gradients that they do not need
        self.steps: dict[int | None, Step] = {}  # by the entry's sequence number, in the order that they ran
        self.arrivals: defaultdict[Edge, list[tuple[Step, Tensor]]] = defaultdict(list)
        self.failure: tuple[int, Exception] | None = None  # the entry whose rule raised, which ended the pass

    def add(self, step: Step) -> None:
        """Notes the next step."""
        self.steps[step.entry.sequence] = step
        for edge, gradient in step.sent():
            self.arrivals[edge].append((step, gradient))

    def steps_of(self, entry: Entry) -> list[Step]:
        """The steps of an entry or of its parts; empty if no gradient reached it."""
        return [self.steps[part.sequence] for part in entry.primitives() if part.sequence in self.steps]

    def gradient(self, edge: Edge | None) -> Array | None:
        """The whole gradient of the tensor at `edge`."""
        if edge and edge.sequence in self.steps:
            return _total([self.steps[edge.sequence].grad_outputs[edge.output]])
        return edge and self.arrived(edge)

    def arrived(self, edge: Edge) -> Array | None:
        """The sum of what later ops sent to `edge`, before any hook saw it."""
        return _total(gradient for _, gradient in self.arrivals.get(edge, ()))

    def is_altered(self, edge: Edge) -> bool:
        """Whether the gradient at `edge` is not what arrived there."""
        arrived, whole = self.arrived(edge), self.gradient(edge)
        return arrived is not None and whole is not None and not np.array_equal(arrived, whole, equal_nan=True)

    def incoming(self, entry: Entry) -> dict[Edge, Array]:
        """The gradients that reached `entry` from later ops."""
        steps, found = self.steps_of(entry), {}
        for step in steps:
            for output, whole in enumerate(step.grad_outputs):
                edge = Edge(step.entry.sequence or 0, output)
                arrivals = self.arrivals.get(edge, [])
                outside = [gradient for sender, gradient in arrivals if sender not in steps]
                if (total := _total([whole] if len(outside) == len(arrivals) else outside)) is not None:
                    found[edge] = total
        return found

    def outgoing(self, entry: Entry) -> dict[Edge, Array]:
        """The gradients that `entry` sent to earlier ops and to leaves."""
        inside = {part.sequence for part in entry.primitives()}
        sent = defaultdict(list)
        for step in self.steps_of(entry):
            for edge, gradient in step.sent():
                if edge.sequence not in inside:
                    sent[edge].append(gradient)
        return {edge: total for edge, gradients in sent.items() if (total := _total(gradients)) is not None}


def _total(gradients: Iterable[Tensor | None]) -> Array | None:
    arrays = [values_of(gradient) for gradient in gradients if gradient is not None]
    with np.errstate(all="ignore"):
        return np.asarray(sum(arrays[1:], arrays[0])) if arrays else None
