"""Building entries from the calls of ops, which nest, and from the entries that join the engine's tape inside them."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import minigrad
from minigrad import _C
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.autograd.observers import source_of, user_frame
from minigrad.study import public_ops
from minigrad.study.context import Modules, Tensors, edge_of, edge_to, storage_of
from minigrad.study.entries import Call, Edge, Entry, Value

_clock = itertools.count(1)


@dataclass
class _OpenCall:
    """A call that has begun."""

    call: Call
    arguments: dict[str, Any]
    tensors: list[Tensor]  # in the order of `call.inputs`
    random_state: bytes
    children: list[Entry] = field(default_factory=list)


class Stopwatch:
    """Counts the engine's time, and not the recorder's."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """From zero."""
        self.seconds, self._start = 0.0, time.perf_counter()

    def pause(self) -> None:
        """The recorder takes over."""
        self.seconds = time.perf_counter() - self._start


class EntryBuilder:
    """An entry that is built while a call is open becomes a part of that call's entry."""

    def __init__(self) -> None:
        self.tensors, self.modules = Tensors(), Modules()
        self.held: list[object] = []  # what must live until the user's call returns, to be recognised again
        self._open: list[_OpenCall] = []

    @property
    def open_call(self) -> Call | None:
        """The innermost call that has begun and not ended."""
        return self._open[-1].call if self._open else None

    def begin(self, namespace: str, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A call is about to run."""
        tensors = leaves_of((args, kwargs))
        values = {id(tensor): self._value(tensor) for tensor in tensors}
        args, kwargs = map_leaves(
            lambda x: x.copy() if isinstance(x, np.ndarray) else values.get(id(x), x), (args, kwargs)
        )
        call = Call(namespace, name, args, kwargs, [values[id(x)] for x in tensors], [], _C.is_grad_enabled())
        if namespace == "Function":
            call.function, named = function, _function_arguments(function, args, kwargs)
        else:
            named = public_ops.by_name(function, args, kwargs)
            if call.is_in_place and tensors and (base := tensors[0]._base) is not None:
                call.writes_through_view = True
                tensors.append(base)
                call.inputs.append(self._value(base))
        arguments = {key: value for key, value in named.items() if not leaves_of(value, Value)}
        self._open.append(_OpenCall(call, arguments, tensors, _random_state()))

    def end(self, result: Any, backward_of: Entry | None) -> tuple[Entry, list[Tensor]]:
        """The innermost call has returned. Gives its entry and its results."""
        opened = self._open.pop()
        call = opened.call
        outputs = opened.tensors[:1] if call.is_in_place and call.function is None else leaves_of(result)
        if call.writes_through_view:
            outputs.append(opened.tensors[-1])
        call.outputs = [replace(self._value(tensor), producer=None) for tensor in outputs]
        if opened.random_state != _random_state() or leaves_of(call.kwargs, minigrad.Generator):
            call.random_state = minigrad.tensor(list(opened.random_state), dtype=minigrad.uint8)

        parts = [child for child in opened.children if child.is_recorded]
        if len(parts) == 1 and (parts[0].sequence is not None or not _is_named(call)):
            entry = parts[0]  # one op under two names
            entry.calls.insert(0, call)
            entry.op = _display_name(call) if _is_named(call) else entry.op
        else:
            entry = self._new_entry(_display_name(call), call, backward_of)
            entry.adopt(parts)
        entry.arguments = _merged(entry.arguments, opened.arguments, entry.op == entry.calls[-1].name)
        entry.seconds = sum(child.seconds for child in opened.children)
        if self._open:
            self._open[-1].children.append(entry)
        else:
            only_read = set() if call.is_in_place else set(map(storage_of, opened.tensors))
            for tensor in outputs:
                if storage_of(tensor) not in only_read:
                    self.tensors.set_writer(tensor, entry)
        return entry, outputs

    def engine_entry(
        self,
        node: _C.Entry,
        inputs: tuple[Tensor | None, ...],
        outputs: tuple[Tensor | None, ...],
        options: tuple[Any, ...],
        backward_of: Entry | None,
    ) -> Entry:
        """An entry has joined the engine's tape."""
        # An in-place op has already overwritten its input, but the call around it saw the value before.
        before = {}
        if self._open and (node.op.endswith("_") or node.op == self._open[-1].call.name):
            before = dict(zip(map(id, self._open[-1].tensors), self._open[-1].call.inputs, strict=True))
        args = tuple(
            x if x is None else replace(before.get(id(x)) or self.tensors.value(x, None), edge=edge_to(*source))
            for x, source in zip(inputs, node.next_functions, strict=True)
        )
        parameters = node.declaration.parameters if node.declaration else {}
        arguments = dict(zip((name for name, kind in parameters.items() if kind == "option"), options, strict=False))
        call = Call("engine", node.op, args, arguments, [value for value in args if value])
        call.declaration, call.is_alone_in_a_rule = node.declaration, bool(backward_of) and not before
        for i, y in enumerate(outputs):
            if y is not None:
                value = self.tensors.value(
                    y, Edge(node.sequence, i) if y.is_floating_point() or y.is_complex() else None
                )
                call.outputs.append(replace(value, producer=None))
        entry = self._new_entry(node.op, call, backward_of)
        entry.sequence, entry.formula, entry.arguments = node.sequence, node.formula, dict(arguments)
        self.held += (inputs, outputs)
        if self._open:
            self._open[-1].children.append(entry)
        return entry

    def name_inputs(self, entry: Entry) -> None:
        """After the parameters that they are, or else the user's variables."""
        for value in entry.calls[0].inputs:
            value.identity.name = self.modules.path_of(value.identity.reference()) or value.identity.name
        if not all(value.identity.name for value in entry.calls[0].inputs):
            self.learn_names()

    def learn_names(self) -> None:
        """Names tensors after the user's variables that hold them now."""
        if frame := user_frame():
            self.tensors.learn_names(frame.f_locals)

    def _value(self, tensor: Tensor) -> Value:
        edge, entry = edge_of(tensor)
        self.held += (tensor, entry)
        return self.tensors.value(tensor, edge)

    def _new_entry(self, op: str, call: Call, backward_of: Entry | None) -> Entry:
        scopes = self.modules.scopes() or (backward_of.scopes if backward_of else ())
        return Entry(op, source_of(user_frame()), scopes, [call], backward_of=backward_of, time=next(_clock))


def _random_state() -> bytes:
    return bytes(minigrad.random.default_generator._state)


def _is_named(call: Call) -> bool:
    """Whether the user would know the op by this call's name: not so for `__mul__` or a private binding."""
    return call.name.endswith("matmul__") or (call.namespace != "_C" and not call.name.startswith("__"))


def _display_name(call: Call) -> str:
    return call.name.strip("_") if call.name.startswith("__") else call.name


def _merged(inner: dict[str, Any], given: dict[str, Any], is_same_op: bool) -> dict[str, Any]:
    """The arguments as the user gave them, and those left at their defaults as the engine knows them."""
    return inner | given if is_same_op or not given else given


def _function_arguments(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    context = (Value,) * (cls.setup_context is Function.setup_context)
    return {name: x for name, x in public_ops.by_name(cls.forward, context + args, kwargs).items() if x is not Value}
