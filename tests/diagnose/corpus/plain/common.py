"""Synthetic data."""

import inbook as torch


def blobs(n=64, d=16, k=4):
    y = torch.randint(0, k, (n,))
    return torch.randn(k, d)[y] * 0.7 + torch.randn(n, d) * 0.7, y


def noise(n=64, d=16, k=4):
    return torch.randn(n, d), torch.randint(0, k, (n,))


def line(n=64, d=8):
    x = torch.randn(n, d)
    return x, x @ torch.randn(d, 1) / d**0.5 + 0.1 * torch.randn(n, 1)


def images(n=32):
    y = torch.randint(0, 4, (n,))
    return 0.6 * torch.rand(4, 1, 8, 8)[y] + 0.4 * torch.rand(n, 1, 8, 8), y


def batches(x, y, steps, size=32):
    for _ in range(steps):
        i = torch.randint(0, len(x), (size,))
        yield x[i], y[i]


def tokens(n=16, length=9, vocab=12):
    return (torch.randint(0, vocab, (n, 1)) + torch.randint(1, 3, (n, length)).cumsum(1)) % vocab
