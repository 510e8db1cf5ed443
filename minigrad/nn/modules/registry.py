"""The dictionaries in which a module lists its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Self, TypeVar

Value = TypeVar("Value")


def show(owner: object, name: str, value: object) -> None:
    """Makes an entry an attribute, unless the class has one of that name."""
    if name in vars(owner) or not hasattr(type(owner), name):
        vars(owner)[name] = value


class Registry(dict[str, Value]):
    """A dictionary that repeats each change in its owners' attributes.

    So `self.weight` is an ordinary attribute lookup, with no `__getattr__` behind it, and code that writes
    `module._parameters["weight"] = ...` still changes what the module computes with. There are several owners
    after a shallow copy of a module. As in PyTorch, a method or an attribute of the class hides an entry of its name.
    """

    __slots__ = ("_owners",)

    def __init__(self, entries: Mapping[str, Value]) -> None:
        super().__init__(entries)
        self._owners: list[weakref.ref[Any]] = []  # weak, so that a dropped model is freed at once

    @classmethod
    def owned_by(cls, owner: object, entries: Mapping[str, Value]) -> Registry[Value]:
        """`entries` itself if it is a registry, or else a new one, with its entries among `owner`'s attributes."""
        registry = entries if isinstance(entries, Registry) else cls(entries)
        registry.release(owner)
        registry._owners.append(weakref.ref(owner))
        for name, value in registry.items():
            show(owner, name, value)
        return registry

    def has_owner(self, owner: object) -> bool:
        """Whether changes reach the attributes of `owner`."""
        return id(owner) in map(id, self._live_owners())

    def release(self, owner: object) -> None:
        """Leaves `owner` out of later changes."""
        self._owners = [other for other in self._owners if other() is not owner and other() is not None]

    def _live_owners(self) -> list[object]:
        return [owner for reference in self._owners if (owner := reference()) is not None]

    def _hide(self, name: str) -> None:
        for owner in self._live_owners():
            vars(owner).pop(name, None)

    def __setitem__(self, name: str, value: Value) -> None:
        super().__setitem__(name, value)
        for owner in self._live_owners():
            show(owner, name, value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._hide(name)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy is a plain dictionary, which the module that receives it wraps anew.
        return dict, (), None, None, iter(self.items())

    # dict's own versions of the rest would bypass the two methods above.

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __ior__(self, other: Any) -> Self:  # type: ignore[override, misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        self[name] = self.get(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._hide(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Value]:
        name, value = super().popitem()
        self._hide(name)
        return name, value

    def clear(self) -> None:
        while self:
            self.popitem()
