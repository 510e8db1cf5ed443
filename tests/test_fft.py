"""Fourier transforms at the lengths and layouts that reach each of the kernel's methods."""

import numpy as np
import pytest
from op_checks import at_any_thread_count, normal

import minigrad
from minigrad import fft

SHORT = [*range(1, 68), 96, 103, 121, 128, 210, 343, 515, 1000, 1024, 2048]
LONG = [256, 329, 514, 1009, 2 * 1009, 53 * 59, 4098, 6561, 10007, 32 * 211, 44100, 1 << 16]
LAYOUTS = {
    "rows": [((19, n), 1) for n in SHORT],
    "columns": [((2, n, 4 + n % 17), 1) for n in SHORT],
    "long": [((n,), 0) for n in LONG],
    "several long": [((5, 6000), 1), ((9001, 4), 0), ((300, 2), 0), ((3, 700, 1), 1)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_are_right_to_a_few_roundings(layout, dtype):
    for shape, dim in LAYOUTS[layout]:
        x, y = normal(2, *shape).astype(dtype)
        for name, signal in {"fft": x + 1j * y, "ifft": x + 1j * y, "rfft": x, "irfft": x + 1j * y}.items():
            got = getattr(fft, name)(minigrad.tensor(signal), shape[dim], dim).numpy()
            wanted = getattr(np.fft, name)(signal * np.float64(1), shape[dim], dim)
            assert got.real.dtype == dtype
            assert np.linalg.norm(got - wanted) <= 6 * np.finfo(dtype).eps * np.linalg.norm(wanted), (name, shape)


@pytest.mark.parametrize("shape", [(9, 30), (9, 53), (1, 600), (1, 729), (1, 1009)])
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_the_rule_is_the_adjoint(name, shape):
    x = minigrad.randn(shape, dtype=minigrad.double if name == "rfft" else minigrad.cdouble, requires_grad=True)
    y = getattr(fft, name)(x, shape[1])
    g = minigrad.randn_like(y)
    (dx,) = minigrad.autograd.grad(y, x, g)
    assert (y * g.conj()).sum().real.item() == pytest.approx((x * dx.conj()).sum().real.item(), rel=1e-9)


@pytest.mark.parametrize("n", [8, 15, 53])
def test_lines_do_not_affect_each_other(n):
    x = minigrad.tensor(normal(4, n))
    spoiled = x * minigrad.tensor([[1], [np.nan], [1], [1e30]])
    assert fft.irfft(fft.rfft(spoiled), n)[::2].equal(fft.irfft(fft.rfft(x), n)[::2])


@pytest.mark.parametrize("shape", [(300, 64), (40, 515), (70000,), (20011,), (6, 9000)])
def test_bits_do_not_depend_on_the_threads(shape):
    x = minigrad.randn(shape)
    at_any_thread_count(lambda: fft.irfftn(fft.rfftn(x), shape).numpy().tobytes())


def test_an_empty_batch():
    assert fft.rfft2(minigrad.ones(0, 4, 6)).shape == (0, 4, 4)
