"""Tables and numbers, as the study tools print them."""

from collections.abc import Iterable, Sequence

from minigrad.autograd.faults import Array


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns under a ruled header."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def size_in_bytes(count: int) -> str:
    """For example, "12 B" or "1.5 MB"."""
    for unit, size in [("GB", 1e9), ("MB", 1e6), ("kB", 1e3)]:
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def shapes(arrays: Iterable[Array]) -> str:
    """For example, "[32, 10] [10]". A long list is cut short."""
    texts = [str(list(array.shape)) for array in arrays]
    return " ".join(texts if len(texts) <= 6 else [*texts[:3], f"and {len(texts) - 3} more"])
