"""What the page shows of a tensor: its numbers if they are few, and otherwise a histogram and a heat map."""

import base64
import hashlib
import math
from typing import Any

import numpy as np

from minigrad.autograd.faults import Array, number

_MOST_NUMBERS, _MOST_COLUMNS = 30, 6
_BINS = 24
_MAP_HEIGHT, _MAP_WIDTH = 36, 104  # in elements
_GAP, _NOT_FINITE, _MASKED = -128, -127, 127  # codes in a heat map, whose values run from -126 to 126


class Summaries:
    """The tensors of a page, each summarised once."""

    def __init__(self, with_heat_maps: bool) -> None:
        self.all: list[dict[str, Any]] = []
        self._with_heat_maps = with_heat_maps
        self._positions: dict[object, int] = {}

    def add(self, array: Array) -> int:
        """Returns its position in `all`. Equal arrays have the same position."""
        key = array.shape, array.dtype, hashlib.blake2b(array.tobytes()).digest()
        if key not in self._positions:
            self._positions[key] = len(self.all)
            self.all.append(self._summary(array))
        return self._positions[key]

    def _summary(self, array: Array) -> dict[str, Any]:
        values = (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64).ravel()
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        largest = max(-low, high)
        scaled = finite / (largest or 1.0)  # so that nothing below overflows
        summary: dict[str, Any] = {
            "shape": array.shape,
            "rms": _rounded(largest * math.sqrt(scaled @ scaled / max(scaled.size, 1))),
            "masked": (masked := int(np.isneginf(values).sum())),  # as in an attention mask, so shown calmly
            "bad": values.size - finite.size - masked,
        }
        columns = array.shape[-1] if array.ndim else 1
        if array.size <= _MOST_NUMBERS and (columns <= _MOST_COLUMNS or columns == array.size):
            return summary | {"numbers": [number(x) for x in array.ravel().tolist()]}
        start, span = low / (largest or 1.0), high / (largest or 1.0) - low / (largest or 1.0)
        bins = np.minimum(((scaled - start) * (_BINS / (span or 1.0))).astype(np.int64), _BINS - 1)
        counts = np.sqrt(np.bincount(bins, minlength=_BINS))  # A root, or a spike at zero would flatten the rest.
        summary |= {
            "isComplex": array.dtype.kind == "c",
            "low": _rounded(low),
            "high": _rounded(high),
            "zeros": round(float((values == 0).mean()), 3),
            "histogram": _encoded(np.ceil(100 * counts / (counts.max() or 1.0))),
        }
        return summary | _heat_map(values.reshape(array.shape)) if self._with_heat_maps else summary


def _rounded(value: float) -> float:
    return min(max(float(f"{value:.4g}"), -1.797e308), 1.797e308)


def _encoded(codes: Array) -> str:
    return base64.b64encode(codes.astype(np.int8).tobytes()).decode()


def _heat_map(array: Array) -> dict[str, Any]:
    """The first planes of the last two dimensions, side by side; or a corner of a matrix; or a vector in rows."""
    if array.ndim == 1:
        width = min(array.size, 40 if array.size <= 480 else _MAP_WIDTH)
        planes = np.pad(array, (0, -array.size % width)).reshape(1, -1, width)
    else:
        is_image = array.ndim > 2 and array.shape[-2] * array.shape[-1] > 1
        planes = array.reshape(-1, *array.shape[-2:]) if is_image else array.reshape(1, len(array), -1)
    total, planes = len(planes), planes[:, :_MAP_HEIGHT, :_MAP_WIDTH]
    height, width = planes.shape[1:]
    rows = max(1, round(math.sqrt(total * width / height * _MAP_HEIGHT / _MAP_WIDTH)))  # Few planes can be large.
    across = min(total // rows if total % rows == 0 else total, (_MAP_WIDTH + 1) // (width + 1))
    down = min(total // across, (_MAP_HEIGHT + 1) // (height + 1))
    planes = planes[: across * down]

    is_finite = np.isfinite(planes)
    largest = np.abs(planes).max(initial=0.0, where=is_finite) or 1.0
    codes = np.where(is_finite, np.round(planes / largest * 126), np.where(np.isneginf(planes), _MASKED, _NOT_FINITE))
    if array.ndim == 1:
        codes.reshape(-1)[array.size :] = _GAP
    tiles = np.pad(codes, [(0, 0), (0, 1), (0, 1)], constant_values=_GAP).reshape(down, across, height + 1, width + 1)
    picture = tiles.transpose(0, 2, 1, 3).reshape(down * (height + 1), -1)[:-1, :-1]
    if total > 1:
        caption = f"first {len(planes)} of {total} planes" if len(planes) < total else f"{total} planes"
    else:
        caption = f"first {height} × {width}" if planes.size < array.size else ""
    return {"map": _encoded(picture), "mapWidth": picture.shape[1], "caption": caption}
