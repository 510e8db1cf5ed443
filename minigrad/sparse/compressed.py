"""Matrices in the CSR and CSC layouts: the coordinate form, with the entries grouped by row or by column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad import _types, ops
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor
from minigrad.sparse.tensor import SparseTensor, checked_for, sparse_coo_tensor

sparse_csr, sparse_csc = _LAYOUTS = "sparse_csr", "sparse_csc"  # by the dimension that they compress
_IN_PLACE = ("add_", "sub_", "mul_", "div_", "neg_")


class CompressedMatrix(SparseTensor, is_rare=True):
    """Ops take it as the sparse tensor that it is, and their sparse results are given its layout."""

    dim_compressed: int
    index_dtype: _types.dtype
    layout = property(lambda self: _LAYOUTS[self.dim_compressed])
    is_sparse_csr = property(lambda self: self.layout == sparse_csr)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, first = func.__name__, leaves_of([args, kwargs], CompressedMatrix)[0]
        if name.endswith("_") and not name.endswith("__") and args[0] is first:
            return first._in_place(name, *args[1:], **kwargs or {})
        args, kwargs = map_leaves(lambda x: x.as_coo() if isinstance(x, CompressedMatrix) else x, (args, kwargs))
        result = SparseTensor.__torch_function__(func, types, args, kwargs)
        if not isinstance(result, SparseTensor) or result.sparse_dim() != 2:
            return result
        if len(result.entries) > len(first.entries):  # a sum, whose entries may repeat
            result = result.coalesce()
        options = [*args[1:], *(kwargs or {}).values()]
        is_transposed = name in ("t", "T", "mT") or (name == "transpose" and sum(options[-2:]) % 2 == 1)
        return _grouped(result, first.dim_compressed ^ is_transposed, first.index_dtype)

    def _in_place(self, name: str, *args: Any, **kwargs: Any) -> SparseTensor:
        if name == "copy_":
            result = in_layout(self.as_coo().clone().copy_(in_layout(args[0], SparseTensor.layout)), self.layout)
        elif name in _IN_PLACE:
            result = checked_for(self, name, getattr(self, name[:-1])(*args, **kwargs))
        else:
            raise NotImplementedError(f"{name}: minigrad does not offer this for the layout {self.layout}")
        if self.requires_grad or result.requires_grad or not self.coordinates.equal(result.coordinates):
            return self.overwrite(result)
        self.entries.copy_(result.entries)  # so that `values()` and transposes stay views
        return self

    def as_coo(self) -> SparseTensor:
        """The same entries in the same order, as a plain sparse tensor."""
        plain = SparseTensor(self.coordinates, self.entries, self.shape, self.is_sorted)
        plain.is_variable = self.is_variable
        return plain

    def with_entries(self, entries: Tensor) -> SparseTensor:
        return _labelled(super().with_entries(entries), self.dim_compressed, self.index_dtype)

    def coalesce(self) -> SparseTensor:
        return _grouped(self.as_coo().coalesce(), self.dim_compressed, self.index_dtype)

    def values(self) -> Tensor:
        """The values, row by row or column by column."""
        return self.entries

    def _parts(self, name: str, dim: int) -> tuple[Tensor, Tensor]:
        """Where each row or column starts among the entries, and each entry's other coordinate."""
        if dim != self.dim_compressed:
            raise RuntimeError(f"{name}: expected the layout {_LAYOUTS[dim]}, but got {self.layout}")
        lines = ops.arange(self.size(dim) + 1, device=self.device)
        starts = ops.searchsorted(self.coordinates[dim], lines)
        return starts.to(self.index_dtype), self.coordinates[1 - dim].to(self.index_dtype)

    def crow_indices(self) -> Tensor:
        """Where each row starts among the entries, and then their number."""
        return self._parts("crow_indices", 0)[0]

    def col_indices(self) -> Tensor:
        """The column of each entry."""
        return self._parts("col_indices", 0)[1]

    def ccol_indices(self) -> Tensor:
        """Where each column starts among the entries, and then their number."""
        return self._parts("ccol_indices", 1)[0]

    def row_indices(self) -> Tensor:
        """The row of each entry."""
        return self._parts("row_indices", 1)[1]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _labelled, (self.as_coo(), self.dim_compressed, self.index_dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        return _labelled(super().__deepcopy__(memo), self.dim_compressed, self.index_dtype)


def _labelled(x: SparseTensor, dim: int, index_dtype: _types.dtype) -> CompressedMatrix:
    """For entries that are grouped already."""
    matrix = CompressedMatrix(x.coordinates, x.entries, x.shape, x.is_sorted)
    matrix.dim_compressed, matrix.index_dtype, matrix.is_variable = dim, index_dtype, x.is_variable
    return matrix


def _grouped(x: SparseTensor, dim: int, index_dtype: _types.dtype) -> CompressedMatrix:
    if (x.coordinates[dim].diff() < 0).any():
        lines, order = x.coordinates[dim].sort(stable=True)
        parts = [lines, x.coordinates[1 - dim][order]]
        is_variable, x = (
            x.is_variable,
            SparseTensor(ops.stack(parts[::-1] if dim else parts), x.entries[order], x.shape),
        )
        x.is_variable = is_variable
    return _labelled(x, dim, index_dtype)


def in_layout(x: Any, layout: str) -> SparseTensor:
    """The same tensor in any of the three layouts."""
    if layout not in (SparseTensor.layout, *_LAYOUTS):
        raise NotImplementedError(f"minigrad's sparse layouts are COO, CSR and CSC, but got {layout}")
    plain: SparseTensor = x
    if layout == x.layout:
        return plain
    plain = (x.as_coo() if isinstance(x, CompressedMatrix) else x).coalesce()
    if layout == SparseTensor.layout:
        return plain
    if x.ndim != 2 or x.dense_dim():
        raise NotImplementedError(f"minigrad has the layout {layout} for matrices only, but got {list(x.shape)}")
    return _grouped(plain, _LAYOUTS.index(layout), ops.int64)


def sparse_compressed_tensor(
    compressed_indices: Any, plain_indices: Any, values: Any, size: Sequence[int] | None = None, *, layout: str,
    dtype: _types.dtype | None = None, device: _types.DeviceLike = None, requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> SparseTensor:  # fmt: skip
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says. The indices are always checked."""
    entries = ops.as_tensor(values, dtype, device)
    starts, others = (ops.as_tensor(x, device=entries.device) for x in (compressed_indices, plain_indices))
    if layout not in _LAYOUTS or (starts.ndim, others.ndim, entries.ndim) != (1, 1, 1):
        raise NotImplementedError("minigrad compresses single matrices of numbers, as sparse_csr or sparse_csc")
    dim, counts = _LAYOUTS.index(layout), starts.long().diff()
    if not len(starts) or starts[0] != 0 or (counts < 0).any() or not starts[-1] == len(entries) == len(others):
        raise RuntimeError(
            f"{layout}_tensor: the offsets must rise from 0 to the number of values, {len(entries)}, and of indices, "
            f"{len(others)}"
        )
    if size is None:
        size = (len(counts), int(others.max()) + 1 if len(others) else 0)[:: -1 if dim else 1]
    if len(size) != 2 or size[dim] != len(counts):
        raise RuntimeError(f"{layout}_tensor: {len(starts)} offsets do not fit the size {list(size)}")
    parts = [ops.arange(len(counts), device=entries.device).repeat_interleave(counts), others.long()]
    matrix = _labelled(sparse_coo_tensor(ops.stack(parts[::-1] if dim else parts), entries, size), dim, starts.dtype)
    return matrix.requires_grad_() if requires_grad else matrix


def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix whose row r has the entries from `crow_indices[r]` up to `crow_indices[r + 1]`."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, layout=sparse_csr, **options)


def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix whose column c has the entries from `ccol_indices[c]` up to `ccol_indices[c + 1]`."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, layout=sparse_csc, **options)
