"""Dropout, of single elements or of whole channels."""

from __future__ import annotations

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["dropout", "dropout1d", "dropout2d"]


def check_probability(p: float) -> None:
    """Raises unless `p` can be a dropout probability."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


@op
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and divides the rest by 1 - p to keep the mean."""
    check_probability(p)
    if not training or p == 0:
        return input
    return input.copy_(_C.dropout(input, p)) if inplace else _C.dropout(input, p)


def _drop_channels(input: Tensor, leading: int, p: float, training: bool, inplace: bool) -> Tensor:
    """Draws once for each position in the first `leading` dimensions."""
    check_probability(p)
    if not training or p == 0:
        return input
    scales = _C.dropout(input.new_ones(input.shape[:leading] + (1,) * (input.ndim - leading)), p)
    return input.mul_(scales) if inplace else input * scales


@op
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (N, C, L) or (C, L)."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected a 2D or 3D input, but got shape {tuple(input.shape)}")
    return _drop_channels(input, input.ndim - 1, p, training, inplace)


@op
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (N, C, H, W). The first two dimensions are always taken for N and C."""
    if input.ndim < 2 and training:
        raise RuntimeError(f"dropout2d: expected at least 2 dimensions, but got shape {tuple(input.shape)}")
    return _drop_channels(input, 2, p, training, inplace)
