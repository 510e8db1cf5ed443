"""The frame that the experiments' plots share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from minigrad._files import atomic_write

Destination = str | os.PathLike[str]


@contextlib.contextmanager
def panels(path: Destination, rows: int, columns: int) -> Iterator[list[Any]]:
    """Gives the axes of a new figure in reading order, and saves it at the end of the block."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    yield axes
    for panel in axes:
        if panel.has_data():
            panel.spines[["top", "right"]].set_visible(False)
            panel.legend(fontsize="small")
        else:
            panel.remove()
    with atomic_write(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:] or "png", dpi=90)
