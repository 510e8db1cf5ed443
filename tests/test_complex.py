"""Complex tensors, Fourier transforms and eigensystems: values and two orders of gradients, beside PyTorch."""

import pytest
import torch
from dtype_checks import assert_same_derivatives, function_of, ours, theirs

import minigrad


def lines(text):
    return [expression for line in text.strip().splitlines() for expression in line.split(" | ")]


def samples():
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randn(2, 3, 4, dtype=torch.cdouble, generator=generator)
    x, y = torch.randn(2, 3, 4, dtype=torch.double, generator=generator)
    return {"a": a, "b": b, "x": x, "y": y}


ARITHMETIC = lines("""
a + b | a - x | a * b | x * a[0] | a / b | x / a | a / 3 | -a | 2j * x + 1 | a.add(b, alpha=2 - 1j) | a.sub(b, alpha=1j)
a**2 | a**-3 | a**0.5 | a**b | 2**a | a.reciprocal() | a.sqrt() | a.rsqrt() | a.exp() | a.expm1() | a.log() | a.log1p()
a.log2() | a.log10() | a.sin() | a.cos() | a.tan() | a.sinh() | a.cosh() | a.tanh() | a.sigmoid() | a.asin() | a.acos()
a.atan() | a.lerp(b, 0.7) | a.addcmul(a, b, value=2) | a.addcdiv(a, b) | lib.where(x > 0, a, b) | a.abs() | a.angle()
x.angle() | a.sgn() | a.conj() * b | a.real * b.imag | lib.complex(x, y[0]) | lib.polar(x.abs(), y) | (x + 0j) * a
lib.view_as_real(a.T) | lib.view_as_complex(x.view(3, 2, 2)) * 1j | a.H | a[None].mH | a.adjoint() | (a * 0).abs()
a @ b.T | a @ b[0] | a[0] @ b.T | a[0].dot(b[0]) | a[0].vdot(b[1]) | a.view(3, 2, 2) @ b.view(3, 2, 2)
F.linear(a, b, a[:, 0]) | lib.addmm(a[:, :3], a, b.T, beta=1j, alpha=2) | lib.einsum('ij,kj->ikj', a, b)
a.sum() | a.sum(0) | a.T.mean(1) | a.cumsum(1) | a.prod() | a.prod(0) | a.var(1) | a.std() | a.norm() | a.norm(1, 0)
a.cumprod(1) | lib.linalg.norm(a, dim=1) | a[:, :3].trace() | a[[0, 0, 2], 1:] | a[x > 0] | a.flip(1) | a.tril()
lib.cat([a, x]) | lib.stack([a, b], 1) | F.pad(a, (1, 2)) | a.masked_fill(x > 0, 1j) | a.repeat(2, 1) | a.T.reshape(-1)
a.roll(1, 1) | a[0].outer(b[0]) | a[:, :0] @ b.T[:0]
""")

WRITES = lines("""
c = a.clone(); c *= b; c | c = a.clone(); c[1:] = b[:2] * x[:2]; c | c = a * b; c.real.mul_(x); c
c = lib.zeros_like(a); c.real = x; c.imag = y * x; c | c = a.clone(); part = c.imag; c *= b; part * x
c = x * y; lib.view_as_complex(c.view(3, 2, 2)).mul_(a[:, :2]); c | c = a @ b.T; c[0] *= a[:, 0]; c
c = x * 1; z = lib.view_as_complex(c.view(3, 2, 2)); c *= y; z * a[:, :2]
""")

TRANSFORMS = [
    f"lib.fft.{name}{form}({'x' if name in ('rfft', 'ihfft') else 'a'}{options}, norm={norm!r})"
    for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
    for form, options, norm in [
        ("", "", None), ("", ", 7, 0", "forward"), ("", ", 3", "ortho"),
        ("2", "", None), ("n", ", (5, 2), (1, 0)", "ortho"),
    ]
] + lines("""
lib.fft.fft(x) | lib.fft.ifft2(x) | lib.fft.irfft(x) | lib.fft.fftshift(a) | lib.fft.ifftshift(x, 0)
lib.fft.fftfreq(5, 0.1) | lib.fft.rfftfreq(6, dtype=x.dtype)
lib.stft(x.view(2, 6), 4, 2, window=y[0], return_complex=True) | lib.stft(a.view(-1), 5, 1, 3, y[0, :3], False)
lib.stft(x.view(-1), 6, 2, 4, y[1], pad_mode='constant', normalized=True, onesided=False, return_complex=True)
lib.istft(a, 4, 2, window=y[0].exp()) | lib.istft(a[None], 5, 1, 4, y[0].exp(), normalized=True, length=4)
lib.istft(a, 3, 2, window=y[0, :3].exp(), center=False, return_complex=True)
""")  # fmt: skip

# Neither the order of the eigenvalues nor the phase of a vector is defined.
EIGENSYSTEMS = lines("""
lib.linalg.eigvals(x[:, :3]).exp().sum() | lib.linalg.eigvals(a.view(3, 2, 2)).abs().sum(1)
L, V = lib.linalg.eig(x[:, :3]); (V.abs() * L.sin()).sum(1) | L, V = lib.linalg.eig(a[:, :3]); (V * L) @ V.mH
""")


@pytest.mark.parametrize("expression", ARITHMETIC + WRITES + TRANSFORMS + EIGENSYSTEMS)
def test_values_and_gradients(expression):
    assert_same_derivatives(expression, samples())


@pytest.mark.parametrize("expression", ARITHMETIC + TRANSFORMS[::3] + EIGENSYSTEMS)
def test_in_single_precision_and_under_jvp_and_vmap(expression):
    tensors = samples()
    single = {name: x.to(torch.cfloat if x.is_complex() else torch.float) for name, x in tensors.items()}
    got = function_of(minigrad, expression, single)(*map(ours, single.values()))
    torch.testing.assert_close(
        theirs(got), function_of(torch, expression, single)(*single.values()), rtol=1e-4, atol=1e-5
    )

    points = tuple(tensors.values())
    directions = tuple(x.flip(0) for x in points)
    mine, reference = (function_of(lib, expression, tensors) for lib in (minigrad, torch))
    tangent = minigrad.func.jvp(mine, tuple(map(ours, points)), tuple(map(ours, directions)))[1]
    torch.testing.assert_close(theirs(tangent), torch.autograd.functional.jvp(reference, points, directions)[1])
    if "[x > 0]" not in expression:
        batch = minigrad.vmap(mine)(*(ours(torch.stack(pair)) for pair in zip(points, directions, strict=True)))
        torch.testing.assert_close(theirs(batch), torch.stack([reference(*points), reference(*directions)]))


@pytest.mark.parametrize(
    "expression",
    lines("""
    a.relu() | a > b | a.max() | a.floor() | a.sort() | a.softmax(0) | a.clamp(0, 1) | a.maximum(b) | a.argmax()
    F.layer_norm(a, [4]) | F.conv1d(a, b[None]) | F.dropout(a) | F.mse_loss(a, b) | x.imag | x.mul_(1j) | x.fill_(1j)
    a.abs_() | a.multinomial(1) | a.requires_grad_().sum().backward() | lib.view_as_complex(x) | lib.fft.rfft(a)
    a.logsumexp(0) | F.cosine_similarity(a, b) | lib.linalg.det(a[:, :3]) | lib.special.ndtr(a)
    lib.view_as_complex(x[:, ::2]) | lib.fft.fft(x, 0) | lib.fft.fft(x.half()) | lib.fft.fft(x, norm='none')
    """),
)
def test_other_ops_refuse(expression):
    tensors = samples()
    with pytest.raises(RuntimeError, match=r"complex|real|stride|fft"):
        function_of(minigrad, expression.strip(), tensors)(*map(ours, tensors.values()))


def test_extremes_neither_overflow_nor_lose_their_sign():
    z = torch.tensor([3e30 + 4e30j, 3e-30 - 4e-30j, 0, -1, complex(-1, -0.0), complex("inf")])
    for expression in ["z.abs()", "z.angle()", "(z / (z * 2))[:2]", "z.sqrt()", "z.isfinite()", "z == 0", "z.bool()"]:
        got, wanted = (function_of(lib, expression, "z")(x) for lib, x in [(minigrad, ours(z)), (torch, z)])
        torch.testing.assert_close(theirs(got), wanted, atol=0, rtol=1e-6)


def test_numbers_samples_and_assertions():
    assert minigrad.tensor([1, 2j]).dtype is minigrad.cfloat and complex(minigrad.full((), 1 - 2j)) == 1 - 2j
    minigrad.manual_seed(0)
    z = minigrad.randn(100_000, dtype=minigrad.cfloat)
    assert (z.var().item(), z.imag.var().item()) == pytest.approx((1, 0.5), abs=0.02)
    assert minigrad.rand_like(z).mean().item() == pytest.approx(0.5 + 0.5j, abs=0.01)
    assert minigrad.nn.Linear(1, 1).to(minigrad.cfloat).to(minigrad.cdouble).bias.dtype is minigrad.cdouble
    assert not minigrad.allclose(z, z.conj())
    with pytest.raises(AssertionError, match="not close"):
        minigrad.testing.assert_close(z, z.conj())


def test_gradcheck_sees_the_imaginary_parts():
    class Unconjugated(minigrad.autograd.Function):
        forward = staticmethod(lambda ctx, z: z * 1j)
        backward = staticmethod(lambda ctx, g: g * 1j)

    z = ours(samples()["a"][0]).requires_grad_()
    assert minigrad.autograd.gradcheck(lambda z: z.exp() * z.abs(), z) and minigrad.autograd.gradgradcheck(
        minigrad.exp, z
    )
    assert not minigrad.autograd.gradcheck(Unconjugated.apply, z, raise_exception=False)


def test_a_fourier_layer_trains_under_adam_as_in_pytorch():
    generator = torch.Generator().manual_seed(0)
    x, start = (
        torch.randn(8, 2, 6, 8, generator=generator),
        torch.rand(2, 2, 3, 3, dtype=torch.cfloat, generator=generator),
    )

    def losses(lib, x, start):
        weight = lib.nn.Parameter(start)
        optimizer = lib.optim.Adam([weight], 0.05)
        for _ in range(20):
            spectrum = lib.zeros(8, 2, 6, 5, dtype=lib.cfloat)
            spectrum[..., :3, :3] = lib.einsum("bixy,ioxy->boxy", lib.fft.rfft2(x)[..., :3, :3], weight)
            loss = (lib.fft.irfft2(spectrum, s=(6, 8)) - x.roll(1, -1)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            lib.nn.utils.clip_grad_norm_([weight], 0.1)
            optimizer.step()
            yield loss.item()

    got = list(losses(minigrad, ours(x), ours(start)))
    assert got == pytest.approx(list(losses(torch, x, start)), rel=1e-4) and got[-1] < 0.7 * got[0]


def test_a_batch_of_two_numbers_is_no_pair():
    with pytest.raises(RuntimeError, match="last size is 2"):
        minigrad.vmap(minigrad.view_as_complex)(minigrad.ones(2))
