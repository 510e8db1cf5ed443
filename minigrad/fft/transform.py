"""The one op behind every Fourier transform. NumPy computes its values.

A transform is linear, so its rule is its adjoint: the inverse transform, with the division by the number of points
moved to the other direction.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad import _C, ops
from minigrad._deferred import computed_on_host
from minigrad._tensor import Tensor
from minigrad.autograd.function import Function
from minigrad.ops.arguments import Dims, as_tuple, wrap_dims

OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
_INVERSE = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}


def _occurrences(spectrum: Tensor, length: int, dim: int) -> Tensor:
    """How often each frequency in half of a spectrum is in the whole: twice, unless it is its own mirror image."""
    counts = _C.ones(length // 2 + 1, *[1] * (-dim - 1), dtype=spectrum.dtype.to_real(), device=spectrum.device)
    counts[1 : (length + 1) // 2] = 2
    return counts


def _along(kind: str, size: int, dim: int, norm: str, x: Tensor) -> list[Tensor]:
    shape = list(x.shape)
    shape[dim] = size // 2 + 1 if kind == "rfft" else size
    out = _C.empty(shape, dtype=x.dtype.to_real() if kind == "irfft" else x.dtype.to_complex(), device="cpu")
    with np.errstate(all="ignore"):
        getattr(np.fft, kind)(_C.to_numpy(x), size, dim, norm, _C.to_numpy(out))
    return [out]


class Fourier(Function):
    """`kind` of an input that has the right sizes already. `dims` count from the end, so a batch may lead."""

    formula = "dx = the adjoint transform of g"

    @staticmethod
    def forward(x: Tensor, kind: str, sizes: tuple[int, ...], dims: tuple[int, ...], norm: str) -> Tensor:
        steps = [(kind.replace("r", ""), size, dim) for size, dim in zip(sizes, dims, strict=True)]
        steps[-1] = kind, sizes[-1], dims[-1]
        # In single precision NumPy is up to ten times slower unless it has to divide, so it does, and that is undone.
        undoes = x.dtype.to_real().itemsize == 4 and norm == ("forward" if kind.startswith("i") else "backward")
        result = x.detach().cpu()
        for step in steps if kind == "irfft" else reversed(steps):  # the halved dimension is next to the real signal
            (result,) = computed_on_host(kind, partial(_along, *step, OPPOSITE_NORM[norm] if undoes else norm), result)
        if undoes:
            (result if kind == "irfft" else _C.view_as_real(result)).mul_(math.prod(sizes))
        return _C.move_to(result, x.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.options = inputs[1:]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        kind, sizes, dims, norm = ctx.options
        if kind == "rfft":  # irfft would count each mirror image too
            g = g / _occurrences(g, sizes[-1], dims[-1])
        dx = Fourier.apply(g, _INVERSE[kind], sizes, dims, OPPOSITE_NORM[norm])
        return dx * _occurrences(dx, sizes[-1], dims[-1]) if kind == "irfft" else dx, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        return Fourier.apply(tangent, *ctx.options)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], x: Tensor, *options: Any) -> Any:
        return Fourier.apply(x.movedim(in_dims[0], 0), *options), 0


def _resized(x: Tensor, dim: int, size: int) -> Tensor:
    missing = size - x.size(dim)
    if missing <= 0:
        return x.narrow(dim, 0, size) if missing else x
    return _C.constant_pad(x, [0] * x.ndim, [missing if d == dim else 0 for d in range(-x.ndim, 0)], 0)


def transform(name: str, kind: str, x: Tensor, s: Sequence[int] | None, dim: Dims, norm: str | None) -> Tensor:
    """Checks the arguments of the function `name`, and applies "fft", "ifft", "rfft" or "irfft"."""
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
    result: Tensor = Fourier.apply(x, kind, tuple(sizes), dims, norm or "backward")
    return result
