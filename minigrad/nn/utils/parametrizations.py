"""Ready-made parametrizations of a weight."""

from __future__ import annotations

from typing import Any

from minigrad import linalg, ops
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import no_grad
from minigrad.nn import functional as F
from minigrad.nn.modules.module import Module
from minigrad.nn.utils.parametrize import register_parametrization
from minigrad.nn.utils.reparametrize import Layer
from minigrad.nn.utils.weight_norm import lengths

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _weight_of(module: Module, name: str) -> Tensor:
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return weight


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / lengths(weight_v, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim), weight


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learns a weight's length and direction apart, for each index along `dim`. It also loads the older keys."""

    def rename(module: Module, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        for number, key in enumerate([f"{prefix}{name}_g", f"{prefix}{name}_v"]):
            if key in state_dict:
                state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)

    register_parametrization(module, name, _WeightNorm(dim), unsafe=True).register_load_state_dict_pre_hook(rename)
    return module


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, but got {n_power_iterations}")
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            for name, length in zip(("_u", "_v"), self._matrix(weight).shape, strict=True):
                self.register_buffer(name, F.normalize(weight.new_empty(length).normal_(), dim=0, eps=eps))
            self._power_method(self._matrix(weight), 15)

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).flatten(1)

    @no_grad()
    def _power_method(self, matrix: Tensor, steps: int) -> None:
        for _ in range(steps):
            self._u.copy_(F.normalize(matrix @ self._v, dim=0, eps=self.eps))
            self._v.copy_(F.normalize(self._u @ matrix, dim=0, eps=self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = self._matrix(weight)
        self._power_method(matrix, self.n_power_iterations if self.training else 0)
        # Copies, because a GAN calls its critic twice before one backward pass.
        return weight / (self._u.clone() @ (matrix @ self._v.clone()))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Divides a weight by its largest singular value, which each access in training estimates better."""
    dim = int(getattr(module, "transposed", 0)) if dim is None else dim
    return register_parametrization(module, name, _SpectralNorm(_weight_of(module, name), n_power_iterations, dim, eps))


def _reflected(matrix: Tensor, normal: Tensor) -> Tensor:
    """The columns of `matrix`, mirrored in the plane at right angles to the column `normal`."""
    return matrix - normal * (2 / normal.square().sum(-2, keepdim=True)) @ (normal.mT @ matrix)


def _eye_like(matrix: Tensor) -> Tensor:
    return ops.eye(*matrix.shape[-2:], dtype=matrix.dtype, device=matrix.device).expand(matrix.shape)


class _Orthogonal(Module):
    """Works on a tall matrix (n, k), whose lower triangle it reads. `base` rotates the result, if it is kept."""

    base: Tensor | None

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map, self.use_trivialization = weight.shape, orthogonal_map, use_trivialization
        self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        """Transposes a wide weight, or transposes back."""
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        X = self._tall(X)
        n, k = X.shape[-2:]
        if self.orthogonal_map == "householder":  # The diagonal holds signs, and is not learned.
            Q = _eye_like(X)
            for normal in reversed((X.tril(-1) + Q).split(1, -1)):
                Q = _reflected(Q, normal)
            Q = Q * X.detach().diagonal(0, -2, -1).trunc().unsqueeze(-2)
        else:
            lower = F.pad(X.tril(), (0, n - k))
            skew, eye = lower - lower.mT, _eye_like(lower)
            is_cayley = self.orthogonal_map == "cayley"
            Q = (linalg.solve(eye - skew / 2, eye + skew / 2) if is_cayley else linalg.matrix_exp(skew))[..., :k]
        return self._tall(Q if self.base is None else self.base @ Q)

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: expected shape {tuple(self.shape)}, but got {tuple(Q.shape)}")
        Q = self._tall(Q)
        n, k = Q.shape[-2:]
        if self.use_trivialization:  # The base takes Q, completed to a square, and every map takes -I to I.
            square, R = linalg.qr(ops.cat([Q, Q.new_empty(*Q.shape[:-1], n - k).normal_()], -1))
            self.base = square * ops.where(R.diagonal(0, -2, -1) < 0, -1, 1).unsqueeze(-2)
            return self._tall(-_eye_like(Q)).contiguous()
        if self.orthogonal_map != "householder":
            raise NotImplementedError(f"orthogonal: {self.orthogonal_map} has no inverse without use_trivialization")
        columns = []
        for j, axis in enumerate(_eye_like(Q).split(1, -1)):  # Each reflection turns one column onto its axis.
            column = Q[..., j : j + 1].tril(-j)
            sign = ops.where(column[..., j : j + 1, :] < 0, -1, 1)
            normal = column + sign * column.norm(2, -2, keepdim=True) * axis
            Q = _reflected(Q, normal)
            columns.append((normal / normal[..., j : j + 1, :]).tril(-j - 1) - sign * axis)
        return self._tall(ops.cat(columns, -1)).contiguous()


def orthogonal(
    module: Layer, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Layer:
    """Keeps a matrix's rows orthonormal, or its columns if those are fewer.

    The map is "matrix_exp", the default for a square; "householder", the default otherwise; or "cayley".
    """
    weight = _weight_of(module, name)
    if weight.ndim < 2 or orthogonal_map not in (None, "matrix_exp", "cayley", "householder"):
        raise ValueError(
            f"orthogonal: expected matrices and a known map, but got {weight.shape} and {orthogonal_map!r}"
        )
    orthogonal_map = orthogonal_map or ("matrix_exp" if weight.shape[-2] == weight.shape[-1] else "householder")
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)
