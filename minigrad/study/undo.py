"""Putting back what the user's code changes when the study tools run it an extra time.

A checkpoint's second run updates running statistics. A Function may fill `.grad` with a pass of its own, empty its
`ctx`, or draw random numbers.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

import minigrad
from minigrad._nests import leaves_of
from minigrad._seam import Scope
from minigrad._tensor import Tensor
from minigrad.autograd.faults import values_of
from minigrad.autograd.function import FunctionCtx
from minigrad.autograd.history import history_of
from minigrad.study.context import storage_of

_RETURNING_OLD_MEMORY = ("grad", "_base", "from_numpy")


class Undo:
    """Copies each thing as it was when the code first touched it."""

    def __init__(self) -> None:
        self._restorers: dict[int, Callable[[], object]] = {}  # by the thing's id
        self._new_storages: set[int] = set()  # left alone: a checkpoint keeps what it recomputed
        self.remember(minigrad.random.default_generator)

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        """Makes a call, once it has copied what the call may change."""
        kind, function, args, kwargs = scope
        if kind != "bound":
            owner = getattr(args[0].function, "__self__", None) if kind == "recompute" else None
            for thing in leaves_of((args, owner), minigrad.nn.Module | FunctionCtx):
                self.remember(thing)
            return proceed(scope)
        name = function.__name__
        for thing in leaves_of((args, kwargs), Tensor | minigrad.Generator):
            self.remember(thing)
        if name == "run_backward":
            roots, gradients, _, *options = args
            args = roots, gradients, True, *options  # The real pass will need the graph.
            for node in history_of(roots):
                if node.op == "accumulate_grad":
                    self.remember(node.variable)
        result = proceed(scope._replace(args=args))
        if name not in _RETURNING_OLD_MEMORY:
            self._new_storages |= {*map(storage_of, leaves_of(result))} - {*map(storage_of, leaves_of((args, kwargs)))}
        return result

    def remember(self, thing: object) -> None:
        """Takes a tensor, a generator, a module or a Function's context, and ignores anything else."""
        if id(thing) in self._restorers:
            return
        if isinstance(thing, Tensor):
            if storage_of(thing) not in self._new_storages:
                self._remember_tensor(thing)
        elif isinstance(thing, minigrad.Generator):
            state = bytes(thing._state)
            self._restorers[id(thing)] = lambda: thing._state.__setitem__(slice(None), state)
        elif isinstance(thing, minigrad.nn.Module | FunctionCtx):
            self._remember_attributes(thing)

    def _remember_attributes(self, thing: object) -> None:
        tables = [vars(thing), *(value for value in vars(thing).values() if isinstance(value, dict))]
        copies = [(table, table.copy()) for table in tables]
        self._restorers[id(thing)] = lambda _held=thing: _refill(copies)  # type: ignore[misc]

    def _remember_tensor(self, tensor: Tensor) -> None:
        if tensor.is_sparse:
            return self._remember_attributes(tensor)  # An op in place gives it new entries.
        if tensor._base is not None:
            return self.remember(tensor._base)
        key, restorers = id(tensor), self._restorers
        reference = weakref.ref(tensor, lambda _: restorers.pop(key, None))
        before, grad = values_of(tensor).copy(), tensor.grad if tensor.is_leaf else None

        def restore() -> None:
            if (live := reference()) is None:
                return
            if not np.array_equal(values_of(live), before, equal_nan=True):
                live.data.copy_(minigrad.tensor(before))
            if live.is_leaf:
                live.grad = grad

        restorers[key] = restore
        self.remember(grad)

    def restore(self) -> None:
        """The latest first, so that memory with several names ends with its earliest values."""
        while self._restorers:
            self._restorers.popitem()[1]()


def _refill(copies: list[tuple[dict[Any, Any], dict[Any, Any]]]) -> None:
    for table, before in copies:
        table.clear()
        table.update(before)
