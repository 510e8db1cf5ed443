"""Batches of sequences with different lengths: padded to one length, or packed without padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from minigrad import ops
from minigrad._tensor import Tensor

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """Sequences without padding, longest first: `data` holds all first steps, then all second steps, and so on.

    `batch_sizes[t]` sequences reach step t. If they had to be sorted, `sorted_indices` says where each came from, and
    `unsorted_indices` where each went.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Moves or casts the data, as `Tensor.to` does. `batch_sizes` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to("cpu")

    def cuda(self) -> Self:
        """The same as `to("cuda")`."""
        return self.to("cuda")

    def float(self) -> Self:
        """The same as `to(float32)`."""
        return self.to(ops.float32)

    def double(self) -> Self:
        """The same as `to(float64)`."""
        return self.to(ops.float64)


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stacks tensors of shape (length, ...) into (longest, batch, ...), filling the gaps with `padding_value`."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence: received an empty list of sequences")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side must be 'left' or 'right', but got {padding_side!r}")
    first, longest = sequences[0], max(sequence.size(0) for sequence in sequences)
    padding = first.new_full((longest, *first.shape[1:]), padding_value)
    pieces = []
    for sequence in sequences:
        own, gap = sequence.to(first.dtype), padding[sequence.size(0) :]
        pieces += [own, gap] if padding_side == "right" else [gap, own]
    padded = ops.cat(pieces).view(len(sequences), *padding.shape)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(padded_sequences: Tensor, lengths: Iterable[Any], batch_first: bool = False) -> list[Tensor]:
    """Undoes `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[: int(length)] for sequence, length in zip(sequences, lengths, strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drops the padding from (longest, batch, ...). Unless `enforce_sorted` is false, `lengths` must never rise."""
    if input.ndim < 2 or input.numel() == 0:
        raise RuntimeError(f"pack_padded_sequence: cannot pack a tensor of shape {list(input.shape)}")
    longest, batch = input.shape[1::-1] if batch_first else input.shape[:2]
    sizes = np.array(lengths.tolist() if isinstance(lengths, Tensor) else list(map(int, lengths)), np.int64)
    if sizes.shape != (batch,) or sizes.min() < 1 or sizes.max() > longest:
        raise RuntimeError(f"pack_padded_sequence: expected {batch} lengths from 1 to {longest}, but got {sizes}")
    order = np.argsort(-sizes, kind="stable")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError(
            f"pack_padded_sequence: lengths must be sorted in decreasing order, but got {sizes}; "
            "pass enforce_sorted=False to have them sorted"
        )
    steps, ranks = np.nonzero(np.arange(sizes.max())[:, None] < sizes[order])
    rows = order[ranks] * longest + steps if batch_first else steps * batch + order[ranks]
    data = input.flatten(0, 1).index_select(0, _indices(rows, input))
    batch_sizes = ops.from_numpy(np.bincount(steps))
    return PackedSequence(data, batch_sizes, None if enforce_sorted else _indices(order, input))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undoes `pack_padded_sequence`. Returns the padded tensor, `total_length` long if given, and the lengths."""
    data, counts = sequence.data, np.array(sequence.batch_sizes.tolist())
    if total_length is not None and total_length < len(counts):
        raise ValueError(f"pad_packed_sequence: total_length={total_length}, but a sequence has {len(counts)} steps")
    if counts.sum() != data.size(0):
        raise RuntimeError(f"pad_packed_sequence: batch_sizes add up to {counts.sum()}, not {data.size(0)} rows")
    counts = np.pad(counts, (0, (total_length or len(counts)) - len(counts)))
    ranks = np.arange(counts[0]) if sequence.unsorted_indices is None else np.array(sequence.unsorted_indices.tolist())
    is_filled = ranks < counts[:, None]
    # Each gap reads one row of padding that is put after the data.
    rows = np.where(is_filled, (np.cumsum(counts) - counts)[:, None] + ranks, data.size(0))
    rows = rows.T if batch_first else rows
    source = ops.cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    padded = source.index_select(0, _indices(rows.flatten(), data)).view(*rows.shape, *data.shape[1:])
    return padded, ops.from_numpy(is_filled.sum(0))


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs tensors of shape (length, ...)."""
    lengths = [sequence.size(0) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences, True), lengths, True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)


def _indices(array: Any, like: Tensor) -> Tensor:
    return ops.from_numpy(array).to(like.device)
