"""The sparse tensor: a list of entries, each with its coordinates and its value."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from minigrad import _C, _seam, _types, ops
from minigrad._nests import leaves_of
from minigrad._tensor import Tensor
from minigrad.ops.arguments import is_tensor, unpacked
from minigrad.sparse.kept import keep

sparse_coo = "sparse_coo"  # the layout

# What each op does when it meets a sparse tensor, by name. Any other op raises.
HANDLERS: dict[str, Callable[..., Any]] = {}
_QUERIES = ("size", "dim", "numel", "__len__", "is_floating_point", "is_complex", "new_zeros", "new_ones", "new_empty",
            "new_full", "new_tensor", "new")  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])


def handles(*names: str) -> Callable[[_Function], _Function]:
    """A decorator that enters a function in `HANDLERS`."""

    def enter(function: _Function) -> _Function:
        HANDLERS.update(dict.fromkeys(names, function))
        return function

    return enter


class SparseTensor(Tensor, is_rare=True):
    """A tensor that is zero except at its entries. Entries with the same coordinates add up.

    `coordinates` is [sparse_dim, entries] and `entries` is [entries, *the other sizes]. The latter is an ordinary
    tensor, which carries the history. To the engine the object itself is one NaN, expanded: it gives the shape.
    """

    layout, is_sparse = sparse_coo, True
    coordinates: Tensor
    entries: Tensor
    is_sorted: bool  # and without repeats
    is_variable = False  # whether the gradient was asked of a sparse tensor, and not of the values it was made from
    gradient_of: SparseTensor | None = None  # the leaf whose `.grad` this is

    def __new__(cls, coordinates: Tensor, entries: Tensor, size: Sequence[int], is_sorted: bool = False) -> Self:
        _C.note_subclass()
        filler = entries.new_full((), math.nan if entries.is_floating_point() else 0)
        self = _C.TensorBase.__new__(cls, filler.expand(tuple(size)))
        self.coordinates, self.entries, self.is_sorted = coordinates, entries, is_sorted
        return self

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__
        if name in _QUERIES and not leaves_of([args[1:], kwargs], SparseTensor):
            with _seam.hearing_subclasses(False):
                return func(*args, **kwargs or {})
        result = HANDLERS[name](*args, **kwargs or {}) if name in HANDLERS else NotImplemented
        if result is NotImplemented:
            raise NotImplementedError(f"{name}: minigrad does not offer this for sparse tensors; call to_dense() first")
        if isinstance(result, SparseTensor) and result.requires_grad:
            result.is_variable |= any(x.is_variable for x in leaves_of(args, SparseTensor))
        return result

    def as_subclass(self, cls: Any) -> Any:
        raise NotImplementedError("as_subclass: minigrad does not offer this for sparse tensors; call to_dense() first")

    def storage(self) -> Any:
        raise NotImplementedError("a sparse tensor has no storage to read or share; use those of its parts")

    untyped_storage = share_memory_ = storage

    def with_entries(self, entries: Tensor) -> SparseTensor:
        """Other values at the same coordinates."""
        coordinates = self.coordinates.to(entries.device)
        return SparseTensor(coordinates, entries, self.sparse_shape + entries.shape[1:], self.is_sorted)

    def become(self, other: Tensor) -> Self:
        """Takes the entries of a tensor of the same shape, for an op in place."""
        assert isinstance(other, SparseTensor)
        self.coordinates, self.entries = other.coordinates.to(self.device), other.entries.to(self.device, self.dtype)
        self.is_sorted, self.is_variable = other.is_sorted, self.is_variable and other.requires_grad
        return self

    def overwrite(self, other: SparseTensor) -> Self:
        """`become` for the user's ops in place: a leaf stays one, and a `.grad` changes for its leaf too."""
        if not (self.requires_grad and self.is_leaf):
            self.become(other)
        elif _C.is_grad_enabled():
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation")
        else:
            gradient = self.grad
            self.become(other.coalesce())
            self.entries = self.entries.detach().requires_grad_()
            self.grad, self.is_variable = gradient, True
        if self.gradient_of is not None:
            self.gradient_of.grad = self
        return self

    def at_entries(self, other: Tensor) -> Tensor:
        """The elements of a dense or sparse tensor of the same shape, at the coordinates of this one."""
        if other.shape != self.shape:
            raise RuntimeError(f"a gradient of shape {list(other.shape)} does not fit shape {list(self.shape)}")
        if not isinstance(other, SparseTensor) or other.sparse_dim() != self.sparse_dim():
            return other.to_dense()[tuple(self.coordinates)]
        distinct, groups = ops.cat([self.positions(), other.positions()]).unique(return_inverse=True)
        table = other.entries.new_zeros(len(distinct), *other.entries.shape[1:])
        return table.index_add_(0, groups[len(self.entries) :], other.entries)[groups[: len(self.entries)]]

    @property
    def sparse_shape(self) -> tuple[int, ...]:
        """The sizes of the dimensions that coordinates name."""
        return tuple(self.shape)[: len(self.coordinates)]

    def positions(self) -> Tensor:
        """The coordinates of each entry as one number, which orders them as a dense tensor would."""
        positions = self.coordinates.new_zeros(len(self.entries))
        for size, along in zip(self.sparse_shape, self.coordinates, strict=True):
            positions = positions.mul_(size).add_(along)
        return positions

    def coalesce(self) -> SparseTensor:
        """The same tensor, with its entries in order and those that share coordinates added up."""
        if self.is_sorted:
            return self
        positions, groups = self.positions().unique(return_inverse=True)
        entries = self.entries.new_zeros(len(positions), *self.entries.shape[1:]).index_add_(0, groups, self.entries)
        coordinates = self.coordinates.new_empty(len(self.coordinates), len(positions))
        return SparseTensor(coordinates.index_copy_(1, groups, self.coordinates), entries, self.shape, True)

    def is_coalesced(self) -> bool:
        """Whether the entries are known to be in order, and without repeats."""
        return self.is_sorted

    def _check_coalesced(self, name: str) -> None:
        if not self.is_sorted:
            raise RuntimeError(f"Cannot get {name} on an uncoalesced tensor, please call .coalesce() first")

    def indices(self) -> Tensor:
        """The coordinates of a coalesced tensor, as [sparse_dim, entries]."""
        self._check_coalesced("indices")
        return self.coordinates

    def values(self) -> Tensor:
        """The values of a coalesced tensor."""
        self._check_coalesced("values")
        return self.entries

    def _indices(self) -> Tensor:
        return self.coordinates

    def _values(self) -> Tensor:
        return self.entries.detach()

    def _nnz(self) -> int:
        return len(self.entries)

    def sparse_dim(self) -> int:
        """How many dimensions the coordinates name."""
        return len(self.coordinates)

    def dense_dim(self) -> int:
        """How many dimensions each value has."""
        return self.entries.ndim - 1

    def to_dense(self, dtype: _types.dtype | None = None, *, masked_grad: bool | None = None) -> Tensor:
        """An ordinary tensor with the same elements."""
        table = self.entries.new_zeros(math.prod(self.sparse_shape), *self.entries.shape[1:])
        return table.index_add_(0, self.positions(), self.entries).view(self.shape).to(dtype)

    # The tape

    @property
    def requires_grad(self) -> bool:
        """Whether the values do."""
        return self.entries.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Makes the values a leaf. They are coalesced first, so that each element has one gradient."""
        if requires_grad != self.requires_grad:
            self.become(self.coalesce())
            self.entries = (self.entries.detach() if requires_grad else self.entries).requires_grad_(requires_grad)
            self.is_variable = requires_grad
        return self

    is_leaf = property(lambda self: self.entries.is_leaf)
    grad_fn = property(lambda self: self.entries.grad_fn)

    @property
    def data(self) -> Tensor:
        """The same entries, off the tape."""
        return self.with_entries(self.entries.data)

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, SparseTensor):
            raise RuntimeError("the data of a sparse tensor must be sparse")
        vars(_C.TensorBase)["data"].__set__(self, value)  # the shape, dtype and device
        self.become(value)

    @property
    def grad(self) -> Tensor | None:
        """The gradient at the entries."""
        if self.entries.grad is None:
            return None
        gradient = self.with_entries(self.entries.grad)
        gradient.gradient_of = self
        return gradient

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        self.entries.grad = None if value is None else self.at_entries(value)

    def _before_assignment(self, owner: Tensor, attribute: str) -> None:
        if attribute == "grad":
            keep(owner, self)
        elif not owner.is_sparse:
            raise RuntimeError("the data of a dense tensor must be dense; call to_dense() first")

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return SparseTensor, (self.coordinates, self.entries, tuple(self.shape), self.is_sorted)

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        return SparseTensor(self.coordinates.clone(), self.entries.__deepcopy__(memo), self.shape, self.is_sorted)

    def __repr__(self) -> str:
        parts = f"indices={self.coordinates!r}", f"values={self.entries!r}"
        lines = ",\n       ".join(part.replace("\n", "\n" + " " * (8 + part.index("="))) for part in parts)
        return f"tensor({lines},\n       size={tuple(self.shape)}, nnz={len(self.entries)}, layout={self.layout})"


def checked_for(target: Tensor, op: str, result: Any) -> Any:
    """The result of an op in place, unless the target's dtype would lose its fractions."""
    if isinstance(result, Tensor) and not ops.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"{op}: result type {result.dtype} can't be cast to the desired output type {target.dtype}")
    return result


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _types.dtype | None = None,
    device: _types.DeviceLike = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A tensor with `values[k]` at `indices[:, k]`, and zeros elsewhere. The indices are always checked."""
    if values is None:
        size = indices if size is None else size
        indices, values = ops.empty(len(size), 0), ops.empty(0, dtype=dtype, device=device)
    entries = ops.atleast_1d(ops.as_tensor(values, dtype, device))
    coordinates = ops.as_tensor(indices, ops.int64, entries.device)
    if coordinates.ndim != 2 or coordinates.size(1) != len(entries):
        raise RuntimeError(
            f"sparse_coo_tensor: {len(entries)} values need indices of shape [sparse_dim, {len(entries)}], "
            f"but got {list(coordinates.shape)}"
        )
    ends = (coordinates.amax(1) + 1).tolist() if len(entries) else [0] * len(coordinates)
    size = (*ends, *entries.shape[1:]) if size is None else tuple(size)
    if len(size) != len(ends) + entries.ndim - 1 or size[len(ends) :] != entries.shape[1:]:
        raise RuntimeError(
            f"sparse_coo_tensor: size {list(size)} does not fit indices of shape {list(coordinates.shape)} and "
            f"values of shape {list(entries.shape)}"
        )
    if any(end > length for end, length in zip(ends, size, strict=False)) or (coordinates < 0).any():
        raise RuntimeError(f"sparse_coo_tensor: an index is negative, or out of range for size {list(size)}")
    result = SparseTensor(coordinates, entries, size, bool(is_coalesced) or len(entries) < 2)
    return result.requires_grad_() if requires_grad else result


class _TypedConstructor:
    """`sparse.FloatTensor(indices, values, size)` and its kin, which came before `sparse_coo_tensor`."""

    def __init__(self, dtype: _types.dtype) -> None:
        self.dtype = dtype

    def __call__(self, *args: Any, **kwargs: Any) -> SparseTensor:
        if args and is_tensor(args[0]):
            return sparse_coo_tensor(*args, **kwargs, dtype=self.dtype)
        return sparse_coo_tensor(size=unpacked(args) or (0,), **kwargs, dtype=self.dtype)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, SparseTensor) and instance.dtype == self.dtype


FloatTensor, DoubleTensor, IntTensor, LongTensor = map(
    _TypedConstructor, [_types.DTYPES[name] for name in ("float32", "float64", "int32", "int64")]
)
