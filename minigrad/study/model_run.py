"""Running a model forward and backward in either library, and keeping what passes between its layers."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from minigrad._nests import leaves_of, map_leaves
from minigrad.autograd.faults import Array, values_of
from minigrad.autograd.history import history_of

_Key = tuple[str, str, int, int]  # name, kind, which call of the layer, which of its tensors


def modules_of(model: Any) -> dict[str, Any]:
    """By path; empty for a function."""
    return dict(model.named_modules()) if hasattr(model, "named_modules") else {}


def _put_back(layer: Any, name: str, tensor: Any, before: Any) -> None:
    """Forward may write to a weight or a buffer, or replace it."""
    if getattr(layer, name) is not tensor:
        setattr(layer, name, tensor)
    if not tensor.equal(before):
        tensor.data.copy_(before)


class ModelRun:
    """One library's forward and backward pass, and the arrays seen on the way."""

    def __init__(self, library: Any, model: Any, inputs: Any, layers: list[str], names: dict[str, str]) -> None:
        self.arrays: dict[_Key, Array] = {}
        self.calls: Counter[str] = Counter()
        self.loss: Any = None  # the results, weighted at random and summed
        self._library = library
        self._times: dict[_Key, float] = {}
        self._clock = itertools.count()

        parameters = dict(model.named_parameters()) if modules_of(model) else {}
        targets = {(names.get(name, name), "gradient", 0, 0): x for name, x in parameters.items() if x.requires_grad}
        self.frozen = {names.get(name, name) for name, x in parameters.items() if not x.requires_grad}
        with ExitStack() as cleanup, library.enable_grad():
            for name, layer in modules_of(model).items():
                for key, tensor in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
                    cleanup.callback(_put_back, layer, key, tensor, tensor.detach().clone())
                if name in layers:
                    self._watch(name, layer, cleanup)
            result = model(*map_leaves(lambda x: self._argument(x, targets), inputs))
            self.results = leaves_of(result, library.Tensor)
            if not self.results:
                raise TypeError(f"compare: expected {library.__name__} tensors as the result, but got {type(result)}")
            for index, output in enumerate(self.results):
                self._keep(("", "output", 0, index), output)
            self._differentiate(targets)
            for name, buffer in model.named_buffers() if modules_of(model) else ():
                self._keep((names.get(name, name), "buffer", 0, 0), buffer)

    @functools.cached_property
    def _history(self) -> list[Any]:
        return list(history_of(self.results))

    @property
    def has_hardsigmoid(self) -> bool:
        """For minigrad's run: whether gradients pass that op."""
        return any(node.op.startswith("hardsigmoid") for node in self._history)

    @property
    def narrowest(self) -> str:
        """For minigrad's run: the least precise float type on the way to its results."""
        dtypes = [dtype.name for node in self._history for dtype in node.dtypes] + [y.dtype.name for y in self.results]
        return "float32" if "float32" in dtypes else "float64"

    def keys_in_order(self) -> Iterator[_Key]:
        """Outputs from first to last, then gradients from last to first."""
        yield from (key for key in self.arrays if key[1] == "output")

        def time(key: _Key) -> float:
            layer_start = self._times.get((key[0].rpartition(".")[0], "start", 0, 0), -1.0)
            return self._times.get(key, layer_start + 0.5 if key[1] == "gradient" else -1.0)

        yield from sorted((key for key in self.arrays if key[1] != "output"), key=time, reverse=True)

    def _argument(self, value: Any, targets: dict[_Key, Any]) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        tensor = self._library.tensor(value)
        if not tensor.is_floating_point():
            return tensor
        count = sum(key[1] == "input gradient" for key in targets)
        targets[f"argument {count}", "input gradient", 0, 0] = tensor.requires_grad_()
        return tensor.clone()  # The model may write to its input.

    def _keep(self, key: _Key, tensor: Any) -> None:
        if tensor is not None:
            self.arrays[key] = values_of(tensor).copy()

    def _watch(self, name: str, layer: Any, cleanup: ExitStack) -> None:
        def watch_gradients(kind: str, tensors: list[Any]) -> None:
            for index, tensor in enumerate(tensors):
                if tensor.grad_fn is not None:
                    key = (name, kind, self.calls[name], index)
                    self._times[key] = next(self._clock)
                    tensor.register_hook(lambda gradient, key=key: self._keep(key, gradient))

        def before(_: Any, arguments: Any) -> None:
            watch_gradients("input gradient", leaves_of(arguments, self._library.Tensor)[:1])
            self._times[name, "start", self.calls[name], 0] = next(self._clock)

        def after(_: Any, arguments: Any, result: Any) -> None:
            outputs = leaves_of(result, self._library.Tensor)
            for index, output in enumerate(outputs):
                self._keep((name, "output", self.calls[name], index), output)
            watch_gradients("output gradient", outputs)
            self.calls[name] += 1

        cleanup.callback(layer.register_forward_pre_hook(before).remove)
        cleanup.callback(layer.register_forward_hook(after).remove)

    def _differentiate(self, targets: dict[_Key, Any]) -> None:
        for index, output in enumerate(self.results):
            if output.requires_grad:
                draw = np.random.default_rng(index).standard_normal(tuple(output.shape))
                term = (output * output.new_tensor(draw) if draw.size > 1 else output).sum()
                self.loss = term if self.loss is None else self.loss + term
        gradients = [None] * len(targets)
        if self.loss is not None and targets:
            gradients = self._library.autograd.grad(self.loss, list(targets.values()), allow_unused=True)
        for (key, target), gradient in zip(targets.items(), gradients, strict=True):
            self._keep(key, self._library.zeros_like(target) if gradient is None else gradient)
