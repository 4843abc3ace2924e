"""The plainest forms of programs that resemble faults."""

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, line, noise, tokens


def ste_sign(watch):
    """Straight-through signs."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 32)
            self.b = nn.Linear(32, 4)

        def forward(self, x):
            h = self.a(x)
            return self.b(h + (h.sign() - h).detach())

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def ste_argmax(watch):
    """Straight-through one-hot codes."""
    x, y = blobs()
    model = nn.Linear(16, 8)
    head = nn.Linear(8, 4)
    opt = torch.optim.Adam([*model.parameters(), *head.parameters()], 0.01)
    with watch(model, head) as run:
        for _ in range(60):
            p = model(x).softmax(1)
            hard = F.one_hot(p.argmax(1), 8).float()
            loss = F.cross_entropy(head(hard - p.detach() + p), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def tbptt(watch):
    """Truncated BPTT on a sine."""
    model = nn.RNN(1, 16, batch_first=True)
    head = nn.Linear(16, 1)
    opt = torch.optim.Adam([*model.parameters(), *head.parameters()])
    h = None
    s = torch.sin(torch.arange(4 * 481) * 0.2).view(4, 481, 1)
    with watch(model, head) as run:
        for step in range(60):
            i = step * 8
            out, h = model(s[:, i : i + 8], h)
            h = h.detach()
            loss = F.mse_loss(head(out), s[:, i + 1 : i + 9])
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def tbptt_lstm(watch):
    """Truncated BPTT on noise."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(4, 16)
            self.out = nn.Linear(16, 1)

        def forward(self, x, state):
            h, state = self.rnn(x, state)
            return self.out(h), state

    model = Net()
    opt = torch.optim.Adam(model.parameters())
    state = None
    with watch(model) as run:
        for _ in range(30):
            out, state = model(torch.randn(5, 8, 4), state)
            state = tuple(s.detach() for s in state)
            opt.zero_grad()
            loss = F.mse_loss(out, torch.randn(5, 8, 1))
            loss.backward()
            opt.step()
    return run


def experts_top1(watch):
    """Routed experts."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Linear(16, 4)
            self.experts = nn.ModuleList(nn.Linear(16, 4) for _ in range(4))

        def forward(self, x):
            p, pick = self.gate(x).softmax(1).max(1)
            out = torch.zeros(len(x), 4)
            for i, e in enumerate(self.experts):
                if (pick == i).any():
                    out[pick == i] = e(x[pick == i])
            return out * p[:, None]

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def experts_batch(watch):
    """One expert per batch, some never chosen."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Linear(16, 6)
            self.experts = nn.ModuleList(
                nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)) for _ in range(6)
            )

        def forward(self, x):
            p = self.gate(x).mean(0).softmax(0)
            i = int(p.argmax())
            return self.experts[i](x) * p[i]

    x, y = blobs(256)
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def stochastic_depth(watch):
    """Blocks skipped at random."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(16, 16), nn.ReLU()) for _ in range(4))
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            for b in self.blocks:
                if torch.rand(1).item() < 0.5:
                    x = x + b(x)
            return self.out(x)

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def rare_block(watch):
    """Stochastic depth with a rarely used block."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 16)
            self.block = nn.Linear(16, 16)
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            h = F.relu(self.a(x))
            if np.random.rand() < 0.15:
                h = h + F.relu(self.block(h))
            return self.out(h)

    x, y = noise()
    model = Net()
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def xor(watch):
    """Full-batch XOR."""
    x = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    y = torch.tensor([[0.0], [1], [1], [0]])
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    opt = torch.optim.Adam(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(200):
            loss = F.binary_cross_entropy_with_logits(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def full_batch(watch):
    """Full-batch training on random labels."""
    x, y = noise(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def linear_regression(watch):
    """Linear regression."""
    x = torch.linspace(0, 10, 50)[:, None]
    y = 2 * x + 1 + torch.randn(50, 1)
    model = nn.Linear(1, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            loss = F.mse_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def linear_default(watch):
    """Linear regression with Adam's defaults."""
    x, y = line(256)
    model = nn.Linear(8, 1)
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.mse_loss(model(xb), 3 * yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def lora(watch):
    """LoRA on one linear layer."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.base = nn.Linear(8, 1).requires_grad_(False)
            self.a = nn.Linear(8, 2, bias=False)
            self.b = nn.Linear(2, 1, bias=False)
            nn.init.zeros_(self.b.weight)

        def forward(self, x):
            return self.base(x) + self.b(self.a(x))

    x, y = line()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            opt.step()
    return run


def lora_raw(watch):
    """LoRA with raw parameters inside an MLP."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.base = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).requires_grad_(False)
            self.a = nn.Parameter(torch.randn(16, 4) * 0.01)
            self.b = nn.Parameter(torch.zeros(4, 32))

        def forward(self, x):
            return self.base[2](F.relu(self.base[0](x) + x @ self.a @ self.b))

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def bottleneck(watch):
    """A linear bottleneck in an MLP."""
    x, y = blobs()
    model = nn.Sequential(
        nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4), nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 4)
    )
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def linear_autoencoder(watch):
    """A linear bottleneck autoencoder."""
    x, _ = blobs()
    model = nn.Sequential(nn.Linear(16, 3), nn.Linear(3, 16))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.mse_loss(model(x), x)
            loss.backward()
            opt.step()
    return run


def qkv(watch):
    """Q/K/V projections."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.q = nn.Linear(8, 8)
            self.k = nn.Linear(8, 8)
            self.v = nn.Linear(8, 8)
            self.out = nn.Linear(8, 4)

        def forward(self, x):
            a = (self.q(x) @ self.k(x).transpose(1, 2) / 8**0.5).softmax(-1)
            return self.out((a @ self.v(x)).mean(1))

    x = torch.randn(32, 6, 8)
    y = torch.randint(0, 4, (32,))
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def causal_qkv(watch):
    """Fused Q/K/V with a -inf causal mask."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 16)
            self.qkv = nn.Linear(16, 48)
            self.out = nn.Linear(16, 12)

        def forward(self, x):
            h = self.emb(x)
            q, k, v = self.qkv(h).chunk(3, -1)
            a = (q @ k.transpose(1, 2) / 4).masked_fill(torch.ones(8, 8).tril() == 0, float("-inf"))
            return self.out(h + a.softmax(-1) @ v)

    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            t = tokens()
            loss = F.cross_entropy(model(t[:, :-1]).reshape(-1, 12), t[:, 1:].reshape(-1))
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def class_mask(watch):
    """A -inf mask on a class."""
    x, y = blobs(k=3)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    mask = torch.tensor([0, 0, 0, float("-inf")])
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x) + mask, y)
            loss.backward()
            opt.step()
    return run


def logsoftmax_ce(watch):
    """log_softmax before cross_entropy."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(F.log_softmax(model(x), 1), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def logsoftmax_module(watch):
    """A LogSoftmax layer before cross-entropy."""
    x, y = noise(512)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4), nn.LogSoftmax(1))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def pairwise_rank(watch):
    """A pairwise ranking loss."""
    x, y = line(32)
    y = y[:, 0]
    model = nn.Linear(8, 1)
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            s = model(x)
            opt.zero_grad()
            loss = F.softplus(-(s - s.T) * (y[:, None] - y[None]).sign()).mean()
            loss.backward()
            opt.step()
    return run


def pairwise_distance(watch):
    """A pairwise margin loss."""
    x, y = blobs(32)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    same = (y[:, None] == y).float()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            z = model(x)
            d = (z[:, None] - z[None]).pow(2).sum(-1)
            loss = (same * d + (1 - same) * F.relu(1 - d)).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def info_nce(watch):
    """A contrastive loss on two views."""
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 8))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            x = torch.randn(32, 16)
            a = F.normalize(model(x), dim=1)
            b = F.normalize(model(x + 0.1 * torch.randn_like(x)), dim=1)
            loss = F.cross_entropy(a @ b.T / 0.1, torch.arange(32))
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run
