"""Recognising the library's public ops when they run, and reading their arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import minigrad
from minigrad import _C

_QUERIES = "size stride dim numel data_ptr storage_offset element_size is_contiguous is_floating_point __len__"
_NOT_COMPUTING = frozenset(f"{_QUERIES} result_type register_hook retain_grad".split())
_CARRYING_VALUES = "to_numpy", "from_nested", "run_backward"


@functools.cache
def _plumbing() -> frozenset[str]:
    """The extension's own functions: those that no op declares, and that the package does not export."""
    return frozenset(vars(_C).keys() - vars(minigrad).keys() - {op.name for op in _C.Op.all()} - {*_CARRYING_VALUES})


def is_no_op(function: Any) -> bool:
    """Whether a function of the extension computes no tensor from tensors, so that the recorder lets it pass."""
    name = function.__name__
    return name in _NOT_COMPUTING or (name in _plumbing() and getattr(_C, name) is function)


class PublicOp(NamedTuple):
    """Where PyTorch has the same op."""

    namespace: str  # "minigrad", "functional", "fft" or "Tensor"
    name: str
    function: Any


def _public_ops() -> Iterator[PublicOp]:
    """Under each function's own name only, not its other spellings. A later namespace is preferred."""
    members = {
        "fft": {name: x for name, x in vars(minigrad.fft).items() if "fft" in name},
        "Tensor": {name: inspect.getattr_static(minigrad.Tensor, name) for name in dir(minigrad.Tensor)},
        "functional": vars(minigrad.nn.functional),
        "minigrad": vars(minigrad),
    }
    for namespace, found in members.items():
        for name, member in found.items():
            function = member.fget if isinstance(member, property) else member
            is_hidden = name in _NOT_COMPUTING or (name.startswith("_") and not name.endswith("__"))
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
