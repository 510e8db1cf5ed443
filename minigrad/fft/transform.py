"""What every Fourier transform shares: its checks, its padding, and the kernel's calls for each dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, as_tuple, wrap_dims

OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
_COMPLEX = "complex64", "complex128"
_TAKEN_AS_THEY_ARE = {"fft": _COMPLEX, "ifft": _COMPLEX, "rfft": ("float32", "float64"), "irfft": ()}


def _along_each(kind: str, x: Tensor, sizes: list[int], dims: tuple[int, ...], norm: str | None) -> Tensor:
    """`kind` of an input that has the right sizes. The last of `dims` is the one that a real transform halves."""
    is_inverse, points = kind[0] == "i", math.prod(sizes)
    scale = points**-0.5 if norm == "ortho" else 1 / points if is_inverse != (norm == "forward") else 1.0
    if kind == "rfft":
        x = _C.fourier_of_real(x, dims[-1], scale, False)
    elif not x.is_complex():
        x = x.to(x.dtype.to_complex())
    if kind in ("fft", "ifft"):
        x = _C.fourier(x, dims[-1], scale, is_inverse)
    for dim in dims[:-1]:
        x = _C.fourier(x, dim, 1.0, is_inverse)
    return _C.fourier_to_real(x, dims[-1], scale, True, sizes[-1]) if kind == "irfft" else x


def _resized(x: Tensor, dim: int, size: int) -> Tensor:
    missing = size - x.size(dim)
    if missing <= 0:
        return x.narrow(dim, 0, size) if missing else x
    return _C.constant_pad(x, [0] * x.ndim, [missing if d == dim else 0 for d in range(-x.ndim, 0)], 0)


def transform(name: str, kind: str, x: Tensor, s: Sequence[int] | None, dim: Dims, norm: str | None) -> Tensor:
    """Checks the arguments of the function `name`, and applies "fft", "ifft", "rfft" or "irfft"."""
    if s is None and type(dim) is int and x.dtype.name in _TAKEN_AS_THEY_ARE[kind] and x.numel() > 1:
        return _along_each(kind, x, [x.size(dim)], (dim,), norm)  # the checks take longer than a small transform
    if x.dtype.is_floating_point and x.dtype.itemsize == 2:
        raise RuntimeError(f"{name}: {x.dtype} is not supported; call .float() first")
    if kind == "rfft" and x.is_complex():
        raise RuntimeError(f"{name}: expected a real tensor, but got {x.dtype}")
    if not x.dtype.to_real().is_floating_point:
        x = x.to(ops.get_default_dtype())
    given = None if s is None else as_tuple(s)
    if dim is None and given is not None and len(given) > x.ndim:
        raise RuntimeError(f"{name}: got {len(given)} sizes for a tensor with {x.ndim} dimensions")
    wanted = range(-(x.ndim if given is None else len(given)), 0) if dim is None else dim
    dims = tuple(d - x.ndim for d in wrap_dims(name, wanted, x.ndim))
    if given is not None and len(given) != len(dims):
        raise RuntimeError(f"{name}: got {len(given)} sizes for {len(dims)} dimensions")
    if not dims and kind in ("fft", "ifft"):
        return x.to(x.dtype.to_complex(), copy=True)
    if not dims or not x.ndim:
        raise RuntimeError(f"{name}: there must be at least one dimension to transform")

    sizes = [x.size(d) for d in dims]
    if kind == "irfft":
        sizes[-1] = 2 * (sizes[-1] - 1)
    if given is not None:
        sizes = [own if size == -1 and name[-1] in "2n" else size for size, own in zip(given, sizes, strict=True)]
    if min(sizes) < 1:
        raise RuntimeError(f"{name}: invalid number of data points ({min(sizes)}) specified")
    for d, size in zip(dims, sizes, strict=True):
        x = _resized(x, d, size // 2 + 1 if kind == "irfft" and d == dims[-1] else size)
    return _along_each(kind, x, sizes, dims, norm)
