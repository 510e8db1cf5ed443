"""What surrounds an op when it runs: the user's line, the modules, and the names and values of tensors."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of
from minigrad.autograd.observers import module_paths
from minigrad.nn import Module
from minigrad.study.entries import Edge, Entry, Identity, Scope, Value


def modules_running(called: dict[FrameType, Any]) -> list[Any]:
    """Outermost first. A public method that is called directly, as in `model.encode(x)`, opens no scope, but counts."""
    modules = []
    frame: FrameType | None = sys._getframe()
    while frame:
        code = frame.f_code
        if frame in called:
            modules.append(called[frame])
        elif (
            code.co_varnames[:1] == ("self",)
            and code.co_name[0] != "_"
            and isinstance(owner := frame.f_locals.get("self"), Module)
        ):
            modules.append(owner)
        frame = frame.f_back
    return modules[::-1]


def edge_of(tensor: Tensor) -> tuple[Edge | None, _C.Entry | None]:
    """Also gives the engine's entry, since a leaf's edge lasts only while something holds that."""
    entry, output = _C.edge_of(tensor)
    return edge_to(entry, output), entry


def edge_to(entry: _C.Entry | None, output: int) -> Edge | None:
    """One of `next_functions`, as an Edge."""
    return entry and Edge(entry.sequence, output, entry.op == "accumulate_grad")


def storage_of(tensor: Tensor) -> int:
    """The address that a tensor shares with its views, its `.data` and its detached selves."""
    if tensor.is_sparse:
        return storage_of(tensor._values())
    return tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()


class _Sighting(NamedTuple):
    identity: Identity
    array: Array
    producer: Entry | None


class Tensors:
    """Remembers each living tensor's last known value, so that an unchanged one is copied once."""

    def __init__(self) -> None:
        self._seen: dict[int, _Sighting] = {}
        self._writers = weakref.WeakValueDictionary[int, Entry]()  # the latest call to fill each storage

    def value(self, tensor: Tensor, edge: Edge | None) -> Value:
        """What the tensor holds now. Comparing the elements also notices writes through `.data` and NumPy."""
        key, now, seen = id(tensor), values_of(tensor), self._seen
        if (last := seen.get(key)) is None:
            identity = Identity(weakref.ref(tensor, lambda _: seen.pop(key, None)), tensor.device, tensor.dtype)
            writer = self._writers.get(storage_of(tensor))  # The address may have been used again since.
            is_alias = writer and any(np.array_equal(y.array, now) for y in writer.calls[0].outputs)
            last = _Sighting(identity, now.copy(), writer if is_alias else None)
        elif last.array.dtype != now.dtype or not np.array_equal(last.array, now):
            writer = self._writers.get(storage_of(tensor))  # It was written to under another name, such as a view's.
            is_newer = writer and writer.time > (last.producer.time if last.producer else 0)
            last = _Sighting(last.identity, now.copy(), writer if is_newer else last.producer)
        seen[key] = last
        return Value(last.array, last.identity, edge, last.producer)

    def set_producer(self, value: Value, producer: Entry | None) -> None:
        """Notes the call that gave a tensor this value."""
        if (key := id(value.identity.reference())) in self._seen:
            self._seen[key] = self._seen[key]._replace(producer=producer)

    def set_writer(self, tensor: Tensor, writer: Entry) -> None:
        """Notes the call that made a tensor's storage, or wrote to it."""
        self._writers[storage_of(tensor)] = writer

    def learn_names(self, names: dict[str, Any]) -> None:
        """Names each tensor in a mapping, such as a frame's variables, that has no name yet."""
        for name, tensor in list(names.items()):
            if (last := self._seen.get(id(tensor))) and not last.identity.name and not name.startswith("_"):
                last.identity.name = name


class Modules:
    """The modules that are running. Paths count from the outermost."""

    def __init__(self) -> None:
        self.called: dict[FrameType, Any] = {}  # the modules whose scopes are open, by the frame that opened each
        self.running: list[Any] = []  # outermost first, as `scopes` last found them
        self._members: list[object] = []  # held, so that their ids stay theirs
        self._paths: dict[int, str] = {}

    def scopes(self) -> tuple[Scope, ...]:
        """From the outermost inwards."""
        running = modules_running(self.called)
        if not running or not self.running or running[0] is not self.running[0]:
            self._members, self._paths = [], {}
        self.running = running
        if any(id(module) not in self._paths for module in running):
            self._members += [(*module.modules(), *module.parameters(), *module.buffers()) for module in running]
            self._paths = module_paths(running) | self._paths
        distinct = [module for depth, module in enumerate(running) if not depth or module is not running[depth - 1]]
        return tuple(Scope(self._paths[id(module)], type(module).__name__) for module in distinct)

    def path_of(self, tensor: Tensor | None) -> str:
        """The path of a parameter or a buffer of the running modules. Call `scopes` first."""
        return self._paths.get(id(tensor), "") if self.running else ""
