"""Getting a tape of the first step with NaN or infinity, without paying for a tape on the steps before it.

Each step only notes the calls that lead from the model to the loss. If it turns out bad, they run again on a tape,
before the optimizer has spoilt the weights.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import minigrad
from minigrad import _C, nn
from minigrad._nests import leaves_of, map_leaves
from minigrad._seam import Interceptor, Scope, hearing_scopes
from minigrad._tensor import Tensor
from minigrad.autograd import set_detect_anomaly
from minigrad.autograd.observers import source_of, user_frame, writes_in_place
from minigrad.study.nonfinite import Fault
from minigrad.study.tape import Tape, record
from minigrad.study.undo import Undo

_clock = itertools.count()


def random_state() -> bytes:
    """Of the default generator."""
    return bytes(minigrad.random.default_generator._state)


class _Call:
    """Its results own it, and it owns the calls that made its arguments, as on the engine's tape."""

    __slots__ = ("args", "function", "kwargs", "random_state", "source", "time")

    def __init__(self, function: Any, args: Any, kwargs: Any, state: bytes) -> None:
        self.function, self.args, self.kwargs, self.random_state = function, args, kwargs, state
        self.source, self.time = source_of(user_frame()), next(_clock)


class _Result:
    """Stands for one tensor that a call returned."""

    __slots__ = ("call", "index")

    def __init__(self, call: _Call, index: int) -> None:
        self.call, self.index = call, index


class Loss(NamedTuple):
    """A number that a step computed, and how."""

    value: Tensor
    origin: _Result | None


class CallLog(Interceptor):
    """On the stack from the model's return until backward. It steps off it for the length of each call."""

    def __init__(self, on_backward: Callable[[Loss], None]) -> None:
        self.latest: Loss | None = None  # the last single number with a history, until backward
        self._on_backward = on_backward
        self._origins: dict[int, tuple[weakref.ref[Tensor], _Result]] = {}
        self._is_on = self._is_busy = False

    def after_module(self, module: nn.Module, args: Any, kwargs: Any, result: Any, state: bytes) -> None:
        """Starts the log with this call, unless it has begun."""
        if not self._is_on and not self._is_busy:
            outer = _C.hear_scopes(False)
            self._note(module, args, kwargs, result, state)
            _C.hear_scopes(outer)
            self._switch(True)

    def stop(self) -> None:
        """Until the model is next called."""
        self._switch(False)
        self._origins.clear()

    def _switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            (_C.push_interceptor if is_on else _C.remove_interceptor)(self)
        self._is_on = is_on

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, kwargs = scope
        if _C.is_transformed():
            return proceed(scope)
        is_backward = function is _C.run_backward and args[-1]
        state = random_state()
        self._switch(False)
        self._is_busy = True
        try:
            result = proceed(scope)
        finally:
            self._is_busy = False
            self._switch(not is_backward)
        if is_backward:
            root, self.latest = args[0][0], None
            if root.numel() == 1:
                self._on_backward(Loss(root.detach(), self._origin(root)))
            self._origins.clear()
        elif kind == "module":
            self._note(args[0], args[1:], kwargs, result, state)
        else:
            self._note(function, args, kwargs, result, state)
        return result

    def _origin(self, tensor: Tensor) -> _Result | None:
        return self._origins[id(tensor)][1] if id(tensor) in self._origins else None

    def _stand_in(self, x: Any) -> Any:
        """Holds no history, which would keep the step's graph alive."""
        if not isinstance(x, Tensor):
            return x
        return self._origin(x) or (x if x.grad_fn is None else x.detach().requires_grad_())

    def _note(self, function: Any, args: Any, kwargs: Any, result: Any, state: bytes) -> None:
        outputs = _outputs(function, args, kwargs, result)
        if not any(y.grad_fn for y in outputs):
            return
        args = [self._stand_in(x) if isinstance(x, Tensor) else map_leaves(self._stand_in, x) for x in args]
        call, origins = _Call(function, args, kwargs and map_leaves(self._stand_in, kwargs), state), self._origins
        for index, y in enumerate(outputs):
            forget = functools.partial(origins.pop, id(y))  # the reference that it is given serves as the default
            origins[id(y)] = weakref.ref(y, forget), _Result(call, index)
            if y.grad_fn and y.numel() == 1:
                self.latest = Loss(y.detach(), self._origin(y))


def _outputs(function: Any, args: Any, kwargs: Any, result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return leaves_of(args[0] if getattr(function, "__name__", "") == "__setitem__" else result)


class _Restoring(Interceptor):
    def __init__(self) -> None:
        self.undo = Undo()

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        return self.undo.scope(scope, proceed)


def run_again(loss: _Result, parameters: list[Tensor]) -> tuple[Tape, Fault | None]:
    """Repeats the calls behind a loss, and its backward pass, on a tape. Whatever they change is put back."""
    calls = {loss.call}
    for call in (waiting := [loss.call]):
        fresh = {result.call for result in leaves_of((call.args, call.kwargs), _Result)} - calls
        calls |= fresh
        waiting += fresh
    results: dict[_Call, list[Tensor]] = {}
    restoring = _Restoring()
    try:
        with hearing_scopes(True), set_detect_anomaly(False), minigrad.enable_grad(), restoring, record() as tape:
            for call in sorted(calls, key=lambda call: call.time):
                results[call] = _repeat(call, results, tape)
            root = results[loss.call][loss.index]
            minigrad.autograd.grad(root, parameters, retain_graph=True, allow_unused=True)
            fault = tape.first_nonfinite(root)
    finally:
        with hearing_scopes(False):
            restoring.undo.restore()
    tape.loss = root
    return tape, fault


def _repeat(call: _Call, results: dict[_Call, list[Tensor]], tape: Tape) -> list[Tensor]:
    args, kwargs = map_leaves(
        lambda x: results[x.call][x.index] if isinstance(x, _Result) else x, (call.args, call.kwargs)
    )
    if writes_in_place(getattr(call.function, "__name__", ""), args, kwargs) and not isinstance(call.args[0], _Result):
        args[0] = args[0].detach().nan_to_num(0, 0, 0)  # It holds the first run's result, and its old value is lost.
    minigrad.random.default_generator._state[:] = call.random_state
    start, here = len(tape._calls), source_of(user_frame())
    outputs = _outputs(call.function, args, kwargs, call.function(*args, **kwargs))
    for entry in tape._calls[start:]:
        for part in entry.walk():
            part.source = call.source if part.source == here else part.source
    return outputs
