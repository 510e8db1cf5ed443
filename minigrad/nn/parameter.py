"""The tensor classes that a module registers when they are assigned to its attributes."""

from __future__ import annotations

from typing import Any, ClassVar, Self, TypeVar

from minigrad import _C, ops
from minigrad._seam import disabled_torch_function, hearing_subclasses, scoped
from minigrad._tensor import Tensor
from minigrad.ops.unsigned import refuse_unsigned

_Leaf = TypeVar("_Leaf", bound=Tensor)


class Parameter(Tensor):
    """A leaf tensor on the memory of `data`. Assigning one to a module's attribute registers it."""

    __torch_function__ = disabled_torch_function  # type: ignore[assignment]

    @staticmethod
    @scoped("constructor")
    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _leaf_on(cls, data, requires_grad)

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True, *args: Any, **kwargs: Any) -> None:
        pass  # A subclass that defines only `__new__` may take more arguments.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a plain tensor's, a parameter's copy starts without a gradient."""
        return type(self)(self.detach().clone(), self.requires_grad)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        rebuild = _plain_parameter if type(self) is Parameter else type(self)
        return rebuild, (self.detach(), self.requires_grad), vars(self)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def _plain_parameter(data: Tensor, requires_grad: bool) -> Parameter:
    """What a pickle names, since the class has PyTorch's name under `minigrad run`."""
    return Parameter(data, requires_grad)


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
    refuse_unsigned(cls.__name__, data)
    if data is not None and data.is_sparse:
        raise NotImplementedError(f"{cls.__name__}() cannot hold a sparse tensor; let it hold the values instead")
    if data is not None and data.is_meta:
        cls = data._class_with(cls)  # type: ignore[attr-defined]
    leaf = _C.TensorBase.__new__(cls, ops.empty(0) if data is None else data)
    leaf.requires_grad = requires_grad
    return leaf


class UninitializedTensorMixin(Tensor):
    """A tensor with a dtype and a device, but no shape yet. Ops refuse it until `materialize` has given it one."""

    __torch_function__ = disabled_torch_function  # type: ignore[assignment]
    cls_to_become: ClassVar[type[Tensor]]

    def __new__(cls, requires_grad: bool = False, device: Any = None, dtype: Any = None) -> Self:
        # Ops look for `__torch_function__` only once some tensor needs it, which keeps other programs fast.
        UninitializedTensorMixin.__torch_function__ = classmethod(_refuse_op)  # type: ignore[assignment]
        _C.note_subclass()
        tensor = _C.TensorBase.__new__(cls, ops.empty(0, device=device, dtype=dtype))
        tensor.requires_grad = requires_grad
        return tensor

    def __init__(self, requires_grad: bool = False, device: Any = None, dtype: Any = None) -> None:
        pass

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Becomes an ordinary tensor with arbitrary values. It stays the same object, so optimizers keep it."""
        self.__class__ = self.cls_to_become  # type: ignore[assignment]
        self.data = ops.empty(shape, device=device or self.device, dtype=dtype or self.dtype)

    @property
    def shape(self) -> Any:
        """Raises."""
        return _refuse_op(type(self), "shape")

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.requires_grad, self.device, self.dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def _refuse_op(cls: type, func: Any, types: Any = (), args: Any = (), kwargs: Any = None) -> Any:
    if (name := getattr(func, "__name__", func)) not in (
        "is_floating_point",
        "is_complex",
        "requires_grad_",
        "__get__",
    ):
        raise ValueError(f"{name}: the {cls.__name__} has no shape yet; call its module on a batch first")
    with hearing_subclasses(False):
        return func(*args, **kwargs or {})


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A lazy module's parameter, before the module's first call."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return super().__new__(cls, requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin):
    """A lazy module's buffer, before the module's first call."""

    cls_to_become = Tensor


def is_lazy(param: object) -> bool:
    """Whether it is a tensor that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)
