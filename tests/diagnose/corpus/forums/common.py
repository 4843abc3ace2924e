"""Small synthetic data sets."""

import math

import inbook as torch


def blobs(n=256, dim=8, classes=4, noise=0.6):
    """Gaussian clusters with standardised features."""
    y = torch.randint(0, classes, (n,))
    x = torch.randn(classes, dim)[y] + noise * torch.randn(n, dim)
    return (x - x.mean(0)) / x.std(0), y


def rings(n=256):
    """Two concentric rings, labelled 0 and 1."""
    y = torch.randint(0, 2, (n,))
    angle = 2 * math.pi * torch.rand(n)
    radius = 0.6 + 1.1 * y.float() + 0.1 * torch.randn(n)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1), y


def surface(n=256, dim=4, noise=0.05):
    """A smooth regression problem with standardised targets of shape (n, 1)."""
    x = torch.randn(n, dim)
    y = x[:, :1] + torch.sin(2 * x[:, 1:2]) + 0.5 * x[:, 2:3].abs() + noise * torch.randn(n, 1)
    return x, (y - y.mean()) / y.std()


def shapes(n=128):
    """8 x 8 images in 0..1 of a row, a column or a square."""
    y = torch.randint(0, 3, (n,))
    at = torch.randint(1, 6, (n, 1, 1))
    rows, cols = torch.arange(8).view(1, 8, 1), torch.arange(8).view(1, 1, 8)
    kind = y.view(n, 1, 1)
    square = ((rows - at).abs() <= 1) & ((cols - at).abs() <= 1)
    lit = ((kind == 0) & (rows == at)) | ((kind == 1) & (cols == at)) | ((kind == 2) & square)
    return (0.85 * lit.float() + 0.15 * torch.rand(n, 8, 8)).unsqueeze(1), y


def waves(n=128, length=12):
    """Sine waves of three frequencies, shaped (n, length, 1), and which frequency each has."""
    y = torch.randint(0, 3, (n,))
    phase = 2 * math.pi * torch.rand(n, 1)
    x = torch.sin((0.3 + 0.8 * y.float()).unsqueeze(1) * torch.arange(length) + phase)
    return (x + 0.05 * torch.randn(n, length)).unsqueeze(2), y


def chains(n=128, length=9, vocab=12):
    """Token sequences in which each token is the one before plus 1 or 2."""
    return (torch.randint(0, vocab, (n, 1)) + torch.randint(1, 3, (n, length)).cumsum(1)) % vocab


def reviews(n=128, length=8):
    """Tokens in 1..19; positive examples favour the higher ones."""
    y = torch.randint(0, 2, (n,))
    return torch.randint(1, 13, (n, length)) + 7 * y.unsqueeze(1), y


def tags(n=256, dim=10, labels=4):
    """A multi-label problem with float targets."""
    x = torch.randn(n, dim)
    return x, (x @ torch.randn(dim, labels) > 0).float()


def communities(n=60, dim=8, classes=3):
    """Node features, a row-normalised adjacency matrix with self loops, and node labels."""
    x, y = blobs(n, dim, classes, noise=1.2)
    chance = 0.02 + 0.25 * (y[:, None] == y[None, :]).float()
    upper = (torch.rand(n, n) < chance).float().triu(1)
    adjacency = upper + upper.T + torch.eye(n)
    return x, adjacency / adjacency.sum(1, keepdim=True), y


def batches(steps, size, *tensors):
    """Yield `steps` random minibatches of the tensors."""
    for _ in range(steps):
        rows = torch.randint(0, len(tensors[0]), (size,))
        yield tuple(t[rows] for t in tensors)
