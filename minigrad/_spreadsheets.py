"""Writing CSV that a spreadsheet opens as data."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from os import PathLike

from minigrad._files import atomic_write


def write_csv(path: str | PathLike[str], header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """A text cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO(newline="")
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in [header, *rows])
    with atomic_write(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and (cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in ("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
