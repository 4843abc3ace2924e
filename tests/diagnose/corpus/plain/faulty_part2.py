"""The plainest forms of the faults."""

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, images, line, tokens


def view_for_permute(watch):
    """batch-mixing: view in place of permute."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.GRU(8, 16)
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            x = x.view(8, -1, 8)  # guilty
            return self.out(self.rnn(x)[0][-1])

    x, y = images()
    x = x.squeeze(1)
    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def batch_softmax(watch):
    """batch-mixing: softmax over the batch."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4), nn.LogSoftmax(dim=0))  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.nll_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def batch_first(watch):
    """batch-mixing: an LSTM runs along the batch."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(8, 16)  # guilty
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            h, _ = self.rnn(x)  # guilty
            return self.out(h[:, -1])

    x, y = images()
    x = x.squeeze(1)
    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def no_mask(watch):
    """future-leak: attention without a causal mask."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 16)
            self.att = nn.MultiheadAttention(16, 2, batch_first=True)
            self.out = nn.Linear(16, 12)

        def forward(self, x):
            h = self.emb(x)
            a, _ = self.att(h, h, h)  # guilty
            return self.out(h + a)

    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            t = tokens()
            opt.zero_grad()
            loss = F.cross_entropy(model(t[:, :-1]).reshape(-1, 12), t[:, 1:].reshape(-1))
            loss.backward()
            opt.step()
    return run


def bidirectional_lm(watch):
    """future-leak: a bidirectional next-token model."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 16)
            self.out = nn.Linear(32, 12)
            self.rnn = nn.GRU(16, 16, batch_first=True, bidirectional=True)  # guilty

        def forward(self, x):
            h, _ = self.rnn(self.emb(x))  # guilty
            return self.out(h)

    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            t = tokens()
            loss = F.cross_entropy(model(t[:, :-1]).transpose(1, 2), t[:, 1:])
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sigmoid_range(watch):
    """loss-target-mismatch: a sigmoid for targets near 20."""
    x, y = line()
    y = 20 + 5 * y
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.mse_loss(model(x), y)  # guilty
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def relu_range(watch):
    """loss-target-mismatch: a ReLU for signed targets."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1), nn.ReLU())  # guilty
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(200):
            opt.zero_grad()
            loss = F.mse_loss(model(x), y)  # guilty
            loss.backward()
            opt.step()
    return run


def one_logit(watch):
    """loss-target-mismatch: cross-entropy over one logit."""
    x, y = blobs(k=2)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y.float().unsqueeze(1))  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def log_negative(watch):
    """nan-forward: the log of raw outputs."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            logp = torch.log(model(x))  # guilty
            loss = F.nll_loss(logp, y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def nan_input(watch):
    """nan-forward: a missing value in the data."""
    x, y = blobs(320)
    x[200, 3] = float("nan")  # guilty
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step in range(60):
            i = step % 10 * 32
            opt.zero_grad()
            loss = F.cross_entropy(model(x[i : i + 32]), y[i : i + 32])  # guilty
            loss.backward()
            opt.step()
    return run


def sqrt_zero(watch):
    """nan-backward: the square root of a ReLU's zeros, scaled by a mask."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    opt = torch.optim.Adam(model.parameters())
    mask = (torch.rand(64, 1) > 0.2).float()
    with watch(model) as run:
        for _ in range(30):
            loss = torch.sqrt(((model(x) - y) * mask) ** 2).mean()  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def where_sqrt(watch):
    """nan-backward: a square root hidden by where."""
    x, y = line()
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(60):
            out = model(x)
            out = torch.where(out > 0, torch.sqrt(out), out)  # guilty
            loss = F.mse_loss(out, y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def high_mild(watch):
    """lr-too-high: slow divergence of a regression."""
    x, y = line(512)
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=1.05)  # guilty
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            opt.step()
    return run


def high_adam(watch):
    """lr-too-high: Adam at 3."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    opt = torch.optim.Adam(model.parameters(), lr=3.0)  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def high_extreme(watch):
    """lr-too-high: SGD at 50."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=50.0)  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def low_mild(watch):
    """lr-too-low: SGD at 1e-5."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=1e-5)  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
    return run


def low_extreme(watch):
    """lr-too-low: Adam at 1e-8."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=1e-8)  # guilty
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sigmoid_deep(watch):
    """vanishing-gradient: ten sigmoid layers."""
    x, y = blobs()
    model = nn.Sequential(
        *[m for _ in range(10) for m in (nn.Linear(16, 16), nn.Sigmoid())], nn.Linear(16, 4)
    )  # guilty
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def sigmoid_five(watch):
    """vanishing-gradient: five sigmoid layers."""
    x, y = blobs(256)
    model = nn.Sequential(
        *[m for _ in range(5) for m in (nn.Linear(16, 16), nn.Sigmoid())], nn.Linear(16, 4)
    )  # guilty
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
    return run


def dead_mild(watch):
    """dead-units: a bias of -2.5."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))  # guilty
    nn.init.constant_(model[0].bias, -2.5)  # guilty
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def dead_extreme(watch):
    """dead-units: a bias of -10."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))  # guilty
    model[0].bias.data.fill_(-10.0)  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def init_large(watch):
    """bad-init: unit normal weights."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))  # guilty
    for p in model.parameters():
        nn.init.normal_(p)  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def init_constant(watch):
    """bad-init: identical units."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))  # guilty
    for p in model.parameters():
        nn.init.constant_(p, 0.1)  # guilty
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def pixels_255(watch):
    """unscaled-input: pixels in 0..255."""
    x, y = images(128)
    x = (x * 255).round()  # guilty
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)  # guilty
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run
