"""The tensor classes that a module registers when they are assigned to its attributes."""

from __future__ import annotations

from typing import Any, Self, TypeVar

from minigrad import _C, ops
from minigrad._seam import disabled_torch_function, scoped
from minigrad._tensor import Tensor

_Leaf = TypeVar("_Leaf", bound=Tensor)


class Parameter(Tensor):
    """A leaf tensor on the memory of `data`. Assigning one to a module's attribute registers it."""

    __torch_function__ = disabled_torch_function  # type: ignore[assignment]

    @staticmethod
    @scoped("constructor")
    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _leaf_on(cls, data, requires_grad)

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a plain tensor's, a parameter's copy starts without a gradient."""
        return type(self)(self.detach().clone(), self.requires_grad)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.detach(), self.requires_grad), vars(self)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor on the memory of `data`. Assigning one to a module's attribute is `register_buffer`."""

    __torch_function__ = disabled_torch_function  # type: ignore[assignment]

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        return _leaf_on(cls, data, isinstance(data, Tensor) and data.requires_grad)

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.persistent = persistent


def _leaf_on(cls: type[_Leaf], data: Tensor | None, requires_grad: bool) -> _Leaf:
    if not isinstance(data, Tensor | None):
        raise TypeError(f"{cls.__name__}() expects a tensor, but got {type(data).__name__}")
    if data is not None and data.is_sparse:
        raise NotImplementedError(f"{cls.__name__}() cannot hold a sparse tensor; let it hold the values instead")
    leaf = _C.TensorBase.__new__(cls, ops.empty(0) if data is None else data)
    leaf.requires_grad = requires_grad
    return leaf
