"""One plain call of a function, with the engine's recorder listening."""

from __future__ import annotations

import operator
import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from minigrad import _C, _types
from minigrad._seam import Interceptor, Scope
from minigrad._tensor import Tensor
from minigrad.nn.parameter import Parameter
from minigrad.nn.utils.reparametrize import _ComputedWeight
from minigrad.optim.optimizer import Optimizer
from minigrad.replaying.reading import catching_offsets
from minigrad.replaying.watching import GLOBAL_HOOKS, Watcher, is_library

Rebuild = Callable[[Sequence[Tensor]], Any]

_VALUES = (type(None), bool, int, float, complex, str, bytes, np.generic, _types.dtype, _types.device, _types.Size)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_SEE_OFFSETS = frozenset({"as_strided", "storage_offset", "whole_storage"})


class ReplayWarning(UserWarning):
    """Says why a function runs plainly."""


class ReplayError(RuntimeError):
    """Says why a function cannot be replayed, under `strict=True`."""


class Line(NamedTuple):
    """A place in the user's code."""

    file: str
    number: int


def _user_line() -> Line:
    frame: FrameType | None = sys._getframe(2)
    while frame and (is_library(name := frame.f_globals.get("__name__")) or name == "contextlib"):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else Line("", 0)


def _is_inside_try() -> bool:
    """Whether the recorded function would catch an error that the running kernel raised."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code is not Recording.run.__code__:
        is_users = frame.f_code.co_exceptiontable and not is_library(frame.f_globals.get("__name__"))
        if is_users and frame.f_lasti in catching_offsets(frame.f_code):
            return True
        frame = frame.f_back
    return False


def _is_users_array() -> bool:
    """Whether the `from_numpy` that is running serves the user's code. The library's own arrays are constants."""
    frame: FrameType | None = sys._getframe()
    passing = (
        "minigrad.replaying",
        "minigrad._",
        "minigrad.ops.buffers",
        "minigrad.ops.copying",
        "minigrad.ops.creation",
        "minigrad.ops.exchange",
        "minigrad.ops.typed",
        "minigrad.ops.unsigned",
    )
    while frame and str(frame.f_globals.get("__name__")).startswith(passing):
        frame = frame.f_back
    return not frame or not is_library(frame.f_globals.get("__name__"))


def _has_users_hooks(module: Any) -> bool:
    """The library's hooks for weight norm, spectral norm and pruning only compute a weight."""
    hooks = [hook for name in _HOOKS for hook in vars(module)[name].values()]
    return not all(isinstance(hook, _ComputedWeight) and is_library(type(hook).__module__) for hook in hooks)


def _options_of(optimizer: Optimizer) -> list[list[Any]]:
    """Tensors count by their identity."""
    groups = optimizer.param_groups
    return [[id(x) if isinstance(x, Tensor | list) else x for x in group.values()] for group in groups]


def _random_states(generators: Mapping[str, Any]) -> dict[str, Any]:
    states: dict[str, Any] = {label: pickle.dumps(generator) for label, generator in generators.items()}
    if random := sys.modules.get("random"):
        states["random"] = random.getstate()
    if random := sys.modules.get("numpy.random"):
        states["numpy.random"] = pickle.dumps(random.get_state(legacy=False))
    return states


class Recording(Interceptor):
    """Runs a function once. Afterwards it has a `plan`, or else a `refusal`, or else the results have a history."""

    def __init__(self, name: str, strict: bool, generators: Mapping[str, Any]) -> None:
        self._name, self._strict, self._generators = name, strict, generators
        self._options: list[tuple[Optimizer, Any]] = []  # at each of their steps
        self._line_inside_try: Line | None = None
        self._sets_up = False  # a lazy module, which happens once and needs no warning
        self.lines: dict[Line, int] = {}
        self.owners: dict[int, Any] = {}  # the modules that it called, and the optimizers that it stepped
        self.refusal: tuple[str, Line] | None = None
        self.outputs: list[Tensor] = []

    def run(
        self, function: Callable[..., Any], args: Any, kwargs: Any, tensors: list[Tensor], objects: list[Any]
    ) -> Any:
        """Gives the function's result. `finish` must follow."""
        states = _random_states(self._generators)
        self._recorder = _C.Recorder(tensors, self._line, self._refuse)
        try:
            for x in objects:
                if isinstance(x, np.ndarray) or (isinstance(x, Tensor) and type(x) is not Parameter):
                    self._recorder.refuse(f"takes a {type(x).__name__}")
            with self:
                result = function(*args, **kwargs)
            self.outline, self.rebuild = self._take_apart(result)
            for name, state in _random_states(self._generators).items():
                if states.get(name, state) != state:
                    self._recorder.refuse(f"draws from `{name}`")
            if not self.steps_a_schedule() and any(_options_of(each) != was for each, was in self._options):
                self._recorder.refuse("changes an optimizer's options after its step")
            if self._line_inside_try:
                self._recorder.refuse("computes inside a `try`, whose `except` a replay would skip")
            for x in self.outputs:
                x.dim()  # so that the recorder meets a tensor that was only passed through
        except BaseException:
            self._recorder.stop()
            del self._recorder  # It refers back to this object, unseen by the garbage collector.
            raise
        self._recorder.stop()
        return result

    def steps_a_schedule(self) -> bool:
        """Whether the function has called a schedule's `step`."""
        return any(hasattr(type(owner), "get_last_lr") for owner in self.owners.values())

    def finish(self, watcher: Watcher) -> _C.Plan | None:
        """The watcher knows what the function may have reached other than through its arguments."""
        try:
            if watcher.names_threads() and self._recorder.had_company():
                self._recorder.refuse("shares its work with another thread")
            if reason := watcher.obstacle():
                self._recorder.refuse(reason)
            return self._recorder.finish(self.outputs, watcher.tensors)
        finally:
            del self._recorder
            self.outputs = []

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        if scope.kind == "module":
            module = self.owners[id(scope.args[0])] = scope.args[0]
            self._sets_up |= "_initialize_hook" in vars(module)
            if module._hooked and (any(GLOBAL_HOOKS) or _has_users_hooks(module)):
                self._recorder.refuse(f"runs the hooks of a {type(module).__name__}")
        elif scope.kind == "bound":
            name = scope.function.__name__
            if name == "call_on_host" and scope.args[3] is not None:
                self.owners[id(scope.args[3])] = scope.args[3]
                if isinstance(scope.args[3], Optimizer):
                    self._options.append((scope.args[3], _options_of(scope.args[3])))
            elif name == "from_numpy" and _is_users_array():
                self._recorder.refuse("takes values from NumPy")
            elif name in _SEE_OFFSETS:
                self._recorder.pin_offsets()
            elif name in ("empty", "empty_like") and _C.is_transformed():
                return proceed(scope).zero_()  # `vmap` may copy it to each sample, and recordings must agree on that.
        return proceed(scope)

    def _line(self) -> int:
        line = _user_line()
        if not self._line_inside_try and _is_inside_try():
            self._line_inside_try = line
        return self.lines.setdefault(line, len(self.lines))

    def _refuse(self, reason: str) -> None:
        if self._sets_up:
            return
        line = self._line_inside_try if self._line_inside_try and "`try`" in reason else _user_line()
        self.refusal = f"it {reason}", line
        if self._strict:
            raise ReplayError(f"{self._name} cannot be replayed: it {reason}, at {line.file}:{line.number}")

    def _take_apart(self, nest: Any) -> tuple[Any, Rebuild]:
        """Collects the tensors. Gives an outline to compare, and a way to put other tensors in their place."""
        kind = type(nest)
        if kind is Tensor or kind is Parameter:
            self.outputs.append(nest)
            return Tensor, operator.itemgetter(len(self.outputs) - 1)
        if isinstance(nest, _VALUES):
            return repr(nest), lambda _: nest
        if kind is dict or kind is OrderedDict:
            keys = list(nest)
            outline, values = self._take_apart(list(nest.values()))
            return (kind, keys, outline), lambda tensors: kind(zip(keys, values(tensors), strict=True))
        if kind is not list and not isinstance(nest, tuple):
            self._recorder.refuse(f"returns a {kind.__name__}, which is not a tensor, a list, a tuple or a dict")
            return None, lambda _: None
        make, first = getattr(kind, "_make", kind), len(self.outputs)
        parts = [self._take_apart(item) for item in nest]
        outline, end = (kind, [part[0] for part in parts]), len(self.outputs)
        if all(part[0] is Tensor for part in parts):
            return outline, lambda tensors: make(tensors[first:end])
        return outline, lambda tensors: make([part[1](tensors) for part in parts])
