"""Listens to the engine, and passes on what it hears to the entry builder, the tapes and anomaly mode.

Three streams of events nest inside one another. Python's profiler hook tells when a module or an op written in Python
begins and ends. The extension hands over each call of an op written in C++. The engine reports each entry that joins
its tape, and each step of a backward pass. None of them is on unless a tape, anomaly mode or a rehearsal wants it.
"""

from __future__ import annotations

import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

import minigrad
from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function, FunctionCtx, run_forward
from minigrad.study import nonfinite, public_ops
from minigrad.study.context import edge_to, source_of, user_frame
from minigrad.study.entries import Call, Entry, Source
from minigrad.study.entry_builder import EntryBuilder, Stopwatch
from minigrad.study.nests import leaves_of
from minigrad.study.passes import Pass, Step
from minigrad.study.undo import Undo
from minigrad.utils.checkpoint import Region

_APPLY = vars(Function)["apply"].__func__
_HIDDEN_CODE = (run_forward.__code__, Region.recompute.__code__)  # what runs inside these is not on the user's tape


class Listener(Protocol):
    """What a tape gives the recorder."""

    def _on_call(self, entry: Entry, possible_loss: Tensor | None) -> None: ...
    def _on_step(self, step: Step, number: int, has_targets: bool) -> None: ...


class Recorder(threading.local):
    """One thread's observer."""

    def __init__(self) -> None:
        self.tapes: list[Listener] = []
        self.anomaly_mode = (False, True)  # whether it is on, and whether it then checks values
        self._stepper: Callable[[Step], None] | None = None
        self._undo: Undo | None = None  # during a rehearsal
        self._is_installed = self._is_busy = False
        self._outer_profiler: Any = None
        self._pass = Pass()  # the one that anomaly mode is following
        self._rules: list[Entry] | None = None  # in a pass whose start was seen, the entries being differentiated
        self._step_start, self._stopwatch = 0.0, Stopwatch()
        self._reset()

    def _reset(self) -> None:
        self._builder = EntryBuilder()
        self._frames: list[tuple[FrameType, Callable[[Any], object]]] = []  # what to do when each returns
        self._hidden: list[Call | None] = []
        self._watchers: list[_Watcher] = []

    # Switching on and off

    def update(self) -> None:
        """Installs or removes the hooks, to suit what is wanted now."""
        wanted = bool(self.tapes) or self.anomaly_mode[0] or self._undo is not None
        if wanted and not self._is_installed:
            self._composed, self._bound = public_ops.composed_ops(), public_ops.bound_ops()
            self._outer_profiler = sys.getprofile()
            sys.setprofile(self._on_python_event)
        elif self._is_installed and not wanted:
            outer = self._outer_profiler
            sys.setprofile(outer) if outer is None or callable(outer) else outer.enable()  # cProfile's is not callable
            self._reset()
        self._is_installed = wanted
        _C.set_observer(self, wanted, wanted or self._stepper is not None)

    def set_anomaly_mode(self, mode: bool, check_nan: bool) -> tuple[bool, bool]:
        """Returns the mode before."""
        outer, self.anomaly_mode, self._pass = self.anomaly_mode, (mode, check_nan), Pass()
        self.update()
        return outer

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """For the study tools' own ops."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            yield
        finally:
            self._is_busy = was_busy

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
        undo, outer = Undo(), (self._undo, self._is_busy)
        self._undo, self._is_busy = undo, False
        self.update()
        try:
            yield
        finally:
            with self.looking_away():
                undo.restore()
            self._undo, self._is_busy = outer
            self.update()

    def learn_names(self) -> None:
        """Names tensors after the user's variables that hold them now."""
        self._builder.learn_names()

    # Calls

    def _on_python_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "return":
            if self._frames and self._frames[-1][0] is frame:
                self._frames.pop()[1](result)
        elif event != "call" or self._is_busy:
            pass
        elif self._undo:
            first = frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
            if isinstance(first, minigrad.nn.Module | FunctionCtx):
                self._undo.remember(first)
        elif not self._hidden:
            code = frame.f_code
            if op := self._composed.get(code):
                self._begin(*op, *public_ops.arguments_of(frame, op.function))
                self._frames.append((frame, self._end))
            elif code is _APPLY.__code__:
                (cls, *args), kwargs = public_ops.arguments_of(frame, _APPLY)
                self._begin("Function", cls.__name__, cls, tuple(args), kwargs)
                self._frames.append((frame, self._end))
            elif code is _HIDDEN_CODE[0] or code is _HIDDEN_CODE[1]:
                self._hidden.append(self._builder.open_call)
                self._frames.append((frame, lambda _: self._hidden.pop()))
            elif (module := _module_running(frame)) is not None:
                self._builder.modules.enter(module)
                self._frames.append((frame, lambda _: self._builder.modules.running.pop()))

    def __call__(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call of the extension's."""
        if self._undo and not self._is_busy:
            return self._undo.call(name, function, args, kwargs)
        if name == "run_backward":
            return self._run_backward(function, args, kwargs)
        if self._is_busy or name in public_ops.NOT_OPS or not self._is_installed:
            return function(*args, **kwargs)
        if self._hidden:
            if call := self._hidden[-1]:
                call.touched += map(weakref.ref, leaves_of((args, kwargs)))
            return function(*args, **kwargs)
        op = self._bound.get(function)
        self._begin(op.namespace if op else "_C", name, function, args, kwargs)
        result = None
        try:
            result = function(*args, **kwargs)
            return result
        finally:
            self._end(result)

    def _run_backward(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outer, self._rules = self._rules, list(self._rules or ())
        try:
            return function(*args, **kwargs)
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
            if entry.calls[0].inputs or outputs:
                self._publish(entry, outputs)

    def _publish(self, entry: Entry, outputs: list[Tensor]) -> None:
        """Gives the tapes an entry, unless it is only a part of the user's call."""
        if self._builder.open_call:
            return
        for value in entry.calls[0].outputs:
            # Anomaly mode may stay on for good, so it must not chain one training step's values to the next one's.
            matters = self.tapes or entry.is_recorded or not nonfinite.is_finite(value.array)
            self._builder.tensors.set_producer(value, entry if matters else None)
        self._builder.name_inputs(entry)
        for watcher in self._watchers:
            watcher.outermost = watcher.outermost or watcher.entry.outermost
        self._watchers = []
        if self._rules is None:
            self._builder.held = []
        for tape in self.tapes:
            tape._on_call(entry, outputs[0] if outputs and self._rules is None else None)

    # The engine's own reports: see cpp/python/bind_study.cpp

    def source(self) -> str:
        """The user's line that is running now. The engine asks once an op has computed its result."""
        self._stopwatch.pause()
        source = source_of(user_frame())
        self._stopwatch.resume()
        return source

    def recorded(
        self, node: _C.Entry, inputs: tuple[Any, ...], outputs: tuple[Any, ...], arguments: dict[str, Any]
    ) -> _Watcher | None:
        """An entry has joined the engine's tape. Returns what should hear of its backward steps."""
        if self._hidden or not self._is_installed or self._undo:
            return None
        with self.looking_away():
            entry = self._builder.engine_entry(node, inputs, outputs, arguments, self._differentiated)
            entry.seconds = self._stopwatch.seconds
            watcher = _Watcher(entry, [weakref.ref(tape) for tape in self.tapes])
            self._watchers.append(watcher)
            self._publish(entry, [y for y in outputs if y is not None])
        self._stopwatch.restart()
        return watcher

    def before_step(self, node: _C.Entry, watcher: _Watcher | None = None) -> None:
        """Backward has reached an entry. One without a watcher joined the tape while nobody was recording."""
        if watcher and _C.is_grad_enabled():
            watcher.entry.is_differentiated_on_the_tape = True
        if self._rules is not None:
            self._rules.append(watcher.entry if watcher else _unwatched_entry(node))
        if self._undo:
            self.update()  # The extension hides the calls inside a call, and the rule's must be seen.
        self._stopwatch.restart()
        self._step_start = time.perf_counter()

    def after_step(
        self,
        node: _C.Entry,
        number: int,
        has_targets: bool,
        grad_outputs: tuple[Tensor | None, ...],
        grad_inputs: tuple[Tensor | None, ...],
        watcher: _Watcher | None = None,
    ) -> None:
        """Pass `number` has applied the entry's rule."""
        seconds = time.perf_counter() - self._step_start
        if self._rules and self._rules.pop() and self._rules:
            return  # A pass that a rule runs for itself is part of that rule.
        entry = watcher.entry if watcher else _unwatched_entry(node)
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
            if self.anomaly_mode == (True, True):
                if self._pass.number != number:
                    self._pass = Pass(number)
                nonfinite.raise_on_anomaly(step, self._pass)


class _Watcher:
    """The engine's entry owns this, so the copied values live as long as the graph does, or a tape."""

    def __init__(self, entry: Entry, tapes: list[weakref.ref[Listener]]) -> None:
        self.entry, self.tapes = entry, tapes
        self.outermost: Entry | None = None  # held for the entry, whose own link to it is weak

    def saved(self, total_bytes: int) -> None:
        self.entry.saved_bytes = total_bytes

    def before_step(self, node: _C.Entry) -> None:
        recorder.before_step(node, self)

    def after_step(self, *report: Any) -> None:
        recorder.after_step(*report, watcher=self)  # type: ignore[misc]


def _copies(gradients: Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    """A hook or an earlier rule may yet write to a gradient. One with history must stay itself."""
    return tuple(g if g is None or g.requires_grad else g.clone() for g in gradients)


def _unwatched_entry(node: _C.Entry) -> Entry:
    call = Call("engine", node.op, (), {}, [])
    return Entry(node.op, Source(), (), [call], {}, [], node.sequence, node.formula, node.saved_bytes)


def _module_running(frame: FrameType) -> Any:
    """The module, if the frame is its `__call__` or one of its public methods."""
    code = frame.f_code
    if code.co_varnames[:1] != ("self",) or (code.co_name.startswith("_") and code.co_name != "__call__"):
        return None
    module = frame.f_locals.get("self")
    return module if isinstance(module, minigrad.nn.Module) else None


recorder = Recorder()
