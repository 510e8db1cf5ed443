"""Boxes [..., 4], each the corners (x1, y1, x2, y2) unless a format is named."""

from __future__ import annotations

from minigrad import ops
from minigrad._tensor import Tensor

_FORMATS = ("xyxy", "xywh", "cxcywh")


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Converts between corners ("xyxy"), first corner and size ("xywh"), and centre and size ("cxcywh")."""
    if in_fmt not in _FORMATS or out_fmt not in _FORMATS:
        raise ValueError(f"box_convert: the formats are {', '.join(_FORMATS)}, but got {in_fmt!r} and {out_fmt!r}")
    if in_fmt == out_fmt:
        return boxes.clone()
    first, second = boxes.split([2, 2], -1)
    if in_fmt != "xyxy":
        first, second = (first, first + second) if in_fmt == "xywh" else (first - second / 2, first + second / 2)
    if out_fmt != "xyxy":
        first, second = first if out_fmt == "xywh" else (first + second) / 2, second - first
    return ops.cat([first, second], -1)


def _widened(boxes: Tensor) -> Tensor:
    """In a dtype that an area does not overflow."""
    if boxes.element_size() >= 4:
        return boxes
    return boxes.float() if boxes.is_floating_point() else boxes.int()


def _area(low: Tensor, high: Tensor) -> Tensor:
    """0 where the corners are the wrong way round."""
    width, height = (_widened(high) - _widened(low)).clamp(min=0).unbind(-1)
    return width * height


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """Width times height."""
    x1, y1, x2, y2 = box_convert(_widened(boxes), fmt, "xyxy").unbind(-1)
    return (x2 - x1) * (y2 - y1)


def _overlap_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    overlap = _area(ops.maximum(a[..., :2], b[..., :2]), ops.minimum(a[..., 2:], b[..., 2:]))
    return overlap, box_area(a) + box_area(b) - overlap


def _generalized_iou(a: Tensor, b: Tensor, eps: float) -> Tensor:
    overlap, union = _overlap_and_union(a, b)
    hull = _area(ops.minimum(a[..., :2], b[..., :2]), ops.maximum(a[..., 2:], b[..., 2:]))
    return overlap / (union + eps) - (hull - union) / (hull + eps)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union [..., N, M] of each pair from [..., N, 4] and [..., M, 4]."""
    a, b = box_convert(boxes1, fmt, "xyxy"), box_convert(boxes2, fmt, "xyxy")
    overlap, union = _overlap_and_union(a.unsqueeze(-2), b.unsqueeze(-3))
    return overlap / union


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the smallest box around both that neither covers."""
    return _generalized_iou(boxes1.unsqueeze(-2), boxes2.unsqueeze(-3), 0)


def clip_boxes_to_image(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Moves the corners into an image of (height, width)."""
    limits = (size[1], size[0]) * 2
    return ops.stack([x.clamp(0, limit) for x, limit in zip(boxes.unbind(-1), limits, strict=True)], -1)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes whose sides are both at least `min_size`."""
    return (boxes[:, 2:] - boxes[:, :2] >= min_size).all(1).nonzero()[:, 0]


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The box around each of the masks [N, H, W], or zeros for an empty one."""
    boxes = masks.new_zeros(len(masks), 4, dtype=ops.float32)
    for box, mask in zip(boxes, masks, strict=True):
        if len(points := mask.nonzero().flip(1)):
            box.copy_(ops.cat([points.amin(0), points.amax(0)]))
    return boxes


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which a box suppresses only those with the same entry in `idxs`."""
    if boxes.ndim != 2 or boxes.size(1) != 4 or not scores.shape == idxs.shape == boxes.shape[:1]:
        raise RuntimeError(f"nms: expected boxes [N, 4] and scores [N], not {list(boxes.shape)}, {list(scores.shape)}")
    boxes, left = boxes.detach(), scores.argsort(descending=True)
    kept = [left[:0]]
    while len(left):
        best, left = left[:1].clone(), left[1:]
        kept.append(best)
        left = left[~((box_iou(boxes[best], boxes[left])[0] > iou_threshold) & (idxs[left] == idxs[best]))]
    return ops.cat(kept)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best first, of the boxes that overlap no better one that is kept by more than the threshold."""
    return batched_nms(boxes, scores, ops.zeros_like(scores), iou_threshold)
