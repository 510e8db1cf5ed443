"""The named tuples that ops with several results return, under the names of `torch.return_types`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

if TYPE_CHECKING:
    from minigrad._tensor import Tensor

_Item = TypeVar("_Item")


class _Results(tuple[_Item, ...], Generic[_Item]):
    """A tuple whose items also have the names that a subclass annotates. It costs less to define than a NamedTuple."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._fields = cls._fields or tuple(cls.__annotations__)
        for position, name in enumerate(cls._fields):
            setattr(cls, name, property(lambda self, position=position: self[position]))  # type: ignore[misc]

    def __new__(cls, *items: Any) -> Self:
        """From the items, or as in PyTorch from one sequence of them."""
        return tuple.__new__(cls, items[0] if len(items) == 1 else items)

    @classmethod
    def _make(cls, items: Iterable[Any]) -> Self:
        return tuple.__new__(cls, items)

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={item!r}" for name, item in zip(self._fields, self, strict=True))
        return f"{__name__}.{type(self).__name__}(\n{fields})"


class ValuesAndIndices(_Results["Tensor"]):
    """What `max`, `sort` and their kin return: the chosen elements, and where they were."""

    values: Tensor
    indices: Tensor


def _kind(name: str) -> type[ValuesAndIndices]:
    return type(name, (ValuesAndIndices,), {"__module__": __name__})


max, min, sort, topk, kthvalue = map(_kind, ("max", "min", "sort", "topk", "kthvalue"))
median, nanmedian, mode, cummax, cummin = map(_kind, ("median", "nanmedian", "mode", "cummax", "cummin"))


class aminmax(_Results["Tensor"]):
    """The smallest and the largest elements."""

    min: Tensor
    max: Tensor


class histogram(_Results["Tensor"]):
    """The counts, and the edges between their bins."""

    hist: Tensor
    bin_edges: Tensor


class slogdet(_Results["Tensor"]):
    """The sign of a determinant, and the logarithm of its size."""

    sign: Tensor
    logabsdet: Tensor


class svd(_Results["Tensor"]):
    """U diag(S) Vᵀ."""

    U: Tensor
    S: Tensor
    V: Tensor


class linalg_svd(_Results["Tensor"]):
    """U diag(S) Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class linalg_qr(_Results["Tensor"]):
    """Q R."""

    Q: Tensor
    R: Tensor


class linalg_eigh(_Results["Tensor"]):
    """Rising eigenvalues, and their vectors in columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_inv_ex(_Results["Tensor"]):
    """An inverse, and 0 where it exists."""

    inverse: Tensor
    info: Tensor


class linalg_cholesky_ex(_Results["Tensor"]):
    """A Cholesky factor, and 0 where it exists."""

    L: Tensor
    info: Tensor


class linalg_lstsq(_Results["Tensor"]):
    """A least-squares solution. Each of the others is empty unless the driver finds it."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class linalg_eig(_Results["Tensor"]):
    """Complex eigenvalues, and their vectors in columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_lu(_Results["Tensor"]):
    """P L U."""

    P: Tensor
    L: Tensor
    U: Tensor


class linalg_lu_factor(_Results["Tensor"]):
    """L and U in one matrix, and the swaps of rows."""

    LU: Tensor
    pivots: Tensor


class triangular_solve(_Results["Tensor"]):
    """A solution, and a copy of the matrix."""

    solution: Tensor
    cloned_coefficient: Tensor


qr, linalg_slogdet = linalg_qr, slogdet
