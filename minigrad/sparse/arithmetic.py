"""Ops on the values of sparse tensors, and on their coordinates."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from minigrad import _C, _types, ops
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, is_tensor, unpacked, wrap_dim, wrap_dims
from minigrad.ops.shapes import stretches
from minigrad.sparse.tensor import HANDLERS, SparseTensor, checked_for, handles

# These may act on each entry, even where entries repeat. Those that keep only 0 at 0 need them added up first.
_LINEAR = "detach neg __neg__ cpu cuda float double half bfloat16 bool int long deg2rad rad2deg"
_KEEPING_ZERO = """abs __abs__ asin asinh atan atanh ceil erf erfinv expm1 floor isinf isnan log1p
    nan_to_num relu round sign sin sinh sqrt square tan tanh trunc"""


def _on_entries(name: str, coalesces: bool, input: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
    input = input.coalesce() if coalesces else input
    entries = getattr(input.entries, name)(*(x.entries if isinstance(x, SparseTensor) else x for x in args), **kwargs)
    return input if entries is input.entries else input.with_entries(entries)


for _name in _LINEAR.split() + _KEEPING_ZERO.split():
    HANDLERS[_name] = functools.partial(_on_entries, _name, _name not in _LINEAR.split())


@handles("clone")
def _clone(input: SparseTensor, *, memory_format: Any = None) -> SparseTensor:
    return SparseTensor(input.coordinates.clone(), input.entries.clone(), input.shape, input.is_sorted)


@handles("to", "type_as")
def _to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if isinstance(input, SparseTensor):
        return _on_entries("to", False, input, *args, **kwargs)
    return input.to(args[0].entries, *args[1:], **kwargs)


@handles("type")
def _type(input: SparseTensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return ".sparse.".join(input.entries.type().rsplit(".", 1))
    return input.with_entries(input.entries.type(dtype))


@handles("pow")
def _power(input: SparseTensor, exponent: float) -> Any:
    return NotImplemented if is_tensor(exponent) or exponent <= 0 else _on_entries("pow", True, input, exponent)


@handles("zeros_like")
def _without_entries(input: SparseTensor, **options: Any) -> SparseTensor:
    return SparseTensor(input.coordinates[:, :0], ops.zeros_like(input.entries[:0], **options), input.shape, True)


@handles("mul")
def _multiply(input: Any, other: Any) -> Any:
    if not isinstance(input, SparseTensor):
        input, other = other, input
    if isinstance(other, SparseTensor):
        if input.shape != other.shape or input.sparse_dim() != other.sparse_dim():
            return NotImplemented
        input, other = input.coalesce(), other.coalesce()
        ours, theirs = input.positions(), other.positions()
        is_shared = ops.isin(ours, theirs)
        entries = input.entries[is_shared] * other.entries[ops.searchsorted(theirs, ours[is_shared])]
        return SparseTensor(input.coordinates[:, is_shared], entries, input.shape, True)
    if is_tensor(other) and other.ndim:  # It is read at the entries without being expanded, and so is its gradient.
        if ops.broadcast_shapes(input.shape, other.shape) != input.shape:
            return NotImplemented
        other = other[(None,) * (input.ndim - other.ndim)]
        other = other[tuple(along * (size > 1) for along, size in zip(input.coordinates, other.shape, strict=False))]
    return input.with_entries(input.entries * other)


@handles("div")
def _divide(input: Any, other: Any) -> Any:
    is_number = not is_tensor(other) or not (other.ndim or other.is_sparse)
    return input.with_entries(input.entries / other) if is_number else NotImplemented


@handles("add_")
def _add_in_place(input: Any, other: Any, *, alpha: float = 1) -> Any:
    if isinstance(input, SparseTensor):
        if not isinstance(other, SparseTensor):
            return NotImplemented
        total: Any = input.add(other, alpha=alpha)
        return input.overwrite(checked_for(input, "add_", total))
    if input.shape != other.shape:
        raise RuntimeError(f"add: a sparse tensor of shape {list(other.shape)} does not fit {list(input.shape)}")
    if other.is_variable and _C.is_grad_enabled():
        raise NotImplementedError(
            "add: the gradient of a sparse leaf would be dense; add its to_dense() for its entries'"
        )
    entries = other.entries if alpha == 1 else other.entries * alpha
    if other.sparse_dim() == 1:
        return input.index_add_(0, other.coordinates[0], entries.to(input.dtype))
    return input.index_put_(tuple(other.coordinates), entries.to(input.dtype), accumulate=True)


@handles("add")
def _add(input: Any, other: Any, *, alpha: float = 1) -> Any:
    if not isinstance(other, SparseTensor):
        return NotImplemented
    if not isinstance(input, SparseTensor):
        return _add_in_place(input.to(ops.result_type(input, other.entries), copy=True), other, alpha=alpha)
    if input.shape != other.shape or input.sparse_dim() != other.sparse_dim():
        raise RuntimeError(f"add: sparse tensors of shapes {list(input.shape)} and {list(other.shape)} do not match")
    entries = ops.cat([input.entries, other.entries if alpha == 1 else other.entries * alpha])
    total = SparseTensor(ops.cat([input.coordinates, other.coordinates], 1), entries, input.shape)
    return total.coalesce() if input.is_sorted and other.is_sorted else total


handles("sub")(lambda input, other, *, alpha=1: _add(input, other, alpha=-alpha))
handles("sub_")(lambda input, other, *, alpha=1: _add_in_place(input, other, alpha=-alpha))


def _in_place(name: str, input: Any, *args: Any) -> Any:
    result = HANDLERS[name](input, *args) if isinstance(input, SparseTensor) else NotImplemented
    return result if result is NotImplemented else input.overwrite(checked_for(input, f"{name}_", result))


for _name in "mul", "div", "neg":
    handles(f"{_name}_")(functools.partial(_in_place, _name))
handles("detach_")(lambda input: input.become(input.detach()))
handles("zero_")(functools.partial(_in_place, "zeros_like"))


@handles("copy_")
def _copy(input: Any, src: Any, non_blocking: bool = False) -> Any:
    are_alike = input.is_sparse and src.is_sparse and input.shape == src.shape
    return input.overwrite(src.clone()) if are_alike else NotImplemented


@handles("norm")
def _norm(input: SparseTensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if dim is not None or keepdim or p == "nuc" or (p not in ("fro", None) and p < 0):
        return NotImplemented
    return input.coalesce().entries.norm(p, dtype=dtype)


@handles("sum")
def _sum(input: SparseTensor, dim: Dims = None, keepdim: bool = False, dtype: _types.dtype | None = None) -> Tensor:
    total = sum(input, dim, dtype)
    for summed in sorted(wrap_dims("sum", range(input.ndim) if dim is None else dim, input.ndim)) if keepdim else ():
        total = total.unsqueeze(summed)
    return total


def sum(input: SparseTensor, dim: Dims = None, dtype: _types.dtype | None = None) -> Tensor:
    """The sum over some dimensions. It is an ordinary tensor if no sparse dimension is left."""
    if dim is None:
        return input.entries.sum(dtype=dtype)
    dims, count = wrap_dims("sum", dim, input.ndim), input.sparse_dim()
    kept, inner = [d for d in range(count) if d not in dims], [d - count + 1 for d in dims if d >= count]
    if not kept:
        return input.entries.sum([0, *inner], dtype=dtype)
    entries = input.entries.unsqueeze(-1).sum([*inner, -1], dtype=dtype)
    return SparseTensor(
        input.coordinates[kept], entries, [*(input.size(d) for d in kept), *entries.shape[1:]]
    ).coalesce()


def softmax(input: SparseTensor, dim: int, dtype: _types.dtype | None = None) -> SparseTensor:
    """The softmax of the entries along a dimension. The other elements count as -inf."""
    logs = log_softmax(input, dim, dtype)
    return logs.with_entries(logs.entries.exp())


def log_softmax(input: SparseTensor, dim: int, dtype: _types.dtype | None = None) -> SparseTensor:
    """The logarithm of `softmax`, at the entries."""
    input, dim = input.coalesce(), wrap_dim("softmax", dim, input.ndim)
    entries = input.entries.to(dtype)
    if dim >= input.sparse_dim():
        return input.with_entries(entries.log_softmax(dim - input.sparse_dim() + 1))
    others = SparseTensor(input.coordinates.index_fill(0, input.coordinates.new_tensor([dim]), 0), entries, input.shape)
    distinct, lines = others.positions().unique(return_inverse=True)
    zeros = entries.new_zeros(len(distinct), *entries.shape[1:])
    shifted = entries - zeros.index_reduce(0, lines, entries.detach(), "amax", include_self=False)[lines]
    return input.with_entries(shifted - zeros.index_add(0, lines, shifted.exp()).log()[lines])


@handles("permute")
def _permute(input: SparseTensor, *dims: Any) -> Any:
    order, count = wrap_dims("permute", unpacked(dims), input.ndim), input.sparse_dim()
    if len(order) != input.ndim or max(order[:count], default=-1) >= count:
        return NotImplemented
    entries = input.entries.permute([0, *(d - count + 1 for d in order[count:])])
    return SparseTensor(input.coordinates[order[:count]], entries, [input.size(d) for d in order])


@handles("transpose")
def _transpose(input: SparseTensor, dim0: int, dim1: int) -> Any:
    order = list(range(input.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(input, order)


handles("t", "T")(lambda input: _transpose(input, 0, -1) if input.ndim <= 2 else NotImplemented)
handles("mT")(lambda input: _transpose(input, -2, -1))


@handles("unsqueeze")
def _unsqueeze(input: SparseTensor, dim: int) -> SparseTensor:
    dim, coordinates = wrap_dim("unsqueeze", dim, input.ndim + 1), input.coordinates
    if dim > input.sparse_dim():
        return input.with_entries(input.entries.unsqueeze(dim - input.sparse_dim() + 1))
    coordinates = ops.cat([coordinates[:dim], coordinates.new_zeros(1, len(input.entries)), coordinates[dim:]])
    return SparseTensor(coordinates, input.entries, (*input.shape[:dim], 1, *input.shape[dim:]), input.is_sorted)


@handles("stack")
def _stack(tensors: Sequence[SparseTensor], dim: int = 0) -> Any:
    return ops.cat([x.unsqueeze(dim) for x in tensors], dim)


@handles("cat")
def _cat(tensors: Sequence[SparseTensor], dim: int = 0) -> Any:
    first = tensors[0]
    dim = wrap_dim("cat", dim, first.ndim)
    if not all(x.is_sparse and dim < x.sparse_dim() == first.sparse_dim() for x in tensors):
        return NotImplemented
    if len({(x.shape[:dim], x.shape[dim + 1 :]) for x in tensors}) > 1:
        raise RuntimeError(f"cat: shapes {[list(x.shape) for x in tensors]} differ outside dimension {dim}")
    coordinates, length = [x.coordinates.clone() for x in tensors], 0
    for part, x in zip(coordinates, tensors, strict=True):
        part[dim] += length
        length += x.size(dim)
    shape = (*first.shape[:dim], length, *first.shape[dim + 1 :])
    return SparseTensor(ops.cat(coordinates, 1), ops.cat([x.entries for x in tensors]), shape)


def matches(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair of a position in `keys` and one in `wanted` that hold the same number."""
    keys, order = keys.sort()
    starts = ops.searchsorted(keys, wanted)
    owners, places = stretches(starts, ops.searchsorted(keys, wanted, right=True) - starts)
    return order[places], owners


@handles("index_select")
def _index_select(input: SparseTensor, dim: int, index: Tensor) -> SparseTensor:
    dim = wrap_dim("index_select", dim, input.ndim)
    if dim >= input.sparse_dim():
        return input.with_entries(input.entries.index_select(dim - input.sparse_dim() + 1, index))
    if ((index < -input.size(dim)) | (index >= input.size(dim))).any():
        raise IndexError(f"index_select: an index is out of range for size {input.size(dim)}")
    chosen, places = matches(input.coordinates[dim], index % input.size(dim))
    coordinates = input.coordinates[:, chosen]
    coordinates[dim] = places
    return SparseTensor(coordinates, input.entries[chosen], (*input.shape[:dim], len(index), *input.shape[dim + 1 :]))


@handles("__getitem__")
def _get_item(input: Any, key: Any) -> Any:
    if not all(isinstance(i, int) for i in (key if isinstance(key, tuple) else [key])):
        return NotImplemented
    for i in key if isinstance(key, tuple) else [key]:
        input = sum(_index_select(input, 0, input.coordinates.new_tensor([i])), 0) if input.is_sparse else input[i]
    return input
