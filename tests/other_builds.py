"""Holds a build that cannot run PyTorch, such as an emulated or instrumented one, to the results of one that can.

python tests/other_builds.py write FILE
python tests/other_builds.py compare FILE
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from op_checks import assert_matches, normal, observe, scattered_tensor
from op_table import TABLE
from op_table.rows import Input, Row, below, invertible, rows, standard

import minigrad
from minigrad import _C, func, nn, optim
from minigrad.models import LeNet, MobileNet, ResNet
from minigrad.vision.batches import prepare_batch

FOURIER = """lib.view_as_real(lib.fft.fft(lib.complex(a, b))); lib.view_as_real(lib.fft.ifft(lib.complex(a, b), dim=0));
    lib.view_as_real(lib.fft.rfft(a)); lib.fft.irfft(lib.complex(a, b), a.size(-1))"""
SPECTRA = """lib.linalg.eigvalsh(a + a.mT), lib.linalg.eigh(a + a.mT).eigenvectors.square(); lib.linalg.svdvals(a);
    a.pinverse(), a[..., :2].pinverse()"""
FACTORS = """lib.linalg.qr(a), lib.linalg.qr(a[..., :5], 'complete'), lib.linalg.qr(a[..., :5, :]);
    a.inverse(), a.slogdet(); lib.linalg.cholesky(a @ a.mT);
    a.cholesky_solve(a.roll(-1, -2).tril()), a.roll(-1, -2).triu().cholesky_inverse(True)"""

# Kernels, and paths through them, that the table leaves to other files of tests.
# fmt: off
OTHER_KERNELS = [
    *(row for shape in [(19, 64), (7, 210), (5, 11 * 13), (53, 6), (1, 4098), (1, 6561), (1, 1009), (1, 1 << 16)]
      for row in rows(FOURIER, standard(*shape), standard(*shape), order=0)),
    *(row for shape in [(70, 3, 3), (5, 12, 12), (2, 21, 21)] for row in rows(SPECTRA, invertible(*shape), order=0)),
    *(row for shape in [(19, 7, 7), (150, 150)]
      for row in rows(FACTORS, Input(shape, lambda x: invertible(*x.shape).from_normal(x / x.shape[-1])), order=0)),
    *rows("""a.half().float(), a.bfloat16().float(); lib.searchsorted(a.sort().values, a);
          (a.relu().to_sparse() @ a.mT)""", standard(9, 100), order=0),
    Row("a.scatter_reduce(0, b, a.flip(0), 'amax')", standard(300, 40), below(7, 300, 40), order=0),
    *rows("lib.special.gammainc(a.abs() * 9, b.abs() * 9); lib.special.gammaincc(a + 900, b * 30 + 900)",
          standard(99), standard(99), order=0),
    Row("(a * 2).sum(1)", standard(600, 1000), order=0),  # a block that is a mapping of its own
    *rows("lib.rand_like(a), lib.randn_like(a), lib.randint(9, (99,)), lib.randperm(99); lib.poisson(a.abs() * 20)",
          standard(99), order=0),
]
# fmt: on


def ops():
    minigrad.manual_seed(0)
    for number, row in enumerate(TABLE + OTHER_KERNELS):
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


def images():
    pixels, each = np.random.default_rng(0).integers(0, 256, (9, 3, 32, 32), np.uint8), np.arange(9)
    shifts = np.stack([each % 5 - 2, each % 3 - 1], 1)
    yield "batch", prepare_batch(pixels, each[::-1].copy(), mean=0.5, std=0.25, shifts=shifts, flips=each % 2 == 0)


def winograd():
    x, weight = (minigrad.tensor(normal(*shape)).float() for shape in [(4, 64, 16, 16), (64, 64, 3, 3)])
    minigrad.backends.cpu.allow_winograd = True
    # Its rounding is coarser than the comparison's, but whole numbers are recovered exactly.
    yield "Winograd", nn.functional.conv2d(x.round(), weight.round(), padding=1).round()
    minigrad.backends.cpu.allow_winograd = False


def transforms_and_replay():
    def loss(x):
        return (x.tanh() * x + 1).log().softmax(-1)[..., 0].sum()

    x = minigrad.tensor(normal(40, 7))
    yield "Hessians", func.vmap(func.hessian(loss))(x)
    gradient = minigrad.replay(func.grad(loss), strict=True)
    yield "replayed gradients", minigrad.stack([gradient(x * scale) for scale in range(1, 6)])
    assert gradient.replays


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
    yield from images()
    yield from winograd()
    minigrad.set_default_dtype(minigrad.float64)
    yield from training_steps()
    yield from transforms_and_replay()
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
