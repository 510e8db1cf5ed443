"""What checking a tape found, entry by entry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from minigrad.study.entries import Entry
from minigrad.study.text import table


@dataclass
class CheckedEntry:
    """One row of a report. The errors are relative to the largest element of PyTorch's tensor."""

    entry: Entry
    status: str  # "ok", "mismatch" or "unchecked"
    method: str = ""
    output_error: float | None = None
    gradient_error: float | None = None
    note: str = ""
    parts: list[CheckedEntry] = field(default_factory=list, repr=False)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, CheckedEntry]]:
        """This row and its parts' rows, each with its depth."""
        yield depth, self
        for part in self.parts:
            yield from part.walk(depth + 1)


class Report:
    """What `Tape.check_against_torch` found. It prints as a table of errors."""

    def __init__(self, rows: list[CheckedEntry]) -> None:
        self.rows = rows
        # A composed op answers only for what none of its parts explains.
        causes = [r for row in rows for _, r in row.walk() if all(part.status != r.status for part in r.parts)]
        self._mismatches = [row for row in causes if row.status == "mismatch"]
        self._unchecked = [row for row in causes if row.status == "unchecked"]
        self.causes = self._mismatches + self._unchecked  # the rows of those two kinds

    @property
    def ok(self) -> bool:
        """Whether every entry was checked and found right."""
        return not self._mismatches and not self._unchecked

    @property
    def mismatches(self) -> list[Entry]:
        """The entries that are wrong, in the tape's order."""
        return [row.entry for row in self._mismatches]

    @property
    def first_mismatch(self) -> Entry | None:
        """The first entry that is wrong."""
        return next(iter(self.mismatches), None)

    @property
    def unchecked(self) -> list[Entry]:
        """The entries that could not be checked; the table says why."""
        return [row.entry for row in self._unchecked]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        cells = [
            (
                "" if depth else index,
                "  " * depth + row.entry.op,
                row.entry.module,
                row.entry.source.short,
                *("-" if error is None else f"{error:.1e}" for error in (row.output_error, row.gradient_error)),
                row.method,
                row.status if row.status == "ok" else row.status.upper(),
            )
            for index, top in enumerate(self.rows)
            for depth, row in top.walk()
        ]
        lines = [table(["#", "op", "module", "source", "output", "gradient", "checked by", ""], cells)]
        lines += [f"Could not check {row.entry.where}: {row.note}." for row in self._unchecked]
        lines += [f"Mismatch in {row.entry.where}: {row.note}.{row.entry.quote}" for row in self._mismatches]
        return "\n".join(lines + [f"All {len(self.rows)} entries agree."] * self.ok)
