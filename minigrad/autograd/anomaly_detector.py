"""What anomaly mode does. It copies nothing, and while every value is finite it costs one sum of each.

A tensor or a gradient that is not finite carries the blame: the earliest fault among the ops that it came from.
"""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from minigrad import _C
from minigrad._nests import leaves_of
from minigrad._seam import Interceptor, Scope, hearing_scopes
from minigrad._tensor import Tensor
from minigrad.autograd import faults
from minigrad.autograd.faults import Array, holds_finite, values_of
from minigrad.autograd.observers import (
    Observer,
    Source,
    Tensors,
    Turn,
    module_paths,
    source_of,
    this_thread,
    user_frame,
    writes_in_place,
)

_Edge = tuple[int, int]  # an entry's sequence number, and which of its results
_Place = tuple[FrameType | None, Source, tuple[Any, ...]]  # the user's frame and line, and the running modules
_Inside = list[tuple[_C.Entry, "_Note"]]  # the entries that a call made
_FORWARD, _BACKWARD, _BETWEEN_RULES, _GIVEN_NAN, _GIVEN_INFINITY = range(5)  # the likeliest cause first
_MOST_MASKS = 8  # that a gradient remembers having passed
_PLAIN = frozenset([int, float, bool, str, type(None)])
_clock = itertools.count()


class _Blame(NamedTuple):
    rank: tuple[int, int]
    op: str
    damage: faults.Damage
    quote: str


class _Call:
    """One of the user's ops. Its entries own it, so it keeps tensors without their history, until overwritten."""

    constants: Sequence[float] = ()
    blames: Sequence[_Blame] = ()  # for what was not finite in its forward

    def __init__(self, name: str, inside: _Inside, inputs: list[Tensor], outputs: list[Tensor], place: _Place) -> None:
        frame, self.source, self.modules = place
        self.sequences, self.time = [], next(_clock)
        for node, note in inside:
            self.sequences.append(node.sequence)
            note.call = self
        self._only_op = inside[0][0].op if len(inside) == 1 else name
        is_named = name[:1] != "_" or name.endswith("matmul__")
        self.op = self._only_op if len(inside) == 1 and not is_named else name.strip("_") if name[:2] == "__" else name
        ids = self.ids = [id(x) for x in inputs]
        self.variables = [(id(x), key) for key, x in frame.f_locals.items() if id(x) in ids] if frame else []
        self.kept = [(x.detach(), x._version) for x in inputs + outputs]

    @property
    def is_elementwise(self) -> bool:
        return faults.is_pointwise(self._only_op)

    @functools.cached_property
    def paths(self) -> dict[int, str]:
        return module_paths(self.modules)

    @property
    def where(self) -> str:
        path = self.paths[id(self.modules[-1])] if self.modules else ""
        return self.op + f" in {path}" * bool(path) + f" at {self.source}"

    def name_of(self, tensor_id: int) -> str:
        if tensor_id not in self.ids:
            return "an input"
        variable = self.paths.get(tensor_id) or next(
            (key for x, key in self.variables if x == tensor_id and key[:1] != "_"), ""
        )
        return faults.input_name(self.ids.index(tensor_id), variable)

    def named_inputs(self) -> dict[str, Array]:
        inputs = zip(self.ids, self.kept, strict=False)
        return {self.name_of(key): values_of(x) for key, (x, version) in inputs if x._version == version}

    def read(self) -> dict[str, Array]:
        return self.named_inputs() | faults.numbered("the constant", self.constants)

    def bad_results(self) -> dict[str, Array]:
        unchanged = (y for y, version in self.kept[len(self.ids) :] if y._version == version)
        results = faults.numbered("its result", map(values_of, unchanged))
        return {name: y for name, y in results.items() if not faults.is_finite(y)}

    def forward_blames(self) -> Iterator[_Blame]:
        results = self.bad_results()
        found = {
            _FORWARD: faults.damage_done(self.where, "forward", self.read(), results, self.is_elementwise),
            _GIVEN_NAN: faults.damage_given(self.where, self.named_inputs(), results.values(), np.isnan),
            _GIVEN_INFINITY: faults.damage_given(self.where, self.named_inputs(), results.values(), np.isinf),
        }
        for rank, damage in found.items():
            if damage and (self.ids or rank != _FORWARD):  # full(..., -inf) is no fault
                yield _Blame((rank, self.time), self.op, damage, self.source.quote)


class _Note:
    """On one entry."""

    __slots__ = ("call", "ids")

    def __init__(self, inputs: Tensors) -> None:
        self.ids = tuple(map(id, inputs))
        self.call: _Call | None = None  # until the call returns, and for good if it raises


class _Pass:
    def __init__(self, number: int) -> None:
        self.number = number
        self.blames: dict[_Edge, _Blame] = {}
        self.masks: dict[_Edge, list[tuple[_Call, Tensor]]] = {}  # the later `where`s, and what they sent back
        self.call: _Call | None = None  # the one being differentiated...
        self.incoming: list[Tensor] = []  # ...and the gradients of its results


class Detector(threading.local, Interceptor, Observer):
    """One thread's anomaly mode."""

    def __init__(self) -> None:
        self.mode = (False, True)  # whether it is on, and whether it then checks values
        self._modules: tuple[Any, ...] = ()
        self._inside: _Inside | None = None  # of the call that is running
        self._blames: dict[int, tuple[weakref.ref[Tensor], _Blame]] = {}  # by the tensor's id
        self._bad_calls = weakref.WeakValueDictionary[int, _Call]()  # by the sequence number of each entry
        self._pass = _Pass(-1)

    def switch(self, mode: bool, check_nan: bool) -> tuple[bool, bool]:
        """Returns the mode before."""
        outer, self.mode, self._pass = self.mode, (bool(mode), bool(check_nan)), _Pass(-1)
        if all(outer) != all(self.mode):
            (_C.push_interceptor if all(self.mode) else _C.remove_interceptor)(self)
        self.watch(self.mode[0])
        return outer

    # Forward

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, kwargs = scope
        if self._inside is not None:
            return proceed(scope)
        if kind == "module":
            outer, self._modules = self._modules, (*self._modules, args[0])
            try:
                return proceed(scope)
            finally:
                self._modules = outer
        name = args[0].__name__ if kind == "function" else getattr(function, "__name__", "")
        if kind not in ("bound", "composed", "function") or name in ("run_backward", "step_pass"):
            return proceed(scope)
        if name == "__get__" and not self._blames:
            return proceed(scope)
        is_in_place = writes_in_place(name, args, kwargs) and bool(args) and isinstance(args[0], Tensor)
        before = args[0].detach().clone() if is_in_place else None
        inside = self._inside = []
        place = self._place()
        this_thread.source = None if kind == "function" else place[1]  # A Function's body has lines of its own.
        try:
            result = proceed(scope)
        finally:
            self._inside = this_thread.source = None
        outputs = [result] if isinstance(result, Tensor) else [args[0]] if is_in_place else _tensors([result])
        if inside or not all(map(holds_finite, outputs)):
            self._end(name, inside, (*args, *kwargs.values()), outputs, place, before)
        return result

    def _place(self) -> _Place:
        frame = user_frame()
        return frame, source_of(frame), self._modules

    def _end(
        self,
        name: str,
        inside: _Inside,
        arguments: Any,
        outputs: list[Tensor],
        place: _Place,
        before: Tensor | None = None,
    ) -> None:
        call = _Call(name, inside, _tensors(arguments), outputs, place)
        if before is not None:
            call.kept[0] = before, before._version
        if not self._blames and all(map(holds_finite, outputs)):
            return
        blames = call.blames = [self._blames[key][1] for key in call.ids if key in self._blames]
        if bad := [y for y in outputs if not holds_finite(y)]:
            call.constants = [x for x in leaves_of(arguments, float) if not np.isfinite(x)]
            blames += call.forward_blames()
            # Under a transform, a tensor passes from one op to the next without a Python object that lasts.
            earlier = [source.sequence for node, _ in inside for source, _ in node.next_functions if source]
            blames += [_likeliest(it.blames) for key in earlier if (it := self._bad_calls.get(key)) and it.blames]
            self._bad_calls.update(dict.fromkeys(call.sequences, call))
        for y in bad + [y._base for y in bad if id(y) in call.ids and y._base is not None] if call.blames else ():
            forget = functools.partial(self._blames.pop, id(y))  # the reference that it is given serves as the default
            self._blames[id(y)] = weakref.ref(y, forget), _likeliest(call.blames)
        for y in outputs if self._blames and not bad else ():
            self._blames.pop(id(y), None)

    def recorded(self, node: _C.Entry, inputs: Tensors, outputs: Tensors, options: tuple[Any, ...]) -> _Note | None:
        if not all(self.mode):
            return None
        note = _Note(inputs)
        if self._inside is not None:
            self._inside.append((node, note))
        else:  # a rule made it, under create_graph
            with hearing_scopes(False):
                self._end(node.op, [(node, note)], inputs, leaves_of(outputs), self._place())
        return note

    # Backward

    def after_step(self, turn: Turn, note: _Note | None) -> None:
        if all(self.mode):
            outer = _C.hear_scopes(False)
            try:
                self._check(turn, note)
            finally:
                _C.hear_scopes(outer)

    def _check(self, turn: Turn, note: _Note | None) -> None:
        """Raises if the loss is not finite, or on NaN, or if infinity reaches a leaf.

        An infinite gradient may yet be masked, and what happens between the parts of a composed op is its own affair.
        """
        call = note.call if note else None
        if turn.number > self._pass.number:
            self._pass = _Pass(turn.number)
            if call and call.blames and any(y.size == 1 for y in call.bad_results().values()):
                self._raise(_likeliest(call.blames), [])
        now, sequence = self._pass, turn.node.sequence
        if call is not now.call:
            now.call, now.incoming = call, [g for g in turn.grad_outputs if g is not None]
        is_masking = call is not None and call.op in faults.MASKING_OPS
        sent = [g for g in turn.grad_inputs if g is not None]
        if not (is_masking or now.masks or now.blames) and all(map(holds_finite, sent)):
            return
        masks, inherited = list[tuple[_Call, Tensor]](), list[_Blame]()
        for i in range(len(turn.grad_outputs)):
            masks += now.masks.pop((sequence, i), ())
            inherited += [now.blames.pop((sequence, i))] if (sequence, i) in now.blames else []

        for i, gradient in enumerate(turn.grad_inputs):
            if gradient is None or ((is_finite := holds_finite(gradient)) and not masks and not is_masking):
                continue
            target, output = turn.node.next_functions[i]
            assert target is not None
            edge = target.sequence, output
            if carried := [(call, gradient), *masks] if call and is_masking else masks:
                now.masks[edge] = (now.masks.get(edge, []) + carried)[:_MOST_MASKS]
            if is_finite:
                continue
            array, is_inner = values_of(gradient), call is not None and target.sequence in call.sequences
            blames = inherited + ([now.blames[edge]] if edge in now.blames else [])
            if call and note and not is_inner:
                blames += [*call.blames, *self._backward_blames(call, call.name_of(note.ids[i]), array)]
            if blames:
                now.blames[edge] = _likeliest(blames)
            if not is_inner and (target.op == "accumulate_grad" or np.isnan(array).any()):
                if not blames:
                    raise RuntimeError(
                        f"detect_anomaly: The backward pass of {turn.node.op} returned nan or inf values. "
                        "Run the forward pass under detect_anomaly too, to see its line and its values."
                    )
                self._raise(now.blames[edge], masks)

    def _backward_blames(self, call: _Call, name: str, sent: Array) -> list[_Blame]:
        incoming = faults.numbered("incoming gradient", map(values_of, self._pass.incoming))
        read, made = call.read() | call.bad_results() | incoming, {f"the gradient of {name}": sent}
        found = {_BACKWARD: faults.damage_done(call.where, "backward", read, made, call.is_elementwise)}
        for gradient in incoming.values():
            if (bad := np.asarray(~np.isfinite(gradient))).any():
                text = f"A hook on the result of {call.where}, or adding the gradients of its uses, gave "
                found[_BETWEEN_RULES] = faults.Damage(f"{text}{faults.count(gradient, bad)}.", bad, {})
        blames = [_Blame((rank, -call.time), call.op, it, call.source.quote) for rank, it in found.items() if it]
        return blames + list(call.forward_blames())

    def _raise(self, blame: _Blame, masks: list[tuple[_Call, Tensor]]) -> None:
        advice = (faults.masking_advice(blame.op, blame.damage.bad, it.where, values_of(g)) for it, g in masks)
        advice_text = next(filter(None, advice), "") if blame.rank[0] <= _BACKWARD else ""
        raise RuntimeError(f"detect_anomaly: {blame.damage.text}{blame.quote}{advice_text}")


def _tensors(items: Any) -> list[Tensor]:
    """`leaves_of`, but quick on a call's usual arguments."""
    found = []
    for x in items:
        if isinstance(x, Tensor):
            found.append(x)
        elif type(x) not in _PLAIN:
            found += _tensors(x) if type(x) in (tuple, list) else leaves_of(x)
    return found


def _likeliest(blames: Sequence[_Blame]) -> _Blame:
    return min(blames, key=lambda blame: blame.rank)


detector = Detector()
