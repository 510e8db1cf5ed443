"""The page that walks through a backward pass. This file gathers its data; tape.js and its neighbours draw it."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

from minigrad.autograd.faults import values_of
from minigrad.study.entries import Entry, Value
from minigrad.study.graph import Graph
from minigrad.study.marks import Mark
from minigrad.study.nonfinite import is_elementwise
from minigrad.study.page.summaries import Summaries
from minigrad.study.passes import Pass, Step

MOST_ENTRIES = 25_000
_MOST_ENTRIES_WITH_HEAT_MAPS = 1_000
_MOST_TENSORS_PER_ENTRY = 12
_SCRIPTS = ("format.js", "tensors.js", "graph.js", "charts.js", "tape.js")


class TooLarge(ValueError):
    """The tape has too many entries for one page."""


def check_size(entries: list[Entry]) -> None:
    """Raises TooLarge before any work is done."""
    if (count := sum(len(entry.primitives()) for entry in entries)) > MOST_ENTRIES:
        raise TooLarge(
            f"save_html: the tape has {count:,} entries, and a page holds at most {MOST_ENTRIES:,}. Record a smaller "
            "part of the program, or use to_dot()."
        )


def render(entries: list[Entry], backward: Pass, marks: list[Mark], title: str, quiz: bool) -> str:
    """The whole page, with its data, styles and scripts inside."""
    graph = Graph(entries)
    tensors = Summaries(with_heat_maps=len(graph.nodes) <= _MOST_ENTRIES_WITH_HEAT_MAPS)
    positions = {node.sequence: position for position, node in enumerate(graph.nodes)}
    data = {
        "nodes": [
            _node(node, backward.steps.get(node.sequence), graph, backward, tensors)
            | {"closes": closed, "opens": [[box.label, bool(box.composed)] for box in opened]}
            for node, (closed, opened) in zip(graph.nodes, graph.boxes(), strict=True)
        ],
        "order": [positions[sequence] for sequence in backward.steps if sequence in positions],
        "failure": backward.failure and f"Backward stopped: {backward.failure[1]}",
        "tensors": tensors.all,
        "marks": [
            {"at": positions[parts[-1].sequence], "kind": kind, "text": text.replace(entry.source, entry.source.short)}
            for entry, kind, text in marks
            if (parts := entry.primitives()) and parts[-1].sequence in positions
        ],
        "quiz": quiz,
    }
    return assemble("tape", _SCRIPTS, title, data)


def assemble(name: str, scripts: Sequence[str], title: str, data: object) -> str:
    """One file, from the body and the styles called `name`."""

    def read(file: str) -> str:
        return resources.files(__name__).joinpath(file).read_text("utf-8")

    return Template(read("page.html")).substitute(
        title=html.escape(title),
        style=read("page.css") + read(f"{name}.css"),
        body=Template(read(f"{name}.html")).substitute(title=html.escape(title)),
        script="\n".join(map(read, scripts)),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),  # no "</script>"
    )


class Frame:
    """A page inside a notebook."""

    def __init__(self, page: str, height: int) -> None:
        self._page, self._height = page, height

    def _repr_html_(self) -> str:
        size = f'width="100%" height="{self._height}"'
        return f'<iframe srcdoc="{html.escape(self._page)}" {size} style="border:0"></iframe>'


def _node(node: Entry, step: Step | None, graph: Graph, backward: Pass, tensors: Summaries) -> dict[str, Any]:
    call = node.calls[-1]

    def port(value: Value, gradient: Any) -> dict[str, Any]:
        described = {"name": graph.name(value), "value": tensors.add(value.array)}
        return described if gradient is None else described | {"gradient": tensors.add(values_of(gradient))}

    inputs = []
    gradients = step.grad_inputs if step else [None] * len(call.inputs)
    for index, (value, gradient, symbol) in enumerate(zip(call.inputs, gradients, _symbols(node), strict=True)):
        # Beyond the first few of a long list, only the arrows are kept.
        inputs.append(port(value, gradient) | {"symbol": symbol} if index < _MOST_TENSORS_PER_ENTRY else {})
        if (origin := graph.origin(value)) is not None:
            inputs[-1]["from"] = origin
        elif value.edge:
            inputs[-1]["leaf"] = value.edge.sequence
            arrivals = backward.arrivals.get(value.edge, ())
            if len(arrivals) > 1 and arrivals[-1][0] is step and (total := backward.gradient(value.edge)) is not None:
                inputs[-1]["total"] = tensors.add(total)
    outputs = [
        port(value, step.grad_outputs[value.edge.output] if step and value.edge else None)
        for value in call.outputs[:_MOST_TENSORS_PER_ENTRY]
    ]
    return {
        "op": node.op,
        "label": node.label,
        "caption": node.caption,
        "partOf": node.outermost.op if node.parent else "",
        "module": node.module,
        "source": node.source.short,
        "code": node.source.text,
        "rule": node.rule,
        "isElementwise": is_elementwise(node),
        "arguments": node.arguments_text,
        "saved": node.saved_bytes,
        "forward": round(node.seconds, 7),
        "backward": round(step.seconds, 7) if step else 0,
        "inputs": inputs,
        "outputs": outputs,
    }


def _symbols(node: Entry) -> list[str]:
    """What the formula calls each input. Formulas list gradients in the inputs' order, as in "dx = ..., dW = ..."."""
    arguments = node.calls[-1].args
    if is_elementwise(node):
        return list("abcd"[: len(arguments)])
    names = iter(dict.fromkeys(re.findall(r"(?:^|[,;] )d(\w+)(?:\[\w+\])? \+?=", node.rule)))
    symbols = [next(names, "") if x is None or x.array.dtype.kind == "f" else "" for x in arguments]
    return [symbol for symbol, x in zip(symbols, arguments, strict=True) if x]
