"""Normal distributions of a vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from minigrad import linalg, ops
from minigrad._tensor import Tensor
from minigrad.distributions import constraints
from minigrad.distributions.distribution import Distribution, Flag
from minigrad.distributions.normal import LOG_SQRT_2PI
from minigrad.distributions.utils import (
    lazy_property,
)


def _batch_mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def _batch_mahalanobis(tril: Tensor, x: Tensor) -> Tensor:
    """|L⁻¹ x|². Vectors that share their L are solved together, as its columns."""
    x = x.expand(*ops.broadcast_shapes(tril.shape[:-1], x.shape))
    shared = x.ndim - (tril.ndim - 1)
    columns = x.reshape(x.shape[:shared].numel(), *x.shape[shared:]).movedim(0, -1)
    return linalg.solve_triangular(tril, columns, upper=False).square().sum(-2).movedim(-1, 0).reshape(x.shape[:-1])


def _log_diagonal(tril: Tensor) -> Tensor:
    return tril.diagonal(0, -2, -1).log().sum(-1)


class _VectorNormal(Distribution):
    """A subclass gives half the log-determinant of its covariance, and squared distances in its metric."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor
    _unbroadcasted_scale_tril: Tensor

    def _half_log_det(self) -> Tensor:
        raise NotImplementedError

    def _squared_length(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _batched(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangular L of the covariance L Lᵀ."""
        return self._batched(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """L Lᵀ."""
        return self._batched(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._batched(ops.cholesky_inverse(self._unbroadcasted_scale_tril))

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new = super().expand(batch_shape, _instance)
        for name in vars(new).keys() & {"scale_tril", "covariance_matrix", "precision_matrix"}:
            setattr(new, name, new._batched(getattr(new, name)))
        return new

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -0.5 * self._squared_length(value - self.loc) - self._half_log_det() - self.event_shape[0] * LOG_SQRT_2PI

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self.event_shape[0] * (0.5 + LOG_SQRT_2PI)).expand(self.batch_shape)


class MultivariateNormal(_VectorNormal):
    """The normal distribution with mean `loc`, and a covariance that is given whole, by its inverse, or as L Lᵀ."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: Flag = None,
    ) -> None:
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        if len(given := [(name, matrix) for name, matrix in forms.items() if matrix is not None]) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(forms)}")
        ((name, matrix),) = given
        if loc.ndim < 1 or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            shapes = f"{tuple(loc.shape)} and {tuple(matrix.shape)}"
            raise ValueError(f"MultivariateNormal: expected a mean (..., n) and a matrix (..., n, n), but got {shapes}")
        batch = ops.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix)  # checked before it is broadcast
        super().__init__(batch, loc.shape[-1:], validate_args)
        setattr(self, name, self._batched(matrix))
        covariance = matrix if precision_matrix is None else ops.cholesky_inverse(linalg.cholesky(matrix))
        self._unbroadcasted_scale_tril = linalg.cholesky(covariance) if scale_tril is None else scale_tril

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def _half_log_det(self) -> Tensor:
        return _log_diagonal(self._unbroadcasted_scale_tril)

    def _squared_length(self, x: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, x)


class LowRankMultivariateNormal(_VectorNormal):
    """The covariance is W Wᵀ + D, for a narrow `cov_factor` W and the diagonal `cov_diag`.

    Densities need only the small matrix I + Wᵀ D⁻¹ W, by the Woodbury identity and the determinant lemma.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: Flag = None) -> None:
        if not (loc.ndim and loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]):
            shapes = ", ".join(str(tuple(x.shape)) for x in (loc, cov_factor, cov_diag))
            raise ValueError(f"LowRankMultivariateNormal: expected (..., n), (..., n, rank) and (..., n), not {shapes}")
        shape = ops.broadcast_shapes(loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        self.loc, self.cov_factor, self.cov_diag = (
            loc.expand(shape),
            cov_factor.expand(*shape, -1),
            cov_diag.expand(shape),
        )
        super().__init__(shape[:-1], shape[-1:], validate_args)
        self._whitened = cov_factor.mT / cov_diag.unsqueeze(-2)  # Wᵀ D⁻¹
        self._capacitance_tril = linalg.cholesky(self._whitened @ cov_factor + ops.eye(cov_factor.shape[-1]).to(loc))

    @property
    def _unbroadcasted_scale_tril(self) -> Tensor:  # type: ignore[override]
        return linalg.cholesky(self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed())

    @property
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = _batch_mv(self.cov_factor, self.loc.new_empty(*shape[:-1], self.cov_factor.shape[-1]).normal_())
        return self.loc + shared + self.cov_diag.sqrt() * self.loc.new_empty(shape).normal_()

    def _half_log_det(self) -> Tensor:
        return _log_diagonal(self._capacitance_tril) + self.cov_diag.log().sum(-1) / 2

    def _squared_length(self, x: Tensor) -> Tensor:
        explained = _batch_mahalanobis(self._capacitance_tril, _batch_mv(self._whitened, x))
        return (x.square() / self.cov_diag).sum(-1) - explained
