"""The classes that compiling a module gives in PyTorch."""

from __future__ import annotations

from typing import Any

from minigrad import nn


class ScriptModule(nn.Module):
    """A base for modules that ask to be compiled. They run as they are, and `jit.script` never returns one."""


class OptimizedModule(nn.Module):
    """What `compile` gives for a module under `minigrad run`. Scripts unwrap it, and strip its keys' prefix."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._orig_mod = module
        vars(self).pop("training")  # It is the module's, like any attribute that the wrapper lacks.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._orig_mod(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_orig_mod"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "_orig_mod" not in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __len__(self) -> int:
        return len(self._orig_mod)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._orig_mod)
