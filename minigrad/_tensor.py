"""The Tensor class. Its primitive ops come from the extension, and the modules in ops/ add the composed ones."""

from __future__ import annotations

import builtins
import math
from array import array
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from minigrad import _C, _seam, _types
from minigrad._nests import map_tensors
from minigrad._seam import op, scoped
from minigrad._types import DeviceLike, strided


def _cast_method(method: str, name: str) -> Callable[[Tensor], Tensor]:
    dtype = _types.DTYPES[name]

    def cast(self: Tensor) -> Tensor:
        return _C.cast(self, dtype)

    cast.__name__, cast.__qualname__ = method, f"Tensor.{method}"
    cast.__doc__ = f"The tensor as {name}; itself if it already is."
    return op(cast)


def _only_element(tensor: Tensor) -> Any:
    if tensor.numel() != 1:
        raise ValueError(f"only one element can be converted to a Python number, but got shape {list(tensor.shape)}")
    return tensor.item()


class Tensor(_C.TensorBase):
    """An array of numbers that can record the ops applied to it, and so find gradients.

    `minigrad.tensor(data)` is the usual way to make one. `Tensor(data)` converts to the default dtype, and
    `Tensor(2, 3)` is `empty(2, 3)`.
    """

    @staticmethod
    @scoped("constructor")
    def __new__(cls, *args: Any, device: DeviceLike = None) -> Self:
        is_tensor = len(args) == 1 and isinstance(args[0], Tensor)
        data = args[0] if is_tensor else _C.empty(0, device=device).new(*args)
        if is_tensor and cls is Tensor:  # an alias, which keeps the history
            return data.to(device)[...]  # type: ignore[return-value]
        return _C.TensorBase.__new__(cls, data.to(device))

    # Subclasses

    def __init_subclass__(cls, is_rare: builtins.bool = False, **options: Any) -> None:
        """Every op looks for subclasses once there is one, so one that `is_rare` says so with its first object."""
        super().__init_subclass__(**options)
        if not is_rare and cls.__torch_function__ is not _seam.disabled_torch_function.__func__:
            _C.note_subclass()
            if not cls.__torch_function__.__module__.startswith("minigrad."):
                _seam.show_attributes_to(cls)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Hears of each op on a tensor of a subclass. By default it gives the results that class."""
        if not all(issubclass(cls, other) for other in types):
            return NotImplemented

        def converted(x: Any) -> Any:
            if isinstance(x, list | tuple):
                return map_tensors(converted, x)
            return _C.as_subclass(x, cls) if isinstance(x, Tensor) and not isinstance(x, cls) else x

        with _seam.hearing_subclasses(False):
            result = func(*args, **kwargs or {})
            return result if func == _C.TensorBase.grad.__get__ else converted(result)  # type: ignore[attr-defined,unused-ignore]

    def _before_assignment(self, owner: Tensor, attribute: str) -> None:
        """This is about to become the `data`, `grad` or a part of `owner`, which takes no more than the engine sees."""

    def as_subclass(self, cls: Any) -> Any:
        """A view with the same history, as an object of another class."""
        return _C.as_subclass(self, cls)

    @staticmethod
    def _make_subclass(cls: Any, data: Tensor, require_grad: builtins.bool = False) -> Any:
        return _C.TensorBase.__new__(cls, data).requires_grad_(require_grad)

    # Python's protocols

    @op
    def __float__(self) -> builtins.float:
        return builtins.float(_only_element(self))

    @op
    def __complex__(self) -> builtins.complex:
        return builtins.complex(_only_element(self))

    @op
    def __int__(self) -> builtins.int:
        return builtins.int(_only_element(self))

    @op
    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.is_floating_point():
            raise TypeError(f"only one integer can be an index, but got {self.dtype} of shape {list(self.shape)}")
        return builtins.int(self.item())

    def __format__(self, format_spec: str) -> str:
        return object.__format__(self, format_spec) if self.ndim else format(self.item(), format_spec)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __delitem__(self, key: object) -> None:
        raise TypeError("a tensor does not support deleting items")

    @op
    def __reversed__(self) -> Iterator[Tensor]:
        return self.flip(0)  # type: ignore[return-value]  # a tensor, as in PyTorch

    @op
    def __contains__(self, element: Tensor | builtins.float) -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    __array_priority__ = 1000  # makes `numpy.float32(2) * tensor` the tensor's business

    # Dtypes and devices

    layout = strided
    is_sparse = is_sparse_csr = is_nested = is_quantized = is_mkldnn = is_mps = is_xpu = is_xla = False
    is_meta = False

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the tensor is on a GPU."""
        return self.device.type == "cuda"

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the tensor is in the computer's main memory."""
        return self.device.type == "cpu"

    def get_device(self) -> builtins.int:
        """The number of the tensor's GPU, or -1 on the CPU."""
        return 0 if self.is_cuda else -1

    @op
    def cpu(self) -> Tensor:
        """The tensor on the CPU; itself if it already is."""
        return _C.move_to(self, _types.DEVICES[0])

    @op
    def cuda(self, device: DeviceLike = None, non_blocking: builtins.bool = False) -> Tensor:
        """The tensor on a GPU."""
        return self.to("cuda" if device is None else device)

    def pin_memory(self) -> Self:
        """The tensor itself: pinning only speeds up copies to a GPU."""
        return self

    def is_pinned(self, device: DeviceLike = None) -> builtins.bool:
        """False: `pin_memory` does nothing."""
        return False

    def is_signed(self) -> builtins.bool:
        """Whether the dtype has negative values."""
        return self.dtype.name not in ("bool", "uint8")

    @op
    def type_as(self, other: Tensor) -> Tensor:
        """The tensor with the dtype and device of `other`."""
        return self.to(other)

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> builtins.int:
        """The bytes in all elements."""
        return self.numel() * self.dtype.itemsize

    bool = _cast_method("bool", "bool")
    byte = _cast_method("byte", "uint8")
    char = _cast_method("char", "int8")
    short = _cast_method("short", "int16")
    int = _cast_method("int", "int32")
    long = _cast_method("long", "int64")
    half = _cast_method("half", "float16")
    bfloat16 = _cast_method("bfloat16", "bfloat16")
    float = _cast_method("float", "float32")
    double = _cast_method("double", "float64")
    cfloat = _cast_method("cfloat", "complex64")
    cdouble = _cast_method("cdouble", "complex128")

    # Shapes

    @property
    @op
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.t() if self.ndim == 2 else self.permute(list(reversed(range(self.ndim))))

    @property
    @op
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        if self.ndim == 1:
            raise RuntimeError(f"mT: expected a matrix or a batch of them, but got shape {list(self.shape)}")
        return self.transpose(-2, -1) if self.ndim else self

    @op
    def view_as(self, other: Tensor) -> Tensor:
        """`view` with the shape of `other`."""
        return self.view(other.shape)

    @op
    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
        return self.reshape(other.shape)

    @op
    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
        return self.expand(other.shape)

    def _take_over(self, source: Tensor) -> None:
        self.data = source
        if _C.is_transformed():
            _C.take_carried(self, source)

    def _become(self, name: str, data: Tensor) -> Self:
        if self.requires_grad:
            raise RuntimeError(f"{name}_: the tensor requires grad; use the form that returns a new tensor instead")
        self._take_over(data)
        return self

    @op
    def t_(self) -> Tensor:
        """`t`, in place."""
        return self.transpose_(0, -1) if self.ndim <= 2 else self.t()  # which raises

    @op
    def as_strided_(self, size: Any, stride: Any, storage_offset: builtins.int | None = None) -> Self:
        """`as_strided`, in place, for a tensor that does not require grad."""
        return self._become("as_strided", self.as_strided(size, stride, storage_offset))

    @op
    def set_(self, source: Any = None, storage_offset: Any = None, size: Any = None, stride: Any = None) -> Self:
        """Makes the tensor a view of the memory of `source`, in its layout or in the one given. Alone, empties it."""
        source = self.new_empty(0) if source is None else source
        if hasattr(source, "untyped"):  # a storage
            source = source.elements.view(getattr(source, "dtype", self.dtype))
        if not isinstance(source, Tensor) or source.dtype != self.dtype:
            raise TypeError(
                f"set_: expected a tensor of {self.dtype}, but got {getattr(source, 'dtype', type(source))}"
            )
        if _C.is_grad_enabled() and (self.requires_grad or source.requires_grad):
            raise RuntimeError("set_: it has no derivative, but a tensor requires grad; call it under no_grad")
        if size is not None:
            dense = [math.prod(size[dim + 1 :]) for dim in range(len(size))]
            source = source.as_strided(size, stride or dense, source.storage_offset() + (storage_offset or 0))
        self._take_over(source)
        return self

    @op
    def apply_(self, callable: Callable[[Any], Any]) -> Self:
        """Replaces each element with what a Python function gives for it, one call at a time."""
        if self.requires_grad:
            raise RuntimeError("apply_: it has no derivative, but the tensor requires grad; detach() it first")
        flat = self.flatten()
        if self.is_floating_point():  # without the two lists
            results: Any = np.asarray(array("d", map(callable, flat.double().numpy(force=True).data)))
        else:
            results = [*map(callable, flat.tolist())]
        self.copy_(self.new_tensor(results).view(self.shape))
        return self

    @op
    def resize_(self, *size: Any) -> Self:
        """Gives a contiguous tensor any shape. It keeps its first elements; added ones hold arbitrary values."""
        resized = self.new_empty(*size)
        if resized.shape == self.shape:
            return self
        if not self.is_contiguous():
            raise RuntimeError("resize_: minigrad resizes only contiguous tensors; call contiguous() first")
        if resized.numel() <= self.numel():
            return self._become("resize", self.view(-1)[: resized.numel()].view_as(resized))
        resized.view(-1)[: self.numel()] = self.detach().view(-1)
        return self._become("resize", resized)

    @op
    def resize_as_(self, the_template: Tensor) -> Self:
        """`resize_` to the shape of another tensor."""
        return self.resize_(the_template.shape)

    @op
    def where(self, condition: Tensor, other: Tensor | builtins.float) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return _C.where(condition, self, other)

    # Other spellings

    ndimension = _C.TensorBase.dim
    nelement = _C.TensorBase.numel
    swapdims_ = swapaxes_ = _C.TensorBase.transpose_


_C.set_tensor_class(Tensor)


def _rebuild(cls: type[Tensor], array: Any, device: str, requires_grad: bool) -> Tensor:
    """Unpickles a tensor that version 0.1 pickled."""
    return _C.TensorBase.__new__(cls, _C.from_numpy(array.copy()).to(device)).requires_grad_(requires_grad)
