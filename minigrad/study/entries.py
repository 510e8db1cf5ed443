"""What a recording holds: entries, the calls that made them, and copies of the values that passed between them."""

from __future__ import annotations

import reprlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import minigrad
from minigrad import _C
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of
from minigrad.autograd.observers import Source, writes_in_place


class Edge(NamedTuple):
    """Where the engine sends a tensor's gradient: to one result of an entry, or to a leaf's `.grad`."""

    sequence: int
    output: int
    is_leaf: bool = False


class Scope(NamedTuple):
    """A module that was running."""

    path: str  # as in `named_modules()`; empty for the outermost
    kind: str  # the name of its class


@dataclass(eq=False, slots=True)
class Identity:
    """One tensor, whatever it held at the time."""

    reference: weakref.ref[Tensor]
    device: minigrad.device | str
    dtype: minigrad.dtype  # which its arrays lack if it is bfloat16
    name: str = ""  # of the parameter, or of the user's variable

    def like(self, array: Array) -> Tensor:
        """A copy of its values or its gradient, as a tensor of its kind."""
        is_narrow = self.dtype is minigrad.bfloat16
        return minigrad.tensor(array, dtype=self.dtype if is_narrow else None, device=self.device)


@dataclass(eq=False, slots=True)
class Value:
    """A tensor at the moment when an op read or returned it. Later writes do not reach the copy."""

    array: Array
    identity: Identity
    edge: Edge | None  # None if it needed no gradient
    producer: Entry | None = None  # for an input, the call that last gave the tensor its value

    @property
    def tensor(self) -> Tensor:
        """The tensor itself if it lives on unchanged, and otherwise a copy of what it held."""
        live = self.identity.reference()
        if live is not None and np.array_equal(values_of(live), self.array, equal_nan=True):
            return live
        return self.identity.like(self.array)

    def in_precision(self, float_type: str, shift: Array | None = None) -> Tensor:
        """A copy, moved by `shift`. Integers keep their dtype."""
        array = self.array if shift is None else self.array + shift
        dtype = float_type if array.dtype.kind == "f" else None
        return minigrad.tensor(np.asarray(array, dtype), device=self.identity.device)


@dataclass(eq=False, slots=True)
class Call:
    """An op's call as one layer of the library saw it, with a `Value` in place of each tensor."""

    namespace: str  # "minigrad", "Tensor", "functional" or "fft"; or else "Function", "_C" or "engine"
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Value]
    outputs: list[Value] = field(default_factory=list)
    grad_enabled: bool = True
    random_state: Tensor | None = None  # the generator's state before the call, if the call drew from it
    writes_through_view: bool = False  # if so, the view's base is the last of the inputs and of the outputs
    declaration: _C.Op | None = None  # of an entry of the engine
    is_alone_in_a_rule: bool = False  # a rule made this entry, and no call around it saw its inputs beforehand
    function: Any = None  # the class of a custom Function...
    touched: list[weakref.ref[Tensor]] = field(default_factory=list)  # ...and every tensor that its forward used

    @property
    def is_public(self) -> bool:
        """Whether PyTorch's function of the same name means the same."""
        return self.namespace in ("minigrad", "Tensor", "functional", "fft")

    @property
    def is_in_place(self) -> bool:
        """Whether it writes to its first argument."""
        return writes_in_place(self.name, self.args, self.kwargs)

    def apply_again(self, tensor_for: Callable[[Value], Tensor]) -> list[Tensor]:
        """Runs a custom Function with the same draws, on a tensor for each input. Gives the tensors that it returns."""
        args, kwargs = map_leaves(lambda x: tensor_for(x) if isinstance(x, Value) else x, (self.args, self.kwargs))
        if self.random_state is not None:
            minigrad.set_rng_state(self.random_state)
        return leaves_of(self.function.apply(*args, **kwargs))


@dataclass(eq=False, repr=False)
class Entry:
    """One op on the tape. It is either an entry of the engine, with a rule, or composed of `parts` that are."""

    op: str
    source: Source
    scopes: tuple[Scope, ...]  # from the outermost module inwards
    calls: list[Call]  # from the user's inwards; for an entry of the engine, the last is the engine's own
    arguments: dict[str, Any] = field(default_factory=dict)  # those that are not tensors
    parts: list[Entry] = field(default_factory=list)
    sequence: int | None = None  # the engine's number, which rises with time
    formula: str = ""
    saved_bytes: int = 0  # what its rule keeps alive until backward
    seconds: float = 0.0
    backward_of: Entry | None = None  # under create_graph, the entry whose rule ran this op
    is_differentiated_on_the_tape: bool = False  # its rule has run under create_graph
    label: str = ""  # what a part of an unfused op computes, such as "forget gate"
    time_step: int | None = None  # for a part of an unfused recurrent layer
    time: int = 0  # orders all calls, those off the tape included
    _parent: weakref.ref[Entry] | None = None

    @property
    def module(self) -> str:
        """The path of the module that ran it, such as "layer1.conv". Empty in the model itself, and outside it."""
        return self.scopes[-1].path if self.scopes else ""

    @property
    def parent(self) -> Entry | None:
        """The composed op that this is a part of."""
        return self._parent() if self._parent else None

    @property
    def outermost(self) -> Entry:
        """The op that the user called."""
        return self.parent.outermost if self.parent else self

    @property
    def rule(self) -> str:
        """The derivative, where `g` is the gradient of the result."""
        return self.formula or "the chain rule through " + ", ".join(part.op for part in self.parts)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors that it read, with the values that they had then."""
        return tuple(value.tensor for value in self.calls[-1].inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The tensors that it returned, with the values that they had then."""
        return tuple(value.tensor for value in self.calls[0].outputs)

    @property
    def output(self) -> Any:
        """Its result, or a tuple if there are several."""
        outputs = self.outputs
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def is_recorded(self) -> bool:
        """False for a call that left the engine nothing to differentiate, such as `detach`."""
        return self.sequence is not None or bool(self.parts)

    def walk(self) -> Iterator[Entry]:
        """This entry, then its parts and theirs."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def primitives(self) -> list[Entry]:
        """The engine's entries in it."""
        return [entry for entry in self.walk() if entry.sequence is not None]

    def adopt(self, parts: list[Entry]) -> None:
        """Becomes the composition of `parts`."""
        self.parts, self.saved_bytes = parts, sum(part.saved_bytes for part in parts)
        for part in parts:
            part._parent = weakref.ref(self)  # Weak, so that a dropped graph frees its copies at once.

    @property
    def title(self) -> str:
        """For example, "mm (part of einsum) in encoder.0"."""
        inside = f" (part of {self.outermost.op})" if self.parent else ""
        during = f" (in the backward of {self.backward_of.op})" if self.backward_of else ""
        return self.op + inside + during + (f" in {self.module}" if self.module else "")

    @property
    def caption(self) -> str:
        """For example, "forget gate, t = 3"."""
        return ", ".join(filter(None, [self.label, "" if self.time_step is None else f"t = {self.time_step}"]))

    @property
    def arguments_text(self) -> str:
        """For example, "dim=1, keepdim=False"."""
        return ", ".join(f"{name}={reprlib.repr(value)}" for name, value in self.arguments.items() if value is not None)

    @property
    def where(self) -> str:
        """The title and the place, for a sentence."""
        return f"{self.title} at {self.source}" if self.source else self.title

    @property
    def quote(self) -> str:
        """The user's line of code, to end a message with."""
        return self.source.quote

    def __repr__(self) -> str:
        return f"<{self.where}>"
