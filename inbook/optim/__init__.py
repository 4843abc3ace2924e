"""Optimisers."""

from inbook.optim.algorithms import SGD, Adagrad, Adam, AdamW, RMSprop
from inbook.optim.optimizer import Optimizer

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop"]
