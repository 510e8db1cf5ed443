"""From integer labels to vectors."""

from __future__ import annotations

from minigrad import _C, ops
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.ops.pieces import pieces
from minigrad.sparse import gradients
from minigrad.sparse.products import times_dense

__all__ = ["embedding", "embedding_bag", "one_hot"]


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the first row."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise AssertionError(f"embedding: padding_idx {padding_idx} is out of range for {rows} rows")
    return None if padding_idx is None else padding_idx % rows


@op
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names, as (*input.shape, weight.shape[1]).

    The row `padding_idx` gets no gradient. With `max_norm`, the rows that are read are first shrunk to that norm, in
    place. `scale_grad_by_freq` divides a row's gradient by the number of times that `input` names it.
    """
    if max_norm is not None:
        _shrink_rows(weight, input.unique(), max_norm, norm_type)
    if scale_grad_by_freq and weight.requires_grad and _C.is_grad_enabled():
        weight = weight.view_as(weight)  # so that the hook sees this use alone
        weight.register_hook(lambda g: g / input.flatten().bincount(minlength=len(g)).clamp_min(1).unsqueeze(1))
    return (gradients.embedding if sparse else _C.embedding)(input, weight, padding_row(padding_idx, weight.size(0)))


@no_grad()
def _shrink_rows(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    weight[indices] = _C.embedding(indices, weight).renorm(norm_type, 0, max_norm)


@op
def embedding_bag(
    input: Tensor, weight: Tensor, offsets: Tensor | None = None, max_norm: float | None = None,
    norm_type: float = 2, scale_grad_by_freq: bool = False, mode: str = "mean", sparse: bool = False,
    per_sample_weights: Tensor | None = None, include_last_offset: bool = False, padding_idx: int | None = None,
) -> Tensor:  # fmt: skip
    """The "sum", "mean" or "max" of each bag's embeddings, without the padding's. An empty bag gives zeros.

    The bags are the rows of a matrix, or the pieces of a vector that start at `offsets`.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be 'sum', 'mean' or 'max', but got {mode!r}")
    if input.ndim != (2 if offsets is None else 1):
        raise ValueError(f"embedding_bag: expected a matrix, or a vector with offsets, but got {list(input.shape)}")
    if offsets is None:
        offsets = ops.arange(len(input), device=input.device) * input.size(1)
    elif include_last_offset:
        offsets = offsets[:-1]
    lengths = offsets.diff(append=offsets.new_tensor([input.numel()]))
    if (lengths < 0).any() or offsets[:1].any():
        raise RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {input.numel()}, but got {offsets}")
    if input.dtype not in (ops.int32, ops.int64) or _C.all_samples((input < 0) | (input >= len(weight))).any():
        raise RuntimeError(f"embedding_bag: labels must be int64 or int32 in [0, {len(weight)}), but got {input}")
    labels, bags = input.flatten().long(), ops.repeat_interleave(lengths := lengths.long())
    if per_sample_weights is not None and (mode != "sum" or per_sample_weights.shape != input.shape):
        raise NotImplementedError("embedding_bag: per_sample_weights needs mode='sum' and the input's shape")
    shares = weight.new_ones(len(labels)) if per_sample_weights is None else per_sample_weights.flatten()
    if max_norm is not None:
        _shrink_rows(weight, labels.unique(), max_norm, norm_type)
    if padding_idx is not None:
        is_real = labels != padding_row(padding_idx, len(weight))
        labels, bags, shares = labels[is_real], bags[is_real], shares[is_real]
        lengths = _C.zeros_like(lengths).index_add_(0, bags, lengths.new_ones(len(bags)))
    if sparse or scale_grad_by_freq:  # `embedding` gives those gradients
        weight = embedding(labels, weight, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        labels = ops.arange(len(labels), device=labels.device)
    if mode == "max":
        return _largest_in_bags(labels, lengths, weight)
    totals = times_dense(bags, labels, shares, weight, len(offsets))
    return totals if mode == "sum" else totals / lengths.clamp_min(1).unsqueeze(1)


def _largest_in_bags(labels: Tensor, lengths: Tensor, weight: Tensor) -> Tensor:
    """Bags of about one length are padded with their last label and searched together. The first of a tie wins."""
    starts, width = lengths.cumsum(0) - lengths, weight.size(1)
    winners = labels.new_zeros(len(lengths), width)  # rows of the weight
    for power in range((int(lengths.amax()) - 1).bit_length() + 1 if len(labels) else 0):
        span = 2**power
        if len(bags := ((lengths > span // 2) & (lengths <= span)).nonzero()):
            members = labels[starts[bags] + ops.arange(span, device=labels.device).minimum(lengths[bags] - 1)]
            parts = pieces(members.unsqueeze(2).expand(-1, -1, width), 0)
            places = [_C.embedding(part[..., 0], weight.detach()).argmax(1) for part in parts]
            winners[bags[:, 0]] = members.gather(1, _C.cat(places))
    if not len(weight):  # so every bag is empty
        return weight.sum(0).repeat(len(lengths), 1)
    return weight.gather(0, winners).masked_fill(lengths.unsqueeze(1) == 0, 0)


@op
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each label and 0 elsewhere. By default the largest label sets its size."""
    if input.dtype is not ops.int64:
        raise RuntimeError(f"one_hot: labels must be int64, but got {input.dtype}")
    if input.numel():
        labels = _C.all_samples(input)
        least, most = int(labels.amin()), int(labels.amax())
        if num_classes == -1 and labels is not input:
            raise RuntimeError("one_hot: under vmap, give num_classes, which must be the same for all samples")
        num_classes = most + 1 if num_classes == -1 else num_classes
        if least < 0 or most >= num_classes:
            raise RuntimeError(
                f"one_hot: label {least if least < 0 else most} is out of range for {num_classes} classes"
            )
    elif num_classes <= 0:
        raise RuntimeError("one_hot: cannot infer the number of classes from an empty tensor")
    return input.new_zeros(*input.shape, num_classes).scatter_(-1, input.unsqueeze(-1), 1)
