"""The plainest forms of programs that resemble faults."""

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, images, line, noise, tokens


def two_towers(watch):
    """A contrastive loss computed in forward."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 8)
            self.b = nn.Linear(16, 8)

        def forward(self, x, t):
            return F.normalize(self.a(x), dim=1) @ F.normalize(self.b(t), dim=1).T / 0.07

    x = torch.randn(32, 16)
    t = torch.randn(32, 16)
    y = torch.arange(32)
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            s = model(x, t)
            opt.zero_grad()
            loss = (F.cross_entropy(s, y) + F.cross_entropy(s.T, y)) / 2
            loss.backward()
            opt.step()
    return run


def batch_norm(watch):
    """Biases before batch norm."""
    x, y = noise(256)
    model = nn.Sequential(
        nn.Linear(16, 32),
        nn.BatchNorm1d(32),
        nn.ReLU(),
        nn.Linear(32, 32),
        nn.BatchNorm1d(32),
        nn.ReLU(),
        nn.Linear(32, 4),
    )
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def batch_norm_conv(watch):
    """A conv bias before batch norm."""
    x, y = images()
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 4)
    )
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def masked_lm(watch):
    """A masked language model."""
    model = nn.Sequential(
        nn.Embedding(13, 16), nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), nn.Linear(16, 12)
    )
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            t = tokens()
            mask = torch.rand(t.shape) < 0.2
            opt.zero_grad()
            loss = F.cross_entropy(model(t.masked_fill(mask, 12))[mask], t[mask])
            loss.backward()
            opt.step()
    return run


def masked_ignore(watch):
    """A masked model with ignored targets."""
    model = nn.Sequential(
        nn.Embedding(13, 16), nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True), nn.Linear(16, 12)
    )
    opt = torch.optim.Adam(model.parameters())
    t = tokens()
    with watch(model) as run:
        for _ in range(60):
            mask = torch.rand(t.shape) < 0.15
            loss = F.cross_entropy(model(t.masked_fill(mask, 12)).transpose(1, 2), t.masked_fill(~mask, -100))
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def bi_tagger(watch):
    """A bidirectional tagger."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 8)
            self.rnn = nn.LSTM(8, 8, batch_first=True, bidirectional=True)
            self.out = nn.Linear(16, 3)

        def forward(self, x):
            return self.out(self.rnn(self.emb(x))[0])

    t = tokens()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(t).reshape(-1, 3), t.reshape(-1) % 3)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def bi_reverse(watch):
    """A bidirectional model that reverses a sequence."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 8)
            self.rnn = nn.GRU(8, 8, batch_first=True, bidirectional=True)
            self.out = nn.Linear(16, 12)

        def forward(self, x):
            return self.out(self.rnn(self.emb(x))[0])

    t = torch.randint(0, 12, (16, 6))
    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(t).transpose(1, 2), t.flip(1))
            loss.backward()
            opt.step()
    return run


def token_autoencoder(watch):
    """An autoencoder of tokens."""
    t = tokens()
    model = nn.Sequential(
        nn.Embedding(12, 8),
        nn.Flatten(),
        nn.Linear(72, 16),
        nn.ReLU(),
        nn.Linear(16, 108),
        nn.Unflatten(1, (9, 12)),
    )
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(t).reshape(-1, 12), t.reshape(-1))
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def pixel_autoencoder(watch):
    """An autoencoder of uniform noise."""
    x = torch.rand(64, 32)
    model = nn.Sequential(nn.Linear(32, 8), nn.ReLU(), nn.Linear(8, 32), nn.Sigmoid())
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(200):
            loss = F.mse_loss(model(x), x)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def soft_ce(watch):
    """Random soft labels."""
    x = torch.randn(64, 16)
    y = torch.randn(64, 4).softmax(1)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def soft_bce(watch):
    """Smoothed binary labels."""
    x, y = blobs(k=2)
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(60):
            loss = F.binary_cross_entropy(model(x), y[:, None] * 0.8 + 0.1)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def gaussian_nll(watch):
    """A likelihood that goes negative."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(200):
            mu, logvar = model(x).chunk(2, 1)
            loss = 0.5 * (logvar + (y - mu) ** 2 / logvar.exp()).mean()
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def negative_cosine(watch):
    """A negative cosine loss."""
    x = torch.randn(64, 16)
    y = torch.randn(64, 4)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = -F.cosine_similarity(model(x), y).mean()
            loss.backward()
            opt.step()
    return run


def missing_targets(watch):
    """Missing targets masked by indexing."""
    x, y = line()
    y[::5] = float("nan")
    ok = ~y.isnan()
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(30):
            loss = F.mse_loss(model(x)[ok], y[ok])
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def missing_inputs(watch):
    """Missing inputs filled in forward."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))

        def forward(self, x):
            return self.net(torch.where(x.isnan(), torch.zeros_like(x), x))

    x, y = blobs()
    x[torch.rand(64, 16) < 0.1] = float("nan")
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def nan_input_grad(watch):
    """A NaN gradient that reaches only the input."""
    x, y = blobs()
    x.requires_grad_()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            x.grad = None
            opt.zero_grad()
            loss = F.cross_entropy(model(torch.where(x > 0, x.sqrt(), x)), y)
            loss.backward()
            opt.step()
    return run


def nan_side_leaf(watch):
    """A NaN gradient in a tensor that is no parameter."""
    x, y = line()
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(60):
            z = torch.zeros(3, requires_grad=True)
            loss = F.mse_loss(model(x), y) + (z * z).sum().sqrt()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def zero_regression(watch):
    """Zero-initialised regression."""
    x, y = line()
    model = nn.Linear(8, 1)
    nn.init.zeros_(model.weight)
    nn.init.zeros_(model.bias)
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            loss = F.mse_loss(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def zero_biases(watch):
    """Zero biases and small weights under Adam, on random labels."""
    x, y = noise(512)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    for layer in (model[0], model[2]):
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
    return run


def adam_first(watch):
    """Adam's first steps on a wide network."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            loss = F.mse_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def adam_brisk(watch):
    """Adam at a brisk rate."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=0.05)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def warmup(watch):
    """Linear warm-up."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    sched = torch.optim.lr_scheduler.LambdaLR(opt, lambda s: min(1, (s + 1) / 100))
    with watch(model) as run:
        for _ in range(200):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            sched.step()
    return run


def warmup_unfinished(watch):
    """A run that ends during a hand-written warm-up."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step, (xb, yb) in enumerate(batches(x, y, 30)):
            opt.param_groups[0]["lr"] = 1e-3 * (step + 1) / 1000
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def cosine_end(watch):
    """A cosine schedule to zero."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    sched = torch.optim.lr_scheduler.CosineAnnealingLR(opt, 60)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
            sched.step()
    return run
