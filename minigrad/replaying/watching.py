"""Finds the Python values that a function may depend on: what its code names, and what its modules hold."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import inspect
import re
import sysconfig
import weakref
from array import array
from collections import deque
from collections.abc import Collection, ItemsView, Iterable, KeysView, ValuesView
from types import BuiltinMethodType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.nn.modules.hooks import GLOBAL_HOOKS as GLOBAL_HOOKS
from minigrad.nn.modules.module import Module
from minigrad.nn.utils.parametrize import _caches
from minigrad.optim.optimizer import Optimizer
from minigrad.random import Generator
from minigrad.replaying.reading import names_in, names_read_in, reads_unnamed_attributes

_STEPS_AWAY = 3  # how far it looks from a named value, through attributes and items
_FEW_ITEMS = 1024  # of a list or dict, each of which is watched and named by itself
_MOST_ITEMS, _MOST_BYTES = (
    1 << 16,
    1 << 20,
)  # of all larger collections together, and of an array; each call checks them
_THREAD_PACKAGES = {"threading", "queue", "_queue", "concurrent", "multiprocessing", "asyncio"}
_THREAD_NAMES = {"Thread", "ThreadPool", "ThreadPoolExecutor", "submit", "start_new_thread", "to_thread"}
_INSTALLED = re.compile(rf"^{re.escape(sysconfig.get_path('stdlib'))}|/(site|dist)-packages/")
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_GENERATORS = {"random.Random", "numpy.random._generator.Generator", "numpy.random.mtrand.RandomState"}
_ANY_NAME = "<any attribute>"  # joins the names once some code reads attributes without naming them

# Methods that run although no code names them.
_IMPLICIT = (
    "forward", "backward", "setup_context", "jvp", "vmap", "__call__", "__getitem__", "__getattr__", "__iter__",
    "__len__", "__bool__", "__float__", "__contains__", "__enter__", "__exit__",
)  # fmt: skip


class Kind(enum.IntEnum):
    """As in cpp/python/watch.h."""

    ITEM, ELEMENT, LENGTH, CELL, ATTRIBUTE, CONTENTS, MEMBERS = range(7)


class Fact(NamedTuple):
    """One watched value."""

    place: tuple[int, Kind, Any]  # the owner's id, the kind and the key
    owner: Any
    label: str
    is_number: bool  # or a text, a length or an array: what a plan would take for a constant


def is_library(module_name: object) -> bool:
    """Whether this is one of minigrad's modules. The bundled models and the training loop count as the user's."""
    package, _, rest = str(module_name).partition(".")
    return package == "minigrad" and not rest.startswith(("models", "training"))


def _members_of(kind: type) -> dict[str, Any]:
    """The dict itself, of which `vars` gives a proxy."""
    members: dict[str, Any] = gc.get_referents(vars(kind))[0]
    return members


class Watcher:
    """The values that `roots` lead to, as they are now, and the tensors among them.

    Of a module it takes every attribute. Of another object it takes those that the code which it has met names.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]], ignored: Collection[Any]) -> None:
        self.watch = _C.Watch()
        self.facts: list[Fact] = []
        self.tensors: list[Tensor] = []
        self.flags: set[int] = set()  # the facts whose value is a bool
        self.generators: dict[str, Any] = {}  # Python's and NumPy's random ones, by their labels
        self._groups: set[int] = set()  # the ids of the optimizers' parameter groups
        self._functions: set[FunctionType] = set()  # whose code was searched
        self._unwatched: list[str] = []  # the labels of what was too large
        self._iterators: list[str] = []
        self._room, self._has_threads = _MOST_ITEMS, False
        self._ignored = ignored
        self._places: set[Any] = set()
        self._seen: dict[int, tuple[Any, int]] = {}
        self._names = set(_IMPLICIT)
        self._objects: list[tuple[Any, str, int, set[str]]] = []  # each with the names that are done
        self._waiting = [(value, label, 0) for label, value in (*roots, ("parametrize.cached()", _caches))]
        for hooks in GLOBAL_HOOKS:
            self._add(Kind.LENGTH, hooks, None, "the hooks of all modules")
        for value, label, _ in list(self._waiting):
            if isinstance(value, FunctionType):
                self._follow(value, label, is_wanted=True)
        names_done = 0
        while self._waiting or names_done < len(self._names):
            while self._waiting:
                self._visit(*self._waiting.pop())
            names_done = len(self._names)
            for entry in self._objects:
                self._visit_named_attributes(*entry)

    def ignore(self, places: Collection[Any]) -> None:
        """Stops watching these."""
        self.watch.ignore([number for number, fact in enumerate(self.facts) if fact.place in places])

    def matters(self, fact: Fact) -> bool:
        """Whether the code may depend on this number, so that a replay must not skip a change to it."""
        if not fact.is_number:  # Two recordings disagree if the second uses a tensor that the first one left.
            return False
        if id(fact.owner) in self._groups:
            return fact.place[2] in self._names
        return self._is_read(fact.label)

    def obstacle(self) -> str | None:
        """What the code does with a value that cannot be watched."""
        if label := next(filter(self._is_read, self._unwatched), None):
            return f"reads `{label}`, which is too large to watch for changes; make it a tensor"
        if self._names & {"next", "__next__", "send"} and (label := next(filter(self._is_read, self._iterators), None)):
            return f"takes items from the iterator `{label}`; pass them in"
        return None

    def names_threads(self) -> bool:
        """Whether the code has a way to hand work to another thread."""
        return self._has_threads or not self._names.isdisjoint(_THREAD_NAMES)

    def _is_read(self, label: str) -> bool:
        *_, holder, name = "", "", *re.findall(r"[^\W\d]\w*", label)
        if label.endswith("']") and name not in self._names:  # The key is in a variable.
            name = holder
        return "a default of" in label or any(name in names_read_in(function.__code__) for function in self._functions)

    def names_a_rate(self) -> bool:
        """Whether the code itself reads or sets an optimizer's rate."""
        return "lr" in self._names and any(id(f.owner) in self._groups and f.place[2] == "lr" for f in self.facts)

    def _add(self, kind: Kind, owner: Any, key: Any, label: str, value: Any = None, steps: int = 0) -> None:
        place = id(owner), kind, key
        if place not in self._ignored and place not in self._places:
            self._places.add(place)
            is_number = kind in (Kind.LENGTH, Kind.CONTENTS, Kind.MEMBERS) or isinstance(
                value, (*_ATOMS[1:], np.generic)
            )
            is_number |= isinstance(value, tuple) and all(isinstance(item, _ATOMS) for item in value)
            if isinstance(value, bool):
                self.flags.add(len(self.facts))
            self.facts.append(Fact(place, owner, label, is_number))
            self.watch.add(kind, owner, key)
        if not isinstance(value, _ATOMS):
            self._waiting.append((value, label, steps))

    def _visit(self, value: Any, label: str, steps: int) -> None:
        if self._seen.get(id(value), (None, steps + 1))[1] <= steps:
            return
        self._seen[id(value)] = value, steps
        self._has_threads |= str(type(value).__module__).partition(".")[0] in _THREAD_PACKAGES
        if isinstance(value, Tensor):
            self.tensors.append(value)
            if getattr(value, "__dict__", None):  # a user's attributes, or the parts of a sparse tensor
                self._visit_items(vars(value), label + ".{}", 1)
        elif isinstance(value, Module):
            self._visit_items(vars(value), label + ".{}", 1)
            self._objects.append((value, label, 0, set(vars(value))))
            if len(children := vars(value).get("_modules", ())) > 1:  # Their order counts too.
                self._add(Kind.MEMBERS, children, None, f"{label}._modules")
        elif isinstance(value, Optimizer):
            self._visit_optimizer(value, label)
        elif isinstance(value, FunctionType):
            self._follow(value, label, is_wanted=False)
            if vars(value).keys() - {"__wrapped__"} and not is_library(value.__module__):
                self._objects.append((value, label, 1, {"__wrapped__"}))
        elif isinstance(value, MethodType):
            self._waiting += (value.__func__, label, steps), (value.__self__, label, steps)
            if is_library(getattr(value.__func__, "__module__", None)):
                self._names.add(value.__name__)
        elif isinstance(value, functools.partial):
            self._waiting += [(part, label, steps) for part in (value.func, value.args, value.keywords)]
        elif isinstance(value, _C.Scoped | ModuleType) and is_library(getattr(value, "__module__", value.__name__)):  # type: ignore[union-attr]
            pass
        elif f"{type(value).__module__}.{type(value).__name__}" in _GENERATORS:
            self.generators[label] = value
        elif isinstance(value, BuiltinMethodType) and not isinstance(value.__self__, ModuleType | type | None):
            self._waiting.append((value.__self__, label, steps))
        elif steps < _STEPS_AWAY and not isinstance(value, Generator):  # A plan follows its stream.
            self._visit_holder(value, label, steps + 1)

    def _visit_holder(self, value: Any, label: str, steps: int) -> None:
        if hasattr(type(value), "__next__"):
            self._iterators.append(label)
        if isinstance(value, dict | list | tuple | set | deque) and hasattr(value, "__dict__"):  # a subclass
            self._objects.append((value, label, steps, set()))
        if isinstance(value, dict):
            self._visit_items(value, label + "[{!r}]", steps)
        elif isinstance(value, list) and len(value) <= _FEW_ITEMS:
            self._add(Kind.LENGTH, value, None, f"len({label})")
            for number, item in enumerate(value):
                self._add(Kind.ELEMENT, value, number, f"{label}[{number}]", item, steps)
        elif isinstance(value, list | tuple | set | deque | bytearray | array):
            self._visit_members(value, label, steps)
        elif isinstance(value, weakref.ref):
            self._waiting.append((value(), label, steps - 1))
        elif isinstance(value, MappingProxyType | KeysView | ValuesView | ItemsView):
            self._waiting += [(mapping, label, steps - 1) for mapping in gc.get_referents(value)]
        elif isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_BYTES:
                self._add(Kind.CONTENTS, value, None, label)
            else:
                self._unwatched.append(label)
        elif "__wrapped__" in getattr(value, "__dict__", ()) and not isinstance(value, type | ModuleType):
            self._waiting.append((value.__wrapped__, label, steps - 1))
            self._objects.append((value, label, steps, {"__wrapped__", "__call__", "__getattr__"}))
        else:
            if is_library(type(value).__module__) and hasattr(value, "__dict__") and not isinstance(value, type):
                self._visit_items(vars(value), label + ".{}", steps)  # The library's code is not searched for names.
            self._objects.append((value, label, steps, set()))

    def _visit_items(self, items: dict[Any, Any], pattern: str, steps: int) -> None:
        prefix, _, suffix = pattern.rpartition("{")
        if len(items) > _FEW_ITEMS:
            return self._visit_members(items, prefix.rstrip(".["), steps)
        self._add(Kind.LENGTH, items, None, prefix.rstrip(".["))
        for key, item in list(dict.items(items)):
            name = ("{" + suffix).format(key if isinstance(key, _ATOMS) else ...)
            self._add(Kind.ITEM, items, key, prefix + name, item, steps)

    def _visit_members(self, holder: Collection[Any], label: str, steps: int) -> None:
        """One fact stands for all of them."""
        items = dict.values(holder) if isinstance(holder, dict) else holder
        if len(holder) > _FEW_ITEMS:
            if len(holder) > self._room:
                self._unwatched.append(label)
                return self._add(Kind.LENGTH, holder, None, f"len({label})")
            self._room -= len(holder)
        if not isinstance(holder, tuple):
            self._add(Kind.MEMBERS, holder, None, label)
        self._waiting += [(x, f"{label}[{i}]", steps) for i, x in enumerate(items) if not isinstance(x, _ATOMS)]

    def _visit_optimizer(self, optimizer: Optimizer, label: str) -> None:
        """The library's `step` runs in each replay, so its options and state need no watching."""
        self._visit_items(vars(optimizer), label + ".{}", _STEPS_AWAY)
        self._add(Kind.LENGTH, optimizer.param_groups, None, f"{label}.param_groups")
        for group in optimizer.param_groups:
            self._groups.add(id(group))
            self._add(Kind.ITEM, group, "params", f"{label}.param_groups", group["params"], _STEPS_AWAY - 1)
        self._objects.append((optimizer, label, 1, set()))

    def _visit_named_attributes(self, owner: Any, label: str, steps: int, done: set[str]) -> None:
        own = getattr(owner, "__dict__", {})
        classes = [
            kind
            for kind in (owner if isinstance(owner, type) else type(owner)).__mro__
            if kind.__module__ != "builtins" and not is_library(kind.__module__)
        ]
        names = {name for members in (own, *map(vars, classes)) for name in self._names & members.keys()}
        if any(name in vars(kind) for kind in classes for name in ("__getattr__", "__getitem__")):
            names |= own.keys()  # Any attribute may hold the answer.
        elif _ANY_NAME in self._names and not isinstance(owner, Optimizer):
            is_namespace = isinstance(owner, ModuleType | type)  # whose other members lead too far
            names |= {name for name, value in own.items() if not is_namespace or isinstance(value, _ATOMS)}
        if isinstance(owner, type) and classes and not issubclass(owner, Module):  # The code may make an instance.
            names |= {"__init__", "__post_init__"} & vars(owner).keys()
        if own is getattr(owner, "__dict__", None) and isinstance(own, dict) and not isinstance(owner, ModuleType):
            self._add(Kind.LENGTH, own, None, label)
        if (classes and not isinstance(owner, type)) or isinstance(owner, Module):
            self._add(Kind.ATTRIBUTE, owner, "__class__", f"{label}.__class__")
        for kind in classes:
            self._add(Kind.LENGTH, _members_of(kind), None, kind.__name__)
        for name in sorted(names - done, key=str):
            done.add(name)
            inner = f"{label}.{name}"
            if isinstance(owner, Optimizer) and name == "param_groups":  # The user's code reads its options.
                for group in owner.param_groups:
                    self._visit_items(group, inner + "[...][{!r}]", _STEPS_AWAY - 1)
            elif name in own and isinstance(own, dict):
                self._add(Kind.ITEM, own, name, inner, own[name], steps)
            else:
                self._visit_class_attribute(owner, name, inner, steps, classes)

    def _visit_class_attribute(self, owner: Any, name: str, label: str, steps: int, classes: list[type]) -> None:
        found = [vars(kind)[name] for kind in classes if name in vars(kind)]  # `super()` reaches the later ones
        for value in found:
            function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            if isinstance(function, FunctionType):
                self._follow(function, label, is_wanted=isinstance(owner, Module | Optimizer))
            elif "__wrapped__" in getattr(function, "__dict__", ()):
                self._waiting.append((function, label, 0))
        for kind in classes:
            if hasattr(vars(kind).get(name), "__get__"):  # A notebook may replace a method.
                self._add(Kind.ITEM, _members_of(kind), name, f"{kind.__name__}.{name}")
        is_shared_number = name == "value" and type(owner).__module__.startswith(("ctypes", "multiprocessing"))
        if found and (is_shared_number or inspect.ismemberdescriptor(found[0]) or not hasattr(found[0], "__get__")):
            self._add(Kind.ATTRIBUTE, owner, name, label, getattr(owner, name, None), steps)

    def _follow(self, function: FunctionType, label: str, is_wanted: bool) -> None:
        """Takes a function's closure, which may hold the function that it wraps, and a user's function's globals."""
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # an empty cell
                self._add(Kind.CELL, cell, None, name, cell.cell_contents)
        if is_library(function.__globals__.get("__name__")):
            return
        if is_wanted or not _INSTALLED.search(code.co_filename):
            defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
            self._waiting += [(value, f"a default of {label}", 0) for value in defaults]
            self._functions.add(function)
            for name in "__code__", *["__defaults__"] * bool(function.__defaults__):  # which a reload replaces
                self._add(Kind.ATTRIBUTE, function, name, f"{label}.{name}")
            self._names |= (names := names_in(code))
            if reads_unnamed_attributes(code):
                self._names.add(_ANY_NAME)
            for name in sorted(names & function.__globals__.keys()):
                self._add(Kind.ITEM, function.__globals__, name, name, function.__globals__[name])
