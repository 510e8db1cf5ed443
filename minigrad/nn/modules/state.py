"""State dicts: a module's parameters and buffers by name."""

from __future__ import annotations

import functools
import warnings
from collections import OrderedDict
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from minigrad.autograd.grad_mode import no_grad
from minigrad.nn.modules.hooks import Hook, RemovableHandle, add_hook
from minigrad.nn.modules.tree import ModuleTree
from minigrad.nn.parameter import Parameter, is_lazy
from minigrad.ops.exchange import as_ours

_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` did not find in the state dict, and those that it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _without_module(hook: Hook, module: object, *arguments: Any) -> None:
    hook(*arguments)


class ModuleState(ModuleTree):
    """The part of `Module` that saves and loads.

    A subclass keeps more than tensors by defining `get_extra_state()` and `set_extra_state(state)`. One that renames
    its tensors raises `_version`, and translates old names in `_load_from_state_dict`.
    """

    _version = 1

    # Few modules have such hooks, so each gets its own table only with its first.
    _state_dict_pre_hooks: Mapping[int, Hook] = MappingProxyType({})
    _state_dict_hooks = _load_state_dict_pre_hooks = _load_state_dict_post_hooks = _state_dict_pre_hooks

    def _add_state_hook(self, table: str, hook: Hook) -> RemovableHandle:
        return add_hook(vars(self).setdefault(table, OrderedDict()), hook)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return self._add_state_hook("_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)` after it, which may change the state dict."""
        return self._add_state_hook("_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, *arguments)` before loading, with the arguments of `_load_from_state_dict`."""
        return self._add_state_hook("_load_state_dict_pre_hooks", hook)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return self.register_load_state_dict_pre_hook(hook if with_module else functools.partial(_without_module, hook))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` once the module and its children are loaded. It may edit the keys."""
        return self._add_state_hook("_load_state_dict_post_hooks", hook)

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """All parameters and persistent buffers by dotted path. The tensors share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = {}
        local_metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = local_metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (replacement := hook(self, destination, prefix, local_metadata)) is not None:
                destination = replacement
        return destination  # type: ignore[no-any-return]

    def _own_state(self) -> dict[str, Any]:
        return {
            name: tensor
            for name, tensor in (self._parameters | self._buffers).items()
            if tensor is not None and name not in self._non_persistent_buffers_set
        }

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._own_state().items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if get_extra_state := getattr(type(self), "get_extra_state", None):
            destination[prefix + _EXTRA_STATE] = get_extra_state(self)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies minigrad's or PyTorch's tensors into this module's, so that optimizers keep working.

        Unless `strict` is off, the names must be exactly this module's. With `assign` the module takes the tensors
        themselves, and so their dtype and device.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict() expects a dictionary of tensors, but got {type(state_dict).__name__}")
        if odd := [key for key in state_dict if not isinstance(key, str)]:
            raise TypeError(f"load_state_dict() expects names as keys, but got {odd[0]!r}")
        metadata = getattr(state_dict, "_metadata", {})
        keys = IncompatibleKeys([], [])
        problems: list[str] = []

        def load(module: ModuleState, entries: dict[str, Any], prefix: str) -> None:
            settings = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
            module._load_from_state_dict(entries, prefix, settings, True, *keys, problems)
            for name, child in module._modules.items():
                if child is not None:
                    below = f"{prefix}{name}."
                    load(child, {key: value for key, value in entries.items() if key.startswith(below)}, below)
            for hook in list(module._load_state_dict_post_hooks.values()):
                hook(module, keys)

        load(self, dict(state_dict), "")
        for kind, names in [("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)]:
            if strict and names:
                listed = ", ".join(f'"{name}"' for name in names)
                problems.insert(0, f"{kind} key(s) in state_dict: {listed}.")
        if problems:
            raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(self).__name__}:", *problems]))
        return keys

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own entries, not its children's, and adds what is wrong to the three lists."""
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        own = self._own_state()
        set_extra_state = getattr(type(self), "set_extra_state", None)
        names = [*own, _EXTRA_STATE] if set_extra_state else list(own)
        for name in names:
            key = prefix + name
            if key not in state_dict:
                missing_keys += [key] * strict
            elif set_extra_state and name == _EXTRA_STATE:
                set_extra_state(self, state_dict[key])
            elif (value := as_ours(state_dict[key])) is None:
                error_msgs.append(f"expected a tensor for {key}, but got {type(state_dict[key]).__name__}.")
            elif is_lazy(value) or is_lazy(own[name]):
                if not (is_lazy(value) and is_lazy(own[name])):
                    error_msgs.append(f"{key} is uninitialised in only one of the state dict and the model.")
            elif value.shape != own[name].shape:
                shapes = f"{tuple(value.shape)} in the state dict, but {tuple(own[name].shape)} in the model"
                error_msgs.append(f"size mismatch for {key}: the shape is {shapes}.")
            elif local_metadata.get("assign_to_params_buffers"):
                if name in self._parameters:  # a Parameter is kept as it is, so that tied weights stay tied
                    value = value if isinstance(value, Parameter) else Parameter(value, False)
                    value.requires_grad = own[name].requires_grad
                setattr(self, name, value)
            elif own[name].is_meta and not value.is_meta:
                warnings.warn(f"{key} is on the meta device, so it loads nothing; pass assign=True", stacklevel=2)
            else:
                with no_grad():
                    own[name].copy_(value)
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and (self._modules.get(name) is None if dot else name not in names):
                unexpected_keys.append(key)
