"""Synthetic data, drawn from the global generators."""

import itertools

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn


def blobs(n=256, d=10, k=3, noise=0.7):
    """Standardised Gaussian clusters and their labels."""
    y = torch.randint(0, k, (n,))
    centres = torch.randn(k, d)
    centres = centres - centres.mean(0)
    x = centres[y] / centres.std() + noise * torch.randn(n, d)
    return (x - x.mean(0)) / x.std(0), y


def rings(n=256):
    """Two concentric rings, which no straight line separates."""
    y = torch.randint(0, 2, (n,))
    angle = 6.2832 * torch.rand(n)
    radius = 0.6 + 1.2 * y.float() + 0.1 * torch.randn(n)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1), y


def linear(n=256, d=6, noise=0.1):
    """A noisy linear target of unit variance, with shape (n, 1)."""
    x, w = torch.randn(n, d), torch.randn(d, 1)
    return x, x @ (w / w.norm()) + noise * torch.randn(n, 1)


def images(n=128, k=4, channels=1):
    """8×8 pictures in 0..1, each a noisy copy of its class's pattern."""
    y = torch.randint(0, k, (n,))
    patterns = (torch.rand(k, channels, 8, 8) > 0.55).float()
    return (0.1 + 0.8 * patterns[y] + 0.15 * torch.randn(n, channels, 8, 8)).clamp(0, 1), y


def photos(n=128, k=4, channels=1):
    """The same pictures as bytes in 0..255."""
    x, y = images(n, k, channels)
    return (255 * x).round().to(torch.uint8), y


def signals(n=128, t=8, d=4, k=3):
    """Sequences of shape (n, t, d), labelled by the level that they hover around."""
    x, y = blobs(n, d, k, noise=0.2)
    return 0.9 * x[:, None, :] + 0.4 * torch.randn(n, t, d), y


def text(length=2000, vocab=12):
    """A Markov chain in which each token has two likely successors."""
    successors = np.stack([np.random.permutation(vocab) for _ in range(2)], 1)
    tokens = [0]
    for coin in np.random.randint(0, 2, length - 1):
        tokens.append(int(successors[tokens[-1], coin]))
    return torch.tensor(tokens)


def windows(tokens, batch=16, t=8):
    """Random windows of a text, and the same windows one token later."""
    index = torch.randint(0, len(tokens) - t - 1, (batch, 1)) + torch.arange(t)
    return tokens[index], tokens[index + 1]


def reviews(n=256, t=8, vocab=40):
    """Token ids whose label says which half of the vocabulary they favour."""
    y = torch.randint(0, 2, (n,))
    half = vocab // 2
    typical = torch.randint(0, half, (n, t)) + half * y[:, None]
    return torch.where(torch.rand(n, t) < 0.7, typical, torch.randint(0, vocab, (n, t))), y


def tags(n=256, d=10, k=4):
    """Multi-label data with float targets of 0 and 1."""
    x = torch.randn(n, d)
    return x, (x @ torch.randn(d, k) > 0).float()


def batches(x, y, steps, size=32):
    """Yield `steps` random minibatches."""
    for _ in range(steps):
        index = torch.randint(0, len(x), (size,))
        yield x[index], y[index]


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
