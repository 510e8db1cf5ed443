"""What the methods of a custom Function share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minigrad import _C
from minigrad._tensor import Tensor


class FunctionCtx:
    """What a Function's forward leaves for its backward. Set any attribute on it, but save tensors by method."""

    needs_input_grad: tuple[bool, ...] = ()
    _to_save: tuple[Tensor | None, ...] = ()
    _for_forward: tuple[Tensor | None, ...] = ()
    _is_saved: tuple[bool, ...] = ()  # False for what the entry does not hold
    _held: tuple[Tensor | None, ...] = ()  # those: None, and sparse tensors, which the engine does not know
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materializes = True
    _entry: _C.Entry | None = None  # only during backward, since the entry owns this object

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. The engine notices if they are overwritten, and frees them after use."""
        for index, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, _C.TensorBase):
                raise TypeError(
                    f"save_for_backward can only save tensors, but argument {index} is of type "
                    f"{type(tensor).__name__}. Keep it as an attribute of ctx."
                )
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What forward gave to `save_for_backward`."""
        if self._entry is None:
            return self._to_save
        tensors, held = iter(self._entry.saved_tensors), iter(self._held)
        return tuple(next(tensors if is_saved else held) for is_saved in self._is_saved)

    saved_variables = saved_tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` in `jvp`."""
        self._for_forward = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Names the inputs that forward overwrote. It must also return them."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Names the results that need no gradient. Backward still takes an argument for each."""
        self._non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, as by default, or None for a result that was not used."""
        self._materializes = value
