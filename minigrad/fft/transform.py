"""What every Fourier transform shares: its checks, its padding, and the kernel's calls for each dimension."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, as_tuple, wrap_dims

OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}

_Integers = tuple[int, ...]


def _along_each(kind: str, x: Tensor, sizes: _Integers, dims: _Integers, norm: str | None) -> Tensor:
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
    if missing < 0:
        return x.narrow(dim, 0, size)
    return _C.constant_pad(x, [0] * x.ndim, [missing if d == dim else 0 for d in range(-x.ndim, 0)], 0)


@functools.lru_cache(256)  # this takes longer than a small transform
def _checked(
    name: str, kind: str, shape: _Integers, given: _Integers | None, wanted: _Integers | None
) -> tuple[_Integers, _Integers, dict[int, int]]:
    """The signal's sizes, their dimensions from the end, and the size that the input needs wherever it has another."""
    ndim = len(shape)
    if wanted is None and given is not None and len(given) > ndim:
        raise RuntimeError(f"{name}: got {len(given)} sizes for a tensor with {ndim} dimensions")
    wanted = tuple(range(-(ndim if given is None else len(given)), 0)) if wanted is None else wanted
    dims = tuple(d - ndim for d in wrap_dims(name, wanted, ndim))
    if given is not None and len(given) != len(dims):
        raise RuntimeError(f"{name}: got {len(given)} sizes for {len(dims)} dimensions")
    if not dims and kind in ("fft", "ifft"):
        return (), (), {}
    if not dims or not ndim:
        raise RuntimeError(f"{name}: there must be at least one dimension to transform")

    sizes = [shape[d] for d in dims]
    if kind == "irfft":
        sizes[-1] = 2 * (sizes[-1] - 1)
    if given is not None:
        sizes = [own if size == -1 and name[-1] in "2n" else size for size, own in zip(given, sizes, strict=True)]
    if min(sizes) < 1:
        raise RuntimeError(f"{name}: invalid number of data points ({min(sizes)}) specified")
    needed = [*sizes[:-1], sizes[-1] // 2 + 1] if kind == "irfft" else sizes
    return tuple(sizes), dims, {d: size for d, size in zip(dims, needed, strict=True) if size != shape[d]}


def _integers(values: Dims) -> _Integers | None:
    return (
        None if values is None else (values,) if type(values) is int else tuple(map(operator.index, as_tuple(values)))
    )


def transform(name: str, kind: str, x: Tensor, s: Sequence[int] | None, dim: Dims, norm: str | None) -> Tensor:
    """Checks the arguments of the function `name`, and applies "fft", "ifft", "rfft" or "irfft"."""
    if x.is_complex():
        if kind == "rfft":
            raise RuntimeError(f"{name}: expected a real tensor, but got {x.dtype}")
    elif not x.is_floating_point():
        x = x.to(ops.get_default_dtype())
    elif x.itemsize == 2:
        raise RuntimeError(f"{name}: {x.dtype} is not supported; call .float() first")
    sizes, dims, changes = _checked(name, kind, x.shape, _integers(s), _integers(dim))
    for d, size in changes.items():
        x = _resized(x, d, size)
    return _along_each(kind, x, sizes, dims, norm) if dims else x.to(x.dtype.to_complex(), copy=True)
