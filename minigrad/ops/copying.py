"""Pickling and deep-copying tensors so that views of one block of memory still share their copy of it."""

from __future__ import annotations

import copy
import weakref
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad._types import DTYPES
from minigrad.ops.arguments import add_methods


class Memory:
    """A whole block. Its views all name the same object, so `pickle` and `deepcopy` copy it once."""

    def __init__(self, elements: Tensor) -> None:
        self.elements = elements

    def __reduce__(self) -> tuple[Any, ...]:
        dtype = self.elements.dtype
        bits = self.elements.view(DTYPES["int16"]) if dtype.name == "bfloat16" else self.elements  # NumPy lacks it
        return memory_of, (bits.numpy(force=True), self.elements.device.type, dtype)

    def __deepcopy__(self, memo: object) -> Memory:
        return Memory(self.elements.clone())


_in_use = weakref.WeakValueDictionary[tuple[Any, ...], Memory]()  # a copier's memo keeps each alive


def memory_of(array: Any, device: str, dtype: Any = None) -> Memory:
    """Unpickles a block."""
    elements = _C.from_numpy(array if array.flags.writeable else array.copy())
    return Memory(elements.view(dtype or elements.dtype).to(device))


def parts_of(x: Tensor) -> tuple[Any, ...]:
    """The arguments of `view_of` that give `x` again."""
    whole = _C.whole_storage(x)
    memory = _in_use.setdefault((whole.data_ptr(), len(whole), whole.dtype, whole.device), Memory(whole))
    cls = None if type(x) is Tensor else type(x)  # whose name under `minigrad run` is PyTorch's
    return cls, memory, tuple(x.shape), x.stride(), x.storage_offset(), x.requires_grad


def view_of(cls: Any, memory: Memory, size: Any, stride: Any, offset: int, requires_grad: bool) -> Any:
    """A leaf of class `cls`, or else a plain one, on the block."""
    view = memory.elements.as_strided(size, stride, offset)
    return _C.TensorBase.__new__(cls or Tensor, view).requires_grad_(requires_grad)


def reduce(self: Tensor, protocol: object) -> tuple[Any, ...]:
    """What `pickle` stores of a tensor."""
    return view_of, parts_of(self), vars(self) or None


def deep_copy(self: Tensor, memo: dict[int, Any]) -> Any:
    """What `copy.deepcopy` makes of a tensor."""
    if not self.is_leaf:
        raise RuntimeError("deepcopy: only a leaf tensor can be copied, as its history cannot; detach() it first")
    result = memo[id(self)] = view_of(*copy.deepcopy(parts_of(self), memo))
    if self.grad is not None:
        result.grad = self.grad.detach().clone()
    vars(result).update(copy.deepcopy(vars(self), memo))
    return result


add_methods(__reduce_ex__=reduce, __deepcopy__=deep_copy)
