"""The less common products."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import method, op, wrap_dims
from minigrad.ops.einsum import einsum

__all__ = ["addbmm", "addmv", "addr", "baddbmm", "inner", "outer", "tensordot"]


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


def _scaled_sum(name: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * input + alpha * product. With beta=0, even NaN in `input` is ignored."""
    if input.dtype != product.dtype:
        raise RuntimeError(f"{name}: expected operands of the same dtype, but got {input.dtype} and {product.dtype}")
    if input.dtype.name == "bool":
        beta, alpha = bool(beta), bool(alpha)
    elif not (input.is_floating_point() or input.is_complex()):
        beta, alpha = int(beta), int(alpha)
    scaled, addend = product if alpha == 1 else product * alpha, input.expand(product.shape)
    return scaled.add(addend, alpha=beta) if beta else scaled


@method
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2)."""
    return _scaled_sum("baddbmm", input, batch1.bmm(batch2), beta, alpha)


@method
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2).sum(0), without storing the separate products."""
    if batch1.ndim != 3 or batch2.ndim != 3 or batch1.shape[::2] != batch2.shape[:2]:
        raise RuntimeError(f"addbmm: shapes {list(batch1.shape)} and {list(batch2.shape)} cannot be multiplied")
    return _scaled_sum("addbmm", input, batch1.transpose(0, 1).flatten(1).mm(batch2.flatten(0, 1)), beta, alpha)


@method
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat @ vec."""
    return _scaled_sum("addmv", input, mat.mv(vec), beta, alpha)


@method
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""
    dtype = _C.result_type([input, vec1, vec2])
    if beta == 1 and dtype.is_floating_point and vec1.ndim == vec2.ndim == 1:  # in one pass
        return input.expand(len(vec1), len(vec2)).addcmul(vec1.unsqueeze(1), vec2, value=alpha)
    return _scaled_sum("addr", input.to(dtype), outer(vec1, vec2).to(dtype), beta, alpha)


@method
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dimension of each."""
    if not input.ndim or not other.ndim:
        return input * other
    product = input @ (other if other.ndim == 1 else other.flatten(0, -2).t())
    return product.view(input.shape[:-1] + other.shape[:-1])
