"""Losses for detection and segmentation."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn import functional as F
from minigrad.vision.ops.boxes import _generalized_iou


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', but got {reduction!r}")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times (chance of a mistake)^gamma. `alpha` weighs the positives, unless -1."""
    if not (0 <= alpha <= 1 or alpha == -1):
        raise ValueError(f"sigmoid_focal_loss: alpha must be in [0, 1], or -1, but got {alpha}")
    p = inputs.sigmoid()
    mistake = p * (1 - targets) + (1 - p) * targets
    losses = F.binary_cross_entropy_with_logits(inputs, targets, reduction="none") * mistake**gamma
    return _reduced(losses if alpha == -1 else losses * (alpha * targets + (1 - alpha) * (1 - targets)), reduction)


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7) -> Tensor:
    """1 less `generalized_box_iou`, of each box and its counterpart. The mean of no boxes is 0."""
    losses = 1 - _generalized_iou(boxes1, boxes2, eps)
    return _reduced(losses, "sum" if reduction == "mean" and not losses.numel() else reduction)
