"""Tensors of uint16 and uint32, as files of tokens and deep images hold them, on their way to another dtype."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from minigrad import _C, _types
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor

_INT64 = _types.DTYPES["int64"]

# These only rearrange elements, or ask about their layout, so they run on the bits.
_ON_BITS = frozenset(
    """__getitem__ __iter__ __len__ as_tensor cat chunk clone concat contiguous cpu cuda data_ptr detach dim
    element_size expand flatten flip index_select is_complex is_contiguous is_floating_point movedim narrow
    ndimension nelement numel permute pin_memory repeat reshape resolve_conj select size split squeeze stack
    stride t T tensor to_dense transpose unbind unfold unsqueeze view""".split()  # noqa: SIM905
)
# These do not depend on the width of the integers, so they run on a wider copy.
_ON_VALUES = frozenset(
    """__bool__ __eq__ __float__ __format__ __index__ __int__ __ne__ as_tensor bfloat16 bool byte double eq
    equal float half int item long ne short sum tensor to tolist type type_as""".split()  # noqa: SIM905
)
# Nor do these, if the result is a float.
_TO_FLOATS = frozenset("add div mul sub true_divide __rsub__ __rtruediv__".split())  # noqa: SIM905


class UnsignedDtype:
    """What `dtype` gives. It can be compared, but no op takes it."""

    is_floating_point = is_complex = is_signed = False

    def __init__(self, name: str) -> None:
        self.name, self.itemsize = name, np.dtype(name).itemsize

    def __repr__(self) -> str:
        return f"{_types.library_name}.{self.name}"

    def __reduce__(self) -> str:
        return self.name  # There is one of each.


uint16, uint32 = UnsignedDtype("uint16"), UnsignedDtype("uint32")


class UnsignedTensor(Tensor, is_rare=True):
    """It can be sliced, reshaped, joined, read and cast. Any other op raises, as most do in PyTorch.

    `bits` is the same memory as signed integers. To the engine the object itself is one NaN, expanded.
    """

    bits: Tensor
    dtype = property(lambda self: uint16 if self.bits.dtype.itemsize == 2 else uint32)

    def __new__(cls, bits: Tensor) -> Self:
        if bits.dtype.name not in ("int16", "int32"):
            raise NotImplementedError("minigrad does not mix uint16 or uint32 with other integers; call long() first")
        _C.note_subclass()
        filler = bits.new_full((), math.nan, dtype=_types.DTYPES["float32"])
        self = _C.TensorBase.__new__(cls, filler.expand(bits.shape))
        self.bits = bits
        return self

    def __init__(self, bits: Tensor) -> None:
        pass

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, (first, *others) = func.__name__, kwargs or {}, leaves_of([args, kwargs])
        ours = next(x for x in (first, *others) if isinstance(x, UnsignedTensor))

        def run_on(convert: Any) -> Any:
            a, k = map_leaves(lambda x: convert(x) if isinstance(x, UnsignedTensor) else x, (args, kwargs))
            return func(*a, **k)

        names_dtype = bool(leaves_of([args, kwargs], (_types.dtype, type)))
        only_moves = name in _ON_BITS or (name == "to" and not others)
        are_alike = all(x.dtype is ours.dtype for x in others) if name != "__getitem__" else first is ours
        if only_moves and first is ours and are_alike and not names_dtype:
            return map_leaves(lambda x: cls(x) if isinstance(x, Tensor) else x, run_on(lambda x: x.bits))
        if name == "view" and names_dtype:
            return run_on(lambda x: x.bits)
        casts_to_ours = name in ("to", "type_as") and any(isinstance(x, UnsignedTensor) for x in others)
        is_only_read = name in ("copy_", "__setitem__") and first is not ours
        if (
            name in _ON_VALUES and not casts_to_ours and (name != "type" or len(args) + len(kwargs) > 1)
        ) or is_only_read:
            return run_on(cls.widened)
        if name in _TO_FLOATS and (result := run_on(cls.widened)).is_floating_point():
            return result
        return refuse_unsigned(name, ours)

    def as_subclass(self, cls: Any) -> Any:
        return refuse_unsigned("as_subclass", self)

    def storage(self) -> Any:
        return refuse_unsigned("storage", self)

    def untyped_storage(self) -> Any:
        return self.bits.untyped_storage()

    def is_shared(self) -> bool:
        return self.bits.is_shared()

    def share_memory_(self) -> Self:
        self.bits.share_memory_()
        return self

    def _before_assignment(self, owner: Tensor, attribute: str) -> None:
        refuse_unsigned(attribute, self)

    def widened(self) -> Tensor:
        """The same numbers as int64."""
        return self.bits.to(_INT64).bitwise_and_(256**self.dtype.itemsize - 1)

    def numpy(self, *, force: bool = False) -> NDArray[Any]:
        """An array on the tensor's own memory."""
        return np.asarray(self.bits.numpy(force=force)).view(str(self.dtype.name))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype, copy=copy)

    is_signed = staticmethod(lambda: False)  # type: ignore[assignment,unused-ignore]
    data = property(lambda self: self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return UnsignedTensor, (self.bits,)

    def __deepcopy__(self, memo: dict[int, Any]) -> UnsignedTensor:
        return UnsignedTensor(self.bits.clone())

    def __repr__(self) -> str:
        return f"{repr(self.widened())[:-1]}, dtype={self.dtype})"


def refuse_unsigned(op: str, x: Tensor | None) -> None:
    """For the few places that hand a tensor to the engine without an op."""
    if isinstance(x, UnsignedTensor):
        raise NotImplementedError(f"{op}: minigrad only moves and casts {x.dtype.name}; call long() or float() first")


def from_numpy(array: NDArray[Any]) -> Tensor:
    """A tensor on the memory of a NumPy array. A read-only array is never written."""
    try:
        return _C.from_numpy(array)
    except TypeError:
        if not isinstance(array, np.ndarray) or array.dtype.name not in ("uint16", "uint32"):
            raise
    return UnsignedTensor(_C.from_numpy(array.view(array.dtype.str.replace("u", "i"))))
