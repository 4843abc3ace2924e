"""Optimisers."""

from inbook.core.missing import refusing_others
from inbook.optim import lr_scheduler
from inbook.optim.algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from inbook.optim.optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
__getattr__ = refusing_others(__name__, __all__)
