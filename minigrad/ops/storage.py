"""The block of memory under a tensor, and sharing it with other processes."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from minigrad import _C, _types
from minigrad._aliases import after_import
from minigrad._tensor import Tensor
from minigrad.ops.arguments import add_methods
from minigrad.ops.copying import Memory

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]

_BYTE = _types.DTYPES["uint8"]
_shares_when_sent = ContextVar("shares_when_sent", default=True)

address_keepers = weakref.WeakSet[Any]()  # each is told to `_forget_addresses()` when a block moves


class _Storage:
    """All the memory that a tensor and its views look into. `elements` is a vector on it."""

    def __init__(self, elements: Tensor) -> None:
        self.elements = elements

    @property
    def device(self) -> _types.device:
        """Where the memory is."""
        return self.elements.device

    def data_ptr(self) -> int:
        """Its address, which all views of one tensor have in common."""
        return self.elements.data_ptr()

    def nbytes(self) -> int:
        """Its size in bytes."""
        return self.elements.nbytes

    def size(self) -> int:
        """Its size in elements."""
        return len(self.elements)

    __len__ = size

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.elements.element_size()

    def tolist(self) -> list[Any]:
        """The elements."""
        return list(self.elements.tolist())

    def __getitem__(self, index: int | slice) -> Any:
        return type(self)(self.elements[index]) if isinstance(index, slice) else self.elements[index].item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.elements, dtype, copy=copy)

    def __setitem__(self, index: int | slice, value: float) -> None:
        self.elements[index] = value

    def clone(self) -> Self:
        """A copy."""
        return type(self)(self.elements.clone())

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return UntypedStorage(self.elements.view(_BYTE))

    def share_memory_(self) -> Self:
        """See `Tensor.share_memory_`."""
        share_memory_(self.elements)
        return self

    def is_shared(self) -> bool:
        """See `Tensor.is_shared`."""
        return is_shared(self.elements)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.elements})"


class UntypedStorage(_Storage):
    """A tensor's whole block of memory, as bytes."""

    @classmethod
    def from_file(cls, filename: str, shared: bool = False, nbytes: int = 0) -> Self:
        """The first bytes of a file. With `shared`, writes go to the file."""
        return cls(_C.from_numpy(np.memmap(filename, np.uint8, "r+" if shared else "c", shape=nbytes)))


class TypedStorage(_Storage):
    """A tensor's whole block of memory, as elements of its dtype."""

    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
        return self.elements.dtype


def is_storage(obj: object, /) -> bool:
    """Whether `obj` came from `untyped_storage` or `storage`."""
    return isinstance(obj, _Storage)


def untyped_storage(self: Tensor) -> UntypedStorage:
    """All the memory that the tensor looks into, as bytes."""
    return storage(self).untyped()


def storage(self: Tensor) -> TypedStorage:
    """All the memory that the tensor looks into, as elements."""
    return TypedStorage(_C.whole_storage(self))


def is_shared(self: Tensor) -> bool:
    """Whether other processes can be given this very memory."""
    return _C.file_of(self) >= 0


def share_memory_(self: Tensor) -> Tensor:
    """Moves the memory, with all its views, to where child processes read and write it too. Does nothing on a GPU."""
    if self.device.type == "cpu" and not is_shared(self):
        import tempfile

        # The file has no name, so it goes when its last user does, however that ends.
        with (
            open(os.memfd_create("minigrad"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file
        ):
            file.truncate(max(untyped_storage(self).nbytes(), 1))
            _C.move_to_file(self, file.fileno())
        for keeper in list(address_keepers):
            keeper._forget_addresses()
    return self


@contextlib.contextmanager
def sending_copies() -> Iterator[None]:
    """Within the block, a tensor that is sent to another process is copied, unless it is shared already."""
    token = _shares_when_sent.set(False)
    try:
        yield
    finally:
        _shares_when_sent.reset(token)


def _send(memory: Memory) -> tuple[Any, ...]:
    """How `multiprocessing` pickles a block: as the file that holds it."""
    from multiprocessing.reduction import DupFd

    elements = memory.elements
    if not elements.numel() or not (is_shared(elements) or _shares_when_sent.get()):
        return memory.__reduce__()
    if elements.is_cuda:
        raise NotImplementedError("minigrad cannot share a GPU's memory with another process; send tensor.cpu()")
    return _receive, (DupFd(_C.file_of(share_memory_(elements))), elements.nbytes, elements.dtype)


def _receive(handle: Any, size: int, dtype: _types.dtype) -> Memory:
    with open(handle.detach(), "rb", buffering=0) as file:
        return Memory(_C.vector_on_file(file.fileno(), size, dtype))


after_import("multiprocessing.reduction", lambda reduction: reduction.ForkingPickler.register(Memory, _send))
add_methods(untyped_storage=untyped_storage, storage=storage, is_shared=is_shared, share_memory_=share_memory_)
