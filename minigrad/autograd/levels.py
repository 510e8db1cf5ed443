"""Opening the engine's transforms for the length of a `with` block; cpp/transforms/transform.h explains them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minigrad import _C

if TYPE_CHECKING:
    from minigrad._tensor import Tensor


def dense(op: str, x: Tensor) -> Tensor:
    """`x`, which goes into or comes out of a transform. The engine sees only the shape of a sparse tensor."""
    if x.is_sparse:
        raise NotImplementedError(f"{op}: a sparse tensor cannot be transformed; use its values(), or to_dense()")
    return x


class _Level:
    level: int

    def __exit__(self, *exception: object) -> None:
        _C.close_transform(self.level)


class Vmap(_Level):
    """Inside, `_C.batch` hides a dimension of `size` samples, and `_C.unbatch` shows it. `level` reopens an old one."""

    def __init__(self, size: int, randomness: str = "error", level: int | None = None) -> None:
        self.options = size, randomness, level

    def __enter__(self) -> None:
        self.level = _C.open_vmap(*self.options)


class ForwardMode(_Level):
    """Inside, `_C.make_dual` gives a tensor a tangent, and `_C.tangent_of` reads one."""

    def __enter__(self) -> None:
        self.level = _C.open_forward_mode()
