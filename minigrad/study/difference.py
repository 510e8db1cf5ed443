"""Measuring how far one of our results is from a reference."""

from dataclasses import dataclass

import numpy as np

from minigrad.autograd.faults import Array, position


@dataclass(frozen=True)
class Difference:
    """The largest difference between two arrays. `relative` is in units of the reference's largest element."""

    absolute: float
    relative: float
    where: str  # the worst element and both of its values


def difference(ours: Array, reference: Array) -> Difference:
    """Equal infinities agree, and so do NaNs. Any other infinity or NaN is infinitely far off, as is another shape."""
    if ours.shape != reference.shape:
        return Difference(np.inf, np.inf, f"the shape is {list(ours.shape)}, not {list(reference.shape)}")
    if ours.size == 0:
        return Difference(0.0, 0.0, "")
    with np.errstate(all="ignore"):
        gaps = np.abs(widened(ours) - widened(reference))
    if not np.isfinite(gaps).all():
        agree = (ours == reference) | ((ours != ours) & (reference != reference))
        gaps = np.where(agree, 0.0, np.where(np.isnan(gaps), np.inf, gaps))
    worst = gaps.argmax()
    absolute, scale = float(gaps.flat[worst]), magnitude(reference)
    relative = absolute / scale if scale else np.inf if absolute else 0.0
    element = f"element {position(worst, ours.shape)}" if ours.ndim else "it"
    return Difference(absolute, relative, f"{element} is {ours.flat[worst]:.8g}, not {reference.flat[worst]:.8g}")


def widened(array: Array) -> Array:
    """As float64, or complex128."""
    return np.asarray(array, np.result_type(array, np.float64))


def magnitude(array: Array) -> float:
    """The largest finite absolute value."""
    return float(np.abs(widened(array)).max(initial=0.0, where=np.isfinite(array)))
