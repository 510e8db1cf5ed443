"""The tape as a graph to draw: the engine's entries, the boxes around them, and the names of their tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from minigrad.study.entries import Edge, Entry, Value


class Box(NamedTuple):
    """A module, or an op composed of parts, around consecutive entries."""

    label: str
    composed: Entry | None = None


class Graph:
    """The nodes are the engine's entries, in order."""

    def __init__(self, entries: list[Entry]) -> None:
        self.nodes = [node for entry in entries for node in entry.primitives()]
        self._positions = {node.sequence: position for position, node in enumerate(self.nodes)}
        self._names: dict[Edge | None, str] = {}
        for entry in entries:
            for value in entry.calls[0].inputs + entry.calls[0].outputs:
                # Inside a module, results tend to share one variable, whose name then tells nothing.
                if value.edge and value.identity.name and (value.edge.is_leaf or not entry.scopes):
                    self._names.setdefault(value.edge, value.identity.name)

    def origin(self, value: Value) -> int | None:
        """The position of the node that made an input; None for a leaf or a constant."""
        return self._positions.get(value.edge.sequence) if value.edge else None

    def name(self, value: Value) -> str:
        """The parameter or variable that held it, if that is known."""
        return self._names.get(value.edge, "" if value.edge else value.identity.name)

    def boxes(self) -> Iterator[tuple[int, list[Box]]]:
        """For each node: how many boxes close before it, and those that open."""
        before: list[Box] = []
        for node in self.nodes:
            around = _boxes_around(node)
            shared = next((i for i, pair in enumerate(zip(before, around, strict=False)) if pair[0] != pair[1]), None)
            shared = min(len(before), len(around)) if shared is None else shared
            yield len(before) - shared, around[shared:]
            before = around


def _boxes_around(node: Entry) -> list[Box]:
    composed, entry = [], node
    while entry.parent:
        if entry.time_step is not None:
            composed.append(Box(f"t = {entry.time_step}", entry.parent))
        entry = entry.parent
        composed.append(Box(entry.op, entry))
    modules = [Box(f"{scope.path} · {scope.kind}" if scope.path else scope.kind) for scope in node.scopes]
    return [Box("recorded backward pass")] * bool(node.backward_of) + modules + composed[::-1]
