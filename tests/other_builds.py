"""Holds a build that cannot run PyTorch, such as an emulated or instrumented one, to the results of one that can.

python tests/other_builds.py write FILE
python tests/other_builds.py compare FILE
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from op_checks import assert_matches, normal, observe, scattered_tensor
from op_table import TABLE

import minigrad
from minigrad import _C, nn, optim
from minigrad.models import LeNet, MobileNet, ResNet


def ops():
    minigrad.manual_seed(0)
    for number, row in enumerate(TABLE):
        for dtype in ["float32", "float64"]:
            cast = [x.astype(dtype) if x.dtype.kind == "f" else x for x in row.arrays()]
            options = {"make": scattered_tensor} if dtype == "float64" else {}
            for stage, values in observe(minigrad, row.call, cast, min(row.order, 1), **options).items():
                yield from ((f"{number} {row} {dtype} {stage} {i}", value) for i, value in enumerate(values))


def training_steps():
    images, sequences = normal(10, 3, 32, 32), normal(20, 9, 40)
    for make, x, optimizer in [
        (LeNet, images, optim.SGD),
        (lambda: ResNet(widths=(16, 24, 32)), images, optim.Adadelta),
        (MobileNet, images[:3], optim.SGD),
        (lambda: nn.LSTM(40, 50), sequences, optim.Adam),
        (lambda: nn.GRU(40, 50), sequences, optim.RMSprop),
        (lambda: nn.TransformerEncoderLayer(40, 4, 70, activation="gelu"), sequences, optim.SGD),
    ]:
        minigrad.manual_seed(0)
        model = make()
        stepper = optimizer(model.parameters(), lr=0.01)
        for _ in range(2):
            stepper.zero_grad()
            y = model(minigrad.from_numpy(x))
            (y[0] if isinstance(y, tuple) else y).sin().mean().backward()
            stepper.step()
        yield from ((f"{type(model).__name__} {name}", value) for name, value in model.state_dict().items())


def concurrent_backward():
    """Threads share a leaf, and a part of the tape. Sums of small integers are exact in any order."""
    weight = minigrad.ones(200, 200, requires_grad=True)
    shared = weight * 2

    def work(scale):
        for _ in range(10):
            (minigrad.full((100, 200), float(scale)) @ shared).relu().sum().backward(retain_graph=True)
            minigrad.set_num_threads(scale)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 2, 3, 4]))
    assert (weight.grad == 10 * 100 * 2 * (1 + 2 + 3 + 4)).all()
    yield "concurrent backward", weight.grad


def results():
    minigrad.set_num_threads(3)
    yield from ops()
    minigrad.set_default_dtype(minigrad.float64)
    yield from training_steps()
    yield from concurrent_backward()


def main(action, path):
    found = {name: np.asarray(x.detach() if minigrad.is_tensor(x) else x) for name, x in results()}
    if action == "write":
        return np.savez(path, *found.values())
    with np.load(path) as expected:
        for (name, got), wanted in zip(found.items(), expected.values(), strict=True):
            assert_matches(got, wanted, name)
    print(f"{len(found)} results agree on {_C.cpu_target()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
