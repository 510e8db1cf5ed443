"""Full backward hooks: two identity ops, before and after a module, that call the hooks as gradients pass through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd import Function
from minigrad.autograd.function_transforms import refuse_tangents_of_gradients

Gradients = tuple[Tensor | None, ...]


class BackwardHookFunction(Function):
    """Passes tensors through unchanged, and their gradients through a callback."""

    _copies_inputs = True

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        return None, *ctx.callback(gradients)

    @staticmethod
    def jvp(ctx: Any, callback: None, *tangents: Tensor | None) -> Gradients:
        return tangents


class BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: object, pre_hooks: list[Callable[..., Any]], hooks: list[Callable[..., Any]]) -> None:
        self.module, self.pre_hooks, self.hooks = module, pre_hooks, hooks
        self.active = bool(pre_hooks or hooks) and _C.is_grad_enabled()
        self.blanks: Gradients = ()  # what a hook sees for each input that gets no gradient
        self.inputs_need_gradient = False
        self.grad_output: Gradients | None = None  # held while backward is inside the module

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments to give the module."""
        if not self.active:
            return args
        self.inputs_need_gradient = any(map(_needs_gradient, args))
        self.blanks = tuple(
            x.new_zeros(()).expand(x.shape) if self.inputs_need_gradient and isinstance(x, Tensor) else None
            for x in args
        )
        return _watch(args, self._leave)

    def watch_output(self, output: Any) -> Any:
        """The output to give the module's caller."""
        if not self.active:
            return output
        if not isinstance(output, tuple):
            return _watch((output,), self._enter)[0]
        watched = _watch(output, self._enter)
        return watched if type(output) is tuple else type(output)(*watched)

    def _enter(self, grad_output: Gradients) -> Gradients:
        self.grad_output = grad_output = self._run(self.pre_hooks, grad_output)
        if not self.inputs_need_gradient:  # backward will never come out at the other end
            grad_input = self._leave(self.blanks)
            if any(gradient is not None for gradient in grad_input):
                raise RuntimeError("a backward hook returned a gradient, but no input of the module requires one")
        return grad_output

    def _leave(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # a second derivative can reach the inputs without having passed the output
            return grad_input
        filled = tuple(blank if g is None else g for g, blank in zip(grad_input, self.blanks, strict=True))
        return self._run(self.hooks, filled, grad_output)

    def _run(self, hooks: list[Callable[..., Any]], gradients: Gradients, *rest: Gradients) -> Gradients:
        for hook in hooks:
            result = hook(self.module, gradients, *rest)
            if result is None:
                continue
            if not isinstance(result, tuple | list) or len(result) != len(gradients):
                raise RuntimeError(f"a backward hook must return None or a tuple of {len(gradients)} gradients")
            gradients = tuple(result)
        return gradients


def _needs_gradient(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _watch(values: Sequence[Any], callback: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """`values` again, such that `callback` sees and may replace their gradients, one for each value."""
    live = [i for i, value in enumerate(values) if _needs_gradient(value)]
    count = len(values)

    def on_gradients(gradients: Gradients) -> Gradients:
        by_position = dict(zip(live, gradients, strict=True))
        replaced = callback(tuple(by_position.get(i) for i in range(count)))
        return tuple(replaced[i] for i in live)

    outputs = BackwardHookFunction.apply(on_gradients, *(values[i] for i in live)) if live else ()
    if outputs and _C.is_transformed():
        refuse_tangents_of_gradients(outputs[0])
    watched = dict(zip(live, outputs, strict=True))
    return tuple(watched.get(i, value) for i, value in enumerate(values))
