"""Comparing a whole model with its PyTorch twin, layer by layer."""

import copy
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import minigrad
from minigrad._nests import leaves_of, map_leaves
from minigrad._tensor import Tensor
from minigrad.autograd.faults import values_of
from minigrad.run import real_torch
from minigrad.study.check import HARDSIGMOID_TOLERANCE
from minigrad.study.difference import difference, magnitude
from minigrad.study.model_run import ModelRun, modules_of
from minigrad.study.tape import record
from minigrad.study.text import table

_TOLERANCE = {"float32": 5e-4, "float64": 1e-9}  # relative to a tensor's largest element; see check.py


@dataclass(frozen=True)
class ComparedTensor:
    """One row of a comparison: a tensor, and the largest difference from PyTorch's."""

    name: str  # of the layer, parameter or argument; empty for the whole model
    kind: str  # "output", "output gradient", "input gradient", "gradient", or "buffer" if that differs
    absolute: float
    relative: float  # in units of the largest element of PyTorch's tensor
    ok: bool
    where: str = field(repr=False)
    layer: str = field(default="", repr=False)  # the name of its class

    def __str__(self) -> str:
        return f"the {self.kind} of {self.name or 'the model'}{f' ({self.layer})' * bool(self.layer)}: {self.where}"


@dataclass
class Comparison:
    """What `compare` found. The rows follow the forward pass and then the backward pass."""

    rows: list[ComparedTensor]
    output: ComparedTensor  # the worst of the model's own outputs
    gradients: dict[str, ComparedTensor]  # by parameter name
    notes: list[str] = field(default_factory=list)

    @property
    def first_mismatch(self) -> ComparedTensor | None:
        """The row nearest to the cause; later ones may only inherit its error."""
        return next((row for row in self.rows if not row.ok), None)

    @property
    def ok(self) -> bool:
        """Whether every row agrees."""
        return self.first_mismatch is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [
            (row.name or "(model)", row.kind, f"{row.absolute:.1e}", f"{row.relative:.1e}", "ok" if row.ok else "WRONG")
            for row in self.rows
        ]
        verdict = "Everything agrees with PyTorch." if self.ok else f"First mismatch: {self.first_mismatch}."
        return "\n".join([table(["name", "tensor", "absolute", "relative", ""], rows), *self.notes, verdict])


def compare(ours: Callable[..., Any], theirs: Callable[..., Any], *inputs: Any) -> Comparison:
    """Runs a minigrad module or function and its PyTorch twin on the same inputs, forward and backward.

    The weights and buffers of `ours` are first copied into `theirs`; nothing else about either changes. Inputs may be
    tensors of either library or NumPy arrays. A result with several elements gets a random gradient.
    """
    torch = real_torch()
    if isinstance(ours, torch.nn.Module) or isinstance(theirs, minigrad.nn.Module):
        raise TypeError("compare: the first argument must be minigrad's, and the second its PyTorch twin")
    held = list(ours.state_dict().values()) if isinstance(ours, minigrad.nn.Module) else []
    for tensor in leaves_of(inputs, Tensor | torch.Tensor | np.ndarray) + held:
        if re.search("float16|complex", str(tensor.dtype)):
            raise ValueError(f"compare: it needs float32 or float64, not {tensor.dtype}. Use tape.check_against_torch.")
    names = _copy_weights(torch, ours, theirs)
    arrays = map_leaves(lambda x: values_of(x) if isinstance(x, Tensor | torch.Tensor) else x, inputs)
    report = _compare_runs(torch, ours, theirs, arrays, names)
    if report is None:
        ours, theirs = _variant(ours, "eval"), _variant(theirs, "eval")
        report = _compare_runs(torch, ours, theirs, arrays, names)
        if report is not None:
            report.notes.append("The model draws random numbers while training, so it was compared in eval mode.")
    if report is None:
        raise ValueError(
            "compare: the model draws random numbers, and PyTorch's differ. Turn that off, or use "
            "tape.check_against_torch, which reuses each draw."
        )
    if not report.ok and getattr(ours, "training", None) != getattr(theirs, "training", None):
        report.notes.append("Only one of the two models is in training mode.")
    wide = _compare_in_float64(torch, ours, theirs, arrays, names)
    if wide is not None and not wide.ok:
        wide.notes += [*report.notes, "These figures are from float64 copies of the models, where rounding hides less."]
        return wide
    if wide is not None and not report.ok and _each_op_agrees(ours, arrays):
        report.rows[:] = [replace(row, ok=True) for row in report.rows]
        report.output = replace(report.output, ok=True)
        report.gradients.update({row.name: row for row in report.rows if row.kind == "gradient"})
        report.notes.append(
            "The differences come from rounding, as when it puts the libraries on different sides of a kink: the "
            "models agree in float64, and each op agrees with PyTorch's as it is."
        )
    return report


def _compare_in_float64(torch: Any, ours: Any, theirs: Any, inputs: Any, names: dict[str, str]) -> Comparison | None:
    """None if there is nothing to widen, or if the models cannot run in float64."""
    held = [values_of(x) for x in ours.state_dict().values()] if modules_of(ours) else []
    if not any(array.dtype == np.float32 for array in leaves_of(inputs, np.ndarray) + held):
        return None
    wide = map_leaves(lambda x: x.astype(np.float64) if getattr(x, "dtype", None) == np.float32 else x, inputs)
    with ExitStack() as cleanup:
        for library in minigrad, torch:  # for the constants that forward makes
            cleanup.callback(library.set_default_dtype, library.get_default_dtype())
            library.set_default_dtype(library.float64)
        try:
            return _compare_runs(torch, _variant(ours, "double"), _variant(theirs, "double"), wide, names)
        except (RuntimeError, TypeError):  # A model holds float32 tensors that are not its parameters.
            return None


def _each_op_agrees(ours: Any, inputs: Any) -> bool:
    with record() as tape:
        run = ModelRun(minigrad, ours, inputs, [], {})
    return run.loss is not None and tape.check_against_torch(run.loss).ok


def _variant(model: Any, method: str) -> Any:
    """A copy. A result that a layer has kept, as `spectral_norm` does, can be copied only without its history."""
    held = [x for layer in modules_of(model).values() for x in leaves_of(vars(layer), Tensor | real_torch().Tensor)]
    results = {id(x): x.detach().clone() for x in held if x.grad_fn is not None}
    return getattr(copy.deepcopy(model, results), method)() if modules_of(model) else model


def _copy_weights(torch: Any, ours: Any, theirs: Any) -> dict[str, str]:
    """Returns our name for each of their names. Tensors pair up by name, or else by order."""
    states: list[dict[str, Any]] = [model.state_dict() if modules_of(model) else {} for model in (ours, theirs)]
    source, target = states
    names = dict(zip(target, target if source.keys() == target.keys() else source, strict=False))
    if len(source) != len(target):
        odd = sorted(source.keys() ^ target.keys())
        raise ValueError(f"compare: the models hold {len(source)} and {len(target)} tensors; only one has {odd}")
    for their_name, our_name in names.items():
        kinds = [(list(x.shape), values_of(x).dtype.name) for x in (source[our_name], target[their_name])]
        if kinds[0] != kinds[1]:
            raise ValueError(f"compare: our {our_name} is {kinds[0]}, but PyTorch's {their_name} is {kinds[1]}")
    if names:
        theirs.load_state_dict({key: torch.tensor(values_of(source[name])) for key, name in names.items()})
    return names


def _compare_runs(torch: Any, ours: Any, theirs: Any, inputs: Any, names: dict[str, str]) -> Comparison | None:
    """None if the model is random."""
    our_layers, their_layers = modules_of(ours), modules_of(theirs)
    layers = [
        name
        for name, layer in our_layers.items()
        if name and type(layer).__name__ == type(their_layers.get(name)).__name__
    ]
    random_state = minigrad.get_rng_state()
    got = ModelRun(minigrad, ours, inputs, layers, {})
    if not minigrad.equal(random_state, minigrad.get_rng_state()):
        minigrad.set_rng_state(random_state)
        return None
    expected = ModelRun(torch, theirs, inputs, layers, names)
    if len(got.results) != len(expected.results):
        raise ValueError(f"compare: ours returns {len(got.results)} tensors, and PyTorch's {len(expected.results)}")

    # A gradient that cancels to nothing, such as that of a bias before batch norm, is its layer's rounding noise.
    # So is a running mean of zero.
    layer_scale: dict[tuple[str, str], float] = {}
    for (name, kind, *_), array in expected.arrays.items():
        if kind in ("gradient", "buffer", "output gradient") and array.dtype.kind == "f":
            owner = (name, "gradient") if kind == "output gradient" else (name.rpartition(".")[0], kind)
            layer_scale[owner] = max(layer_scale.get(owner, 0.0), magnitude(array))

    rows = []
    for key in got.keys_in_order():
        name, kind = key[:2]
        if kind == "buffer" and name not in names.values():
            continue  # It is not in the state dict, so it was not copied.
        if key not in expected.arrays or got.calls[name] != expected.calls[name]:
            continue
        array, reference = got.arrays[key], expected.arrays[key]
        if name in layers and array.shape != reference.shape:
            continue  # The libraries feed this layer in different layouts.
        found = difference(array, reference)
        tolerance = _TOLERANCE.get(array.dtype.name, 0.0)
        if tolerance:
            tolerance = max(
                tolerance, _TOLERANCE[got.narrowest], HARDSIGMOID_TOLERANCE * (got.has_hardsigmoid and kind != "output")
            )
        allowed = tolerance * magnitude(reference)
        allowed += 100 * float(np.finfo(got.narrowest).eps) * layer_scale.get((name.rpartition(".")[0], kind), 0.0)
        is_ok, layer = found.absolute <= allowed, type(our_layers[name]).__name__ if name in layers else ""
        if kind != "buffer" or not is_ok:
            rows.append(ComparedTensor(name, kind, found.absolute, found.relative, is_ok, found.where, layer))
    for name in sorted(got.frozen):
        if (name, "gradient", 0, 0) in expected.arrays:
            rows.append(ComparedTensor(name, "gradient", np.inf, np.inf, False, "it is frozen only in our model"))
    output = max((row for row in rows if not row.name), key=lambda row: row.relative)
    return Comparison(rows, output, {row.name: row for row in rows if row.kind == "gradient"})
