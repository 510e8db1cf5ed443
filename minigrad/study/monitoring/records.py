"""What the monitor keeps of a run, and what it concludes."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field

from minigrad.autograd.faults import Array
from minigrad.autograd.observers import Source
from minigrad.study.symptoms import Reading
from minigrad.study.tape import Tape


@dataclass(eq=False)
class Layer:
    """A place in the model: a module, or an activation function that `forward` calls."""

    name: str  # a module's path, or such as "relu after fc1"
    kind: str  # the module's class, or the function
    source: Source
    is_hidden: bool = False  # a layer with weights comes after it
    idle: Array | None = field(default=None, repr=False)  # for each unit, the examples seen since it was last on
    examples: int = field(default=0, repr=False)


@dataclass
class Sample:
    """One step that was measured."""

    step: int  # counted from 0
    loss: float  # the mean since the sample before
    readings: dict[Layer, Reading]  # in the order that the layers ran
    is_training: bool = True  # the model's mode
    stale: list[str] = field(default_factory=list)  # parameters that kept the gradient of the step before
    left_out: list[str] = field(default_factory=list)  # those that have a gradient, and that nothing updates


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a run."""

    kind: str
    layer: str  # empty if it concerns the whole model
    evidence: str
    advice: str
    step: int  # the step that the evidence is from
    source: Source = field(default_factory=Source)
    tape: Tape | None = field(default=None, repr=False)  # of the first step with NaN or infinity

    def __repr__(self) -> str:
        place = f" in {self.layer}" * bool(self.layer) + f" ({self.source.short})" * bool(self.source)
        body = f"{self.evidence}\nTry: {self.advice}"
        return f"{self.kind}{place}, at step {self.step}:\n{textwrap.indent(body, '    ')}"


class Findings(list[Finding]):
    """A list that prints as a report. Causes come before their effects."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "No findings."
