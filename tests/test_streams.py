"""Streams and events, with the GPU's two calls replaced."""

import pytest

from minigrad import cuda
from minigrad.cuda import streams


def test_an_event_reads_the_clock_once_the_work_is_done(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(streams, "resolve_device", str)
    monkeypatch.setattr(streams._C, "cuda_wait", lambda: clock.append(clock[-1] + 2))
    monkeypatch.setattr(streams.time, "perf_counter", lambda: clock[-1])
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    start.record()
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    with cuda.stream(side := cuda.Stream()):
        side.record_event(end)
    cuda.current_stream().wait_stream(side)
    assert start.elapsed_time(end) == 2000
