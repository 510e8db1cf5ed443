"""Building a module without drawing its parameters."""

from __future__ import annotations

import inspect
from typing import Any

from minigrad.nn.modules.module import Module
from minigrad.nn.utils.reparametrize import Layer


def skip_init(module_cls: type[Layer], *args: Any, **kwargs: Any) -> Layer:
    """`module_cls(*args, **kwargs)` with arbitrary values in its tensors. The class must take a `device`."""
    accepted = inspect.signature(module_cls).parameters
    if not issubclass(module_cls, Module) or not accepted.keys() & {"device", "kwargs"}:
        raise RuntimeError(f"skip_init needs a Module that takes a `device`, but got {module_cls.__name__}")
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)
