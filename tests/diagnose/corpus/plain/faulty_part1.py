"""The plainest forms of the faults."""

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, line


def stale_adam(watch):
    """stale-optimizer: the model is rebuilt after its optimiser."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())  # guilty
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))  # guilty
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def stale_sgd(watch):
    """stale-optimizer: a wider model replaces the first."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
    opt = torch.optim.SGD(model.parameters(), lr=0.05)  # guilty
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.mse_loss(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def no_zero(watch):
    """missing-zero-grad: never cleared."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()  # guilty
            opt.step()  # guilty
    return run


def zero_once(watch):
    """missing-zero-grad: cleared before the loop only."""
    x, y = line()
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    opt = torch.optim.Adam(model.parameters())
    opt.zero_grad()  # guilty
    with watch(model) as run:
        for _ in range(200):
            F.mse_loss(model(x), y).backward()  # guilty
            opt.step()  # guilty
    return run


def no_step(watch):
    """missing-step: no update."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()  # guilty
            loss = F.cross_entropy(model(x), y)
            loss.backward()  # guilty
    return run


def zero_between(watch):
    """missing-step: cleared between backward and step."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            F.cross_entropy(model(xb), yb).backward()
            opt.zero_grad()  # guilty
            opt.step()
    return run


def validate_in_train(watch):
    """wrong-mode: validation with dropout on."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(x[:192]), y[:192])
            loss.backward()
            opt.step()
            if step % 10 == 9:
                with torch.no_grad():
                    run.log(val_loss=F.cross_entropy(model(x[192:]), y[192:]).item())  # guilty
    return run


def train_in_eval(watch):
    """wrong-mode: train mode is not restored after validation."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step in range(30):
            loss = F.cross_entropy(model(x[:192]), y[:192])  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
            if step % 10 == 0:
                model.eval()  # guilty
                with torch.no_grad():
                    run.log(val_loss=F.cross_entropy(model(x[192:]), y[192:]).item())
    return run


def total_loss(watch):
    """retained-graph: the running total is a tensor."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    total = 0
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
            total += loss  # guilty
    return run


def loss_list(watch):
    """retained-graph: the history holds tensors."""
    x, y = line(256)
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.02)
    history = []
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            opt.zero_grad()
            loss = F.mse_loss(model(xb), yb)
            loss.backward()
            opt.step()
            history.append(loss)  # guilty
    return run


def plain_list(watch):
    """untrained-parameter: layers in a plain list."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = [nn.Linear(16, 16) for _ in range(2)]  # guilty
            self.out = nn.Linear(16, 4)

        def forward(self, x):
            for layer in self.layers:
                x = F.relu(layer(x))
            return self.out(x)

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


def new_head(watch):
    """untrained-parameter: the head is replaced after the optimiser is made."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 10))
    opt = torch.optim.Adam(model.parameters())  # guilty
    model[2] = nn.Linear(32, 4)  # guilty
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def cut_detach(watch):
    """graph-cut: detached features."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 32)
            self.b = nn.Linear(32, 4)

        def forward(self, x):
            h = F.relu(self.a(x)).detach()  # guilty
            return self.b(h)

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


def cut_data(watch):
    """graph-cut: features pass through .data."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(8, 32)
            self.b = nn.Linear(32, 1)

        def forward(self, x):
            h = torch.tanh(self.a(x))
            return self.b(h.data)  # guilty

    x, y = line()
    model = Net()
    opt = torch.optim.SGD(model.parameters(), lr=0.05, weight_decay=1e-3, momentum=0.9)
    with watch(model) as run:
        for _ in range(60):
            loss = F.mse_loss(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def cut_numpy(watch):
    """graph-cut: an activation computed in NumPy."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 32)
            self.b = nn.Linear(32, 4)

        def forward(self, x):
            h = self.a(x).detach().numpy()  # guilty
            h = torch.from_numpy(np.tanh(h))  # guilty
            return self.b(h)

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def cut_argmax(watch):
    """graph-cut: a code chosen by argmax."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 8)
            self.b = nn.Linear(8, 4)

        def forward(self, x):
            code = self.a(x).argmax(1)  # guilty
            return self.b(F.one_hot(code, 8).float())

    x, y = blobs()
    model = Net()
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def unused_layer(watch):
    """unused-parameter: fc2 is never called."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1 = nn.Linear(16, 32)
            self.fc2 = nn.Linear(32, 32)  # guilty
            self.fc3 = nn.Linear(32, 4)

        def forward(self, x):
            return self.fc3(F.relu(self.fc1(x)))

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


def reads_outer(watch):
    """input-ignored: forward reads an outer tensor."""
    x, y = blobs(256)
    sample = x[:32]

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Linear(16, 32)
            self.b = nn.Linear(32, 4)

        def forward(self, x):
            return self.b(F.relu(self.a(sample)))  # guilty

    model = Net()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def linear_stack(watch):
    """no-nonlinearity: three linear layers."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.Linear(32, 32), nn.Linear(32, 4))  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def softmax_ce(watch):
    """double-softmax: softmax before cross-entropy."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4), nn.Softmax(dim=1))  # guilty
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sigmoid_logits(watch):
    """double-softmax: sigmoid, through a view, before a logit loss."""
    x, y = blobs(k=2)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            p = torch.sigmoid(model(x)).view(-1)  # guilty
            loss = F.binary_cross_entropy_with_logits(p, y.float())  # guilty
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def raw_nll(watch):
    """double-softmax: raw scores into nll_loss."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.nll_loss(model(x), y)  # guilty
            loss.backward()
            opt.step()
    return run


def broadcast_manual(watch):
    """accidental-broadcast: a column minus a vector."""
    x, y = line()
    y = y.squeeze(1)
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    with watch(model) as run:
        for _ in range(30):
            loss = ((model(x) - y) ** 2).mean()  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def broadcast_mse(watch):
    """accidental-broadcast: a column against a vector in mse_loss."""
    x, y = line(256)
    y = y[:, 0]
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            loss = F.mse_loss(model(xb), yb)  # guilty
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run
