"""What replay costs: recording LeNet's step, planning long programs, and memory."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import minigrad
from minigrad import _C, models


def lenet_step() -> tuple[Callable[..., Any], tuple[minigrad.Tensor, minigrad.Tensor]]:
    model = models.LeNet(100, 3)
    optimizer = minigrad.optim.SGD(model.parameters(), 0.01, 0.9)

    def step(x: minigrad.Tensor, y: minigrad.Tensor) -> minigrad.Tensor:
        optimizer.zero_grad()
        loss = minigrad.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step, (minigrad.randn(128, 3, 32, 32), minigrad.randint(100, (128,)))


def milliseconds(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int) -> str:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        function(*arguments)
        times.append(f"{(time.perf_counter() - start) * 1e3:8.1f}")
    return "".join(times)


def long_program(x: minigrad.Tensor, kernels: int) -> minigrad.Tensor:
    for _ in range(kernels // 4):
        x = (x @ x * 0.5 + 1).tanh()
    return x


def print_peak(is_replayed: bool) -> None:
    """The peak includes the recordings, which are plain calls."""
    step, batch = lenet_step()
    milliseconds(minigrad.replay(step) if is_replayed else step, batch, 10)
    print(f"LeNet, peak MB, {'replayed' if is_replayed else 'plain':9}{_C.memory_use('cpu')[1] / 1e6:8.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_peak(sys.argv[1] == "replayed")
    else:
        step, batch = lenet_step()
        print("ms for each call in turn")
        print(f"LeNet, plain      {milliseconds(step, batch, 5)}")
        print(f"LeNet, replayed   {milliseconds(minigrad.replay(step), batch, 5)}")
        for count in 1_000, 10_000, 100_000:
            print(
                f"{count:7} kernels   {milliseconds(minigrad.replay(long_program), (minigrad.eye(4), count), 4)}",
                flush=True,
            )
        for mode in "plain", "replayed":
            subprocess.run([sys.executable, __file__, mode], check=True)
