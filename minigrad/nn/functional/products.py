"""Linear maps, and measures of how alike two vectors are."""

from __future__ import annotations

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.distances import cdist
from minigrad.ops.diagonals import triu_indices
from minigrad.ops.shapes import broadcast_tensors

__all__ = ["bilinear", "cosine_similarity", "linear", "pairwise_distance", "pdist"]

linear = _C.linear


@op
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, over the inputs' last dimension."""
    if input1.shape[:-1] != input2.shape[:-1] or weight.shape[1:] != input1.shape[-1:] + input2.shape[-1:]:
        shapes = f"{tuple(input1.shape)} and {tuple(input2.shape)}"
        raise RuntimeError(f"bilinear: inputs of shapes {shapes} do not fit a weight of shape {tuple(weight.shape)}")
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
    x1, x2 = broadcast_tensors(x1, x2)

    def unit(x: Tensor) -> Tensor:
        norm = x.norm(2, dim, keepdim=True)
        # As in PyTorch, the floor changes the norm's value and leaves its gradient alone.
        return x / (norm + (eps - norm.detach()).clamp_min(0))

    return (unit(x1) * unit(x2)).sum(dim)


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
        return (input[first] - input[second]).norm(p, 1)
    # cdist never holds all of the differences at once.
    return cdist(input, input, p, "donot_use_mm_for_euclid_dist")[first, second]
