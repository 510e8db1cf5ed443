"""Calling a module, and the hooks that run around its forward and backward passes."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

from minigrad._seam import scoped
from minigrad.nn.modules.backward_hooks import BackwardHooks
from minigrad.nn.modules.last_op_hooks import watch_last_op

Hook = Callable[..., Any]

_hook_ids = itertools.count()


class RemovableHandle:
    """Takes a hook off again, by `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: dict[int, Any]) -> None:
        self._hooks = hooks
        self.id = next(number for number in _hook_ids if number not in hooks)  # an unpickled module brings its own

    def remove(self) -> None:
        """Removes the hook, if it is still there."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(hooks: OrderedDict[int, Any], hook: object, prepend: bool = False) -> RemovableHandle:
    """Puts a hook last or first in a table of them."""
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


_global_forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_forward_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_backward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_backward_hooks: OrderedDict[int, Hook] = OrderedDict()
GLOBAL_HOOKS = _global_forward_pre_hooks, _global_forward_hooks, _global_backward_pre_hooks, _global_backward_hooks
_TABLES = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_LENT = {"_hooked": True, "_are_tables_lent": True}


def _add_global_hook(hooks: OrderedDict[int, Hook], hook: Hook) -> RemovableHandle:
    # `_hooked` becomes a property only now, so that other programs' calls still read a plain attribute.
    ModuleCall._hooked = property(  # type: ignore[assignment]
        lambda module: vars(module)["_hooked"] or any(GLOBAL_HOOKS),
        lambda module, value: vars(module).update(_hooked=value),
    )
    return add_hook(hooks, hook)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_forward_pre_hook` on every module at once."""
    return _add_global_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(hook: Hook) -> RemovableHandle:
    """`register_forward_hook` on every module at once."""
    return _add_global_hook(_global_forward_hooks, hook)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_pre_hook` on every module at once."""
    return _add_global_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_hook` on every module at once."""
    return _add_global_hook(_global_backward_hooks, hook)


def _table(name: str) -> Any:
    """Programs copy hooks from one table to another, so whoever has reached one may add to it at any time."""

    def get(module: object) -> Any:
        if name not in vars(module):
            raise AttributeError(f"{type(module).__name__} has no hooks before Module.__init__() is called")
        vars(module).update(_LENT)
        return vars(module)[name]

    return property(get, lambda module, table: vars(module).update({name: table}, **_LENT))


_tables_in = operator.itemgetter(*_TABLES)


class _OnLastOp(functools.partial[Any]):
    """Marks a hook from `register_backward_hook` among the full ones."""


class ModuleCall:
    """The part of `Module` that makes it callable."""

    _forward_pre_hooks, _forward_hooks, _backward_pre_hooks, _backward_hooks = map(_table, _TABLES)
    _are_tables_lent = False

    # The ids of the forward hooks that have each option.
    _with_kwargs: frozenset[int] = frozenset()
    _always_called: frozenset[int] = frozenset()

    def __init__(self) -> None:
        self._hooked = False  # whether there may be any hook, so that a plain call checks one thing
        vars(self).update({name: OrderedDict() for name in _TABLES})

    def __copy__(self) -> Self:
        """The usual shallow copy, which has these very tables."""
        vars(self).update(_LENT)
        return copy._reconstruct(self, None, *self.__reduce_ex__(4))  # type: ignore[attr-defined, no-any-return]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the module's output. Subclasses define it; callers call the module itself, so that hooks run."""
        raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')

    @scoped("module")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._hooked:
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args)` before each forward pass. What it returns replaces the arguments.

        With `with_kwargs` the call is `hook(module, args, kwargs)`, and it returns None or `(args, kwargs)`.
        """
        return self._add_call_hook("_forward_pre_hooks", hook, prepend, with_kwargs)

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args, output)` after each forward pass. What it returns replaces the output.

        With `with_kwargs` the call is `hook(module, args, kwargs, output)`. With `always_call` it is also made when
        the forward pass raises.
        """
        return self._add_call_hook("_forward_hooks", hook, prepend, with_kwargs, always_call)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` as backward enters the module. What it returns replaces `grad_output`."""
        return self._add_call_hook("_backward_pre_hooks", hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` as backward leaves the module.

        Both are tuples, with one item for each positional argument or output. What it returns replaces `grad_input`.
        """
        return self._add_call_hook("_backward_hooks", hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` with the gradients of the module's last op alone.

        Unlike a full backward hook, it works beside in-place activations.
        """
        return self._add_call_hook("_backward_hooks", _OnLastOp(hook), prepend=False)

    def _add_call_hook(
        self, table: str, hook: Hook, prepend: bool, with_kwargs: bool = False, always: bool = False
    ) -> RemovableHandle:
        if table not in vars(self):
            getattr(self, table)  # raises
        handle = add_hook(vars(self)[table], hook, prepend)
        # Ids of hooks that are gone are dropped, since an unpickled module may meet them again.
        live = set().union(*_tables_in(vars(self))) - {handle.id}
        self._with_kwargs = self._with_kwargs & live | frozenset([handle.id] * with_kwargs)
        self._always_called = self._always_called & live | frozenset([handle.id] * always)
        self._hooked = True
        return handle

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tables = before, after, before_backward, after_backward = _tables_in(vars(self))
        if not (any(tables) or self._are_tables_lent):
            self._hooked = False
        output, called = None, set()

        def call(number: int, hook: Hook) -> Any:
            called.add(number)
            result = hook(self, args, *[kwargs] * (number in self._with_kwargs), output)
            return output if result is None else result

        # The loops run over copies, because a hook may remove itself.
        try:
            for number, hook in [*_global_forward_pre_hooks.items(), *before.items()]:
                result = hook(self, args, *[kwargs] * (number in self._with_kwargs))
                if result is not None and number in self._with_kwargs:
                    args, kwargs = result
                elif result is not None:
                    args = result if isinstance(result, tuple) else (result,)
            entering = [*_global_backward_pre_hooks.values(), *before_backward.values()]
            leaving = [*_global_backward_hooks.values(), *after_backward.values()]
            backward = BackwardHooks(self, entering, [hook for hook in leaving if type(hook) is not _OnLastOp])
            args = backward.watch_inputs(args)
            output = self.forward(*args, **kwargs)
            for number, hook in [*_global_forward_hooks.items(), *after.items()]:
                output = call(number, hook)
            for hook in leaving:
                if type(hook) is _OnLastOp:
                    watch_last_op(output, functools.partial(hook, self))
            return backward.watch_output(output)
        except Exception:
            for number, hook in list(after.items()):
                if number in self._always_called and number not in called:
                    output = call(number, hook)
            raise
