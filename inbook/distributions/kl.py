"""The Kullback-Leibler divergence, for the pairs of distributions where it has a formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from inbook._tensor import Tensor
from inbook.distributions.bernoulli import Bernoulli
from inbook.distributions.categorical import Categorical
from inbook.distributions.distribution import Distribution
from inbook.distributions.exponential import Exponential
from inbook.distributions.independent import Independent
from inbook.distributions.laplace import Laplace
from inbook.distributions.multivariate_normal import MultivariateNormal
from inbook.distributions.normal import LOG_ROOT_TAU, Normal
from inbook.distributions.one_hot_categorical import OneHotCategorical
from inbook.distributions.uniform import Uniform
from inbook.distributions.utils import summed
from inbook.ops.comparison import where
from inbook.ops.rectifiers import logsigmoid

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Formula], _Formula]:
    """Decorate the function that `kl_divergence` should use for these classes and their subclasses."""

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the expected value of `p.log_prob(x) - q.log_prob(x)`, for x drawn from `p`."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise NotImplementedError(
        f"kl_divergence has no formula for a {type(p).__name__} and a {type(q).__name__}; see register_kl"
    )


def _outcome_terms(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """`p * log_ratio`, with its limits where an outcome is impossible."""
    return where((q == 0) & (p != 0), math.inf, p * where((p == 0) | (q == 0), 0, log_ratio))


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _outcome_terms(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return ones + _outcome_terms(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categoricals(p: Categorical | OneHotCategorical, q: Categorical | OneHotCategorical) -> Tensor:
    return _outcome_terms(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() - 1 + shift.square()) / 2 - ratio.log()


@register_kl(Uniform, Normal)
@register_kl(Laplace, Normal)
@register_kl(Exponential, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    # A normal's log density is quadratic, so only the mean and variance of `p` enter its average.
    mean_square = (p.stddev / q.scale).square() + ((p.mean - q.loc) / q.scale).square()
    return mean_square / 2 + (q.scale.log() + LOG_ROOT_TAU - p.entropy())


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * (-gap / p.scale).exp()) / q.scale - 1 + (q.scale / p.scale).log()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the vectors have {p.event_shape[0]} and {q.event_shape[0]} elements"
        )
    spread = summed((q._whitener @ p._factor).tril().square(), 2)
    return (spread + q._squared_distance(p.loc) - p.event_shape[0]) / 2 + q._log_volume - p._log_volume


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the two Independents must join as many dimensions")
    return summed(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
