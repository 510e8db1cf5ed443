"""Derivatives of whole functions: products with the Jacobian and the Hessian, and those matrices themselves.

`inputs` is a tensor or a tuple of tensors, and results are nested to match. With `create_graph` the results can be
differentiated again. With `strict`, an output that does not depend on an input is an error rather than a zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad import _C, ops
from minigrad._nests import map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.engine import grad
from minigrad.autograd.forward import jacfwd
from minigrad.autograd.function_transforms import check_transposed
from minigrad.autograd.grad_mode import enable_grad, set_grad_enabled
from minigrad.autograd.levels import ForwardMode, dense
from minigrad.autograd.reverse import jacobian_rows

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Function = Callable[..., Any]

_ROWS_AT_ONCE = 32  # of a Jacobian, unless `vectorize` lifts the bound on memory


class _Evaluation:
    """One recorded call of a function, on inputs of its own. In forward mode, they have the tangents `along`."""

    def __init__(self, op: str, func: _Function, inputs: Any, create_graph: bool, strict: bool, *along: Any) -> None:
        self.op, self.create_graph, self.strict = op, create_graph, strict
        values = [x if create_graph else _C.untaped(x) for x in self.tensors(inputs, "inputs")]
        if along:
            vector = [v if create_graph else _C.untaped(v) for v in self.vector(along[0], values)]
            values = [_C.make_dual(x, v) for x, v in zip(values, vector, strict=True)]
        self.inputs = tuple(_C.variables(values, (), True))
        result = func(*self.inputs)
        _C.retire(self.inputs)
        self.outputs = self.tensors(result, "function's outputs")
        self.has_one_input, self.has_one_output = not isinstance(inputs, tuple), not isinstance(result, tuple)

    def tensors(self, value: Any, role: str) -> tuple[Tensor, ...]:
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if not isinstance(item, _C.TensorBase):
                raise TypeError(f"{self.op}: the {role} must be a tensor or a tuple of them, not {type(item).__name__}")
        return tuple(dense(self.op, item) for item in items)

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
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        vector: Sequence[Tensor],
        again: bool = False,
        rows: int | None = None,
    ) -> tuple[Tensor, ...]:
        """vector^T J. `again` keeps the result differentiable. With `rows`, the vector is a matrix."""
        used = [i for i, output in enumerate(outputs) if output.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if used:
            roots, gradients = [outputs[i] for i in used], [vector[i] for i in used]
            found = grad(
                roots,
                inputs,
                gradients,
                True,
                again or self.create_graph,
                allow_unused=True,
                is_grads_batched=bool(rows),
            )
        if self.strict and (len(used) < len(outputs) or any(gradient is None for gradient in found)):
            raise RuntimeError(f"{self.op}: an output is independent of an input, which strict=True does not allow")
        leading = (rows,) if rows else ()
        return tuple(x.new_zeros(leading + x.shape) if g is None else g for x, g in zip(inputs, found, strict=True))

    def push_forward(self, outputs: Sequence[Tensor], v: Any) -> Sequence[Tensor | None] | None:
        """J v, from the transpose of the backward pass, or None if that pass is not on the tape itself."""
        vector = self.vector(v, self.inputs)
        if self.strict:
            self.pull_back(outputs, self.inputs, [ops.ones_like(y) for y in outputs])
        try:
            tangents: Sequence[Tensor | None] = _C.push_forward(outputs, self.inputs, vector, self.create_graph)
            check_transposed(self.op, outputs, self.inputs, vector, tangents)
        except RuntimeError:
            return None
        return tangents

    def with_tangents(self, outputs: Sequence[Tensor], tangents: Sequence[Any], is_single: bool) -> tuple[Any, Any]:
        product = [ops.zeros_like(y) if t is None else t.clone() for y, t in zip(outputs, tangents, strict=True)]
        return self.with_outputs(product, is_single)

    def gradient(self) -> tuple[Tensor, ...]:
        """The differentiable gradient of a scalar function."""
        if not self.has_one_output or self.outputs[0].numel() != 1:
            shapes = [list(output.shape) for output in self.outputs]
            raise RuntimeError(f"{self.op}: the function must return one tensor with one element, but gave {shapes}")
        return self.pull_back(self.outputs, self.inputs, [ops.ones_like(self.outputs[0])], again=True)

    def blocks(self, y: Tensor, vectorize: bool) -> Any:
        """The Jacobian of one output with respect to each input."""
        found = [x.new_zeros(0) for x in self.inputs]
        if y.numel():
            chunk_size = None if vectorize else _ROWS_AT_ONCE
            found = jacobian_rows(y, chunk_size, lambda g, rows: self.pull_back([y], self.inputs, [g], rows=rows))
        blocks = [block.reshape(y.shape + x.shape) for block, x in zip(found, self.inputs, strict=True)]
        return self.result(blocks, self.has_one_input)

    def result(self, tensors: Sequence[Tensor], is_single: bool) -> Any:
        tensors = tuple(tensors if self.create_graph else map(_C.untaped, tensors))
        return tensors[0] if is_single else tensors

    def with_outputs(self, product: Sequence[Tensor], is_single: bool) -> tuple[Any, Any]:
        return self.result(self.outputs, self.has_one_output), self.result(product, is_single)


def _times_vector(op: str, func: _Function, inputs: Any, v: Any, create_graph: bool, strict: bool) -> Any:
    """`jvp` or `hvp`, with the matrix that `jacobian` or `hessian` gives: hooks act, and `no_grad` makes constants.

    Forward mode knows neither, so it serves only where a Function's backward leaves the tape, and calls its `jvp`.
    """

    def evaluate(*along: Any) -> tuple[_Evaluation, Sequence[Tensor], bool]:
        call = _Evaluation(op, func, inputs, create_graph, strict, *along)
        return (call, call.gradient(), call.has_one_input) if op == "hvp" else (call, call.outputs, call.has_one_output)

    call, outputs, is_single = evaluate()
    if (tangents := call.push_forward(outputs, v)) is not None:
        return call.with_tangents(outputs, tangents, is_single)
    with ForwardMode():
        call, outputs, is_single = evaluate(v)
        call.outputs = tuple(map(_C.primal_of, call.outputs))
        return call.with_tangents(outputs, [_C.tangent_of(y) for y in outputs], is_single)


def _is_forward(op: str, strategy: str, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"{op}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")
    if strict and strategy == "forward-mode":
        raise RuntimeError(f"{op}: strict=True needs the strategy 'reverse-mode'")
    return strategy == "forward-mode"


def _forward_jacobian(func: _Function, inputs: Any, create_graph: bool) -> Any:
    with set_grad_enabled(create_graph):
        return jacfwd(func, tuple(range(len(inputs))))(*inputs) if isinstance(inputs, tuple) else jacfwd(func)(inputs)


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
    return _times_vector("jvp", func, inputs, v, create_graph, strict)


@enable_grad()
def vhp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the scalar `func(inputs)`, and the vector `v` times its Hessian."""
    call = _Evaluation("vhp", func, inputs, create_graph, strict)
    vector = call.vector(v, call.inputs)
    return call.with_outputs(call.pull_back(call.gradient(), call.inputs, vector), call.has_one_input)


@enable_grad()
def hvp(func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """Returns the scalar `func(inputs)`, and its Hessian times the vector `v`."""
    return _times_vector("hvp", func, inputs, v, create_graph, strict)


@enable_grad()
def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Block [i][j] has the shape of output i followed by that of input j. `vectorize` finds all rows at once."""
    if _is_forward("jacobian", strategy, strict):
        return _forward_jacobian(func, inputs, create_graph)
    call = _Evaluation("jacobian", func, inputs, create_graph, strict)
    blocks = tuple(call.blocks(output, vectorize) for output in call.outputs)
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
    """Block [i][j] has the shape of input i followed by that of input j."""

    @enable_grad()
    def gradient(*point: Tensor) -> Any:
        found = _Evaluation("hessian", func, point, True, strict).gradient()
        return found if isinstance(inputs, tuple) else found[0]

    if _is_forward("hessian", outer_jacobian_strategy, strict):
        return map_tensors(lambda y: y if create_graph else _C.untaped(y), _forward_jacobian(gradient, inputs, True))
    call = _Evaluation("hessian", func, inputs, create_graph, strict)
    blocks = tuple(call.blocks(each, vectorize) for each in call.gradient())
    return blocks[0] if call.has_one_input else blocks
