"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from inbook import linalg
from inbook._tensor import Tensor
from inbook.core.errors import explained, require_tensor
from inbook.distributions import constraints
from inbook.distributions.constraints import Constraint, Described
from inbook.distributions.distribution import Distribution
from inbook.distributions.normal import LOG_ROOT_TAU
from inbook.distributions.utils import lazy_property, one_given
from inbook.ops.arguments import broadcast_shapes
from inbook.ops.sampling import randn

__all__ = ["MultivariateNormal"]


def _is_positive_definite(matrices: Tensor) -> Tensor:
    is_symmetric = matrices.isclose(matrices.mT, atol=1e-6).all((-2, -1))
    return is_symmetric & (linalg.eigvalsh(matrices.double().nan_to_num(0, 0, 0)) > 0).all(-1)


_POSITIVE_DEFINITE = Described("symmetric and positive definite", _is_positive_definite, event_dim=2)
_CHOLESKY_FACTOR = Described(
    "lower triangular, with a positive diagonal",
    lambda value: (value.triu(1) == 0).all((-2, -1)) & (value.diagonal(0, -2, -1) > 0).all(-1),
    event_dim=2,
)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return vectors @ matrices.mT if matrices.ndim == 2 else (matrices @ vectors.unsqueeze(-1)).squeeze(-1)


class MultivariateNormal(Distribution):
    """Normal vectors with mean `loc`. Give their covariance, its inverse, or its Cholesky factor."""

    has_rsample = True
    arg_constraints: Mapping[str, Constraint] = {
        "loc": constraints.real_vector,
        "covariance_matrix": _POSITIVE_DEFINITE,
        "precision_matrix": _POSITIVE_DEFINITE,
        "scale_tril": _CHOLESKY_FACTOR,
    }
    support: Constraint = constraints.real_vector

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = one_given(
            self,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        require_tensor("MultivariateNormal", loc=loc, **{name: matrix})
        if not loc.ndim or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            message = f"MultivariateNormal: expected loc of shape (..., n) and {name} of shape (..., n, n)"
            raise explained(ValueError(message), loc=loc, **{name: matrix})
        batch = broadcast_shapes(tuple(loc.shape[:-1]), tuple(matrix.shape[:-2]))
        # Checked and factored before it is broadcast, since a large batch often shares one matrix.
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix)
        super().__init__(batch, loc.shape[-1:], validate_args)
        setattr(self, name, self._batched(matrix))
        if name == "precision_matrix":
            matrix = linalg.inv(matrix)
        self._factor: Tensor = matrix if name == "scale_tril" else linalg.cholesky(matrix)

    def _batched(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The Cholesky factor of the covariance."""
        return self._batched(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._batched(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._batched(self._whitener.mT @ self._whitener)

    @property
    def _whitener(self) -> Tensor:
        return linalg.inv(self._factor.tril())

    @property
    def _log_volume(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)

    def _squared_distance(self, value: Tensor) -> Tensor:
        return _times(self._whitener, value - self.loc).square().sum(-1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + _times(self._factor, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._squared_distance(value) * -0.5 - self._log_volume - self.event_shape[0] * LOG_ROOT_TAU

    def entropy(self) -> Tensor:
        return (self._log_volume + self.event_shape[0] * (LOG_ROOT_TAU + 0.5)).expand(self.batch_shape)
