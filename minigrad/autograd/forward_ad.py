"""Forward mode by hand: give tensors tangents inside `dual_level`, run any ops, and read the results' tangents."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.levels import ForwardMode, dense

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]

_open_levels: list[int] = []


class UnpackedDualTensor(NamedTuple):
    """A tensor's values and its tangent, which is None if it has none."""

    primal: Tensor
    tangent: Tensor | None


@contextmanager
def dual_level() -> Iterator[None]:
    """A block in which tensors can have tangents. Afterwards they are ordinary tensors again."""
    with ForwardMode():
        yield


def enter_dual_level() -> int:
    """Opens what `dual_level` does, until `exit_dual_level`."""
    _open_levels.append(_C.open_forward_mode())
    return len(_open_levels) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """Closes the level that `enter_dual_level` opened last."""
    if not _open_levels or level not in (None, len(_open_levels) - 1):
        raise RuntimeError("exit_dual_level: only the level that was entered last can be left")
    _C.close_transform(_open_levels.pop())


def _check_level(level: int | None) -> None:
    if level is not None and level != max(len(_open_levels) - 1, 0):
        raise RuntimeError(f"forward_ad: level {level} is not the innermost one; nest func.jvp instead")


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` whose derivative along the chosen direction is `tangent`."""
    _check_level(level)
    dual = _C.make_dual(dense("make_dual", tensor), dense("make_dual", tangent))
    _C.lend_tangent(dual, True)
    return dual


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The two parts of a dual tensor, as views of it. Outside `dual_level`, there is no tangent."""
    _check_level(level)
    if not _C.is_transformed():
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(_C.primal_of(dense("unpack_dual", tensor)), _C.lend_tangent(tensor, False))
