"""Dropout, of single elements or of whole channels."""

from __future__ import annotations

from minigrad import _C
from minigrad._seam import op
from minigrad._tensor import Tensor

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]

_SELU_FLOOR = -1.7580993408473766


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


@op
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (N, C, D, H, W). With any other number of dimensions, the first is taken for C."""
    return _drop_channels(input, 2 if input.ndim == 5 else 1, p, training, inplace)


def _drop_to_saturation(input: Tensor, leading: int, p: float, training: bool, inplace: bool) -> Tensor:
    check_probability(p)
    if not training or p == 0:
        return input
    scale = 0 if p == 1 else ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    draws = _C.rand(input.shape[:leading] + (1,) * (input.ndim - leading), device=input.device)
    output = (_C.where(draws < p, _SELU_FLOOR, input) - p * _SELU_FLOOR) * scale
    return input.copy_(output) if inplace else output


@op
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for SELU nets: drops to SELU's lowest value, then restores a mean of 0 and a variance of 1."""
    return _drop_to_saturation(input, input.ndim, p, training, inplace)


@op
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, ...)."""
    if input.ndim < 2 and training and p:
        raise RuntimeError(f"feature_alpha_dropout: expected (N, C, ...), but got shape {tuple(input.shape)}")
    return _drop_to_saturation(input, 2, p, training, inplace)
