"""Derivatives of whole functions: products with the Jacobian and the Hessian, and those matrices themselves.

`inputs` is a tensor or a tuple of tensors, and results are nested to match. With `create_graph` the results can be
differentiated again. With `strict`, an output that does not depend on an input is an error rather than a zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Function = Callable[..., Any]


class _Evaluation:
    """One recorded call of a function, on inputs of its own."""

    def __init__(self, op: str, func: _Function, inputs: Any, create_graph: bool, strict: bool) -> None:
        self.op, self.create_graph, self.strict = op, create_graph, strict
        self.inputs = tuple(
            x.view(x.shape) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in self.tensors(inputs, "inputs")
        )
        result = func(*self.inputs)
        self.outputs = self.tensors(result, "function's outputs")
        self.has_one_input, self.has_one_output = not isinstance(inputs, tuple), not isinstance(result, tuple)

    def tensors(self, value: Any, role: str) -> tuple[Tensor, ...]:
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if not isinstance(item, _C.TensorBase):
                raise TypeError(f"{self.op}: the {role} must be a tensor or a tuple of them, not {type(item).__name__}")
        return items

    def vector(self, v: Any, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Checks the vector of a product. It may be left out where it has one element."""
        if v is None and len(like) == 1 and like[0].numel() == 1:
            return (ops.ones_like(like[0]),)
        vector = () if v is None else self.tensors(v, "vector v")
        have, want = ([list(x.shape) for x in tensors] for tensors in (vector, like))
        if have != want:
            raise RuntimeError(f"{self.op}: v must hold tensors of shapes {want}, but got {have or None}")
        return vector

    def pull_back(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], vector: Sequence[Tensor], again: bool = False
    ) -> tuple[Tensor, ...]:
        """vector^T J. `again` keeps the result differentiable."""
        used = [i for i, output in enumerate(outputs) if output.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if used:
            roots, gradients = [outputs[i] for i in used], [vector[i] for i in used]
            found = grad(roots, inputs, gradients, True, again or self.create_graph, allow_unused=True)
        if self.strict and (len(used) < len(outputs) or any(gradient is None for gradient in found)):
            raise RuntimeError(f"{self.op}: an output is independent of an input, which strict=True does not allow")
        return tuple(ops.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True))

    def push_forward(self, outputs: Sequence[Tensor], v: Any) -> tuple[Tensor, ...]:
        """J v. The product u^T J is linear in u, so pulling v back through it gives J v."""
        vector = self.vector(v, self.inputs)
        u = [ops.zeros_like(output).requires_grad_() for output in outputs]
        return self.pull_back(self.pull_back(outputs, self.inputs, u, again=True), u, vector)

    def gradient(self) -> tuple[Tensor, ...]:
        """The differentiable gradient of a scalar function."""
        if not self.has_one_output or self.outputs[0].numel() != 1:
            shapes = [list(output.shape) for output in self.outputs]
            raise RuntimeError(f"{self.op}: the function must return one tensor with one element, but gave {shapes}")
        return self.pull_back(self.outputs, self.inputs, [ops.ones_like(self.outputs[0])], again=True)

    def blocks(self, output: Tensor) -> Any:
        """The Jacobian of one output with respect to each input, found a row at a time."""
        rows = []
        for position in range(output.numel()):
            unit = output.new_zeros(output.numel())
            unit[position] = 1
            rows.append(self.pull_back([output], self.inputs, [unit.view(output.shape)]))
        blocks = [
            (ops.stack([row[i] for row in rows]) if rows else x.new_zeros(0)).reshape(output.shape + x.shape)
            for i, x in enumerate(self.inputs)
        ]
        return self.result(blocks, self.has_one_input)

    def result(self, tensors: Sequence[Tensor], is_single: bool) -> Any:
        tensors = tuple(tensors if self.create_graph else (x.detach() for x in tensors))
        return tensors[0] if is_single else tensors

    def with_outputs(self, product: Sequence[Tensor], is_single: bool) -> tuple[Any, Any]:
        return self.result(self.outputs, self.has_one_output), self.result(product, is_single)


def _check_strategy(op: str, strategy: str) -> None:
    if strategy != "reverse-mode":
        raise NotImplementedError(f"{op}: only the strategy 'reverse-mode' is supported, not {strategy!r}")


@enable_grad()
def vjp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns `func(inputs)`, and the vector `v` times its Jacobian."""
    call = _Evaluation("vjp", func, inputs, create_graph, strict)
    return call.with_outputs(
        call.pull_back(call.outputs, call.inputs, call.vector(v, call.outputs)), call.has_one_input
    )


@enable_grad()
def jvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns `func(inputs)`, and its Jacobian times the vector `v`."""
    call = _Evaluation("jvp", func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.outputs, v), call.has_one_output)


@enable_grad()
def vhp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the scalar `func(inputs)`, and the vector `v` times its Hessian."""
    call = _Evaluation("vhp", func, inputs, create_graph, strict)
    vector = call.vector(v, call.inputs)
    return call.with_outputs(call.pull_back(call.gradient(), call.inputs, vector), call.has_one_input)


@enable_grad()
def hvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the scalar `func(inputs)`, and its Hessian times the vector `v`."""
    call = _Evaluation("hvp", func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.gradient(), v), call.has_one_input)


@enable_grad()
def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Block [i][j] has the shape of output i followed by that of input j. `vectorize` gives the same result."""
    _check_strategy("jacobian", strategy)
    call = _Evaluation("jacobian", func, inputs, create_graph, strict)
    blocks = tuple(call.blocks(output) for output in call.outputs)
    return blocks[0] if call.has_one_output else blocks


@enable_grad()
def hessian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Block [i][j] has the shape of input i followed by that of input j. `vectorize` gives the same result."""
    _check_strategy("hessian", outer_jacobian_strategy)
    call = _Evaluation("hessian", func, inputs, create_graph, strict)
    blocks = tuple(call.blocks(gradient) for gradient in call.gradient())
    return blocks[0] if call.has_one_input else blocks
