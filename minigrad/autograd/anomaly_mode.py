"""Raising as soon as a backward pass meets NaN or infinity. The detective work is in anomaly_detector.py."""

from contextlib import ContextDecorator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minigrad.autograd.anomaly_detector import Detector


def _detector() -> "Detector":
    from minigrad.autograd.anomaly_detector import detector  # Not at the top: most programs do without it.

    return detector


def is_anomaly_enabled() -> bool:
    """Whether this thread is detecting anomalies."""
    return _detector().mode[0]


class detect_anomaly(ContextDecorator):
    """Makes backward raise if it starts from a loss that is not finite, computes NaN, or sends infinity to a leaf.

    The error is what `Tape.first_nonfinite` says: the op where it began, its line and the values. Run the forward pass
    inside the block too. It holds for the current thread. Without `check_nan` nothing is checked,
    but the error for an overwritten tensor still gains its source lines.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._outer_modes: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._outer_modes.append(_detector().switch(True, self._check_nan))

    def __exit__(self, *exception: object) -> None:
        _detector().switch(*self._outer_modes.pop())


class set_detect_anomaly:
    """Turns `detect_anomaly` on or off at once. As a context manager it restores the mode afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._outer_mode = _detector().switch(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _detector().switch(*self._outer_mode)
