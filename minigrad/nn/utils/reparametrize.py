"""What weight norm, spectral norm and pruning share: a hook that computes a weight before each call."""

from __future__ import annotations

from typing import Any, Self, TypeVar

from minigrad._deferred import assign
from minigrad._tensor import Tensor
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter

Layer = TypeVar("Layer", bound=Module)


class _ComputedWeight:
    """The hook. It takes the parameter `name` off the module, and keeps a plain tensor in its place."""

    suffixes: tuple[str, ...]  # of the parameters and buffers that stand in for the weight

    def __init__(self, module: Module, name: str) -> None:
        self.name = name
        if module._parameters.get(name) is None:
            raise RuntimeError(
                f"{type(module).__name__} has no parameter {name!r}, or it is computed from others already"
            )

    def parts(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def compute(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        return self.compute(module, do_power_iteration)

    @classmethod
    def apply(cls, module: Module, name: str, *args: Any, **kwargs: Any) -> Self:
        return cls(module, name, *args, **kwargs)

    def install(self, module: Module, start: Tensor) -> None:
        delattr(module, self.name)
        setattr(module, self.name, start.detach())
        module.register_forward_pre_hook(self)

    def __call__(self, module: Module, args: object) -> None:
        assign(module, self.name, self.compute(module, module.training))

    @classmethod
    def remove(cls, module: Module, name: str) -> None:
        for number, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = Parameter(hook.compute(module, False))
                for suffix in cls.suffixes:
                    delattr(module, name + suffix)
                setattr(module, name, weight)
                del module._forward_pre_hooks[number]
                return
        raise ValueError(f"{cls.__name__} of {name!r} not found in {module}")
