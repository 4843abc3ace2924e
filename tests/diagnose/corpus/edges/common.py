"""Short ways to build and train a model."""

import itertools

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from ..courses.common import batches

STEPS = 60


def mlp(*sizes, act=nn.ReLU):
    """Linear layers with an activation between them."""
    layers = []
    for a, b in itertools.pairwise(sizes):
        layers += [nn.Linear(a, b), act()]
    return nn.Sequential(*layers[:-1])


def adam(*models, lr=1e-2):
    return torch.optim.Adam([p for m in models for p in m.parameters()], lr=lr)


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(model, optimizer, x, y, criterion=F.cross_entropy, steps=STEPS):
    for xb, yb in batches(x, y, steps):
        step(optimizer, criterion(model(xb), yb))


def fit(watch, model, x, y, criterion=F.cross_entropy, optimizer=None, steps=STEPS):
    """The usual loop, watched."""
    with watch(model) as run:
        train(model, optimizer or adam(model), x, y, criterion, steps)
    return run
