"""Listens to the engine, and passes on what it hears to the entry builder and the tapes.

It is an interceptor, so it hears of each call of an op, a module or a Function as a scope. Inside those, the engine
reports each entry that joins its tape, and each step of a backward pass. Neither is on unless a tape or a rehearsal
wants it.
"""

from __future__ import annotations

import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from minigrad import _C
from minigrad._nests import leaves_of
from minigrad._seam import Interceptor, Scope, hearing_scopes
from minigrad._tensor import Tensor
from minigrad.autograd import set_detect_anomaly
from minigrad.autograd.observers import Observer, Source, Turn
from minigrad.sparse import gradients as sparse_gradients
from minigrad.study import public_ops, unfused
from minigrad.study.context import edge_to
from minigrad.study.entries import Call, Entry
from minigrad.study.entry_builder import EntryBuilder, Stopwatch
from minigrad.study.passes import Step
from minigrad.study.undo import Undo


class Listener(Protocol):
    """What a tape gives the recorder."""

    unfused: bool

    def _on_call(self, entry: Entry, possible_loss: Tensor | None) -> None: ...
    def _on_step(self, step: Step, number: int, has_targets: bool) -> None: ...


class Recorder(threading.local, Interceptor, Observer):
    """One thread's observer."""

    def __init__(self) -> None:
        self.tapes: list[Listener] = []
        self._stepper: Callable[[Step], None] | None = None
        self._undo: Undo | None = None  # during a rehearsal
        self._is_installed = False
        self._rules: list[Entry] | None = None  # in a pass whose start was seen, the entries being differentiated
        self._step_start, self._stopwatch = 0.0, Stopwatch()
        self._reset()

    def _reset(self) -> None:
        self._builder = EntryBuilder()
        self._hidden: list[Call | None] = []
        self._watchers: list[_Watcher] = []

    # Switching on and off

    def update(self) -> None:
        """Installs or removes the hooks, to suit what is wanted now."""
        wanted = bool(self.tapes) or self._undo is not None
        if wanted and not self._is_installed:
            _C.push_interceptor(self)
        elif self._is_installed and not wanted:
            _C.remove_interceptor(self)
            self._reset()
        self._is_installed = wanted
        self.watch(wanted or self._stepper is not None)

    def looking_away(self) -> AbstractContextManager[None]:
        """For the study tools' own ops."""
        return hearing_scopes(False)

    @contextmanager
    def stepping(self, stepper: Callable[[Step], None]) -> Iterator[None]:
        """Hands each backward step to `stepper`."""
        outer = self._stepper, self._rules
        self._stepper, self._rules = stepper, []
        self.update()
        try:
            yield
        finally:
            self._stepper, self._rules = outer
            self.update()

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """For running the user's code an extra time: no tape hears of it, and what it changes is put back."""
        undo, outer = Undo(), self._undo
        self._undo = undo
        self.update()
        try:
            with hearing_scopes(True), set_detect_anomaly(False):
                yield
        finally:
            with self.looking_away():
                undo.restore()
            self._undo = outer
            self.update()

    def learn_names(self) -> None:
        """Names tensors after the user's variables that hold them now."""
        self._builder.learn_names()

    # Calls

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, kwargs = scope
        name = getattr(function, "__name__", "")
        if self._undo:
            return self._undo.scope(scope, proceed)
        if kind == "bound" and public_ops.is_no_op(function):
            return proceed(scope)
        if name == "run_backward":
            return self._run_backward(scope, proceed)
        if self._hidden:
            if call := self._hidden[-1]:
                call.touched += map(weakref.ref, leaves_of((args, kwargs)) if kind == "bound" else ())
            return proceed(scope)
        if kind in ("forward", "recompute"):  # what runs inside these is not on the user's tape
            hidden = self._hidden
            hidden.append(self._builder.open_call)
            try:
                return proceed(scope)
            finally:
                hidden.pop()
        if kind == "module":
            called = self._builder.modules.called
            called[sys._getframe()] = args[0]
            try:
                return proceed(scope)
            finally:
                del called[sys._getframe()]
        if kind == "function":
            self._begin("Function", args[0].__name__, args[0], args[1:], kwargs)
        elif op := public_ops.public_ops().get(function):
            self._begin(*op, *((args, kwargs) if kind == "bound" else public_ops.usual_form(function, args, kwargs)))
        elif kind == "bound":
            self._begin("_C", "data" if name == "__get__" else name, function, args, kwargs)
        else:
            return proceed(scope)
        result = None
        try:
            opens = kind == "bound" and any(tape.unfused for tape in self.tapes)
            result = unfused.run_unfused(scope, proceed) if opens else proceed(scope)
            return result
        finally:
            self._end(result)

    def _run_backward(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        outer, self._rules = self._rules, list(self._rules or ())
        try:
            return proceed(scope)
        finally:
            self._rules = outer

    @property
    def _differentiated(self) -> Entry | None:
        return self._rules[-1] if self._rules else None

    def _begin(self, namespace: str, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with self.looking_away():
            self._builder.begin(namespace, name, function, args, kwargs)
        self._stopwatch.restart()

    def _end(self, result: Any) -> None:
        with self.looking_away():
            entry, outputs = self._builder.end(result, self._differentiated)
            unfused.label_parts(entry)
            if entry.calls[0].inputs or outputs:
                self._publish(entry, outputs)

    def _publish(self, entry: Entry, outputs: list[Tensor]) -> None:
        """Gives the tapes an entry, unless it is only a part of the user's call."""
        if self._builder.open_call:
            return
        for value in entry.calls[0].outputs:
            self._builder.tensors.set_producer(value, entry)
        self._builder.name_inputs(entry)
        for watcher in self._watchers:
            watcher.outermost = watcher.outermost or watcher.entry.outermost
        self._watchers = []
        if self._rules is None:
            self._builder.held = []
        for tape in self.tapes:
            tape._on_call(entry, outputs[0] if outputs and self._rules is None else None)

    # The engine's own reports

    def recorded(
        self, node: _C.Entry, inputs: tuple[Any, ...], outputs: tuple[Any, ...], options: tuple[Any, ...]
    ) -> _Watcher | None:
        """An entry has joined the engine's tape. Returns what should hear of its backward steps."""
        if self._hidden or not self._is_installed or self._undo:
            return None
        self._stopwatch.pause()
        with self.looking_away():
            entry = self._builder.engine_entry(node, inputs, outputs, options, self._differentiated)
            entry.seconds = self._stopwatch.seconds
            watcher = _Watcher(entry, [weakref.ref(tape) for tape in self.tapes])
            self._watchers.append(watcher)
            self._publish(entry, [y for y in outputs if y is not None])
        self._stopwatch.restart()
        return watcher

    def saved(self, watcher: _Watcher, total_bytes: int) -> None:
        watcher.entry.saved_bytes = total_bytes

    def before_step(self, node: _C.Entry, watcher: _Watcher | None) -> None:
        """Backward has reached an entry. One without a watcher joined the tape while nobody was recording."""
        if watcher and _C.is_grad_enabled():
            watcher.entry.is_differentiated_on_the_tape = True
        if self._rules is not None:
            self._rules.append(watcher.entry if watcher else _unwatched_entry(node))
        self._stopwatch.restart()
        self._step_start = time.perf_counter()

    def after_step(self, turn: Turn, watcher: _Watcher | None) -> None:
        node, number, has_targets, grad_outputs, grad_inputs = turn
        seconds = time.perf_counter() - self._step_start
        if self._rules and self._rules.pop() and self._rules:
            return  # A pass that a rule runs for itself is part of that rule.
        entry = watcher.entry if watcher else _unwatched_entry(node)
        if node.op == "sparse_embedding" and grad_inputs and grad_inputs[0] is None:
            with self.looking_away():
                grad_inputs = (sparse_gradients.latest.gradient.to_dense(), None)
        rows = list(zip(node.next_functions, grad_inputs or itertools.repeat(None), strict=False))
        if watcher:
            rows = [row for row, value in zip(rows, entry.calls[-1].args, strict=True) if value]
        edges = tuple(edge_to(*source) for source, _ in rows)
        with self.looking_away():
            step = Step(entry, _copies(grad_outputs), _copies(gradient for _, gradient in rows), edges, seconds)
            if self._stepper:
                self._stepper(step)
            if self._undo:
                return
            for reference in watcher.tapes if watcher else ():
                if (tape := reference()) is not None:
                    tape._on_step(step, number, has_targets)


class _Watcher:
    """The engine's entry owns this, so the copied values live as long as the graph does, or a tape."""

    def __init__(self, entry: Entry, tapes: list[weakref.ref[Listener]]) -> None:
        self.entry, self.tapes = entry, tapes
        self.outermost: Entry | None = None  # held for the entry, whose own link to it is weak


def _copies(gradients: Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    """A hook or an earlier rule may yet write to a gradient. One with history must stay itself."""
    return tuple(g if g is None or g.requires_grad else g.clone() for g in gradients)


def _unwatched_entry(node: _C.Entry) -> Entry:
    call = Call("engine", node.op, (), {}, [])
    return Entry(node.op, Source(), (), [call], {}, [], node.sequence, node.formula, node.saved_bytes)


recorder = Recorder()
