"""Working through a large tensor a piece at a time, so that an op's temporaries stay small.

After `expand` or `unfold`, a temporary of a tensor's shape can be thousands of times the size of its data.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.ops.arguments import Dims, wrap_dims

PIECE_SIZE = 2**19  # elements
_LARGER_ON_A_GPU = 64  # times, since each launch costs more there
_FEWEST_LINES = 32  # in a piece, where threads can share only whole lines

Reduce = Callable[[Tensor, Dims, bool], Tensor]  # (input, dim, keepdim)
Join = Callable[[Tensor, Tensor], Tensor]


def pieces(input: Tensor, dim: int, least: int = 0) -> Sequence[Tensor]:
    """Views along `dim`, each of about PIECE_SIZE elements, or of `least` if that is more."""
    size = max(PIECE_SIZE * (1 if input.is_cpu else _LARGER_ON_A_GPU), least)
    return [input] if input.numel() <= size else input.split(max(size * input.size(dim) // input.numel(), 1), dim)


def reduce_in_pieces(reduce: Reduce, input: Tensor, dim: Dims, keepdim: bool, join: Join | None = None) -> Tensor:
    """`reduce(input, dim, keepdim)`. With `join`, which combines the results of two parts of a line, lines are cut too.

    An input on the tape stays whole: its gradient has the full shape anyway.
    """
    if input.numel() <= PIECE_SIZE or (input.requires_grad and _C.is_grad_enabled()):
        return reduce(input, dim, keepdim)
    return _in_pieces(reduce, input, dim, keepdim, join)


def _in_pieces(reduce: Reduce, input: Tensor, dim: Dims, keepdim: bool, join: Join | None) -> Tensor:
    dims = wrap_dims("reduction", () if dim is None else dim, input.ndim) or list(range(input.ndim))
    if input.element_size() == 2:  # Partial results would be rounded to 16 bits.
        join = None
    lines = 0 if join else _FEWEST_LINES * math.prod(map(input.size, dims))
    outermost_first = sorted(range(input.ndim), key=lambda d: (input.stride(d) != 0, -input.stride(d)))

    def reduced(x: Tensor) -> Tensor:
        for d in outermost_first:
            if (join or d not in dims) and len(parts := pieces(x, d, lines)) > 1:
                results = map(reduced, parts)
                return functools.reduce(join, results) if join and d in dims else _C.cat(list(results), d)
        return reduce(x, dim, True)

    return reduced(input) if keepdim else reduced(input).squeeze(dims)
