"""Measures the constants of cpp/kernels/cpu/convolution/planning/costs.h on this machine, which must be idle.

A constant matters only through the plans that it chooses. So each in turn is halved and doubled, a set of layers is
timed under the plans that follow, and the fastest value is kept. Differences under about 2% are noise.
"""

import argparse
import statistics
import time

import minigrad
from minigrad import _C

# batch, channels in and out, side, window, stride, groups
LAYERS = [
    (128, 3, 6, 32, 5, 1, 1),
    (128, 6, 16, 14, 5, 1, 1),
    (1, 6, 16, 14, 5, 1, 1),
    (32, 16, 16, 32, 3, 1, 1),
    (32, 16, 32, 32, 3, 2, 1),
    (32, 64, 64, 8, 3, 1, 1),
    (32, 64, 64, 16, 3, 1, 64),
    (2, 3, 32, 96, 7, 2, 1),
    (4, 128, 128, 7, 3, 1, 1),
]


def seconds(layer: tuple[int, ...], repeats: int) -> float:
    """The shortest time of the three passes together."""
    batch, inputs, outputs, side, window, stride, groups = layer
    x = minigrad.randn(batch, inputs, side, side, requires_grad=True)
    weight = minigrad.randn(outputs, inputs // groups, window, window, requires_grad=True)
    times = []
    for _ in range(repeats + 1):  # the first also plans
        start = time.perf_counter()
        y = minigrad.conv2d(x, weight, None, stride, window // 2, 1, groups)
        minigrad.autograd.grad(y, (x, weight), y.detach())
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the constants to measure; by default all")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    print(f"{'constant':28}{'now':>7}{'time at half':>14}{'at double':>11}{'best':>8}  unit")
    for name, usual, unit in _C.convolution_costs():
        if options.names and name not in options.names:
            continue
        minigrad.backends.cpu.allow_winograd = name.startswith("winograd")
        times = {}
        for value in usual, usual / 2, usual * 2:
            _C.set_convolution_cost(name, value)
            times[value] = statistics.geometric_mean(seconds(layer, options.repeats) for layer in LAYERS)
        best = min(times, key=lambda value: times[value] * (0.98 if value == usual else 1))
        _C.set_convolution_cost(name, best)
        half, double = (times[value] / times[usual] for value in (usual / 2, usual * 2))
        print(f"{name:28}{usual:7g}{half:14.3f}{double:11.3f}{best:8g}  {unit}")


if __name__ == "__main__":
    main()
