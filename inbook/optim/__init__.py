"""Optimisers."""

from inbook.core.missing import refusing_others
from inbook.optim import lr_scheduler
from inbook.optim._adam_variants import Adamax, NAdam, RAdam
from inbook.optim._lbfgs import LBFGS
from inbook.optim.algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from inbook.optim.optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]
__getattr__ = refusing_others(__name__, __all__)
