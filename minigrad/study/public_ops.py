"""Recognising the library's public ops when they run, and reading their arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import minigrad

# These compute no tensor from tensors, so the recorder lets them pass.
_QUERIES = (
    "size stride dim numel data_ptr storage_offset element_size is_contiguous is_floating_point get_default_device"
)
_SETTINGS = "is_grad_enabled set_grad_enabled get_default_dtype result_type"
_PROTOCOLS = "__len__"
_TAPE = "register_hook retain_grad record_custom continue_history mark_written set_saving_hook"
_STUDY = "set_observer edge_of start_pass next_in_pass step_pass finish_pass"
NOT_OPS = frozenset(f"{_QUERIES} {_SETTINGS} {_PROTOCOLS} {_TAPE} {_STUDY}".split())


class PublicOp(NamedTuple):
    """Where PyTorch has the same op."""

    namespace: str  # "minigrad", "functional" or "Tensor"
    name: str
    function: Any


def _public_ops() -> Iterator[PublicOp]:
    """Under each function's own name only, not its other spellings. A later namespace is preferred."""
    members = {
        "Tensor": {name: inspect.getattr_static(minigrad.Tensor, name) for name in dir(minigrad.Tensor)},
        "functional": vars(minigrad.nn.functional),
        "minigrad": vars(minigrad),
    }
    for namespace, found in members.items():
        for name, member in found.items():
            function = member.fget if isinstance(member, property) else member
            is_hidden = name in NOT_OPS or (name.startswith("_") and not name.endswith("__"))
            if not is_hidden and inspect.isroutine(function) and getattr(function, "__name__", None) == name:
                yield PublicOp(namespace, name, function)


@functools.cache
def public_ops() -> dict[Any, PublicOp]:
    """By the object that Python calls."""
    constructors = [PublicOp("Tensor", cls.__name__, cls.__new__) for cls in (minigrad.Tensor, minigrad.nn.Parameter)]
    return {op.function: op for op in [*_public_ops(), *constructors]}


@functools.cache
def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []


def usual_form(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call, without those at their defaults, and with `inplace` by name."""
    given: list[Any] = []
    named = dict(kwargs)
    for index, parameter in enumerate(_parameters(function)):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return (*given, *args[index:]), named
        if index < len(args):
            named[parameter.name] = args[index]
        if named.get(parameter.name, parameter.default) is parameter.default:
            named.pop(parameter.name, None)
        elif len(given) == index and parameter.kind < parameter.KEYWORD_ONLY and parameter.name != "inplace":
            given.append(named.pop(parameter.name))
    return tuple(given), named


def by_name(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments under their parameters' names."""
    named = {}
    for index, parameter in enumerate(_parameters(function)[: len(args)]):
        is_rest = parameter.kind is parameter.VAR_POSITIONAL and index < len(args) - 1
        named[parameter.name] = args[index:] if is_rest else args[index]
    return named | kwargs
