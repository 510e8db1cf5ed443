"""Transforms of functions, which compose in any order, and modules as pure functions for them to work on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from minigrad import ops
from minigrad._missing import missing_name
from minigrad._tensor import Tensor
from minigrad.autograd.batching import vmap
from minigrad.autograd.forward import hessian, jacfwd, jvp, linearize
from minigrad.autograd.reverse import grad, grad_and_value, jacrev, vjp
from minigrad.nn.modules.batchnorm import _BatchNorm
from minigrad.nn.modules.module import Module

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "linearize",
    "replace_all_batch_norm_modules_", "stack_module_state", "vjp", "vmap",
]  # fmt: skip

__getattr__ = missing_name(__name__)


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls a module with the given tensors in place of the parameters and buffers of the same names.

    With `tie_weights`, one name of a shared parameter stands for all. With `strict`, the names must be exactly the
    module's. A tensor that the module assigns to one of the names goes back into the dictionary, if only one is given.
    """
    parts = (
        [parameter_and_buffer_dicts] if isinstance(parameter_and_buffer_dicts, Mapping) else parameter_and_buffer_dicts
    )
    given = {name: tensor for part in parts for name, tensor in part.items()}
    if len(given) < sum(map(len, parts)):
        raise ValueError("functional_call: a name appears in more than one of the dictionaries")
    with _reparametrize_module(module, given, tie_weights, strict):
        output = module(*(args if isinstance(args, tuple) else () if args is None else (args,)), **(kwargs or {}))
    if isinstance(state := parameter_and_buffer_dicts, dict):
        state.update({path: given[path] for path in state})
    return output


@contextmanager
def _reparametrize_module(
    module: Module, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    """Swaps the tensors in for the block. Afterwards the dictionary has what the module last held by their names."""
    given = dict(parameters_and_buffers)
    own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    if tie_weights:
        replacement = {id(own[name]): tensor for name, tensor in given.items() if name in own}
        for name, tensor in own.items():
            if (
                id(tensor) in replacement
                and given.setdefault(name, replacement[id(tensor)]) is not replacement[id(tensor)]
            ):
                raise ValueError(f"functional_call: {name!r} is a tied weight, but was given two different values")
    if strict and given.keys() != own.keys():
        missing, unexpected = sorted(own.keys() - given.keys()), sorted(given.keys() - own.keys())
        raise RuntimeError(f"functional_call: missing keys {missing}, unexpected keys {unexpected}")

    replaced = []
    try:
        for path, tensor in given.items():
            parent, _, name = path.rpartition(".")
            owner = module.get_submodule(parent)
            for table in (owner._parameters, owner._buffers, owner.__dict__):
                if name in table:
                    replaced.append((path, table, name, table[name]))
                    table[name] = tensor
                    break
        yield
    finally:
        state = parameters_and_buffers
        state.update({path: table[name] for path, table, name, _ in replaced if path in state and name in table})
        for _, table, name, original in reversed(replaced):
            table[name] = original


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """An ensemble's parameters and buffers, each stacked into a new leaf, for `vmap` over `functional_call`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: expected at least one model, all of one class and in the same mode")

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        marks = [{name: x.requires_grad for name, x in state.items()} for state in states]
        if any(other != marks[0] for other in marks):
            raise RuntimeError("stack_module_state: the models differ in their names, or in what requires a gradient")
        return {
            name: ops.stack([s[name].detach() for s in states]).requires_grad_(mark) for name, mark in marks[0].items()
        }

    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Has each batch norm in `root` drop its running statistics, which `vmap` could not update. Returns `root`."""
    for module in root.modules():
        if isinstance(module, _BatchNorm):
            module.track_running_stats = False
            module._buffers.update(running_mean=None, running_var=None, num_batches_tracked=None)
    return root
