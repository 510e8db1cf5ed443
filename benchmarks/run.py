"""Times minigrad beside PyTorch on every case, and prints the ratios, worst first.

Each library lives in a process of its own and they take turns, so that drift in the machine's speed hits both alike.
Run it on an idle machine: PyTorch slows down a great deal when another program takes a core.
"""

import argparse
import importlib
import multiprocessing
import re
import statistics
import sys
import time
from itertools import pairwise
from multiprocessing.connection import Connection

import derivative_cases  # noqa: F401
import dtype_cases  # noqa: F401
import fourier_cases  # noqa: F401
import layer_cases  # noqa: F401
import matrix_cases  # noqa: F401
import module_cases  # noqa: F401
import op_cases  # noqa: F401 - importing a file of cases registers them
import peak
import rare_op_cases  # noqa: F401
import training_cases  # noqa: F401
from registry import CASES

import minigrad

LIBRARIES = ["minigrad", "torch"]
PAUSE = 0.02  # lets the other library's threads stop spinning


def serve(pipe: Connection, library: str, device: str) -> None:
    """Answers each (case name, duration) with the median seconds per call."""
    lib = importlib.import_module(library)
    wait = lambda: None  # noqa: E731
    if device == "cuda":
        lib.set_default_device(device)
        wait = lib.cuda.synchronize
    current = None
    while request := pipe.recv():
        name, duration = request
        if name != current:
            current, call = name, CASES[name].prepare(lib)
            call()
            start = time.perf_counter()
            call()
            repeats = max(1, int(1e-4 / (time.perf_counter() - start)))  # enough to hide the clock's own cost
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < duration or len(marks) < 3:
            for _ in range(repeats):
                call()
            wait()
            marks.append(time.perf_counter())
        pipe.send(statistics.median(b - a for a, b in pairwise(marks)) / repeats)


def measure(names: list[str], rounds: int, duration: float, device: str) -> dict[str, list[float]]:
    """Seconds per call of each case, in the order of LIBRARIES."""
    context = multiprocessing.get_context("spawn")
    pipes = []
    for library in LIBRARIES:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, library, device), daemon=True).start()
        theirs.close()
        pipes.append(ours)

    def turn(pipe: Connection, name: str) -> float:
        time.sleep(PAUSE)
        pipe.send((name, duration))
        return pipe.recv()

    for pipe in pipes:  # waits until both have finished importing
        turn(pipe, names[0])
    results = {}
    for name in names:
        turns = [[turn(pipe, name) for pipe in pipes] for _ in range(rounds)]
        results[name] = [min(times) for times in zip(*turns, strict=True)]
    for pipe in pipes:
        pipe.send(None)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match this regular expression")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.03, help="per case, library and round")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="the peaks are always the CPU's")
    options = parser.parse_args()
    names = [name for name in CASES if re.search(options.pattern, name)]
    if not names:
        sys.exit(f"no case matches {options.pattern!r}")

    threads = minigrad.get_num_threads()
    peak_flops, peak_bytes = peak.flops_per_second(threads), peak.bytes_per_second(threads)
    print(f"{threads} threads; peak {peak_flops / 1e9:.0f} float32 GFLOP/s, {peak_bytes / 1e9:.0f} GB/s from memory")
    results = measure(names, options.rounds, options.seconds, options.device)
    ratios = {name: theirs / ours for name, (ours, theirs) in results.items()}

    print(f"{'case':58}{'minigrad µs':>13}{'PyTorch µs':>13}{'ratio':>8}   minigrad's rate")
    for name in sorted(ratios, key=ratios.__getitem__):
        (ours, theirs), case, rate = results[name], CASES[name], ""
        if case.flops:
            best = peak_flops / 2 if "float64" in name else peak_flops
            rate = f"{case.flops / ours / 1e9:6.1f} GFLOP/s, {case.flops / ours / best:4.0%} of peak"
        elif case.bytes:
            rate = f"{case.bytes / ours / 1e9:6.1f} GB/s, {case.bytes / ours / peak_bytes:4.0%} of memory's"
        print(f"{name:58}{ours * 1e6:13.2f}{theirs * 1e6:13.2f}{ratios[name]:8.2f}   {rate}")
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios.values())
    print(f"{len(ratios)} cases: geometric mean {mean:.2f}, worst {worst:.2f}")


if __name__ == "__main__":
    main()
