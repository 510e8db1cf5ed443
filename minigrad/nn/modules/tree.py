"""A module as a node in a tree: how it comes to own parameters, buffers and children, and how to walk them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any, TypeAlias, cast

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.nn.modules.registry import Registry, show
from minigrad.nn.parameter import Buffer, Parameter

_REGISTRIES = ("_parameters", "_buffers", "_modules")


Module: TypeAlias = Any  # It extends the class below, which therefore cannot import it.


def _mentions(code: object, name: str) -> bool:
    """Whether this is compiled code that uses the attribute `name`, perhaps in a comprehension or a lambda."""
    return isinstance(code, CodeType) and (name in code.co_names or any(_mentions(c, name) for c in code.co_consts))


def _has_itself(module: Module, name: str) -> bool:
    """`hasattr`, without asking a wrapper's `__getattr__`, which may need the very child that is being added."""
    try:
        object.__getattribute__(module, name)
    except AttributeError:
        return False
    return True


class _MembersByName:
    """PyTorch's `Module.__getattr__`. Having one slows every lookup, so only classes that need it get this base."""

    def __getattr__(self, name: str) -> Any:
        for registry in _REGISTRIES:
            if name in (members := vars(self).get(registry, {})):
                return members[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class ModuleTree:
    """The part of `Module` that keeps track of its members."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]

    def __init__(self) -> None:
        for name in _REGISTRIES:
            ModuleTree.__setattr__(self, name, {})  # past a subclass's, which may not know of registries
        self._non_persistent_buffers_set: set[str] = set()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in vars(cls).items():
            if isinstance(member, _C.Scoped) and "." not in member.__qualname__:
                setattr(cls, name, staticmethod(member))  # `act = F.gelu`, which in PyTorch is built in and so unbound
        methods = (inspect.unwrap(member) for member in vars(cls).values() if inspect.isfunction(member))
        codes = (getattr(method, "__code__", None) for method in methods)
        callers = [code for code in codes if _mentions(code, "__getattr__")]
        if any(_mentions(code, "Module") for code in callers):  # `nn.Module.__getattr__(self, name)`
            give_modules_getattr()
        # A `__setattr__` of its own may keep members in plain dictionaries, which set no attributes.
        if (callers or "__setattr__" in vars(cls)) and not issubclass(cls, _MembersByName):
            cls.__bases__ = (*(base for base in cls.__bases__ if base is not object), _MembersByName)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. None reserves the name, as for a layer without a bias."""
        self._register_member("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module but is not learned. A persistent one is in the state dict."""
        self._register_member("_buffers", name, tensor, Tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child, which becomes the attribute `name`."""
        self._register_member("_modules", name, module, ModuleTree)
        if module is not None:
            module._join_registries()

    register_module = add_module

    def _register_member(self, registry: str, name: str, value: object, expected: type) -> None:
        noun = registry[1:-1]
        if registry not in vars(self):
            raise AttributeError(f"cannot assign the {noun} {name!r} before Module.__init__() is called")
        if not isinstance(name, str):
            raise TypeError(f"a {noun}'s name must be a string, but got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {noun}'s name can neither be empty nor contain '.', but got {name!r}")
        if value is not None and not isinstance(value, expected):
            wanted = "Module" if expected is ModuleTree else expected.__name__
            raise TypeError(f"cannot assign {type(value).__name__} as the {noun} {name!r}: expected a {wanted} or None")
        if name not in vars(self)[registry] and _has_itself(self, name):
            raise KeyError(f"cannot add the {noun} {name!r}: the attribute already exists")
        vars(self)[registry][name] = value
        show(self, name, value)  # in case the registry is a plain dictionary, or was taken from another module's

    def _forget_member(self, name: str, *, but: str = "") -> None:
        for registry in _REGISTRIES:
            if registry != but:
                vars(self).get(registry, {}).pop(name, None)
        vars(self).get("_non_persistent_buffers_set", set()).discard(name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if name in _REGISTRIES:
            if isinstance(old := attributes.get(name, ()), Registry):
                old.release(self)
            for member in old:
                attributes.pop(member, None)
            attributes[name] = Registry.owned_by(self, value)
        elif name == "__dict__":
            self._release_registries()
            super().__setattr__(name, value)
            self._own_registries()
        elif isinstance(value, Parameter) or name in attributes.get("_parameters", ()):
            if isinstance(value, Parameter):
                self._forget_member(name, but="_parameters")
                attributes.pop(name, None)
            self.register_parameter(name, value)
        elif isinstance(value, ModuleTree) or name in attributes.get("_modules", ()):
            if isinstance(value, ModuleTree):
                self._forget_member(name, but="_modules")
                attributes.pop(name, None)
                if "_modules" in attributes and hasattr(type(self), name):  # such as `self.parameters = ...`
                    attributes["_modules"][name] = value
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            self._register_member("_buffers", name, value, Tensor)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if not any(name in vars(self).get(registry, ()) for registry in _REGISTRIES):
            super().__delattr__(name)
        self._forget_member(name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._release_registries()
        vars(self).update(state)
        self._own_registries()

    def _release_registries(self) -> None:
        for name in _REGISTRIES:
            if isinstance(old := vars(self).get(name), Registry):
                old.release(self)

    def _own_registries(self) -> None:
        for name in vars(self).keys() & _REGISTRIES:
            vars(self)[name] = Registry.owned_by(self, vars(self)[name])

    def _join_registries(self) -> None:
        """`vars(a).update(vars(b))` gives `a` the registries of `b` unseen, so this is done when `a` is put to use."""
        for name in _REGISTRIES:
            if isinstance(registry := vars(self).get(name), Registry) and not registry.has_owner(self):
                Registry.owned_by(self, registry)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children with their names. A child that has two names comes once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and then all below it, depth first, with their dotted paths. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths. A shared one comes once, under its first name."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted paths."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[Any]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen, once = set(), remove_duplicate
        for path, module in self.named_modules(None, prefix, once) if recurse else [(prefix, self)]:
            for name, tensor in get_members_fn(module):
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def children(self) -> Iterator[Module]:
        """The direct children."""
        return (child for _, child in self.named_children())

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and then all below it, depth first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path such as "features.0". The empty path is this module."""
        module = self
        for name in target.split(".") if target else ():
            child = getattr(module, name)
            if not isinstance(child, ModuleTree):
                raise AttributeError(f"{name!r} in {target!r} is a {type(child).__name__}, not a module")
            module = child
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts a module at a dotted path. If `strict`, there must be one there already."""
        if not target or not isinstance(module, ModuleTree):
            raise ValueError(f"set_submodule() expects a path and a module, but got {target!r} and {module!r}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            self.get_submodule(target)
        parent.add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return cast(Parameter, self._tensor_at_path("_parameters", target))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._tensor_at_path("_buffers", target)

    def _tensor_at_path(self, registry: str, target: str) -> Tensor:
        path, _, name = target.rpartition(".")
        tensors: dict[str, Tensor] = getattr(self.get_submodule(path), registry)
        if name not in tensors:
            raise AttributeError(f"{type(self).__name__} has no {registry[1:-1]} {target!r}")
        return tensors[name]


def give_modules_getattr() -> None:
    """From now on `module.__getattr__(name)` works on every module, at a small cost to each lookup."""
    ModuleTree.__getattr__ = _MembersByName.__getattr__  # type: ignore[attr-defined]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
