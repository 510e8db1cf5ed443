"""The less common products."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad._tensor import Tensor
from minigrad.ops.arguments import method, op, wrap_dims
from minigrad.ops.einsum import einsum

__all__ = ["baddbmm", "cross", "kron", "outer", "tensordot"]


@method
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2). With beta=0, even NaN in `input` is ignored."""
    product = batch1.bmm(batch2) * alpha
    return product.add_(input, alpha=beta) if beta else product


@method
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product of the vectors along `dim`, which by default is the first dimension of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(f"cross: expected vectors of length 3, but got {list(input.shape)} and {list(other.shape)}")
    return (input * other.roll(-1, dim) - input.roll(-1, dim) * other).roll(-1, dim)


@op
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: one copy of `other` for each element of `input`, scaled by that element."""
    ndim = max(input.ndim, other.ndim)
    outer_sizes, inner_sizes = ((1,) * (ndim - x.ndim) + x.shape for x in (input, other))
    blocks = input.reshape([n for size in outer_sizes for n in (size, 1)])
    product = blocks * other.reshape([n for size in inner_sizes for n in (1, size)])
    return product.reshape([a * b for a, b in zip(outer_sizes, inner_sizes, strict=True)])


@method
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of all products input[i] * vec2[j]."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(f"outer: expected two vectors, but got shapes {list(input.shape)} and {list(vec2.shape)}")
    return input.unsqueeze(1) * vec2


@op
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sums products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of dimensions."""
    of_a, of_b = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    shared = dict(zip(wrap_dims("tensordot", of_b, b.ndim), wrap_dims("tensordot", of_a, a.ndim), strict=True))
    labels_a, labels_b = list(range(a.ndim)), [shared.get(dim, a.ndim + dim) for dim in range(b.ndim)]
    return einsum(a, labels_a, b, labels_b, [label for label in labels_a + labels_b if label not in shared.values()])
