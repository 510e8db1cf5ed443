"""Ops that rearrange, repeat, split and join tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from minigrad import _C, _types
from minigrad._deferred import require
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods, as_tuple, is_tensor, method, op, unpacked, wrap_dim, wrap_dims
from minigrad.ops.creation import arange

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors", "chunk", "column_stack",
    "dsplit", "dstack", "fliplr", "flipud", "hsplit", "hstack", "movedim", "narrow_copy", "ravel", "repeat_interleave",
    "roll", "rot90", "split_with_sizes", "swapaxes", "tensor_split", "tile", "unflatten", "vsplit", "vstack",
]  # fmt: skip


@method
def ravel(input: Tensor) -> Tensor:
    """The elements in one contiguous vector."""
    return input.contiguous().view(-1)


@method
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Splits one dimension into several. One size may be -1."""
    return input.view(_unflattened(input.shape, dim, tuple(sizes)))


@functools.lru_cache(maxsize=256)
def _unflattened(shape: tuple[int, ...], dim: int, sizes: tuple[int, ...]) -> tuple[int, ...]:
    dim = wrap_dim("unflatten", dim, len(shape))
    if not shape or not sizes:
        raise RuntimeError(f"unflatten: cannot split dimension {dim} of shape {list(shape)} into {list(sizes)}")
    known = math.prod(size for size in sizes if size != -1)
    resolved = [shape[dim] // known if size == -1 and known else size for size in sizes]
    if math.prod(resolved) != shape[dim] or min(resolved) < 0 or sizes.count(-1) > 1:
        raise RuntimeError(f"unflatten: sizes {list(sizes)} do not multiply to {shape[dim]}, the size of dim {dim}")
    return (*shape[:dim], *resolved, *shape[dim + 1 :])


@method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's name."""
    return input.transpose(axis0, axis1)


@method
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Moves dimensions to new positions. The others keep their order."""
    return input.permute(_moved_order(input.ndim, as_tuple(source), as_tuple(destination)))


@functools.lru_cache(maxsize=256)
def _moved_order(ndim: int, source: tuple[int, ...], destination: tuple[int, ...]) -> tuple[int, ...]:
    sources, destinations = wrap_dims("movedim", source, ndim), wrap_dims("movedim", destination, ndim)
    if len(sources) != len(destinations):
        raise RuntimeError(f"movedim: source {source} and destination {destination} differ in length")
    order = [dim for dim in range(ndim) if dim not in sources]
    for position, dim in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, dim)
    return tuple(order[:ndim])


def _at_least(ndim: int, input: Tensor) -> Tensor:
    return input if input.ndim >= ndim else input.view((1,) * (ndim - input.ndim) + input.shape)


def _each(widen: Callable[[Tensor], Tensor], tensors: tuple[Any, ...]) -> Any:
    """One tensor for one, and a tuple for several or for a sequence."""
    return widen(tensors[0]) if len(tensors) == 1 and is_tensor(tensors[0]) else tuple(map(widen, unpacked(tensors)))


@op
def atleast_1d(*tensors: Any) -> Any:
    """Each 0-d tensor as a vector; any other as it is."""
    return _each(functools.partial(_at_least, 1), tensors)


@op
def atleast_2d(*tensors: Any) -> Any:
    """Each 0-d tensor or vector as a matrix with one row; any other as it is."""
    return _each(functools.partial(_at_least, 2), tensors)


@op
def atleast_3d(*tensors: Any) -> Any:
    """`atleast_2d`, and then each matrix with a last dimension of size 1."""
    return _each(lambda x: x if x.ndim > 2 else _at_least(2, x).unsqueeze(2), tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> _types.Size:
    """The shape that tensors of these shapes broadcast to."""
    try:
        return _types.Size(np.broadcast_shapes(*shapes))
    except ValueError:
        raise RuntimeError(f"shapes {[list(as_tuple(shape)) for shape in shapes]} do not broadcast") from None


@op
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to their common shape."""
    shape = broadcast_shapes(*(tensor.shape for tensor in unpacked(tensors)))
    return tuple(tensor.expand(shape) for tensor in unpacked(tensors))


@op
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins vectors end to end, and other tensors along dimension 1."""
    parts = [atleast_1d(tensor) for tensor in tensors]
    return _C.cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@op
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 0, taking vectors as rows."""
    return _C.cat([atleast_2d(tensor) for tensor in tensors], 0)


@op
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 1, taking vectors as columns."""
    return _C.cat([tensor if tensor.ndim > 1 else tensor.reshape(tensor.numel(), 1) for tensor in tensors], 1)


@method
def chunk(input: Tensor, chunks: int, dim: int = 0) -> Sequence[Tensor]:
    """Views of at most `chunks` equal pieces along `dim`; the last may be smaller."""
    if chunks <= 0 or not input.ndim:
        raise RuntimeError(f"chunk: cannot cut shape {list(input.shape)} into {chunks} chunks")
    length = input.size(dim)
    return input.split(-(-length // chunks) if length else [0] * chunks, dim)


@method
def tensor_split(input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0) -> Sequence[Tensor]:
    """Views of exactly that many nearly equal pieces along `dim`, or of the pieces between the given indices."""
    cuts = indices_or_sections.tolist() if is_tensor(indices_or_sections) else indices_or_sections
    if not input.ndim or (isinstance(cuts, int) and cuts <= 0):
        raise RuntimeError(f"tensor_split: cannot cut shape {list(input.shape)} into {cuts} pieces")
    if isinstance(cuts, int):
        size, larger = divmod(input.size(dim), cuts)
        return input.split([size + 1] * larger + [size] * (cuts - larger), dim)
    before = (slice(None),) * wrap_dim("tensor_split", dim, input.ndim)
    return tuple(input[*before, start:end] for start, end in pairwise([None, *cuts, None]))


def _repeat_blocks(input: Tensor, blocks: int, count: int, block_size: int) -> Tensor:
    """Writes each of the consecutive blocks of elements `count` times, as [blocks, count, block_size]."""
    if block_size == 1 and 1 < count <= 8:  # a few long strided copies are quicker than many tiny ones
        return _C.stack([input.reshape(blocks, 1)] * count, 1)
    return input.reshape(blocks, 1, block_size).expand(blocks, count, block_size).contiguous()


@method
def repeat(input: Tensor, *counts: Any, repeats: Sequence[int] = ()) -> Tensor:
    """Copies of the whole tensor, side by side: `counts[d]` of them along dimension d."""
    counts = (*unpacked(counts), *repeats)
    if len(counts) < input.ndim or any(count < 0 for count in counts):
        raise RuntimeError(f"repeat: cannot repeat shape {list(input.shape)} by {list(counts)}")
    shape, result = [1] * (len(counts) - input.ndim) + list(input.shape), input
    for dim in reversed(range(len(counts))):
        if counts[dim] != 1:
            result = _repeat_blocks(result, math.prod(shape[:dim]), counts[dim], math.prod(shape[dim:]))
            shape[dim] *= counts[dim]
    return (input.clone().contiguous() if result is input else result).view(shape)


@method
def tile(input: Tensor, *repeats: Any, dims: Sequence[int] = ()) -> Tensor:
    """`repeat`, with 1 for any leading dimensions that are not given."""
    counts = (*unpacked(repeats), *dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@method
def repeat_interleave(
    input: Tensor, repeats: int | Tensor | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeats each element in place, all equally often or each by its own count. Without `dim`, flattens first."""
    if repeats is None:
        input, repeats = arange(input.numel(), dtype=input.dtype, device=input.device), input
    if dim is None:
        input, dim = input.flatten(), 0
    shape, length, dim = input.shape, input.size(dim), dim % input.ndim
    if is_tensor(repeats) and (repeats.numel() != 1 or output_size is not None):
        counts = repeats.reshape(1).expand(length) if repeats.numel() == 1 else repeats
        result = input.index_select(dim, _owners(counts, length, output_size))
    else:
        if (count := repeats.__index__()) < 0:
            raise RuntimeError(f"repeat_interleave: repeats must not be negative, but got {count}")
        result = _repeat_blocks(input, math.prod(shape[: dim + 1]), count, math.prod(shape[dim + 1 :]))
        result = (result.clone() if count == 1 else result).view(*shape[:dim], length * count, *shape[dim + 1 :])
    if output_size not in (None, result.size(dim)):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the result's is {result.size(dim)}")
    return result


def _owners(counts: Tensor, length: int, total: int | None = None) -> Tensor:
    """Each of 0, 1, 2, ... as often as its count says: [2, 0, 1] gives [0, 0, 2].

    Given the counts' `total`, no shape depends on their values, as `vmap` and `replay` need.
    """
    complaint = f"repeat_interleave: expected {length} integers of at least 0, but got"
    if counts.shape != (length,) or counts.is_floating_point():
        raise RuntimeError(f"{complaint} {counts}")
    require(counts >= 0, counts, lambda bad: RuntimeError(f"{complaint} {bad}"))
    found, ends = counts.sum(), counts.cumsum(0)
    if total is None:
        total = int(found)
    else:
        mismatch = f"repeat_interleave: output_size is {total}, but the result's is"
        require(found == total, found, lambda size: RuntimeError(f"{mismatch} {size}"))
    marks = ends.new_zeros(total + 1).index_add_(0, ends, _C.ones_like(ends))
    return marks[:-1].cumsum(0)


def stretches(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The integers of each range(start, start + count), end to end, after the number of the range that each is in."""
    owners = _owners(counts, len(starts))
    offsets = (starts + counts - counts.cumsum(0)).index_select(0, owners)
    return owners, offsets.add_(arange(len(owners), device=starts.device))


@method
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Shifts elements along dimensions; those that fall off one end come back at the other."""
    amounts, axes = as_tuple(shifts), () if dims is None else as_tuple(dims)
    if not axes and len(amounts) == 1:
        return roll(input.flatten(), amounts, 0).view(input.shape)
    if len(amounts) != len(axes) or not amounts:
        raise RuntimeError(f"roll: expected one shift for each dimension, but got shifts {shifts} and dims {dims}")
    for shift, dim in zip(amounts, axes, strict=True):
        length = input.size(dim)
        cut = -shift % max(length, 1)
        input = _C.cat([input.narrow(dim, cut, length - cut), input.narrow(dim, 0, cut)], dim)
    return input


@method
def fliplr(input: Tensor) -> Tensor:
    """Reverses the order of the columns."""
    return input.flip(1)


@method
def flipud(input: Tensor) -> Tensor:
    """Reverses the order of the rows."""
    return input.flip(0)


@method
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by k quarter turns, from the first of two dimensions toward the second."""
    if len(dims) != 2:
        raise RuntimeError(f"rot90: expected two dimensions, but got {dims}")
    first, second = wrap_dims("rot90", dims, input.ndim)
    if k % 2:
        return input.flip(second if k % 4 == 1 else first).transpose(first, second)
    return input.flip(first, second) if k % 4 else input.clone()


@op
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins tensors along dimension 2, after `atleast_3d`."""
    return _C.cat(atleast_3d(tensors), 2)


def _split_evenly(name: str, input: Tensor, cuts: int | Sequence[int], dim: int) -> Sequence[Tensor]:
    if input.ndim <= dim or (isinstance(cuts, int) and (cuts <= 0 or input.size(dim) % cuts)):
        raise RuntimeError(f"{name}: cannot cut dimension {dim} of shape {list(input.shape)} into {cuts} equal pieces")
    return tensor_split(input, cuts, dim)


@method
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Sequence[Tensor]:
    """`tensor_split` of the columns, or of a vector. A number of pieces must divide their count."""
    return _split_evenly("hsplit", input, indices_or_sections, int(input.ndim > 1))


@method
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Sequence[Tensor]:
    """`hsplit`, of the rows."""
    if input.ndim < 2:
        raise RuntimeError(f"vsplit: expected at least 2 dimensions, but got shape {list(input.shape)}")
    return _split_evenly("vsplit", input, indices_or_sections, 0)


@method
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Sequence[Tensor]:
    """`hsplit`, of dimension 2."""
    return _split_evenly("dsplit", input, indices_or_sections, 2)


@method
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> Sequence[Tensor]:
    """`split`, into pieces of these sizes."""
    return input.split(list(split_sizes), dim)


@method
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A copy of what `narrow` shows."""
    return input.narrow(dim, start, length).clone()


@method
def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undoes broadcasting: sums down to a shape that expands to the tensor's own."""
    shape, own = tuple(unpacked(size)), input.shape
    dims = [dim for dim in range(-len(own), 0) if -dim > len(shape) or shape[dim] != own[dim]]
    if len(shape) > len(own) or any(shape[dim] != 1 for dim in dims if -dim <= len(shape)):
        raise RuntimeError(f"sum_to_size: shape {list(shape)} does not expand to {list(own)}")
    return input.sum(dims).view(shape) if dims or not shape else input


add_methods(moveaxis=movedim)
