"""Functions whose intermediate values are far larger than their inputs and results, run a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.function import Function
from minigrad.autograd.grad_mode import enable_grad


def by_rows(function: Callable[..., Tensor], count: int, rows: Sequence[Tensor], shared: Tensor) -> Tensor:
    """`function(*rows, shared)`, for `count` indices of dimension -2 at once. Backward computes each part again."""
    if count >= rows[0].size(-2) or _C.is_transformed():
        return function(*rows, shared)
    result: Tensor = _ByRows.apply(function, count, shared, *rows)
    return result


def _parts(count: int, tensors: Sequence[Tensor]) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(x.split(count, -2) for x in tensors), strict=True)


class _ByRows(Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Tensor], count: int, shared: Tensor, *rows: Tensor) -> Tensor:
        ctx.save_for_backward(shared, *rows)
        ctx.function, ctx.count = function, count
        return _C.cat([function(*part, shared) for part in _parts(count, rows)], -2)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        is_recorded, of_rows, of_shared = _C.is_grad_enabled(), [], None
        with enable_grad():
            shared, *rows = (x[...] if x.requires_grad else x.detach().requires_grad_() for x in ctx.saved_tensors)
            for g_part, *part in _parts(ctx.count, [g, *rows]):
                term, *others = grad(ctx.function(*part, shared), [shared, *part], g_part, create_graph=is_recorded)
                of_shared = term if of_shared is None else of_shared + term
                of_rows.append(others)
        return None, None, of_shared, *(_C.cat(list(parts), -2) for parts in zip(*of_rows, strict=True))
