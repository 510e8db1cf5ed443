"""Measures the constants of cpp/kernels/cpu/convolution/planning/costs.h on this machine, which must be idle.

A constant matters only through the plans that it chooses. So each in turn is halved and doubled, a set of layers is
timed under the plans that follow, and the fastest value is kept. A share goes no higher than 1.
Differences under about 2% are noise.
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


def seconds(layer: tuple[int, ...], name: str, values: list[float], repeats: int) -> list[float]:
    """For each value, the shortest time of the three passes together. They take turns, so a drift favours none."""
    batch, inputs, outputs, side, window, stride, groups = layer
    x = minigrad.randn(batch, inputs, side, side, requires_grad=True)
    weight = minigrad.randn(outputs, inputs // groups, window, window, requires_grad=True)

    def once() -> float:
        start = time.perf_counter()
        y = minigrad.conv2d(x, weight, None, stride, window // 2, 1, groups)
        minigrad.autograd.grad(y, (x, weight), y.detach())
        return time.perf_counter() - start

    def under(value: float) -> float:
        _C.set_convolution_cost(name, value)
        return min(once(), once(), once())  # the first also plans

    rounds = [[under(value) for value in values] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the constants to measure; by default all")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"{'constant':28}{'now':>7}{'time at half':>14}{'at double':>11}{'best':>8}  unit")
    for name, usual, unit in _C.convolution_costs():
        if options.names and name not in options.names:
            continue
        minigrad.backends.cpu.allow_winograd = name.startswith("winograd")
        values = [usual, usual / 2, min(usual * 2, 1) if name.endswith("_share") else usual * 2]
        by_layer = [seconds(layer, name, values, options.repeats) for layer in LAYERS]
        now, half, double = map(statistics.geometric_mean, zip(*by_layer, strict=True))
        _, best = min(zip([0.98 * now, half, double], values, strict=True))
        _C.set_convolution_cost(name, best)
        print(f"{name:28}{usual:7g}{half / now:14.3f}{double / now:11.3f}{best:8g}  {unit}")


if __name__ == "__main__":
    main()
