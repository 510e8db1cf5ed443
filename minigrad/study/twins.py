"""Repeating one recorded call in PyTorch."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

import minigrad
from minigrad._nests import leaves_of, map_leaves
from minigrad.autograd.faults import Array, values_of
from minigrad.study.entries import Call, Edge, Value
from minigrad.study.finite_differences import Uncheckable
from minigrad.study.twin_terms import Terms


class Twin:
    """PyTorch's version of a call. Raises Uncheckable if there is none."""

    def __init__(self, torch: Any, call: Call) -> None:
        self.torch, self.call = torch, call
        if call.random_state is not None or call.writes_through_view or not call.outputs:
            raise Uncheckable(f"this call of {call.name} cannot be repeated as a whole")
        owners = {"minigrad": torch, "functional": torch.nn.functional, "Tensor": torch.Tensor, "fft": torch.fft}
        function = getattr(owners[call.namespace], call.name, None) if call.is_public else _declared_twin(torch, call)
        if function is None:
            raise Uncheckable(f"PyTorch has no op like {call.name}")
        self.function = function if callable(function) else function.__get__

    def run(
        self, incoming: dict[Edge, Array], change: Callable[[Array], Array] = lambda array: array
    ) -> dict[int | Edge, Array]:
        """Its results by position, and the inputs' gradients by edge. `change` alters each floating input first."""
        torch, leaves = self.torch, dict[Edge, Any]()

        def convert(argument: Any) -> Any:
            if isinstance(argument, minigrad.dtype):
                return getattr(torch, argument.name)
            if isinstance(argument, minigrad.device):
                return "cpu"
            if not isinstance(argument, Value):
                return argument
            tensor = torch.tensor(change(argument.array) if argument.array.dtype.kind in "fc" else argument.array)
            # A clone, because the op may write to it.
            return leaves.setdefault(argument.edge, tensor.requires_grad_()).clone() if argument.edge else tensor

        try:
            args, kwargs = map_leaves(convert, (self.call.args, self.call.kwargs))
            result = self.function(*args, **kwargs)
            outputs = leaves_of(args[0] if result is None else result, torch.Tensor)
            # A weighted sum has the weights as its gradient, and spares PyTorch a second of imports to check them.
            sums = [
                (output * torch.tensor(incoming[value.edge]).to(output.dtype).conj()).sum().real
                for output, value in zip(outputs, self.call.outputs, strict=True)
                if value.edge in incoming and output.requires_grad and output.shape == value.array.shape
            ]
            targets = list(leaves.values())
            gradients = torch.autograd.grad(sums, targets, allow_unused=True) if sums else [None] * len(targets)
        except Exception as error:
            raise Uncheckable(f"PyTorch's {self.call.name} raised {error!r}") from error
        results: dict[int | Edge, Array] = {i: values_of(output) for i, output in enumerate(outputs)}
        for (edge, leaf), gradient in zip(leaves.items(), gradients, strict=True):
            results[edge] = np.zeros_like(values_of(leaf)) if gradient is None else values_of(gradient)
        return results


def _declared_twin(torch: Any, call: Call) -> Callable[..., Any] | None:
    """PyTorch's version of an entry of the engine, as its op declares it. It takes the entry's inputs and options."""
    if (op := call.declaration) is None:
        return None
    result = call.outputs[0].array
    if op.is_random:
        return lambda x, **_: x.copy_(torch.tensor(result))  # the recorded draw
    name = op.name.removesuffix("_")
    places = (torch.nn.functional, name), (torch, name), (torch.Tensor, op.name)
    namesake = next(filter(callable, (getattr(*place, None) for place in places)), None)
    if not op.twin and namesake is None:
        return None

    def twin(*inputs: Any, **options: Any) -> Any:
        waiting, kinds = list(inputs), op.parameters
        if options.get("accumulate") and call.is_alone_in_a_rule:
            waiting[0] = inputs[0] - inputs[0].detach()  # A rule added to zeros, which are gone once it is recorded.
        listed = len(inputs) - [*kinds.values()].count("tensor")
        arguments = {
            key: waiting.pop(0)
            if kind == "tensor"
            else [waiting.pop(0) for _ in range(listed)]
            if kind == "tensors"
            else options[key]
            for key, kind in kinds.items()
        }
        if op.twin:
            return eval(op.twin, Terms(torch, result, namesake).names() | arguments)
        keywords = op.signature.partition("*, ")[2]
        named = {key: arguments.pop(key) for key in kinds if re.search(rf"\b{key}\b", keywords)}
        return namesake(*arguments.values(), **named)  # type: ignore[misc]

    return twin
