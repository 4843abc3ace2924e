"""Probability distributions, whose densities and samples take part in autograd."""

from inbook.core.missing import refusing_others
from inbook.distributions import constraints
from inbook.distributions.bernoulli import Bernoulli
from inbook.distributions.beta import Beta
from inbook.distributions.categorical import Categorical
from inbook.distributions.distribution import Distribution
from inbook.distributions.exponential import Exponential
from inbook.distributions.gamma import Gamma
from inbook.distributions.independent import Independent
from inbook.distributions.kl import kl_divergence, register_kl
from inbook.distributions.laplace import Laplace
from inbook.distributions.multinomial import Multinomial
from inbook.distributions.multivariate_normal import MultivariateNormal
from inbook.distributions.normal import Normal
from inbook.distributions.one_hot_categorical import OneHotCategorical
from inbook.distributions.poisson import Poisson
from inbook.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "Exponential",
    "Gamma",
    "Independent",
    "Laplace",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]
__getattr__ = refusing_others(__name__, __all__)
