"""Spectral normalisation (Miyato et al., 2018), by a hook."""

from __future__ import annotations

from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.nn import functional as F
from minigrad.nn.modules.module import Module
from minigrad.nn.utils.reparametrize import Layer, _ComputedWeight


class SpectralNorm(_ComputedWeight):
    """weight = orig / σ, where power iteration tracks the singular vectors u and v of the largest singular value σ."""

    suffixes = ("_orig", "_u", "_v")

    def __init__(self, module: Module, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__(module, name)
        if (iterations := n_power_iterations) <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, but got {iterations}")
        self.iterations, self.eps, self.dim = iterations, eps, dim
        weight = getattr(module, name)
        module.register_parameter(f"{name}_orig", weight)
        for suffix, length in zip(("_u", "_v"), self._matrix(weight).shape, strict=True):
            module.register_buffer(name + suffix, self._unit(weight.new_empty(length).normal_()))
        self.install(module, weight)

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def _unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def compute(self, module: Module, training: bool) -> Tensor:
        weight, u, v = self.parts(module)
        matrix = self._matrix(weight)
        with no_grad():
            for _ in range(self.iterations if training else 0):
                v.copy_(self._unit(u @ matrix))
                u.copy_(self._unit(matrix @ v))
        # Copies, because a GAN calls its critic twice before one backward pass.
        return weight / (u.clone() @ (matrix @ v.clone()))


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divides a weight, from now on `name_orig`, by its largest singular value. `dim` is that of the outputs."""
    SpectralNorm(module, name, n_power_iterations, int(getattr(module, "transposed", 0)) if dim is None else dim, eps)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Makes the current weight an ordinary parameter again."""
    SpectralNorm.remove(module, name)
    return module
