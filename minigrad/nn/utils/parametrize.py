"""Constraining a module's tensor by computing it, on each access, from unconstrained ones.

The module gets a class of its own, with a property in the tensor's place. What is learned moves to
`module.parametrizations[name].original`.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.nn.modules.container import ModuleDict, ModuleList
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.nn.utils.reparametrize import Layer

_caches: list[dict[tuple[Module, str], Tensor]] = []  # one for each open `cached` block; the outermost is used


@contextmanager
def cached() -> Iterator[None]:
    """Computes each parametrized tensor only once in the block, as a recurrent loop wants."""
    _caches.append({})
    try:
        yield
    finally:
        _caches.pop()


class ParametrizationList(ModuleList):
    """The chain of modules that computes one tensor, and what it starts from: `original`, or `original0` and on.

    A module's optional `right_inverse(tensor)` gives an input, or several, from which it would compute `tensor`.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, before = unsafe, original.detach()
        start = original
        with suppress(NotImplementedError):
            start = self._inverted(original)
        if not isinstance(start, Tensor | Sequence):
            raise ValueError(f"right_inverse must return a tensor or several, but gave {type(start).__name__}")
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor:
            original.data = start  # It stays the same object, so that optimizers keep it.
        for name, part in zip(self._names(), [original] if self.is_tensor else start, strict=True):
            if isinstance(original, Parameter):
                setattr(self, name, part if part is original else Parameter(part, original.requires_grad))
            else:
                self.register_buffer(name, part)
        if not unsafe:
            try:
                _check_alike(before, self())
            except ValueError:
                original.data = before
                raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    @no_grad()
    def _inverted(self, value: Any) -> Any:
        for module in reversed(list(self)):
            value = module.right_inverse(value) if hasattr(module, "right_inverse") else value
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the chain gives `value`."""
        if lacking := [type(module).__name__ for module in self if not hasattr(module, "right_inverse")]:
            raise RuntimeError(f"cannot assign to a parametrized tensor: {lacking[0]} has no right_inverse")
        start = self._inverted(value)
        for name, part in zip(self._names(), [start] if self.is_tensor else start, strict=True):
            if part.dtype is not (original := getattr(self, name)).dtype:
                raise ValueError(f"right_inverse must keep the dtype {original.dtype}, but gave {part.dtype}")
            original.data = part

    def forward(self) -> Any:
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def _check_alike(old: Tensor, new: Any) -> None:
    if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        found = f"{new.dtype} {tuple(new.shape)}" if isinstance(new, Tensor) else type(new).__name__
        raise ValueError(
            f"unless unsafe=True, a parametrization must keep {old.dtype} {tuple(old.shape)}, not give {found}"
        )


def _compute(name: str, module: Any) -> Any:
    if not _caches:
        return module.parametrizations[name]()
    if (module, name) not in _caches[0]:
        _caches[0][module, name] = module.parametrizations[name]()
    return _caches[0][module, name]


def _assign(name: str, module: Any, value: Tensor) -> None:
    module.parametrizations[name].right_inverse(value)


def _class_like(cls: type, base: type) -> type:
    """A new subclass of `base` with the properties that `cls` has added to it."""
    members = {name: value for name, value in vars(cls).items() if isinstance(value, property) and cls is not base}
    members |= {"__deepcopy__": _deep_copy, "__reduce_ex__": _refuse_pickling}  # type: ignore[dict-item]
    return type(f"Parametrized{base.__name__}", (base,), members)


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    twin: Module = object.__new__(_class_like(type(module), type_before_parametrizations(module)))
    memo[id(module)] = twin
    twin.__setstate__(copy.deepcopy(vars(module), memo))
    return twin


def _refuse_pickling(module: Module, protocol: object) -> NoReturn:
    raise RuntimeError("a parametrized module cannot be pickled; save its state_dict() instead")


def register_parametrization(
    module: Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Layer:
    """From now on, `module.tensor_name` is `parametrization(original)`. A second call adds to the chain.

    Unless `unsafe`, the result must have the shape and the dtype of the tensor that it replaces.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            _check_alike(current := getattr(module, tensor_name), parametrization(current))
        module.get_submodule("parametrizations")[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    if (original := (module._parameters | module._buffers).get(tensor_name)) is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.__class__ = _class_like(type(module), type(module))
        module.add_module("parametrizations", ModuleDict())
    module.get_submodule("parametrizations")[tensor_name] = chain
    accessors = functools.partial(_compute, tensor_name), functools.partial(_assign, tensor_name)
    setattr(type(module), tensor_name, property(*accessors))
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor is parametrized, or any of the module's own."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def remove_parametrizations(module: Layer, tensor_name: str, leave_parametrized: bool = True) -> Layer:
    """Makes the tensor ordinary again, with its current value or else with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}")
    chains = module.get_submodule("parametrizations")
    chain = chains[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = chain()
    elif leave_parametrized:
        tensor = Parameter(tensor) if (tensor := chain()).requires_grad or chain._parameters else tensor
    else:
        raise ValueError(f"{tensor_name!r} is computed from several tensors, so it has no original to go back to")
    delattr(type(module), tensor_name)
    del chains[tensor_name]
    (module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer)(tensor_name, tensor)
    if not chains:
        delattr(module, "parametrizations")
        module.__class__ = type(module).__bases__[0]
    return module


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)
