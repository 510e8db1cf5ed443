"""Padding."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["pad"]


@op
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Extends the last dimensions. `pad` is (left, right, top, bottom, ...), and a negative amount crops.

    "constant" fills with `value`, "reflect" mirrors about the edge, "replicate" repeats it and "circular" wraps round.
    """
    _check(input, pad, mode, value)
    if mode == "constant":
        untouched = (0,) * (input.ndim - len(pad) // 2)
        return _C.constant_pad(input, (*untouched, *pad[-2::-2]), (*untouched, *pad[::-2]), value or 0)
    batch, own = input.shape[: -len(pad) // 2], input.shape[-len(pad) // 2 :]
    rows, columns, size = _sources(own, tuple(pad), mode, input.device)
    matrices = input.reshape(math.prod(batch), math.prod(own[:-1]), own[-1])
    if input.is_cpu and 0 not in own:
        return _C.take_grid(matrices, rows, columns).view(*batch, *size)
    return matrices.index_select(1, rows).index_select(2, columns).view(*batch, *size)


def _check(input: Tensor, pad: Sequence[int], mode: str, value: float | None) -> None:
    shape, rank = tuple(input.shape), len(pad) // 2
    if len(pad) % 2 or rank > input.ndim:
        raise RuntimeError(f"pad: expected two amounts for each padded dimension of {shape}, but got {tuple(pad)}")
    if mode == "constant":
        return
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', not {mode!r}")
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value, but got {value}")
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all dimensions after (N, C) or (C), but got {tuple(pad)} for shape {shape}"
        )
    if mode != "circular" and 0 in shape[-rank - 1 :]:
        raise RuntimeError(f"pad: in mode {mode!r} only the batch may be empty, but got shape {shape}")


@functools.lru_cache(16)
def _sources(
    shape: tuple[int, ...], pad: tuple[int, ...], mode: str, device: Any
) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The row and the column that each padded one copies, and the padded shape. A volume's rows are counted through."""
    *outer, columns = (
        _sources_along(size, int(before), int(after), mode)
        for size, before, after in zip(shape, pad[-2::-2], pad[::-2], strict=True)
    )
    rows = np.zeros((), np.int64)
    for size, sources in zip(shape, outer, strict=False):
        rows = np.add.outer(rows * size, sources)
    if not rows.size * columns.size and mode != "circular":
        raise RuntimeError(f"pad: padding {pad} leaves nothing of a size of {tuple(shape)}")
    return _C.from_numpy(rows.reshape(-1)).to(device), _C.from_numpy(columns).to(device), (*rows.shape, len(columns))


def _sources_along(size: int, before: int, after: int, mode: str) -> Any:
    kept = size + min(before, 0) + min(after, 0)
    if (kept if mode == "circular" else size + before + after) < 0:
        raise RuntimeError(f"pad: cannot crop by ({before}, {after}) a dimension of size {size}")
    positions = np.arange(-before, size + after)
    if mode == "replicate":
        return np.minimum(np.maximum(positions, 0), size - 1)
    if (width := max(before, after)) > (size - 1 if mode == "reflect" else kept):
        raise RuntimeError(f"pad: {mode} padding of {width} is too much for a dimension of size {size}")
    if mode == "reflect":
        return size - 1 - abs(size - 1 - abs(positions))
    start = max(-before, 0)  # circular padding crops first
    return (positions - start) % max(kept, 1) + start
