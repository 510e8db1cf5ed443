"""Losses that pull some pairs of examples together and push others apart."""

from __future__ import annotations

from collections.abc import Callable

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.nn.functional.losses import Flag, _check_shape, _check_values, _reduce, chosen_reduction
from minigrad.nn.functional.products import pairwise_distance

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _check_ranks(op: str, *tensors: Tensor) -> None:
    if len({tensor.ndim for tensor in tensors}) > 1:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise RuntimeError(f"{op}: the tensors must have the same number of dimensions, but got shapes {shapes}")


@op
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2)): a target of 1 wants input1 on top, and -1 wants input2."""
    _check_ranks("margin_ranking_loss", input1, input2, target)
    return _reduce(
        (margin - target * (input1 - input2)).clamp_min(0), chosen_reduction(size_average, reduce, reduction)
    )


@op
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is the p-norm distance.

    With `swap` the negative's distance is from the positive, where that is less.
    """
    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=lambda a, b: pairwise_distance(a, b, p, eps), margin=margin,
        swap=swap, reduction=chosen_reduction(size_average, reduce, reduction),
    )  # fmt: skip


def triplet_margin_with_distance_loss(
    anchor: Tensor, positive: Tensor, negative: Tensor, *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None, margin: float = 1.0, swap: bool = False,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """`triplet_margin_loss` with any distance. The default is `pairwise_distance`."""
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, but got {margin}")
    _check_ranks("triplet_margin_loss", anchor, positive, negative)
    distance = pairwise_distance if distance_function is None else distance_function
    far = distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return _reduce((margin + distance(anchor, positive) - far).clamp_min(0), reduction)


@op
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cos(input1, input2) where the target is 1, and max(0, cos(input1, input2) - margin) where it is -1."""
    _check_ranks("cosine_embedding_loss", input1, input2, target.unsqueeze(-1))
    squares = (input1.square().sum(-1) + 1e-12) * (input2.square().sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    apart = _C.where(target == -1, (cosine - margin).clamp_min(0), 0.0)
    return _reduce(_C.where(target == 1, 1 - cosine, apart), chosen_reduction(size_average, reduce, reduction))


@op
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, size_average: Flag = None, reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """For distances: input where the target is 1, and max(0, margin - input) where it is -1."""
    losses = _C.where(target == -1, 0, input) + _C.where(target == 1, 0, (margin - input).clamp_min(0))
    return _reduce(losses, chosen_reduction(size_average, reduce, reduction))


@op
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """log(1 + exp(-target * input)), for labels of -1 or +1."""
    return _reduce(-_C.logsigmoid(input * target), chosen_reduction(size_average, reduce, reduction))


@op
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: Flag = None, reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The mean over the classes of `binary_cross_entropy_with_logits`."""
    losses = _C.logistic_loss(input, target)
    losses = losses if weight is None else losses * weight
    return _reduce(losses.mean(-1), chosen_reduction(size_average, reduce, reduction))


@op
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """The sum of max(0, 1 - input[label] + input[other]) over labels and other classes, over the class count.

    Each row of `target` lists a sample's labels, up to the first -1.
    """
    op, classes = "multilabel_margin_loss", input.size(-1) if input.ndim else 1
    if input.ndim > 2 or classes == 0 or target.dtype is not ops.int64:
        raise RuntimeError(f"{op}: expected scores [N, C] and int64 labels, but got {input.shape} and {target.dtype}")
    _check_shape(op, input, target)
    _check_values(op, target, (target >= -1) & (target < classes), f"targets must be in [-1, {classes})")
    # The sum is linear in the scores, each times the number of pairs in which it falls short.
    scores = input.reshape(-1, classes).double()
    counts = _C.count_shortfalls(scores.detach(), target.reshape(-1, classes)).double()
    total = counts.relu().addcmul(_C.where(counts == 0, 0, scores), counts)
    losses = total.mean(1).to(input.dtype).reshape(input.shape[:-1])
    return _reduce(losses, chosen_reduction(size_average, reduce, reduction))
