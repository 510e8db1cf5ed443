"""The base class of optimizers: parameter groups, per-parameter state and state dicts."""

from __future__ import annotations

import copy
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from minigrad import _C
from minigrad._tensor import Tensor
from minigrad.nn.modules.hooks import RemovableHandle
from minigrad.ops.exchange import as_ours

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]

# The default of an option that each parameter group must set for itself.
required: Any = object()

# State that is one number per parameter. It keeps its own dtype and stays on the CPU.
_COUNTERS = ("step", "mu_product", "eta", "mu")

# Stand-ins for the options that a schedule sets. It may leave them out of range, as a linear cycle does after its end.
_IN_RANGE = {"lr": 0.0, "momentum": 0.0, "betas": (0.0, 0.0)}


class Optimizer:
    """Holds parameters in groups, each with its own options, and a dict of state for each parameter.

    A subclass passes its default options to `__init__` and defines `step`, in which it reads `self.param_groups` and
    keeps what it needs in `self.state[parameter]`.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, but got one tensor: pass [tensor]")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        items: list[Any] = _in_order(params)
        if not items:
            raise ValueError("optimizer got an empty parameter list")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Adds `param_group["params"]`, with the group's other entries in place of the default options."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, but got {type(param_group).__name__}")
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _in_order(given)
        named = {}
        if params and all(isinstance(item, tuple) for item in params):
            named, params = {"param_names": [name for name, _ in params]}, [param for _, param in params]
        self._check_new(params)
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"the parameter group does not set the required option {name!r}")
        self._check_options(self.defaults | param_group)
        param_group.update(self.defaults | param_group | named, params=params)
        self.param_groups.append(param_group)

    def _check_new(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(param).__name__}")
            if param.is_sparse:
                raise NotImplementedError("can't optimize a sparse Tensor: optimize the values that it is made from")
            if not param.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor: make it a leaf with x.detach().requires_grad_()")
        if len(set(params)) < len(params):
            warnings.warn("a parameter group has duplicate parameters, which will be updated twice", stacklevel=3)
        if not set(params).isdisjoint(self._all_parameters()):
            raise ValueError("some parameters appear in more than one parameter group")

    def _check_options(self, options: Group) -> None:
        """Raises if a group may not have these options."""

    def _all_parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters from their gradients. `closure` recomputes the loss, which is then returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return _register(self._hooked_step().before, hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return _register(self._hooked_step().after, hook)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` before `state_dict`."""
        return self._add_state_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return self._add_state_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` with a shallow copy before `load_state_dict`. It may return another."""
        return self._add_state_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` after `load_state_dict`."""
        return self._add_state_hook("after loading", hook, prepend)

    def _add_state_hook(self, moment: str, hook: Callable[..., Any], prepend: bool) -> RemovableHandle:
        hooks = vars(self).setdefault("_state_hooks", {}).setdefault(moment, OrderedDict())
        handle = _register(hooks, hook)
        hooks.move_to_end(handle.id, last=not prepend)
        return handle

    def _run_state_hooks(self, moment: str, state_dict: Any = None) -> Any:
        for hook in list(vars(self).get("_state_hooks", {}).get(moment, {}).values()):
            if state_dict is None:
                hook(self)
            elif (replacement := hook(self, state_dict)) is not None:
                state_dict = replacement
        return state_dict

    def _patch_step_function(self) -> None:
        """Wrappers that skip `__init__` call this to make `step` run hooks. Here registering a hook sees to that."""

    def _hooked_step(self) -> _HookedStep:
        hooked: _HookedStep = vars(self).setdefault("step", _HookedStep(self))
        return hooked

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or with `set_to_none=False` fills them with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif (grad := param.grad) is not None:
                    (grad.requires_grad_(False) if grad.is_leaf else grad.detach_()).zero_()

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with each parameter replaced by its number. Tensors are not copied."""
        self._run_state_hooks("before saving")
        numbers: dict[Any, int] = {}
        for number, param in enumerate(self._all_parameters()):
            numbers.setdefault(param, number)
        saved = {
            "state": {numbers.get(key, key): state for key, state in self.state.items()},
            "param_groups": [group | {"params": [numbers[p] for p in group["params"]]} for group in self.param_groups],
        }
        return cast(dict[str, Any], self._run_state_hooks("after saving", saved))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes a copy of what `state_dict()` gave, here or in PyTorch. Nothing changes if it does not fit."""
        state_dict = self._run_state_hooks("before loading", dict(state_dict))
        saved_groups = state_dict["param_groups"]
        sizes, saved_sizes = ([len(group["params"]) for group in each] for each in (self.param_groups, saved_groups))
        if sizes != saved_sizes:
            raise ValueError(
                f"the state dict's parameter groups have sizes {saved_sizes}, but this optimizer's {sizes}"
            )
        groups = [
            self.defaults | {"param_names": group["param_names"]} if "param_names" in group else dict(self.defaults)
            for group in self.param_groups
        ]
        for group, old, saved in zip(groups, self.param_groups, saved_groups, strict=True):
            group.update(_copied(saved), params=old["params"])
            self._check_options(group | (_IN_RANGE if "initial_lr" in group else {}))

        numbers = [number for group in saved_groups for number in group["params"]]
        params = dict(zip(numbers, self._all_parameters(), strict=True))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, saved in state_dict["state"].items():
            state[params.get(key, key)] = self._load_state(params[key], saved) if key in params else _copied(saved)
        self.__setstate__({"state": state, "param_groups": groups})
        self._run_state_hooks("after loading")

    def _load_state(self, param: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _copied(value, None if name in _COUNTERS else param) for name, value in saved.items()}

    def __getstate__(self) -> dict[str, Any]:
        hooks = ("step", "_state_hooks")  # which copies do not have
        return {name: value for name, value in vars(self).items() if name not in hooks}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * (number > 0) + [f"Parameter Group {number}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


class _HookedStep:
    """Takes the place of an optimizer's `step` once it has hooks, so that other optimizers pay nothing for them."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.before: dict[int, Callable[..., Any]] = {}
        self.after: dict[int, Callable[..., Any]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = (self.optimizer, *args)
        if self.before or self.after:
            _C.refuse_replay("runs an optimizer's hooks")
        for hook in list(self.before.values()):
            args, kwargs = hook(self.optimizer, args, kwargs) or (args, kwargs)
        loss = type(self.optimizer).step(*args, **kwargs)
        for hook in list(self.after.values()):
            hook(self.optimizer, args, kwargs)
        return loss


def _register(hooks: dict[int, Callable[..., Any]], hook: Callable[..., Any]) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def _in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, set | frozenset):
        raise TypeError("optimizer parameters need an order that is the same on every run, so use a list, not a set")
    return list(params)


def _copied(value: Any, like: Tensor | None = None) -> Any:
    """A deep copy in which PyTorch's tensors are ours, and floating ones have the dtype and device of `like`."""
    if (tensor := as_ours(value)) is not None:
        tensor = tensor.detach()
        if like is not None:
            tensor = tensor.to(like.device, like.dtype if tensor.is_floating_point() else tensor.dtype)
        return tensor.clone()
    if type(value) is dict:
        return {key: _copied(item, like) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copied(item, like) for item in value)
    return copy.deepcopy(value)
