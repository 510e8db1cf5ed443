"""Modules and gradients as pure functions, as meta-learning uses them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from typing import Any

from minigrad import autograd, ops
from minigrad._missing import missing_name
from minigrad._nests import leaves_of, map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.autograd.history import history_of
from minigrad.nn.modules.module import Module

__all__ = ["functional_call", "grad", "grad_and_value", "hessian", "jacrev", "vmap"]

__getattr__ = missing_name(__name__)

Argnums = int | tuple[int, ...]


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
    module's.
    """
    parts = (
        [parameter_and_buffer_dicts] if isinstance(parameter_and_buffer_dicts, Mapping) else parameter_and_buffer_dicts
    )
    given = {name: tensor for part in parts for name, tensor in part.items()}
    if len(given) < sum(map(len, parts)):
        raise ValueError("functional_call: a name appears in more than one of the dictionaries")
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
                    replaced.append((table, name, table[name]))
                    table[name] = tensor
                    break
        return module(*(args if isinstance(args, tuple) else () if args is None else (args,)), **(kwargs or {}))
    finally:
        for table, name, original in reversed(replaced):
            table[name] = original


def _has_other_leaves(results: Any, variables: list[Tensor]) -> bool:
    """Whether the results' history reaches a leaf that is not among `variables`."""
    own, entries = set(variables), history_of(result.view_as(result) for result in leaves_of(results))
    return any(not entry.next_functions and entry.variable not in own for entry in entries)


def _jacobian_and_result(
    func: Callable[..., Any], argnums: Argnums, has_aux: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    """Both are on the tape only if they depend on something outside that requires a gradient, so that calls nest."""
    arguments, recording = list(args), ops.is_grad_enabled()
    positions = (argnums,) if isinstance(argnums, int) else argnums
    with enable_grad():
        for i in positions:
            arguments[i] = map_tensors(
                lambda x: x.view_as(x) if x.requires_grad else x.detach().requires_grad_(), args[i]
            )
        chosen = arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in argnums)
        variables = leaves_of(chosen)
        result = func(*arguments, **kwargs)
    recording = recording and _has_other_leaves(result, variables)

    def jacobian(output: Tensor) -> Any:
        found: Sequence[Tensor | None] = [None] * len(variables)
        if output.requires_grad:
            rows = ops.eye(output.numel(), dtype=output.dtype, device=output.device).view(-1, *output.shape)
            found = autograd.grad(output, variables, rows, True, recording, allow_unused=True, is_grads_batched=True)
        blocks = dict(zip(variables, found, strict=True))

        def block(x: Tensor) -> Tensor:
            shape = output.shape + x.shape
            return x.new_zeros(shape) if (flat := blocks[x]) is None else flat.reshape(shape)

        return map_tensors(block, chosen)

    return map_tensors(jacobian, result[0] if has_aux else result), result if recording else map_tensors(
        Tensor.detach, result
    )


def grad_and_value(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of `func`'s scalar result for the arguments `argnums`, and that result.

    An argument may be a nest of dicts, lists and tuples. With `has_aux`, `func` returns (scalar, anything).
    """

    def checked(*args: Any, **kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if not isinstance(value := result[0] if has_aux else result, Tensor) or value.ndim:
            raise RuntimeError(f"grad: the function must return a 0-d tensor, but got {value!r}")
        return result

    return lambda *args, **kwargs: _jacobian_and_result(checked, argnums, has_aux, args, kwargs)


def _without_value(both: tuple[Any, Any], has_aux: bool) -> Any:
    derivative, result = both
    return (derivative, result[1]) if has_aux else derivative


def grad(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """`grad_and_value` without the value. With `has_aux` it returns (gradient, anything)."""
    return lambda *args, **kwargs: _without_value(grad_and_value(func, argnums, has_aux)(*args, **kwargs), has_aux)


def jacrev(func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False) -> Callable[..., Any]:
    """`grad` for results of any shape: each block has the result's dimensions and then the argument's."""
    return lambda *args, **kwargs: _without_value(_jacobian_and_result(func, argnums, has_aux, args, kwargs), has_aux)


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """A function that returns `func`'s second derivatives."""
    return jacrev(jacrev(func, argnums), argnums)


def vmap(
    func: Callable[..., Any], in_dims: int | tuple[int | None, ...] = 0, out_dims: int = 0, randomness: str = "error"
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of its arguments, in a Python loop, and stacks the results.

    An argument whose entry of `in_dims` is None is passed whole. `func` may draw random numbers only if `randomness`
    says whether they are the "same" or "different" for each slice.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: randomness must be 'error', 'same' or 'different', but got {randomness!r}")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        dims = (in_dims,) * len(args) if isinstance(in_dims, int) else in_dims
        if len(dims) != len(args) or not all(isinstance(dim, int | None) for dim in dims):
            raise ValueError(f"vmap: in_dims must have a number or None for each of {len(args)} arguments: {in_dims}")
        pairs = list(zip(args, dims, strict=True))
        sizes = {x.size(dim) for arg, dim in pairs if dim is not None for x in leaves_of(arg)}
        if len(sizes) != 1 or 0 in sizes:
            raise ValueError(f"vmap: the mapped dimensions must have one size, above 0, but got {sorted(sizes)}")
        results, generator = [], ops.get_rng_state()
        for i in range(sizes.pop()):
            if randomness == "same":
                ops.set_rng_state(generator)
            slices = [arg if dim is None else map_tensors(methodcaller("select", dim, i), arg) for arg, dim in pairs]
            results.append(func(*slices, **kwargs))
        if randomness == "error" and not generator.equal(ops.get_rng_state()):
            raise RuntimeError("vmap: the function draws random numbers; pass randomness='same' or 'different'")
        return map_tensors(lambda *rows: ops.stack(rows, out_dims), *results)

    return mapped
