"""The plainest forms of programs that resemble faults."""

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, images, line, noise


def decay_end(watch):
    """A long tail of a step schedule."""
    x, y = noise()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    sched = torch.optim.lr_scheduler.StepLR(opt, 20, 0.1)
    with watch(model) as run:
        for _ in range(200):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            sched.step()
    return run


def converged(watch):
    """Convergence to an exact fit."""
    x = torch.randn(64, 3)
    y = x.sum(1, keepdim=True)
    model = nn.Linear(3, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.2)
    with watch(model) as run:
        for _ in range(200):
            loss = F.mse_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def starts_converged(watch):
    """A run that starts at the optimum."""
    x, y = line()
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        loss = F.mse_loss(model(x), y)
        loss.backward()
        opt.step()
        opt.zero_grad()
    with watch(model) as run:
        for _ in range(30):
            loss = F.mse_loss(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def zero_residual(watch):
    """Zero-initialised residual branches."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16)) for _ in range(4)
            )
            self.out = nn.Linear(16, 4)
            for b in self.blocks:
                nn.init.zeros_(b[2].weight)
                nn.init.zeros_(b[2].bias)

        def forward(self, x):
            for b in self.blocks:
                x = x + b(x)
            return self.out(x)

    x, y = blobs()
    model = Net()
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def rezero(watch):
    """Residual gates that start at zero."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16)) for _ in range(3)
            )
            self.gate = nn.Parameter(torch.zeros(3))
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            for i, b in enumerate(self.blocks):
                x = x + self.gate[i] * b(x)
            return self.out(x)

    x, y = noise()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def relu_sparsity(watch):
    """Ordinary ReLU sparsity."""
    x, y = blobs(256)
    model = nn.Sequential(
        nn.Linear(16, 32),
        nn.ReLU(),
        nn.Linear(32, 32),
        nn.ReLU(),
        nn.Linear(32, 32),
        nn.ReLU(),
        nn.Linear(32, 4),
    )
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def relu_uniform(watch):
    """Ordinary ReLUs on positive inputs and fresh random labels."""
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(torch.rand(32, 16)), torch.randint(0, 4, (32,)))
            loss.backward()
            opt.step()
    return run


def pretrained_shift(watch):
    """Pretrained weights tuned on other data."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(100):
        loss = F.cross_entropy(model(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    x, y = blobs()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def pretrained_loaded(watch):
    """Weights loaded from another model."""
    x, y = blobs()
    source = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    model.load_state_dict(source.state_dict())
    opt = torch.optim.Adam(model.parameters(), lr=1e-4)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def zero_head(watch):
    """A zero classifier head."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    nn.init.zeros_(model[2].weight)
    nn.init.zeros_(model[2].bias)
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def zero_head_regression(watch):
    """A zero regression head."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
    model[2].weight.data.zero_()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.mse_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sum_reduction(watch):
    """Summed cross-entropy."""
    x, y = blobs(128)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y, reduction="sum")
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def sum_by_hand(watch):
    """Per-example losses summed by hand."""
    x, y = noise(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb, reduction="none").sum()
            loss.backward()
            opt.step()
    return run


def token_ids(watch):
    """Large token ids."""
    x = torch.randint(0, 1000, (32, 5))
    y = torch.randint(0, 4, (32,))
    model = nn.Sequential(nn.Embedding(1000, 8), nn.Flatten(), nn.Linear(40, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def byte_ids(watch):
    """Byte ids in a bigram table."""
    x = torch.randint(0, 256, (512,))
    y = (x + 1) % 256
    model = nn.Embedding(256, 256)
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def one_hot_wide(watch):
    """Wide one-hot inputs."""
    i = torch.randint(0, 500, (64,))
    x = F.one_hot(i, 500).float()
    model = nn.Sequential(nn.Linear(500, 16), nn.ReLU(), nn.Linear(16, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), i % 4)
            loss.backward()
            opt.step()
    return run


def one_hot_small(watch):
    """One-hot inputs to a linear layer."""
    x = torch.eye(20)
    y = torch.arange(20) % 4
    model = nn.Linear(20, 4)
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def norm_first(watch):
    """Raw pixels into batch norm."""
    x, y = images()
    x = x * 255
    model = nn.Sequential(nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def scale_in_forward(watch):
    """Raw pixels scaled in forward."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 4))

        def forward(self, x):
            return self.net((x / 255 - 0.5) / 0.25)

    x, y = images()
    x = (x * 255).round()
    model = Net()
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def small_validation(watch):
    """Eight validation examples."""
    x, y = line(520)
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for step in range(200):
            i = torch.randint(0, 512, (16,))
            loss = F.mse_loss(model(x[i]), y[i])
            opt.zero_grad()
            loss.backward()
            opt.step()
            if step % 5 == 0:
                with torch.no_grad():
                    run.log(val_loss=F.mse_loss(model(x[512:]), y[512:]).item())
    return run


def sampled_validation(watch):
    """A fresh tiny validation sample each step."""
    x, y = blobs(512)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters(), lr=0.005)
    with watch(model) as run:
        for _ in range(60):
            model.train()
            i = torch.randint(0, 400, (32,))
            loss = F.cross_entropy(model(x[i]), y[i])
            loss.backward()
            opt.step()
            opt.zero_grad()
            model.eval()
            j = torch.randint(400, 512, (6,))
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(model(x[j]), y[j]).item())
    return run
