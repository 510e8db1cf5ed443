"""Projects how a training step's speed grows with the number of cores, from timings on one.

It times each chunk of each job, and the serial stretches between them, then deals the chunks out as the pool would.
That ignores the memory's bandwidth and the traffic between caches, so a real machine does worse: this is a
projection, and shows where the cutting of work is the limit.
`--measure` also times as many threads as this machine has.
"""

import argparse
import functools
import heapq
import os
import statistics
import time
from collections.abc import Callable

from steps import make_step
from workloads import WORKLOADS

import minigrad
from minigrad import _C

THREADS = 2, 4, 8, 16
HANDOVER = 1.5e-6  # seconds to start a job on the other threads, and to hear that it is done


def job_seconds(chunks: list[float], threads: int) -> float:
    """Each chunk goes to the thread that is free first."""
    finishes = [0.0] * threads
    for seconds in chunks:
        heapq.heapreplace(finishes, finishes[0] + seconds)
    return max(finishes) + HANDOVER


def project(step: Callable[[], object], repeats: int = 9) -> tuple[float, float, dict[int, float]]:
    """The seconds on one thread, the serial share of those, and the projected speed-up by number of threads."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        jobs = _C.time_chunks(step)
        runs.append((time.perf_counter() - start, jobs))
    total, jobs = min(runs)
    serial = total - sum(map(sum, jobs))
    return (
        total,
        serial / total,
        {n: total / (serial + sum(job_seconds(list(job), n) for job in jobs)) for n in THREADS},
    )


def measure(step: Callable[[], object], threads: int, repeats: int = 30) -> float:
    minigrad.set_num_threads(threads)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--measure", action="store_true")
    options = parser.parse_args()
    print(f"{'step':16}{'ms on one':>10}{'serial':>8}  projected speed-up at " + ", ".join(map(str, THREADS)))
    for name in options.names:
        step = functools.partial(make_step(name, "minigrad", "cpu")[1], 0)
        total, serial, speedups = project(step)
        row = f"{name:16}{total * 1e3:10.2f}{serial:8.1%}  " + "".join(f"{x:6.1f}" for x in speedups.values())
        if options.measure:
            alone, counts = measure(step, 1), [n for n in THREADS if n <= (os.cpu_count() or 1)]
            row += "   measured" + "".join(f"{alone / measure(step, n):6.1f}" for n in counts)
        print(row)


if __name__ == "__main__":
    main()
