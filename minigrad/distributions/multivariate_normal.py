"""The normal distribution of a vector."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad import ops
from minigrad._tensor import Tensor
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.normal import LOG_SQRT_2PI
from minigrad.ops.solving import cholesky_or_nan


class MultivariateNormal(Distribution):
    """The normal distribution with mean `loc`, and a covariance that is given whole or as L Lᵀ by its `scale_tril` L.

    It takes a Python step for each dimension, so prefer `Independent(Normal(...), 1)` for a long diagonal.
    """

    has_rsample = True
    _repr_fields = ("loc", "scale_tril")

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        *,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrix = covariance_matrix if scale_tril is None else scale_tril
        if matrix is None or (covariance_matrix is not None and scale_tril is not None):
            raise ValueError("MultivariateNormal: give either covariance_matrix or scale_tril, but not both")
        if loc.ndim < 1 or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            shapes = f"{tuple(loc.shape)} and {tuple(matrix.shape)}"
            raise ValueError(f"MultivariateNormal: expected a mean (..., n) and a matrix (..., n, n), but got {shapes}")
        super().__init__(ops.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), loc.shape[-1:], validate_args)
        self._require("loc", loc, "a number")
        if scale_tril is None:
            self._require("covariance_matrix", matrix, "symmetric", lambda x: x.isclose(x.mT, atol=1e-6))
            scale_tril = cholesky_or_nan(matrix)
        self._require("scale_tril", scale_tril, "lower triangular", lambda x: x.triu(1) == 0)
        self.loc, self.scale_tril = loc.expand(self._extended_shape()), scale_tril
        self._require("the covariance", self._diagonal(), "positive definite", lambda x: x > 0)

    def _diagonal(self) -> Tensor:
        return self.scale_tril.diagonal(0, -2, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def covariance_matrix(self) -> Tensor:
        """L Lᵀ."""
        return (self.scale_tril @ self.scale_tril.mT).expand(self._extended_shape() + self.event_shape)

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (self.scale_tril @ noise.unsqueeze(-1)).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("the value", value, "a number")
        # Solves L z = value - loc by forward substitution, and sums z².
        rest, squares = value - self.loc, []
        for i, column in enumerate(self.scale_tril.unbind(-1)):
            z = rest[..., i] / column[..., i]
            rest = rest - z.unsqueeze(-1) * column
            squares.append(z.square())
        return -0.5 * ops.stack(squares).sum(0) - (self._diagonal().log() + LOG_SQRT_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self._diagonal().log() + (0.5 + LOG_SQRT_2PI)).sum(-1).expand(self.batch_shape)
