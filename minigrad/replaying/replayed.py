"""Decides whether a call replays, records or runs plainly."""

from __future__ import annotations

import functools
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, overload

from minigrad import _C
from minigrad._seam import replay_supervisors
from minigrad._tensor import Tensor
from minigrad.ops.storage import address_keepers
from minigrad.replaying.explaining import describe_plan
from minigrad.replaying.recording import Line, Rebuild, Recording, ReplayError, ReplayWarning
from minigrad.replaying.watching import Fact, Watcher

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

FIRST_AUDIT, LONGEST_WAIT = 8, 4096  # replays between audits, which lie four times farther apart each time
MOST_VARIANTS, MOST_BYTES = 64, 256 << 20  # that one function keeps
PATIENCE = 16  # after this many recordings that led nowhere, only one new case in this many is recorded


@dataclass(eq=False, slots=True)
class _Variant:
    """What to do for one case: one kind of arguments, in one state of their surroundings."""

    key: bytes
    objects: list[Any]  # which the key names by their addresses
    watcher: Watcher
    watch: _C.Watch
    plan: _C.Plan | None  # None if the case runs plainly
    lines: list[Line]
    outline: Any
    rebuild: Rebuild
    is_trusted: bool = False
    disagreements: int = 0
    replays: int = 0
    next_audit: int = 0  # in replays
    rest: float = 0  # plain calls that are left before it is recorded again
    last_rest: float = 0
    last_call: int = 0


class Replayed(Generic[_Arguments, _Result]):
    """What `replay` returns. Attributes that it lacks, such as a module's `eval`, are the function's."""

    def __init__(self, function: Callable[_Arguments, _Result], strict: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"replay: expected a function or a module, but got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._strict = function, strict
        self._name: str = getattr(function, "__name__", type(function).__name__)
        self._variants: dict[bytes, list[_Variant]] = {}
        self._latest: _Variant | None = None
        self._own_changes: dict[Any, Any] = {}  # the watched values that the function changes itself
        self._own_state: dict[Any, Fact] = {}  # those that it also depends on, which no replay may skip
        self._warned: set[Any] = set()
        self._why = "it has not been called"
        self._calls = self._replays = self._recordings = self._fruitless = 0
        address_keepers.add(self)

    def _forget_addresses(self) -> None:
        self._variants, self._latest = {}, None

    def __call__(self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if replay_supervisors and (supervisor := replay_supervisors.get(threading.get_ident())):
            return supervisor(self, self._function, args, kwargs)  # type: ignore[no-any-return]
        self._calls += 1
        if (call := _C.describe_call(args, kwargs)) is None:
            return self._function(*args, **kwargs)
        key, tensors, objects = call
        for variant in self._variants.get(key, ()):
            if (count := variant.replays) < variant.next_audit:
                is_timed = not count & (count - 1)
                if (results := _C.run_plan(variant.plan, variant.watch, tensors, is_timed)) is not None:
                    variant.replays, variant.last_call, self._latest = count + 1, self._calls, variant
                    self._replays += 1
                    return variant.rebuild(results)  # type: ignore[no-any-return]
        return self._call_in_python(args, kwargs, key, tensors, objects)  # type: ignore[no-any-return]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_function":
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replayed, (self._function, self._strict)  # A copy records for itself.

    @property
    def replays(self) -> int:
        """How many calls have been replayed."""
        return self._replays

    def explain(self) -> None:
        """Prints the latest plan: its kernels and their times, what was fused or dropped, and why it was recorded."""
        plain = self._calls - self._replays - self._recordings
        print(f"{self._name}: {self._replays} calls replayed, {self._recordings} recorded and {plain} plain")
        print(f"It last recorded because {self._why}." if self._recordings else "It has recorded nothing.")
        if (variant := self._latest) is not None and variant.plan is not None and variant.is_trusted:
            print(describe_plan(variant.plan, variant.lines))
        elif variant is not None:
            print(variant.outline if variant.plan is None else "It needs a second recording that agrees.")

    def _call_in_python(self, args: Any, kwargs: Any, key: bytes, tensors: list[Tensor], objects: list[Any]) -> Any:
        known, why = self._find(key, tensors)
        if known is None:
            self._fruitless += 1
            is_plain = self._fruitless > PATIENCE and self._fruitless % PATIENCE
        else:
            known.last_call, known.rest = self._calls, known.rest - 1
            is_plain = known.rest >= 0 or known.replays < known.next_audit  # the second: it is running already
        if is_plain:
            return self._function(*args, **kwargs)

        self._recordings += 1
        self._why = why
        earlier = known or self._latest
        changed_before = set(earlier.watch.changed()) if earlier else set()
        recording = Recording(self._name, self._strict, earlier.watcher.generators if earlier else {})
        result = recording.run(self._function, args, kwargs, tensors, objects)
        moves_state = self._note_own_changes(earlier.watcher, changed_before) if earlier else False
        others = [*objects, *recording.owners.values()]
        roots = [(self._name, self._function), *((type(x).__name__, x) for x in others)]
        watcher = Watcher(roots[::-1], self._own_changes)
        plan = recording.finish(watcher)
        new = _Variant(
            key, objects, watcher, watcher.watch, plan, list(recording.lines), recording.outline, recording.rebuild
        )
        refusal = recording.refusal
        if plan is not None and recording.steps_a_schedule() and watcher.names_a_rate():
            new.plan, refusal = None, ("it steps a schedule and uses the rate itself", self._first_line())
        self._judge(known, new, refusal, moves_state)
        return result

    def _find(self, key: bytes, tensors: list[Tensor]) -> tuple[_Variant | None, str]:
        """The variant for this call if there is one, and the reason for recording."""
        why = "the arguments, the grad mode or a setting changed" if self._variants else "it was the first call"
        for variant in sorted(self._variants.get(key, ()), key=lambda variant: variant.last_call):
            if changed := variant.watch.changed():
                why = f"`{variant.watcher.facts[changed[0]].label}` changed"
            elif variant.plan is None:
                return variant, "it tried again"
            elif not (why := variant.plan.change(tensors)):
                return (
                    variant,
                    "an audit was due"
                    if variant.is_trusted
                    else f"{self._why.partition(', and ')[0]}, and then to confirm",
                )
        return None, why

    def _note_own_changes(self, watcher: Watcher, changed_before: set[int]) -> bool:
        """Whether the call moved a counter that matters. A list that it only appends to is no longer watched."""
        changed = {number: watcher.facts[number] for number in set(watcher.watch.changed()) - changed_before}
        state = {fact.place: fact for fact in changed.values() if watcher.matters(fact)}
        facts = {f.place: f for number, f in changed.items() if number not in watcher.flags and f.place not in state}
        self._own_state |= state
        self._own_changes |= facts
        for variant in self._all_variants() if facts else ():
            variant.watcher.ignore(facts)
        return bool(state)

    def _judge(
        self, known: _Variant | None, new: _Variant, refusal: tuple[str, Line] | None, moves_state: bool
    ) -> None:
        """Keeps what a recording has shown."""
        if new.plan is None:
            new.rest = new.last_rest = min(2 * known.last_rest + 1 if known else 1, LONGEST_WAIT)
            reason = refusal[0] if refusal else "a later backward pass may need the history of its tensors"
            new.outline = f"It runs plainly, because {reason}."
        elif known is not None and known.plan is not None:
            difference = known.plan.difference(new.plan) or (("", -1) if known.outline != new.outline else None)
            if difference is None and not moves_state:
                known.plan.improve()
                known.next_audit = known.replays + min(max(3 * known.replays, FIRST_AUDIT), LONGEST_WAIT)
                known.watcher, known.watch, known.is_trusted = new.watcher, new.watch, True
                self._latest, self._fruitless = known, 0
                return
            new.disagreements = known.disagreements + 1
            if known.is_trusted or new.disagreements > 1:  # The first call may have set something up.
                refusal = self._disagreement(known, new, difference)
                new.plan, new.rest, new.outline = None, math.inf, f"It runs plainly, because {refusal[0]}."
        if new.plan is None:
            new.watcher.ignore(self._own_state)
        self._keep(new, known)
        if refusal:
            self._complain(*refusal)

    def _disagreement(self, known: _Variant, new: _Variant, difference: tuple[str, int] | None) -> tuple[str, Line]:
        kernel, line = difference or ("", -1)
        reason = f"two calls differed at `{kernel}`" if kernel else "two calls differed in their results or tensors"
        if difference is None:
            reason = "each call depends on what the last one left"
        if labels := sorted({fact.label for fact in (self._own_state or self._own_changes).values()}):
            reason += f", and it changes {', '.join(f'`{label}`' for label in labels[:4])}"
        if known.is_trusted:
            reason += "; the calls that were replayed since the last audit may have missed that"
        return reason, new.lines[line] if line >= 0 else self._first_line()

    def _first_line(self) -> Line:
        code = getattr(self._function, "__code__", None)
        return Line(code.co_filename, code.co_firstlineno) if code else Line(self._name, 0)

    def _complain(self, reason: str, line: Line) -> None:
        where = f"at {line.file}:{line.number}"
        if self._strict:
            raise ReplayError(f"{self._name} cannot be replayed: {reason}, {where}")
        if line not in self._warned:
            self._warned.add(line)
            message = f"{self._name} runs plainly, without replay: {reason}, {where}"
            warnings.warn_explicit(message, ReplayWarning, line.file, line.number)

    def _all_variants(self) -> list[_Variant]:
        return [variant for variants in self._variants.values() for variant in variants]

    def _keep(self, new: _Variant, replaced: _Variant | None) -> None:
        """Adds a variant, and drops those that have been idle longest until the rest are within the bounds."""
        new.last_call, self._latest = self._calls, new
        others = [variant for variant in self._all_variants() if variant is not replaced]
        kept, size = {new.key: [new]}, 0
        for variant in sorted(others, key=lambda variant: -variant.last_call)[: MOST_VARIANTS - 1]:
            size += variant.plan.kept_bytes() if variant.plan else 0
            if size <= MOST_BYTES:
                kept.setdefault(variant.key, []).append(variant)
        self._variants = kept


@overload
def replay(function: Callable[_Arguments, _Result], *, strict: bool = False) -> Replayed[_Arguments, _Result]: ...
@overload
def replay(*, strict: bool = False) -> Callable[[Callable[_Arguments, _Result]], Replayed[_Arguments, _Result]]: ...
def replay(function: Any = None, *, strict: bool = False) -> Any:
    """A replayed call runs no Python, so it skips side effects such as `losses.append`, and cannot see deeper state.

    Within that limit, this makes a function or a module faster and gives the same bits. It records the kernels that a
    call launches, improves that list, and runs it again for later calls, once two recordings in a row have agreed.

    It records again when the arguments' shapes or plain values change, or a module, or a number or tensor that the
    function names. It also audits itself at growing intervals. A function that reads a tensor's values, or runs hooks,
    runs plainly with one warning; with `strict` it raises ReplayError. The result has a method `explain`.
    """
    return functools.partial(replay, strict=strict) if function is None else Replayed(function, strict)
