"""Measuring one training step. The probe is on the stack of interceptors for that step alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import minigrad
from minigrad import _C, nn
from minigrad._nests import leaves_of
from minigrad._seam import Interceptor, Scope, hearing_scopes
from minigrad._tensor import Tensor
from minigrad.autograd.faults import Array, values_of
from minigrad.autograd.observers import source_of, user_frame
from minigrad.study import symptoms
from minigrad.study.monitoring.records import Layer, Sample
from minigrad.study.symptoms import Reading, norm

MOST_LAYERS = 500
_MOST_ATTENTION_WEIGHTS = 1 << 22
_EXAMPLES_TO_DIE = 64  # a unit is dead once it has been off for this many in a row, or for all so far
_ACTIVATIONS = symptoms.RECTIFIERS | symptoms.SQUASHERS.keys() | {"leaky_relu", "elu", "selu", "celu", "softplus"}
_PASSIVE = nn.Identity, nn.Flatten, nn.Unflatten  # their results are their inputs

Layers = dict[tuple[str, str], Layer]  # by name, and for an activation by the layer with weights before it


@contextmanager
def unseen() -> Iterator[None]:
    """For the monitor's own ops."""
    with hearing_scopes(False), minigrad.no_grad():
        yield


class _Sums:
    """Over a layer's calls in one step."""

    def __init__(self) -> None:
        self.count = self.examples = self.gradient_count = 0
        self.total = self.squares = self.gradient_squares = 0.0
        self.saturated = self.through_time = math.nan
        self.active: Array | None = None


class Probe(Interceptor):
    """Reads the result and the gradient of each layer, and the change in each weight."""

    def __init__(self, model: nn.Module, layers: Layers) -> None:
        self.outermost: list[nn.Module] = []  # the modules that the user's loop called
        self.losses: list[float] = []
        self._model, self._layers = model, layers
        self._paths = {module: path for path, module in model.named_modules()}
        self._sums: dict[Layer, _Sums] = {}
        self._running: list[nn.Module] = []
        self._weighted = ""  # the latest layer with weights...
        self._channels_first = False  # ...and where its units are
        self._activation = ""  # the latest that the running module applied
        self._along_time = math.nan
        self._is_in_op = self._is_in_backward = self._has_run_backward = False
        self._is_training = model.training
        self._parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._before: dict[str, Tensor] = {}
        self._uncleared = set(self._parameters)

    def scope(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        kind, function, args, _ = scope
        if function is _C.run_backward:
            return self._backward(scope, proceed)
        if self._is_in_backward or not _C.is_grad_enabled() or _C.is_transformed():
            return proceed(scope)
        if function is _C.recurrence:
            self._watch_time(*args, **scope.kwargs)
        elif function in (_C.scaled_dot_product_attention, _C.attention_weights) and len(args) > 2:
            result = proceed(scope)
            self._read_attention(result if function is _C.attention_weights else None, *args)
            return result
        if self._is_in_op or kind not in ("module", "bound", "composed"):
            return proceed(scope)
        if kind == "module":
            return self._module(scope, proceed) if args[0] in self._paths else proceed(scope)
        self._is_in_op = True
        try:
            result = proceed(scope)
        finally:
            self._is_in_op = False
        name = getattr(function, "__name__", "").rstrip("_")
        if name.startswith("conv") or name in ("linear", "embedding", "__matmul"):
            self._channels_first = name.startswith("conv")
        elif name == "softmax" and self._weighted:
            dim = args[1] if len(args) > 1 else scope.kwargs.get("dim", scope.kwargs.get("axis"))
            self._read_softmax(result, -1 if dim is None else dim, f"softmax after {self._weighted}")
        elif name in _ACTIVATIONS and self._running and _is_activation_module(self._running[-1]):
            self._activation = name
        elif name in _ACTIVATIONS and self._weighted:
            self._read(self._layer(name, name, self._weighted, f"{name} after {self._weighted}"), result, name)
        return result

    def _module(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        module, path = scope.args[0], self._paths[scope.args[0]]
        if not self._running and module not in self.outermost:
            self.outermost.append(module)
        has_weights = any(p is not None for p in module._parameters.values())
        name = path or type(module).__name__
        if has_weights:
            self._pass_weights(name)
        self._is_training, self._activation = self._model.training, ""
        self._running.append(module)
        try:
            result = proceed(scope)
        finally:
            self._running.pop()
        activation, self._activation = self._activation, ""
        if has_weights or not (module._modules or isinstance(module, _PASSIVE)):
            after = self._weighted if activation and not has_weights else ""
            is_shared = bool(after) and any(key[0] == name for key in self._layers)
            layer = self._layer(name, type(module).__name__, after, f"{name} after {after}" if is_shared else name)
            self._read(layer, result, activation)
        return result

    def _pass_weights(self, name: str) -> None:
        for layer in self._sums:
            layer.is_hidden = True
        self._weighted = name

    def _layer(self, key: str, kind: str, after: str, name: str) -> Layer | None:
        if (key, after) not in self._layers and len(self._layers) < MOST_LAYERS:
            self._layers[key, after] = Layer(name, kind, source_of(user_frame()))
        return self._layers.get((key, after))

    def _read(self, layer: Layer | None, result: Any, activation: str) -> None:
        y = next((y for y in leaves_of(result) if y.requires_grad or y.is_floating_point()), None)
        if layer is None or y is None or not y.numel():
            return
        sums = self._sums.setdefault(layer, _Sums())
        values = symptoms.real(y)
        sums.count, sums.total = sums.count + y.numel(), sums.total + float(values.sum())
        sums.squares += (size := norm(values)) * size
        if activation in symptoms.SQUASHERS:
            sums.saturated = np.nan_to_num(sums.saturated) + symptoms.saturated_share(y, activation) * y.numel()
        elif activation in symptoms.RECTIFIERS:
            active = symptoms.active_units(y, self._channels_first)
            sums.active = (
                active | sums.active if sums.active is not None and len(sums.active) == len(active) else active
            )
            sums.examples += y.numel() // len(active)

        def read_gradient(gradient: Tensor) -> None:
            if self._is_in_backward:
                with unseen():
                    sums.gradient_squares += (size := norm(gradient)) * size
                    sums.gradient_count += gradient.numel()

        if y.grad_fn is not None:
            y.register_hook(read_gradient)

    def _read_attention(self, weights: Tensor | None, query: Tensor, key: Tensor, *rest: Any) -> None:
        """The fused op never holds its weights, so they are computed again."""
        if weights is None and query.shape[:-1].numel() * key.size(-2) <= _MOST_ATTENTION_WEIGHTS:
            with unseen():
                weights = _C.attention_weights(query, key, *rest[1:])
        if weights is not None and self._running:
            owner = self._running[-1]
            self._read_softmax(weights, -1, f"softmax in {self._paths[owner] or type(owner).__name__}")

    def _read_softmax(self, weights: Tensor, dim: int, name: str) -> None:
        if weights.ndim and weights.size(dim) > 2 and (layer := self._layer(name, "softmax", "", name)):
            self._read(layer, weights.detach(), "")
            if sums := self._sums.get(layer):
                sums.saturated = np.nan_to_num(sums.saturated) + symptoms.peaked_share(weights, dim) * weights.numel()

    def _watch_time(
        self, gates: Tensor, *_: Any, cell: str, batch_first: bool = False, reverse: bool = False, **__: Any
    ) -> None:
        """A recurrent layer is one op, but the gradient of its gates has a row for each step of time."""
        self._activation, self._channels_first = "relu" if cell == "rnn_relu" else "tanh", False
        if gates.ndim != 3 or gates.grad_fn is None or not self._running or not gates.numel():
            return
        key = self._paths[self._running[-1]] or type(self._running[-1]).__name__, ""

        def read_gradient(gradient: Tensor) -> None:
            if self._is_in_backward and (sums := self._sums.get(self._layers.get(key))):  # type: ignore[arg-type]
                with unseen():
                    norms = values_of(symptoms.real(gradient).double().square().sum((int(not batch_first), 2)).sqrt())
                norms = np.trim_zeros(norms[::-1] if reverse else norms, "b")  # The loss may ignore the last steps.
                if norms.size:
                    with np.errstate(all="ignore"):
                        sums.through_time = float(np.fmax(sums.through_time, norms[0] / norms[-1]))

        gates.register_hook(read_gradient)

    def _backward(self, scope: Scope, proceed: Callable[[Scope], Any]) -> Any:
        roots, *_, accumulates = scope.args
        if self._is_in_backward or not accumulates:
            return proceed(scope)
        self._uncleared = {
            name for name in self._uncleared if (g := self._parameters[name].grad) is not None and norm(g) > 0
        }
        self.losses += [float(symptoms.real(root)) for root in roots[:1] if root.numel() == 1]
        self._is_in_backward = self._has_run_backward = True
        try:
            return proceed(scope)
        finally:
            self._is_in_backward = False
            self.keep_weights()

    def keep_weights(self) -> None:
        """As they are before the update. Lazy modules have theirs by now."""
        if not self._before:
            self._before = {name: p.detach().clone() for name, p in self._parameters.items()}

    def finish(self, step: int, loss: float, optimized: set[Tensor] | None) -> Sample:
        """The update is done. `optimized` is None if the user's own code made it."""
        readings = {layer: _reading(layer, sums) for layer, sums in self._sums.items()}
        sample = Sample(step, loss, readings, self._is_training)
        named = {layer.name: layer for layer in readings}
        ratios: dict[str, dict[bool, list[float]]] = {}  # by layer, and by whether the weight is a matrix
        for name, before in self._before.items():
            parameter = self._parameters[name]
            change, size = norm(parameter.detach() - before), max(norm(before), norm(parameter))
            if optimized is not None and parameter not in optimized and not change:
                sample.left_out += [name] * (parameter.grad is not None)
                continue
            sample.stale += [name] * (self._has_run_backward and name in self._uncleared)
            if size and parameter.grad is not None:
                owner = name.rpartition(".")[0] or type(self._model).__name__
                ratios.setdefault(owner, {}).setdefault(parameter.ndim > 1, []).append(change / size)
        for owner, kinds in ratios.items():
            # A bias starts at zero, so that its ratio says little. A norm's scale comes before its bias.
            ratio = max(kinds[True]) if True in kinds else kinds[False][0]
            if layer := named.get(owner) or self._layer(owner, "weights", "", owner):
                readings.setdefault(layer, Reading()).update = ratio
        return sample


def _is_activation_module(module: nn.Module) -> bool:
    return not module._modules and not module._parameters


def _reading(layer: Layer, sums: _Sums) -> Reading:
    mean = sums.total / sums.count
    variance = sums.squares / sums.count - mean * mean
    reading = Reading(mean, math.sqrt(max(variance, 0.0)), saturated=float(sums.saturated) / sums.count)
    reading.through_time = sums.through_time
    if sums.gradient_count:
        reading.gradient = math.sqrt(sums.gradient_squares)
        reading.gradient_spread = math.sqrt(sums.gradient_squares / sums.gradient_count)
    if sums.active is not None:
        if layer.idle is None or len(layer.idle) != len(sums.active):
            layer.idle, layer.examples = np.zeros(len(sums.active), np.int64), 0
        layer.idle, layer.examples = (
            np.where(sums.active, 0, layer.idle + sums.examples),
            layer.examples + sums.examples,
        )
        if layer.examples >= symptoms.FEWEST_EXAMPLES:
            reading.dead = float((layer.idle >= min(layer.examples, _EXAMPLES_TO_DIE)).mean())
            reading.units = len(layer.idle)
    return reading
