"""Products and diagonals, with the defaults that `torch.linalg` gives them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.ops.arguments import op
from minigrad.ops.tables import first_powers


@op
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the vectors along `dim`."""
    return ops.cross(input, other, dim)


@op
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of each matrix's diagonal."""
    return A.diagonal(offset, dim1, dim2)


@op
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products of the vectors along `dim`."""
    if x.dtype != y.dtype or not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"vecdot: expected floating-point tensors of one dtype, but got {x.dtype} and {y.dtype}")
    return ((x.conj() if x.is_complex() else x) * y).sum(dim)


@op
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers 0 to N - 1 of each element, along a new last dimension."""
    x = x if x.ndim else x.unsqueeze(0)
    count = x.size(-1) if N is None else N
    if count < 2:
        raise RuntimeError(f"vander: N must be above 1, but got {count}")
    return first_powers(x, count)


@op
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of a chain of matrices, in the order with the fewest multiplications. An end may be a vector."""
    if len(tensors) < 2 or any(x.ndim != 2 for x in tensors[1:-1]) or not {tensors[0].ndim, tensors[-1].ndim} <= {1, 2}:
        raise RuntimeError(f"multi_dot: expected two or more matrices, but got {[list(x.shape) for x in tensors]}")
    first, *middle, last = tensors
    chain = [ops.atleast_2d(first), *middle, last if last.ndim == 2 else last.unsqueeze(1)]
    cuts = _best_cuts((*(x.size(0) for x in chain), chain[-1].size(1)))

    def product(start: int, end: int) -> Tensor:
        if end - start == 1:
            return chain[start]
        cut = cuts[start, end]
        return product(start, cut).mm(product(cut, end))

    return product(0, len(chain)).view(first.shape[:-1] + last.shape[1:])


@functools.lru_cache(maxsize=64)
def _best_cuts(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """Where the last product cuts each stretch of a chain, whose matrix i is sizes[i] by sizes[i + 1]."""
    costs, cuts = {(i, i + 1): 0 for i in range(len(sizes))}, {}
    for end in range(2, len(sizes)):
        for start in reversed(range(end - 1)):
            costs[start, end], cuts[start, end] = min(
                (costs[start, cut] + costs[cut, end] + sizes[start] * sizes[cut] * sizes[end], cut)
                for cut in range(start + 1, end)
            )
    return cuts
