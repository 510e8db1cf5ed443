"""Times whole training steps beside PyTorch: eager, tuned (on a GPU, as a CUDA graph) and under `torch.compile`.

All start from the same weights and must agree on the first losses. A step takes the next of eight batches, and ends by
reading its loss. Each workload has a process, so that they can compile at once; then they take turns on the device.
Plain minigrad and eager PyTorch run as installed. The others may use TF32 or Winograd's convolution, and PyTorch's also
get channels-last images and fused optimizers. The C library keeps freed memory, which spares PyTorch fresh pages.
"""

import argparse
import ctypes
import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from workloads import WORKLOADS

import minigrad

OURS = ["minigrad", "replay"]
PEERS = {"cpu": ["eager", "tuned", "compile"], "cuda": ["eager", "graphs", "compile"]}
WARM_UP = {"cpu": 6, "cuda": 100}  # steps
BATCHES, ROUNDS = 8, 5
PAUSE = 0.02  # lets the other library's threads stop spinning


def as_graph(torch: Any, train: Callable[..., Any], example: tuple[Any, ...]) -> Callable[..., Any]:
    """Captures `train` at its fourth call, as PyTorch's notes on CUDA graphs advise."""
    inputs, side, graph, calls, loss = (
        [x.clone() for x in example],
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
        0,
        None,
    )

    def step(*batch: Any) -> Any:
        nonlocal calls, loss
        calls += 1
        if calls < 4:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                loss = train(*batch).detach()
            torch.cuda.current_stream().wait_stream(side)
            return loss
        if calls == 4:
            with torch.cuda.graph(graph):
                loss = train(*inputs)
        for fixed, x in zip(inputs, batch, strict=True):
            fixed.copy_(x)
        graph.replay()
        return loss

    return step


def keep_freed_memory() -> None:
    trim_threshold, mmap_threshold = -1, -3  # glibc's numbers for these options
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def make_step(name: str, contestant: str, device: str) -> tuple[Callable[[], None], Callable[[int], float]]:
    """A function that makes the contestant's settings the process's, and one that takes the step of a given number."""
    workload, lib = WORKLOADS[name], importlib.import_module("minigrad" if contestant in OURS else "torch")
    minigrad.manual_seed(0)
    weights = workload.model(minigrad.nn).state_dict()
    model = workload.model(lib.nn)
    model.load_state_dict({key: lib.from_numpy(value.numpy()) for key, value in weights.items()})
    model, batches, options = model.to(device), [workload.batch(lib, seed, device) for seed in range(BATCHES)], {}
    if contestant in PEERS[device][1:]:
        options["fused"] = True
        if len(workload.shape) == 4:
            model = model.to(memory_format=lib.channels_last)
            batches = [(x.contiguous(memory_format=lib.channels_last), y) for x, y in batches]
    if workload.uses_adam:
        optimizer = lib.optim.Adam(model.parameters(), capturable=contestant == "graphs", **options)
    else:
        optimizer = lib.optim.SGD(model.parameters(), 0.01, 0.9, **options)

    def loss_of(x: Any, y: Any) -> Any:
        return lib.nn.functional.cross_entropy(model(x), y)

    def train(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    def prepare() -> None:
        lib.set_float32_matmul_precision("highest" if contestant in ("minigrad", "eager") else "high")
        lib.backends.cudnn.benchmark = True
        minigrad.backends.cpu.allow_winograd = contestant == "replay"

    if contestant == "compile":
        loss_of = lib.compile(loss_of, mode="reduce-overhead" if device == "cuda" else "default")
    elif contestant == "graphs":
        train = as_graph(lib, train, batches[0])
    elif contestant == "replay":
        train = lib.replay(train)
    return prepare, lambda number: train(*batches[number % BATCHES]).item()


def race(name: str, contestants: list[str], device: str, seconds: float, ready: Any, turn: Any) -> dict[str, float]:
    """Each contestant's median seconds per step."""
    keep_freed_memory()
    steps, losses = {}, []
    try:
        for contestant in contestants:
            prepare, step = steps[contestant] = make_step(name, contestant, device)
            prepare()
            losses.append([step(number) for number in range(WARM_UP[device] if seconds else 5)][:5])
            np.testing.assert_allclose(losses[-1], losses[0], rtol=5e-3, err_msg=f"{name}: {contestant}'s losses")
    finally:
        ready.wait()
    times: dict[str, list[float]] = {contestant: [] for contestant in contestants}
    with turn:
        for _ in range(ROUNDS if seconds else 1):
            for contestant, (prepare, step) in steps.items():
                prepare()
                time.sleep(PAUSE)
                marks = [time.perf_counter()]
                while marks[-1] - marks[0] <= seconds or len(marks) < 3:
                    step(len(marks))
                    marks.append(time.perf_counter())
                times[contestant].append(float(np.median(np.diff(marks))))
    return {contestant: statistics.median(values) for contestant, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--device", choices=list(PEERS), default="cpu")
    parser.add_argument("--peers", nargs="*", help=f"among {PEERS} (default: all)")
    parser.add_argument("--seconds", type=float, default=0.08, help="per contestant and round; 0 only rehearses")
    options = parser.parse_args()
    options.peers = PEERS[options.device] if options.peers is None else options.peers
    if unknown := set(options.peers) - set(PEERS[options.device]):
        parser.error(f"no such peers on {options.device}: {sorted(unknown)}")
    names, contestants = options.names or list(WORKLOADS), OURS + options.peers
    machine = minigrad.cuda.get_device_name() if options.device == "cuda" else f"{minigrad.get_num_threads()} threads"
    print(f"{machine}; speed-ups are of minigrad and of replay, over the fastest peer")
    print(f"{'ms per step':16}" + "".join(f"{contestant:>10}" for contestant in contestants) + f"{'speed-ups':>16}")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(names), context) as pool:
        shared = manager.Barrier(len(names)), manager.Lock()
        races = [pool.submit(race, name, contestants, options.device, options.seconds, *shared) for name in names]
        for name, finished in zip(names, races, strict=True):
            times = finished.result()
            fastest = min((times[peer] for peer in options.peers), default=np.nan)
            ratios = f"{fastest / times['minigrad']:8.2f}{fastest / times['replay']:8.2f}"
            print(f"{name:16}" + "".join(f"{value * 1e3:10.3f}" for value in times.values()) + ratios, flush=True)


if __name__ == "__main__":
    main()
