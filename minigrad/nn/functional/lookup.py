"""From integer labels to vectors."""

from __future__ import annotations

from minigrad import _C, ops
from minigrad._deferred import computed_on_host, require
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.autograd.levels import modes_may_differ, unrecorded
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
        _shrink_rows(weight, input.flatten(), max_norm, norm_type)
    if (scale_grad_by_freq or padding_idx is not None) and weight.requires_grad:
        modes_may_differ()
    rows = (gradients.embedding if sparse else _C.embedding)(input, weight, padding_row(padding_idx, weight.size(0)))
    if not scale_grad_by_freq or not rows.is_floating_point():
        return rows
    labels = input.flatten().long()
    counts = labels.new_zeros(len(weight)).index_add(0, labels, ops.ones_like(labels))[labels]
    scaled = rows / counts.view(*input.shape, 1)
    with unrecorded():  # The values and their tangents go back to what they were, and only the rule divides.
        return scaled.copy_(rows)


def _shrink_rows(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    weight = weight.detach()
    if len(indices) > len(weight):  # Then it is less work to shrink every row, and to keep those that are named.
        _C.embedding(indices, weight[:, :1])  # raises for a bad index, before any write
        is_named = weight.new_zeros(len(weight), 1).bool().index_fill(0, indices.long(), 1)
        weight.copy_(_C.where(is_named, weight.renorm(norm_type, 0, max_norm), weight))
    else:  # A row that is named again gets the same values again.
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
        if offsets[-1:].tolist() != [len(input)]:  # PyTorch's kernels disagree on the labels after it
            raise RuntimeError(f"embedding_bag: the last offset must be {len(input)}, but got {offsets}")
        offsets = offsets[:-1]
    lengths = offsets.diff(append=offsets.new_tensor([input.numel()]))
    count, rows = input.numel(), len(weight)
    require(
        (lengths >= 0) & (offsets[:1] == 0),
        offsets,
        lambda bad: RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {count}, unlike those at {bad}"),
    )
    wanted = f"embedding_bag: labels must be int64 or int32 in [0, {rows}), but got"
    if input.dtype not in (ops.int32, ops.int64):
        raise RuntimeError(f"{wanted} {input.dtype}")
    given = _C.all_samples(input)
    require((given >= 0) & (given < rows), given, lambda bad: RuntimeError(f"{wanted} {bad}"))
    if per_sample_weights is not None and (mode != "sum" or per_sample_weights.shape != input.shape):
        raise NotImplementedError("embedding_bag: per_sample_weights needs mode='sum' and the input's shape")
    labels, spare = input.flatten().long(), len(offsets)
    bags = ops.searchsorted(offsets.long(), ops.arange(count, device=input.device), right=True) - 1
    shares = weight.new_ones(count) if per_sample_weights is None else per_sample_weights.flatten()
    if max_norm is not None:
        _shrink_rows(weight, labels, max_norm, norm_type)
    if padding_idx is not None:  # The padding goes to a spare bag, so that no shape depends on a value.
        bags = bags.masked_fill(labels == padding_row(padding_idx, rows), spare)
    bags = bags.clamp_min(0)  # which is the spare one if there is no other
    lengths = bags.new_zeros(spare + 1).index_add(0, bags, ops.ones_like(bags))[:-1]
    if sparse or scale_grad_by_freq:  # `embedding` gives those gradients
        weight = embedding(labels, weight, padding_idx, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        labels = ops.arange(count, device=labels.device)
    if mode != "max":
        totals = times_dense(bags, labels, shares, weight, spare + 1)[:-1]
        return totals if mode == "sum" else totals / lengths.clamp_min(1).unsqueeze(1)
    if not len(weight):  # so every bag is empty
        return weight.sum(0).repeat(spare, 1)
    (winners,) = computed_on_host("largest in bags", _largest_in_bags, labels, bags, lengths, weight)
    return weight.gather(0, winners).masked_fill(lengths.unsqueeze(1) == 0, 0)


def _largest_in_bags(labels: Tensor, owners: Tensor, lengths: Tensor, weight: Tensor) -> list[Tensor]:
    """Bags of about one length are padded with their last label and searched together. The first of a tie wins."""
    labels, starts, width = labels[owners < len(lengths)], lengths.cumsum(0) - lengths, weight.size(1)
    winners = labels.new_zeros(len(lengths), width)  # rows of the weight
    for power in range((int(lengths.amax()) - 1).bit_length() + 1 if len(labels) else 0):
        span = 2**power
        if len(bags := ((lengths > span // 2) & (lengths <= span)).nonzero()):
            members = labels[starts[bags] + ops.arange(span, device=labels.device).minimum(lengths[bags] - 1)]
            parts = pieces(members.unsqueeze(2).expand(-1, -1, width), 0)
            places = [_C.embedding(part[..., 0], weight.detach()).argmax(1) for part in parts]
            winners[bags[:, 0]] = members.gather(1, _C.cat(places))
    return [winners]


@op
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dimension that is 1 at each label and 0 elsewhere. By default the largest label sets its size."""
    if input.dtype is not ops.int64:
        raise RuntimeError(f"one_hot: labels must be int64, but got {input.dtype}")
    if num_classes <= 0 and not input.numel():
        raise RuntimeError("one_hot: cannot infer the number of classes from an empty tensor")
    if num_classes == -1:
        if _C.all_samples(input) is not input:
            raise RuntimeError("one_hot: under vmap, give num_classes, which must be the same for all samples")
        num_classes = int(input.amax()) + 1
    labels = _C.all_samples(input)
    require(
        (labels >= 0) & (labels < num_classes),
        labels,
        lambda label: RuntimeError(f"one_hot: label {label} is out of range for {num_classes} classes"),
    )
    return input.new_zeros(*input.shape, num_classes).scatter_(-1, input.unsqueeze(-1), 1)
