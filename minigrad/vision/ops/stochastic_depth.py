"""Dropping whole residual branches."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn import Module

__all__ = ["StochasticDepth", "stochastic_depth"]


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Zeroes a residual branch with probability `p`, and scales it by 1 / (1 - p) otherwise (Huang et al., 2016).

    The draw is made once for the "batch", or for each "row" of it.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"stochastic_depth: p should be from 0 to 1, but got {p}")
    if mode not in ("batch", "row"):
        raise ValueError(f"stochastic_depth: mode should be 'batch' or 'row', but got {mode!r}")
    if not training or p == 0:
        return input
    shape = [size if mode == "row" and dim == 0 else 1 for dim, size in enumerate(input.shape)]
    survives = input.new_empty(shape).bernoulli_(1 - p)
    return input * (survives if p == 1 else survives / (1 - p))


class StochasticDepth(Module):
    """`stochastic_depth` as a layer. It does nothing in evaluation mode."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
