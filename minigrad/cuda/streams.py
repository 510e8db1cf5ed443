"""Streams and events. All work is on one stream, which is an order that any program with streams allows."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from minigrad import _C
from minigrad._settings import resolve_device
from minigrad._types import DeviceLike


class Event:
    """A point in the GPU's work. With `enable_timing`, recording it waits for that work, and reads the clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        resolve_device("cuda")
        self.enable_timing = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Marks the end of the work that has been asked for so far."""
        if self.enable_timing:
            _C.cuda_wait()
            self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("elapsed_time: both events need enable_timing=True, and must have been recorded")
        return 1000 * (end_event._seconds - self._seconds)

    def synchronize(self) -> None:
        """Waits for the GPU's work."""
        _C.cuda_wait()

    def query(self) -> bool:
        """Waits for the GPU's work, and so gives True."""
        self.synchronize()
        return True

    def wait(self, stream: Stream | None = None) -> None:
        """Later work always waits for earlier work."""


class Stream(contextlib.nullcontext[None]):
    """Another name for the one stream."""

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        super().__init__()
        self.device = resolve_device("cuda" if device is None else device)

    def synchronize(self) -> None:
        """Waits for the GPU's work."""
        _C.cuda_wait()

    def wait_stream(self, stream: Stream | Event) -> None:
        """Later work always waits for earlier work."""

    wait_event = wait_stream

    def record_event(self, event: Event | None = None) -> Event:
        """Records `event`, or a new one."""
        (event := event or Event()).record()
        return event


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[Any]:
    """A block whose work goes to `stream`."""
    return contextlib.nullcontext()


current_stream = default_stream = Stream
