"""Linear maps, and measures of how alike two vectors are."""

from __future__ import annotations

from minigrad import _C
from minigrad._recomputed import by_rows
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.distances import cdist, lengths
from minigrad.ops.diagonals import triu_indices
from minigrad.ops.einsum import einsum
from minigrad.ops.shapes import broadcast_tensors

__all__ = ["bilinear", "cosine_similarity", "linear", "pairwise_distance", "pdist"]

linear = _C.linear


@op
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, over the inputs' last dimension."""
    if input1.shape[:-1] != input2.shape[:-1] or weight.shape[1:] != input1.shape[-1:] + input2.shape[-1:]:
        shapes = f"{tuple(input1.shape)} and {tuple(input2.shape)}"
        raise RuntimeError(f"bilinear: inputs of shapes {shapes} do not fit a weight of shape {tuple(weight.shape)}")
    per_row = weight.size(1) * min(len(weight), weight.size(2))  # intermediate values
    if input1.numel() * per_row <= 2**22 * weight.size(1):
        return _bilinear(input1, input2, weight, bias)
    rows = [x.reshape(-1, x.size(-1)) for x in (input1, input2)]
    result = by_rows(_bilinear, max(2**20 // per_row, 128), rows, weight).view(*input1.shape[:-1], -1)
    return result if bias is None else result + bias


def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if len(weight) < weight.size(2):  # Then [..., out, in1] is smaller than all pairs, [..., in1, in2].
        halves = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
        result = (halves * input1.unsqueeze(-2)).sum(-1)
        return result if bias is None else result + bias
    pairs = input1.unsqueeze(-1) * input2.unsqueeze(-2)
    return linear(pairs.flatten(-2), weight.flatten(1), bias)


@op
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must not be negative, but got {eps}")

    def unit(x: Tensor, dim: int) -> Tensor:
        norm = x.norm(2, dim, keepdim=True)
        # As in PyTorch, the floor changes the norm's value and leaves its gradient alone.
        return x / (norm + (eps - norm.detach()).clamp_min(0))

    if x1.dtype != x2.dtype:
        dtype = _C.result_type([x1, x2])
        x1, x2 = x1.to(dtype), x2.to(dtype)
    wide, other = broadcast_tensors(x1, x2)
    if wide.numel() <= 2**14 or x1.shape == x2.shape:
        return (unit(wide, dim) * unit(other, dim)).sum(dim)
    # Each vector is scaled once, and all pairs of them are then a matrix product.
    vectors = (x[(None,) * (wide.ndim - x.ndim)].movedim(dim, -1) for x in (x1, x2))
    return einsum("...i,...i->...", *(unit(x.expand(*x.shape[:-1], wide.size(dim)), -1) for x in vectors))


@op
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)


@op
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The p-norm distance between rows i and j of a matrix, for each i < j."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist: expected a matrix, but got shape {list(input.shape)}")
    first, second = triu_indices(len(input), len(input), 1, device=input.device)
    if len(first) * input.size(1) <= 2**20:
        return lengths(input[first] - input[second], p)
    # cdist never holds all of the differences at once.
    return cdist(input, input, p, "donot_use_mm_for_euclid_dist")[first, second]
