"""Where a step's time and memory go."""

from __future__ import annotations

import bisect
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

import minigrad
from minigrad import _C
from minigrad._files import atomic_write
from minigrad._nests import leaves_of
from minigrad._seam import Interceptor, Scope
from minigrad.autograd.observers import Observer, Source, Turn, module_paths, source_of, user_frame
from minigrad.study.context import storage_of
from minigrad.study.public_ops import is_no_op
from minigrad.study.text import size_in_bytes, table

PHASES = "forward", "backward", "optimizer"
_WARM_UP = 2  # steps, which fill the allocator's cache and the optimizer's state
_ROWS_SHOWN = 12


class _Place(NamedTuple):
    op: str
    layer: str
    line: Source


class _Event(NamedTuple):
    place: _Place
    phase: str
    start: float
    seconds: float
    made: int  # bytes
    saved: int = 0


@dataclass(frozen=True)
class Cost:
    """One op, layer or line. Each figure is for a whole step, and is the median over the repeats."""

    name: str
    calls: int
    forward: float  # seconds
    backward: float
    optimizer: float
    made_bytes: int  # of new results and gradients
    saved_bytes: int  # kept for backward

    @property
    def seconds(self) -> float:
        """In all."""
        return self.forward + self.backward + self.optimizer


class Profile:
    """What `profile` measured. The dicts run from the dearest to the cheapest."""

    def __init__(self, seconds: float, repeats: list[list[_Event]], peak_bytes: int) -> None:
        self.seconds = seconds  # of a step that nobody watched
        self.peak_bytes = peak_bytes  # the most that tensors held between two ops, beyond what they held before
        self._repeats = repeats
        self.by_op = _costs(repeats, lambda place: place.op)
        self.by_layer = _costs(repeats, lambda place: place.layer)
        self.by_line = _costs(repeats, lambda place: place.line)
        self.total = _costs(repeats, lambda place: "").get("", Cost("", 0, 0, 0, 0, 0, 0))

    def __repr__(self) -> str:
        phases = ", ".join(f"{phase} {_milliseconds(getattr(self.total, phase))}" for phase in PHASES)
        parts = [
            f"A step takes {_milliseconds(self.seconds)} ms, and up to {size_in_bytes(self.peak_bytes)} more memory. "
            f"Its ops take, in ms: {phases}. These are medians of {len(self._repeats)} steps."
        ]
        for title, costs in ("op", self.by_op), ("layer", self.by_layer), ("line", self.by_line):
            rows = [self._row(title, cost) for cost in list(costs.values())[:_ROWS_SHOWN]]
            parts.append(table([title, "calls", *(f"{phase} ms" for phase in PHASES), "share", "made", "saved"], rows))
            parts[-1] += f"\nand {len(costs) - len(rows)} more" * (len(costs) > len(rows))
        return "\n\n".join(parts)

    def _row(self, title: str, cost: Cost) -> list[object]:
        name = cost.name or "(no layer)"
        if title == "line" and isinstance(name, Source):
            name = f"{name.short}  {name.text[:48]}"
        times = [_milliseconds(seconds) if (seconds := getattr(cost, phase)) else "" for phase in PHASES]
        sizes = [size_in_bytes(size) if size else "" for size in (cost.made_bytes, cost.saved_bytes)]
        return [name, cost.calls, *times, f"{cost.seconds / self.total.seconds:.0%}", *sizes]

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Writes the step of median length in Chrome's trace format, which Perfetto and chrome://tracing open."""
        events = sorted(self._repeats, key=lambda events: sum(e.seconds for e in events))[len(self._repeats) // 2]
        spans = [
            {"name": e.place.op, "cat": e.phase, "ph": "X", "pid": 0, "tid": PHASES.index(e.phase)}
            | {"ts": 1e6 * (e.start - events[0].start), "dur": 1e6 * e.seconds}
            | {"args": {"layer": e.place.layer, "line": e.place.line, "made bytes": e.made, "saved bytes": e.saved}}
            for e in events
        ]
        tracks = [
            {"name": "thread_name", "ph": "M", "pid": 0, "tid": i, "args": {"name": x}} for i, x in enumerate(PHASES)
        ]
        with atomic_write(path) as file:
            file.write(json.dumps({"traceEvents": spans + tracks}).encode())


def profile(step: Callable[[], object], repeats: int = 10, trace: str | PathLike[str] | None = None) -> Profile:
    """Times a function without arguments, such as a training step, by op, layer and line. Prints the result.

    `step` really runs, 2 * repeats + 2 times, so it trains the model that far. `trace` is a file for a Chrome trace.
    """
    if not callable(step):
        raise TypeError(f"profile: expected a function that takes one step, but got {type(step).__name__}")
    if not isinstance(repeats, int) or repeats < 1:
        raise ValueError(f"profile: repeats must be a whole number, at least 1, but got {repeats!r}")
    for _ in range(_WARM_UP):
        step()
    seconds, timers = [], []
    for _ in range(repeats):
        with _Timer() as timer:
            step()
        timers.append(timer)
        start = timer.now()
        step()
        seconds.append(timer.now() - start)
    peak = statistics.median_high(timer.peak for timer in timers)
    result = Profile(statistics.median(seconds), [timer.events for timer in timers], peak)
    if trace is not None:
        result.save_trace(trace)
    print(result)
    return result


class _Everything:
    def __contains__(self, key: object) -> bool:
        return True


class _Timer(Interceptor, Observer):
    """Times one step. It leaves the stack for each op, and watches the engine only during backward.

    Inside a transform, an op's time is that for all of the samples and the tangents.
    """

    hears_only = _Everything()  # which, unlike None, also holds inside transforms

    def __init__(self) -> None:
        self.events: list[_Event] = []
        self._devices = ["cpu"]
        self._held, self.peak = _C.memory_use("cpu")[0], 0
        self._running: list[Any] = []
        self._paths: dict[int, str] = {}
        self._sequences: list[int] = []  # of the newest entry of each recorded call...
        self._places: list[_Place] = []  # ...and its place
        self._is_timing = False
        self._depth, self._start = 0, 0.0  # of rules, which may run passes of their own

    def now(self) -> float:
        if "cuda" in self._devices:
            minigrad.cuda.synchronize()
        return perf_counter()

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, kwargs = scope
        if self._is_timing:
            return proceed(scope)
        if kind == "module":
            self._running.append(args[0])
            try:
                return proceed(scope)
            finally:
                self._running.pop()
        name = args[0].__name__ if kind == "function" else getattr(function, "__name__", "")
        is_update = name.endswith("_step") and kind == "bound"
        if name == "__get__" or (kind == "bound" and is_no_op(function) and not is_update):
            return proceed(scope)
        inputs = _tensors((args, kwargs))
        if "cuda" not in self._devices and any(x.is_cuda for x in inputs):
            self._devices.append("cuda")
            self._held += _C.memory_use("cuda")[0]
        leaves = not _C.is_transformed()  # It could not return to its place below a transform.
        self._is_timing = True
        if leaves:
            self.__exit__()
        self.watch(function is _C.run_backward)
        try:
            start = self.now()
            result = proceed(scope)
            seconds = self.now() - start
            if function is not _C.run_backward and (inputs or _tensors(result)):  # unlike a switch of the grad mode
                self._add_call(name, start, seconds, inputs, _tensors(result))
        finally:
            self.watch(False)
            self._is_timing = False
            if leaves:
                self.__enter__()
        return result

    def _add_call(self, name: str, start: float, seconds: float, inputs: list[Any], outputs: list[Any]) -> None:
        if self._running and id(self._running[-1]) not in self._paths:
            self._paths = module_paths(self._running) | self._paths
        layer = self._paths[id(self._running[-1])] or type(self._running[-1]).__name__ if self._running else ""
        op = name.strip("_") if name.startswith("__") else name
        optimizer = "" if self._running else _running_optimizer()
        place = _Place(op, optimizer or layer, source_of(user_frame()))
        newest = max((y.grad_fn.sequence for y in outputs or inputs[:1] if y.grad_fn), default=0)
        if newest > (self._sequences[-1] if self._sequences else 0):
            self._sequences.append(newest)
            self._places.append(place)
        self._add(_Event(place, "optimizer" if optimizer else "forward", start, seconds, _new_bytes(outputs, inputs)))

    def _add(self, event: _Event) -> None:
        self.events.append(event)
        self.peak = max(self.peak, sum(_C.memory_use(device)[0] for device in self._devices) - self._held)

    def before_step(self, node: _C.Entry, note: None) -> None:
        self._depth += 1
        if self._depth == 1:
            self._start = self.now()

    def after_step(self, turn: Turn, note: None) -> None:
        seconds, self._depth = self.now() - self._start, self._depth - 1
        if self._depth == 0:
            index = bisect.bisect_left(self._sequences, turn.node.sequence)
            place = self._places[index] if index < len(self._places) else _Place(turn.node.op, "", Source())
            made = _new_bytes(leaves_of(turn.grad_inputs), leaves_of(turn.grad_outputs))
            self._add(_Event(place, "backward", self._start, seconds, made, turn.node.saved_bytes))


def _tensors(nest: Any) -> list[Any]:
    return [x if x.is_sparse else _C.all_samples(x) for x in leaves_of(nest)]


def _running_optimizer() -> str:
    """The name of its class, if there is one."""
    frame: FrameType | None = sys._getframe()
    while frame:
        owner = frame.f_locals.get("self") if frame.f_code.co_name in ("step", "zero_grad") else None
        if isinstance(owner, minigrad.optim.Optimizer):
            return type(owner).__name__
        frame = frame.f_back if frame.f_code.co_name != "closure" else None
    return ""


def _new_bytes(outputs: list[Any], inputs: list[Any]) -> int:
    old = set(map(storage_of, inputs))
    return sum(y.numel() * y.element_size() for y in outputs if storage_of(y) not in old)


def _costs(repeats: list[list[_Event]], key: Callable[[_Place], str]) -> dict[str, Cost]:
    groups: defaultdict[str, list[list[_Event]]] = defaultdict(lambda: [[] for _ in repeats])
    for number, events in enumerate(repeats):
        for event in events:
            groups[key(event.place)][number].append(event)

    def cost(name: str, steps: Iterable[list[_Event]]) -> Cost:
        def median(measure: Callable[[_Event], float]) -> Any:
            return statistics.median_high(sum(map(measure, events)) for events in steps)

        times = [median(lambda event, phase=phase: event.seconds * (event.phase == phase)) for phase in PHASES]  # type: ignore[misc]
        sizes = median(lambda event: event.made), median(lambda event: event.saved)
        return Cost(name, median(lambda event: event.phase != "backward"), times[0], times[1], times[2], *sizes)

    return {each.name: each for each in sorted((cost(*item) for item in groups.items()), key=lambda c: -c.seconds)}


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3f}"
