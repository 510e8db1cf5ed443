"""Discrete Fourier transforms, under the names of `torch.fft`.

`n` and `s` give the signal's length along each transformed dimension, to which it is cropped or padded with zeros.
`norm` says which direction divides by the number of points: "backward" (the default), "forward", or "ortho" for both
by its root. The `r` forms keep only the half of a real signal's spectrum that is not redundant, and the `h` forms are
for signals that are themselves such halves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _types, ops
from minigrad._tensor import Tensor
from minigrad.fft.transform import OPPOSITE_NORM, transform
from minigrad.ops.arguments import Dims, as_tuple, op

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Sizes = Sequence[int] | None


def _family(name: str, summary: str) -> list[Callable[..., Tensor]]:
    """The forms of a transform for one, two and any number of dimensions."""

    def compute(form: str, x: Tensor, sizes: _Sizes, dims: Dims, norm: str | None) -> Tensor:
        if norm not in OPPOSITE_NORM:
            raise RuntimeError(f"{form}: norm must be 'backward', 'forward' or 'ortho', but got {norm!r}")
        if name == "hfft":
            return transform(form, "irfft", x.conj(), sizes, dims, OPPOSITE_NORM[norm])
        if name == "ihfft":
            return transform(form, "rfft", x, sizes, dims, OPPOSITE_NORM[norm]).conj()
        return transform(form, name, x, sizes, dims, norm)

    def along_one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return compute(name, input, None if n is None else [n], dim, norm)

    def along_two(input: Tensor, s: _Sizes = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
        return compute(f"{name}2", input, s, dim, norm)

    def along_any(input: Tensor, s: _Sizes = None, dim: Dims = None, norm: str | None = None) -> Tensor:
        return compute(f"{name}n", input, s, dim, norm)

    forms: list[Any] = [along_one, along_two, along_any]
    for form, suffix, where in zip(forms, ["", "2", "n"], ["one dimension", "two", "several, or all"], strict=True):
        form.__name__ = form.__qualname__ = name + suffix
        form.__doc__ = f"{summary}, along {where}."
    return [op(form) for form in forms]


fft, fft2, fftn = _family("fft", "The spectrum")
ifft, ifft2, ifftn = _family("ifft", "The signal that has this spectrum")
rfft, rfft2, rfftn = _family("rfft", "Half of the spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", "The real signal that has this half of a spectrum")
hfft, hfft2, hfftn = _family("hfft", "The real spectrum of half of a Hermitian signal")
ihfft, ihfft2, ihfftn = _family("ihfft", "Half of the Hermitian signal that has this real spectrum")


def _shifted(x: Tensor, dim: Dims, direction: int) -> Tensor:
    dims = tuple(range(x.ndim)) if dim is None else as_tuple(dim)
    return x.roll([direction * (x.size(d) // 2) for d in dims], dims) if dims else x.clone()


@op
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """A spectrum with the frequency 0 in its middle."""
    return _shifted(input, dim, 1)


@op
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shifted(input, dim, -1)


def _frequencies(cycles: Tensor, duration: float, dtype: _types.dtype | None, requires_grad: bool) -> Tensor:
    dtype = dtype or ops.get_default_dtype()
    if not dtype.to_real().is_floating_point:
        raise RuntimeError(f"frequencies need a floating-point dtype, but got {dtype}")
    return cycles.div_(duration).to(dtype).requires_grad_(requires_grad)


@op
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart."""
    cycles = ops.arange(n, dtype=ops.float64, device=device)
    cycles[(n + 1) // 2 :].sub_(n)
    return _frequencies(cycles, n * d, dtype, requires_grad)


@op
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
    return _frequencies(ops.arange(n // 2 + 1, dtype=ops.float64, device=device), n * d, dtype, requires_grad)
