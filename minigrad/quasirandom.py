"""Points that fill the unit cube more evenly than random ones do. They need SciPy."""

from __future__ import annotations

import warnings
from typing import Self

from minigrad import _types, ops
from minigrad._tensor import Tensor

__all__ = ["SobolEngine"]


class SobolEngine:
    """Sobol's sequence in `dimension` dimensions. `scramble` randomises it, by `seed` or the default generator."""

    MAXBIT, MAXDIM = 30, 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        try:
            from scipy.stats import qmc
        except ImportError:
            raise ImportError("SobolEngine needs SciPy: run `pip install scipy`") from None

        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"SobolEngine: the dimension must be from 1 to {self.MAXDIM}, but got {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        if scramble and seed is None:
            seed = int(ops.randint(2**31, (), device="cpu"))
        self._sequence = qmc.Sobol(dimension, scramble=scramble, bits=self.MAXBIT, seed=seed)

    @property
    def num_generated(self) -> int:
        """How many points have been drawn or skipped."""
        return int(self._sequence.num_generated)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: _types.dtype | None = None) -> Tensor:
        """The next points, [n, dimension]."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The balance properties")  # `draw_base2` is for those who need them
            points = ops.tensor(self._sequence.random(n), dtype=dtype or ops.get_default_dtype())
        return points if out is None else out.resize_as_(points).copy_(points)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: _types.dtype | None = None) -> Tensor:
        """The next 2^m points, which must bring the total to a power of two."""
        if (total := self.num_generated + 2**m).bit_count() != 1:
            raise ValueError(f"draw_base2: {total} points in all are not a power of two; use draw() or reset()")
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Goes back to the first point."""
        self._sequence.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        """Skips `n` points."""
        if n:
            self._sequence.fast_forward(n)
        return self
