"""Weight normalisation (Salimans and Kingma, 2016), by a hook."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.nn.modules.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.nn.utils.reparametrize import Layer, _ComputedWeight


def lengths(v: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`, or of all of `v` if that is None or -1."""
    if dim is None or dim == -1:
        return v.norm()
    others = [d for d in range(v.ndim) if d != dim % v.ndim]
    return v.norm(2, others, keepdim=True) if others else v.abs()


class WeightNorm(_ComputedWeight):
    """weight = g * v / |v|."""

    suffixes = ("_g", "_v")

    def __init__(self, module: Module, name: str, dim: int | None) -> None:
        super().__init__(module, name)
        self.dim = dim
        weight = getattr(module, name).detach()
        module.register_parameter(f"{name}_g", Parameter(lengths(weight, dim)))
        module.register_parameter(f"{name}_v", Parameter(weight))
        self.install(module, weight.clone())

    def compute(self, module: Module, training: bool) -> Tensor:
        g, v = self.parts(module)
        return v * (g / lengths(v, self.dim))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learns a weight's length and direction apart, as `name_g` and `name_v`, for each index along `dim`."""
    WeightNorm(module, name, dim)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Makes the current weight an ordinary parameter again."""
    WeightNorm.remove(module, name)
    return module
