"""Starting a backward pass. The pass itself is cpp/autograd/backward.cpp."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.autograd.levels import for_this_level, modes_may_differ, require_values
from minigrad.ops.arguments import add_methods


class _EveryTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.TensorBase)


class Variable(metaclass=_EveryTensor):
    """Makes a leaf on the memory of `data`: `data.detach().requires_grad_(requires_grad)`. Any tensor counts as one."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        # `volatile` has had no effect since PyTorch 0.4.
        if not isinstance(data, _C.TensorBase):
            raise TypeError(f"Variable: data must be a tensor, not {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Tensor | Iterable[Tensor | None] | None = None,
    inputs: Tensor | Iterable[Tensor] | Mapping[str, Tensor] | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `.grad` of every leaf, or of `inputs` alone.

    A tensor with several elements needs its own gradient in `grad_tensors`. With `create_graph` the pass is recorded,
    so that the gradients can be differentiated in turn.
    """
    if grad_variables is not None and grad_tensors is not None:
        raise RuntimeError("backward: grad_variables is the old name of grad_tensors; give only one")
    grad_tensors = grad_variables if grad_tensors is None else grad_tensors
    roots, gradients = _roots_and_gradients("backward", tensors, grad_tensors)
    targets = () if inputs is None else _targets("backward", inputs)
    _C.run_backward(
        roots, gradients, create_graph if retain_graph is None else retain_graph, create_graph, targets, True
    )


def backward_from(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Adds this tensor's gradient to the `.grad` of each leaf that it depends on, or of `inputs` alone.

    A tensor with several elements needs `gradient`, the weight of each. `retain_graph` allows another pass, and
    `create_graph` records this one so that its results can be differentiated.
    """
    targets = () if inputs is None else _targets("backward", inputs)
    gradient = gradient if gradient is None else _dense(gradient)
    _C.run_backward(
        (self,), (gradient,), create_graph if retain_graph is None else retain_graph, create_graph, targets, True
    )


def register_hook(self: Tensor, hook: Callable[[Tensor], Any]) -> _C.HookHandle:
    """Calls `hook(gradient)` in each backward pass; it may return a new gradient. Gives a handle to `remove` it by.

    Inside `func.grad` and its kin, a hook acts for that derivative alone, and for none that is taken of it.
    """
    is_from_outside = self.is_leaf and not _C.is_variable(self)
    handle: _C.HookHandle = _C.add_hook(self, hook if is_from_outside else for_this_level(hook))
    return handle


class _AccumulationHook:
    """A hook on a leaf's entry, whose rule is to add to `.grad`. It is its own handle."""

    def __init__(self, leaf: Tensor, hook: Callable[..., Any]) -> None:
        self._hook = hook
        self._arrived: list[Tensor] = []
        self._handles = [_C.add_hook(leaf, self._note), leaf.register_post_accumulate_grad_hook(self._call)]

    def _note(self, gradient: Tensor) -> None:
        self._arrived = [gradient]

    def _call(self, leaf: Tensor) -> None:
        self._hook((), (self._arrived.pop(),))

    def remove(self) -> None:
        """Takes the hook off."""
        for handle in self._handles:
            handle.remove()


def _register_rule_hook(self: _C.Entry, hook: Any) -> Any:
    """Calls `hook(grad_inputs, grad_outputs)` after the entry's rule; it may return new `grad_inputs`."""
    if hasattr(self, "variable"):
        return _AccumulationHook(self.variable, hook)
    return self._add_hook(for_this_level(hook))


add_methods(backward=backward_from, register_hook=register_hook)
_C.Entry.register_hook = _register_rule_hook  # type: ignore[method-assign]


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor] | Mapping[str, Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Returns the gradient of `outputs` with respect to each of `inputs`, and changes no `.grad`.

    The result is a tuple, or a dictionary if `inputs` is one.

    An input that the outputs do not depend on is an error. It gets None with `allow_unused`, and zeros with
    `materialize_grads`. With `is_grads_batched`, `grad_outputs` and the results have a leading batch dimension.
    """
    if not only_inputs:
        warnings.warn("grad: only_inputs=False is ignored; backward() fills each leaf's .grad", FutureWarning, 2)
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    roots, gradients = _roots_and_gradients("grad", outputs, grad_outputs)
    targets = _targets("grad", inputs)
    if not create_graph:
        modes_may_differ()
    retain = create_graph if retain_graph is None else retain_graph
    found = list(_C.run_backward(roots, gradients, retain, create_graph, targets, False, is_grads_batched))
    for index, gradient in enumerate(found):
        if gradient is None and materialize_grads:
            shape = (gradients[0].shape[:1] if is_grads_batched else ()) + targets[index].shape
            found[index] = targets[index].new_zeros(shape).requires_grad_(create_graph)
        elif gradient is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {index}, of shape {list(targets[index].shape)}, appears to not have been used in the "
                "graph. Pass allow_unused=True to get None for it."
            )
    return dict(zip(inputs, found, strict=True)) if isinstance(inputs, Mapping) else tuple(found)


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, _C.TensorBase) else tuple(tensors)


def _roots_and_gradients(op: str, tensors: Any, given: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    roots = _as_tuple(tensors)
    gradients = (None,) * len(roots) if given is None else _as_tuple(given)
    if len(gradients) != len(roots):
        raise RuntimeError(f"{op}: got {len(roots)} tensors to differentiate, but {len(gradients)} gradients for them")
    return roots, tuple(map(_dense, gradients))


def _dense(gradient: Any) -> Any:
    require_values("backward", gradient)
    return gradient.to_dense() if getattr(gradient, "is_sparse", False) else gradient


def _targets(op: str, inputs: Any) -> tuple[Any, ...]:
    if not (targets := _as_tuple(inputs.values() if isinstance(inputs, Mapping) else inputs)):
        raise RuntimeError(f"{op}: inputs cannot be empty")
    if any(getattr(x, "is_sparse", False) for x in targets):
        raise NotImplementedError(f"{op}: inputs cannot be sparse; name the values that it was made from")
    return targets
