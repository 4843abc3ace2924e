"""Special functions, under SciPy's names."""

from inbook import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    softmax,
    xlogy,
)
from inbook import lgamma as gammaln
from inbook import sigmoid as expit
from inbook.core.missing import refusing_others

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "softmax",
    "xlogy",
]
__getattr__ = refusing_others(__name__, __all__)
