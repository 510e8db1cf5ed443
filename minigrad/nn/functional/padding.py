"""Padding."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["pad"]


@op
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Extends the last dimensions. `pad` is (left, right, top, bottom, ...), and a negative amount crops.

    "constant" fills with `value`, "reflect" mirrors about the edge, "replicate" repeats it and "circular" wraps round.
    """
    _check(input, pad, mode, value)
    if mode == "constant":
        untouched = (0,) * (input.ndim - len(pad) // 2)
        return _C.constant_pad(input, (*untouched, *pad[-2::-2]), (*untouched, *pad[::-2]), value or 0)
    output = input
    for dim, before, after in zip(range(-1, -1 - len(pad) // 2, -1), pad[::2], pad[1::2], strict=True):
        size = output.shape[dim]
        if mode == "circular" and (before < 0 or after < 0):  # this crops first, the others last
            output = _crop(output, dim, before, after)
            before, after = max(before, 0), max(after, 0)
        if before > 0 or after > 0:
            ends = _margin(output, dim, before, mode, True), _margin(output, dim, after, mode, False)
            output = _C.cat([*ends[0], output, *ends[1]], dim)
        output = _crop(output, dim, before, after)
        if mode in ("reflect", "replicate") and size + before + after == 0:
            raise RuntimeError(f"pad: padding {tuple(pad)} leaves nothing of shape {tuple(input.shape)}")
    return output if any(amount > 0 for amount in pad) and min(pad) >= 0 else output.clone()


def _check(input: Tensor, pad: Sequence[int], mode: str, value: float | None) -> None:
    shape, rank = tuple(input.shape), len(pad) // 2
    if len(pad) % 2 or rank > input.ndim:
        raise RuntimeError(f"pad: expected two amounts for each padded dimension of {shape}, but got {tuple(pad)}")
    if mode == "constant":
        return
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', not {mode!r}")
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value, but got {value}")
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all dimensions after (N, C) or (C), but got {tuple(pad)} for shape {shape}"
        )
    if mode != "circular" and 0 in shape[-rank - 1 :]:
        raise RuntimeError(f"pad: in mode {mode!r} only the batch may be empty, but got shape {shape}")


def _crop(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    if before >= 0 and after >= 0:
        return x
    length = x.shape[dim] + min(before, 0) + min(after, 0)
    if length < 0:
        raise RuntimeError(f"pad: cannot crop by ({before}, {after}) a dimension of size {x.shape[dim]}")
    return x.narrow(dim, max(-before, 0), length)


def _margin(x: Tensor, dim: int, width: int, mode: str, leading: bool) -> list[Tensor]:
    """What goes before or after `x` along `dim`: one tensor, or none."""
    if width <= 0:
        return []
    size, shape = x.shape[dim], list(x.shape)
    shape[dim] = width
    if mode == "replicate":
        return [x.narrow(dim, 0 if leading else size - 1, 1).expand(shape)]
    if width > size - (mode == "reflect"):
        raise RuntimeError(f"pad: {mode} padding of {width} is too much for a dimension of size {size}")
    if mode == "reflect":
        return [x.narrow(dim, 1 if leading else size - 1 - width, width).flip(dim)]
    return [x.narrow(dim, size - width if leading else 0, width)]
