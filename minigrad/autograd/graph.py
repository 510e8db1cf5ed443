"""Hooks on what the tape saves, to compress it or to move it elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad import _C
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]

__getattr__ = missing_name(__name__)

Node = _C.Entry


class saved_tensors_hooks:
    """In this block, entries keep `pack_hook(tensor)` for each tensor, and their rules read `unpack_hook` of that.

    A rule still raises if it would read a tensor that has been overwritten.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer_hooks: list[Any] = []

    def _save(self, tensor: Tensor) -> Callable[[], Tensor]:
        with no_grad():
            packed = self.pack_hook(tensor)
        shape, dtype, version, is_contiguous = tensor.shape, tensor.dtype, tensor._version, tensor.is_contiguous()
        address = tensor.data_ptr() if isinstance(packed, Tensor) and _C.may_overlap(packed, tensor) else None

        def reload() -> Tensor:
            with no_grad():
                again = self.unpack_hook(packed)
            if not isinstance(again, Tensor) or (again.shape, again.dtype) != (shape, dtype):
                raise TypeError(f"saved_tensors_hooks: unpack_hook must return a {dtype} tensor of shape {list(shape)}")
            if again.data_ptr() == address and again._version != version:
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an inplace operation: "
                    f"a {dtype} tensor of shape {list(shape)}, which pack_hook kept without a copy"
                )
            return again.detach().contiguous() if is_contiguous else again

        return reload

    def __enter__(self) -> None:
        self._outer_hooks.append(_C.set_saving_hook(self._save))

    def __exit__(self, *exception: object) -> None:
        _C.set_saving_hook(self._outer_hooks.pop())


class save_on_cpu(saved_tensors_hooks):
    """Keeps saved tensors in the CPU's memory until their rules need them. `pin_memory` changes nothing."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.device, x.to("cpu", copy=True)), lambda packed: packed[1].to(packed[0]))
