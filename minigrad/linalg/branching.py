"""Formulas that choose their ops by the values of their matrices, in a form that `minigrad.replay` can repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from minigrad import _C
from minigrad._deferred import computed_on_host
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.function import Function
from minigrad.autograd.grad_mode import enable_grad

Formula = Callable[..., Sequence[Tensor]]


def branching(name: str, formula: Formula, *inputs: Tensor) -> Sequence[Tensor]:
    """`formula(*inputs)`. It may read values, but they must not affect its results' shapes, and it must take a batch.

    A replay calls it again, and likewise calls it and its backward pass for each derivative.
    """
    return Branching.apply(name, formula, *inputs) if _C.is_recording() else formula(*inputs)


def _pulled_back(formula: Formula, count: int, *tensors: Tensor) -> Sequence[Tensor]:
    """The gradients of the first `count` tensors, where the others are those of the floating results."""
    goes_on = any(x.requires_grad for x in tensors)
    with enable_grad():
        inputs = [x if x.requires_grad else x.detach().requires_grad_() for x in tensors[:count]]
        results = [y for y in formula(*inputs) if y.is_floating_point()]
        live = [(y, g) for y, g in zip(results, tensors[count:], strict=True) if y.requires_grad]
        roots, seeds = [y for y, _ in live], [g for _, g in live]
        return grad(roots, inputs, seeds, create_graph=goes_on, materialize_grads=True)  # type: ignore[no-any-return]


def _pushed_forward(formula: Formula, count: int, *tensors: Tensor) -> Sequence[Tensor]:
    """The floating results' tangents, where those of the first `count` tensors follow them. A backward pass is linear
    in its seeds, so pulling back through it transposes it.
    """
    seeds = [_C.zeros_like(y) for y in formula(*tensors[:count]) if y.is_floating_point()]
    rule = partial(_pulled_back, formula, count)
    return _pulled_back(rule, count + len(seeds), *tensors[:count], *seeds, *tensors[count:])[count:]


class Branching(Function):
    formula = "dx = the formula's own backward pass from g"

    @staticmethod
    def forward(name: str, formula: Formula, *inputs: Tensor) -> Any:
        return tuple(computed_on_host(name, formula, *(x.detach() for x in inputs)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.options, ctx.are_floating = inputs[:2], [y.is_floating_point() for y in output]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (name, formula), inputs = ctx.options, ctx.saved_tensors
        seeds = [g for g, is_floating in zip(gradients, ctx.are_floating, strict=True) if is_floating]
        rule = partial(_pulled_back, formula, len(inputs))
        return None, None, *Branching.apply(f"{name}'s gradient", rule, *inputs, *seeds)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        (name, formula), inputs = ctx.options, ctx.saved_tensors
        rule = partial(_pushed_forward, formula, len(inputs))
        found = iter(Branching.apply(f"{name}'s tangent", rule, *inputs, *tangents[2:]))
        return tuple(next(found) if is_floating else None for is_floating in ctx.are_floating)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], name: str, formula: Formula, *inputs: Tensor) -> Any:
        batches = [
            x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(inputs, in_dims[2:], strict=True)
        ]
        return Branching.apply(name, formula, *batches), 0
