"""Losses that pull some pairs of examples together and push others apart."""

from __future__ import annotations

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.losses import _reduce
from minigrad.nn.functional.products import pairwise_distance

__all__ = ["cosine_embedding_loss", "margin_ranking_loss", "triplet_margin_loss"]


def _check_ranks(op: str, *tensors: Tensor) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{op}: the tensors must have the same number of dimensions, but got shapes {shapes}")


@op
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - target * (input1 - input2)): a target of 1 wants input1 on top, and -1 wants input2."""
    _check_ranks("margin_ranking_loss", input1, input2, target)
    return _reduce((margin - target * (input1 - input2)).clamp_min(0), reduction)


@op
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is the p-norm distance.

    With `swap` the negative's distance is from the positive, where that is less.
    """
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, but got {margin}")
    _check_ranks("triplet_margin_loss", anchor, positive, negative)
    far = pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return _reduce((margin + pairwise_distance(anchor, positive, p, eps) - far).clamp_min(0), reduction)


@op
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """1 - cos(input1, input2) where the target is 1, and max(0, cos(input1, input2) - margin) where it is -1."""
    _check_ranks("cosine_embedding_loss", input1, input2, target.unsqueeze(-1))
    squares = (input1.square().sum(-1) + 1e-12) * (input2.square().sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    apart = _C.where(target == -1, (cosine - margin).clamp_min(0), 0.0)
    return _reduce(_C.where(target == 1, 1 - cosine, apart), reduction)
