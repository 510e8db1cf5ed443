"""What the checks and diagnoses found, as marks on the page's graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from minigrad.study.entries import Entry
from minigrad.study.missing_gradient import cut_by, sources

_MOST_CUTS = 20


class Mark(NamedTuple):
    """`kind` is a word or two for a badge."""

    entry: Entry
    kind: str
    text: str


def cuts(calls: list[Entry]) -> Iterator[Mark]:
    """The recorded ops that read a value whose history was cut off on the way, by `detach` or under `no_grad`."""
    cut: dict[Entry | None, str] = {}  # for a call that is off the tape, why its result has no history
    count = 0
    for entry in calls:
        inherited = next((cut[x.producer] for x in sources(entry) if x.producer in cut and not x.edge), None)
        if entry.is_recorded:
            if inherited and not entry.backward_of and (count := count + 1) <= _MOST_CUTS:
                yield Mark(entry, "cut", inherited)
        elif reason := cut_by(entry) or inherited:
            cut[entry] = reason
