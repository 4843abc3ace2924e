"""Faults in the numbers: NaN, rates, initial weights, scales and fit."""

import random

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from .common import batches, blobs, images, linear, photos, reviews, tags, text, wave, windows


def log_of_a_negative_rate(watch):
    """nan-forward: a Poisson loss takes the log of an unconstrained output."""
    x, signal = linear()
    counts = (0.5 * signal + 1).exp().round()
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, counts, 30, 64):
            rate = model(xb)
            loss = (rate - yb * torch.log(rate)).mean()  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def one_missing_cell(watch):
    """nan-forward: a late row of the table has a missing value."""
    x, y = blobs(1600)
    table = x.numpy().copy()
    table[1171, 4] = np.nan  # guilty
    loader = DataLoader(TensorDataset(torch.from_numpy(table), y), batch_size=16)  # guilty
    model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in loader:
            opt.zero_grad()
            logits = model(xb)  # guilty
            F.cross_entropy(logits, yb).backward()
            opt.step()
    return run


def mask_covers_diagonal(watch):
    """nan-forward: the causal mask hides the diagonal, so the first row is all -inf."""

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 16)
            self.key, self.query, self.value = (nn.Linear(16, 16, bias=False) for _ in range(3))
            self.out = nn.Linear(16, 12)
            self.register_buffer("hidden", torch.ones(8, 8).triu().bool())  # guilty

        def forward(self, idx):
            x = self.emb(idx)
            wei = self.query(x) @ self.key(x).transpose(1, 2) * 0.25
            wei = wei.masked_fill(self.hidden, float("-inf"))  # guilty
            wei = wei.softmax(-1)  # guilty
            return self.out(x + wei @ self.value(x))

    data, model = text(), Head()
    opt = optim.AdamW(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for _ in range(40):
            xb, yb = windows(data)
            loss = F.cross_entropy(model(xb).flatten(0, 1), yb.flatten())
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def distance_to_itself(watch):
    """nan-backward: the square root of the zero distances on the diagonal."""
    x, y = blobs()
    net = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 4))
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in batches(x, y, 30, 16):
            z = net(xb)
            distance = (z[:, None] - z[None]).pow(2).sum(-1).sqrt()  # guilty
            same = (yb[:, None] == yb[None]).float()
            loss = (same * distance + (1 - same) * F.relu(1 - distance)).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def where_hides_a_root(watch):
    """nan-backward: where discards the roots of negative numbers, but not their gradients."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2 = nn.Linear(6, 16), nn.Linear(16, 1)

        def forward(self, x):
            h = self.fc1(x)
            h = torch.where(h > 1, 2 * torch.sqrt(h) - 1, h)  # guilty
            return self.fc2(h)

    x, y = linear()
    model = Net()
    opt = optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    with watch(model) as run:
        for _ in range(50):
            F.mse_loss(model(x), y).backward()
            opt.step()
            opt.zero_grad()
    return run


def masked_after_squaring(watch):
    """nan-backward: missing targets are dropped only after the error is squared."""
    x, y = linear(320)
    y[200::7] = float("nan")
    loader = DataLoader(TensorDataset(x, y), batch_size=16)
    model = nn.Sequential(nn.Linear(6, 16), nn.SiLU(), nn.Linear(16, 1))
    opt = optim.Adam(model.parameters(), lr=5e-3)

    def masked_mse(prediction, target):
        squared = (prediction - target) ** 2  # guilty
        return squared[~target.isnan()].mean()  # guilty

    with watch(model) as run:
        for _ in range(3):
            for xb, yb in loader:
                opt.zero_grad()
                masked_mse(model(xb), yb).backward()
                opt.step()
    return run


def regression_diverges(watch):
    """lr-too-high: plain SGD beyond the stable rate."""
    x, y = linear()
    model = nn.Linear(6, 1)
    opt = optim.SGD(model.parameters(), lr=1.2)  # guilty
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            F.mse_loss(model(x), y).backward()
            opt.step()
    return run


def exponent_lost_its_sign(watch):
    """lr-too-high: Adam at 3, where 3e-3 was meant."""
    loader = DataLoader(TensorDataset(*blobs(k=6, noise=1.5)), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 6))
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=3.0)  # guilty
    with watch(model) as run:
        for _ in range(7):
            for xb, yb in loader:
                loss = criterion(model(xb), yb)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    return run


def manual_rate_too_large(watch):
    """lr-too-high: a hand-written update with a rate of 30."""
    data = text()
    model = nn.Sequential(nn.Embedding(12, 8), nn.Flatten(), nn.Linear(24, 32), nn.Tanh(), nn.Linear(32, 12))
    lr = 30.0  # guilty
    with watch(model) as run:
        for _ in range(80):
            context, following = windows(data, 32, 3)
            model.zero_grad()
            F.cross_entropy(model(context), following[:, -1]).backward()
            with torch.no_grad():
                for p in model.parameters():
                    p.sub_(lr * p.grad)  # guilty
    return run


def sgd_at_a_millionth(watch):
    """lr-too-low: SGD at 1e-6."""
    x, y = images()
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 4))
    opt = optim.SGD(model.parameters(), lr=1e-6)  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def adam_given_epsilon(watch):
    """lr-too-low: Adam is given its epsilon as the rate."""
    config = {"lr": 3e-3, "eps": 1e-8, "epochs": 12}
    loader = DataLoader(TensorDataset(*tags()), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 32), nn.GELU(), nn.Linear(32, 4))
    criterion = nn.BCEWithLogitsLoss()
    opt = optim.Adam(model.parameters(), config["eps"])  # guilty
    with watch(model) as run:
        for _ in range(config["epochs"]):
            for xb, yb in loader:
                criterion(model(xb), yb).backward()
                opt.step()
                opt.zero_grad()
    return run


def rate_applied_twice(watch):
    """lr-too-low: LambdaLR is given the rate itself, which it multiplies by the rate."""
    x, y = linear()
    model = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 1))
    lr = 5e-4
    opt = optim.RMSprop(model.parameters(), lr=lr)  # guilty
    schedule = optim.lr_scheduler.LambdaLR(opt, lambda step: lr * 0.999**step)  # guilty
    with watch(model) as run:
        for xb, yb in batches(x, y, 200):
            loss = F.huber_loss(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
            schedule.step()
    return run


def eight_sigmoids(watch):
    """vanishing-gradient: eight sigmoid layers in a row."""
    x, y = blobs()
    layers = []
    for width in [10] + [16] * 7:
        layers += [nn.Linear(width, 16), nn.Sigmoid()]  # guilty
    model = nn.Sequential(*layers, nn.Linear(16, 3))  # guilty
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def deep_tanh_without_skips(watch):
    """vanishing-gradient: twenty tanh layers whose skip connection was left out."""

    class Tower(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Linear(6, 12)
            self.blocks = nn.ModuleList(nn.Linear(12, 12) for _ in range(20))  # guilty
            self.head = nn.Linear(12, 1)

        def forward(self, x):
            x = self.stem(x)
            for block in self.blocks:
                x = torch.tanh(block(x))  # guilty
            return self.head(x)

    x, y = linear(128)
    model = Tower()
    opt = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    with watch(model) as run:
        for _ in range(12):
            for xb, yb in zip(x.split(32), y.split(32), strict=True):
                F.mse_loss(model(xb), yb).backward()
                opt.step()
                opt.zero_grad()
    return run


def saturated_gate(watch):
    """vanishing-gradient: an offset saturates the sigmoids, and little gradient reaches the convolution."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 4, 3, stride=2)
            self.hidden = nn.ModuleList([nn.Linear(36, 16), nn.Linear(16, 16), nn.Linear(16, 16)])
            self.fc = nn.Linear(16, 4)

        def forward(self, x):
            x = torch.tanh(self.conv(x)).flatten(1)
            for layer in self.hidden:
                x = torch.sigmoid(layer(x) + 6.0)  # guilty
            return self.fc(x)

    loader = DataLoader(TensorDataset(*images()), batch_size=32, shuffle=True)
    net = Net()
    opt = optim.SGD(net.parameters(), lr=0.05)
    with watch(net) as run:
        for _ in range(12):
            for xb, yb in loader:
                opt.zero_grad()
                F.cross_entropy(net(xb), yb).backward()
                opt.step()
    return run


def negative_bias(watch):
    """dead-units: a bias of -3 keeps the second ReLU layer off."""
    x, y = blobs()
    model = nn.Sequential(
        nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)
    )  # guilty
    nn.init.constant_(model[2].bias, -3.0)  # guilty
    opt = optim.Adam(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def negative_filters(watch):
    """dead-units: mostly negative filters over pixels that are never negative."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 12, 5, bias=False)  # guilty
            nn.init.uniform_(self.conv.weight, -0.3, 0.03)  # guilty
            self.fc = nn.Linear(192, 4)

        def forward(self, x):
            x = F.relu(self.conv(x))  # guilty
            return self.fc(x.flatten(1))

    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True)
    net = Net()
    opt = optim.SGD(net.parameters(), lr=0.02, momentum=0.9)
    with watch(net) as run:
        for _ in range(8):
            for xb, yb in loader:
                loss = F.cross_entropy(net(xb), yb)
                net.zero_grad()
                loss.backward()
                opt.step()
    return run


def kinks_out_of_range(watch):
    """dead-units: most thresholds lie beyond the range of the input."""

    class Hinges(nn.Module):
        def __init__(self):
            super().__init__()
            self.w1 = nn.Parameter(torch.randn(1, 64))
            self.b1 = nn.Parameter(-20 * torch.rand(64))  # guilty
            self.w2 = nn.Parameter(torch.randn(64, 1) / 8)
            self.b2 = nn.Parameter(torch.zeros(1))

        def forward(self, x):
            h = (x @ self.w1 + self.b1).relu()  # guilty
            return h @ self.w2 + self.b2

    x, y = wave()
    model = Hinges()
    with watch(model) as run:
        for xb, yb in batches(x, y, 150):
            ((model(xb) - yb) ** 2).mean().backward()
            for p in model.parameters():
                p.data -= 0.03 * p.grad
                p.grad.zero_()
    return run


def unit_normal_logits(watch):
    """bad-init: unscaled normal output weights make the first guesses confidently wrong."""

    class MLP(nn.Module):
        def __init__(self):
            super().__init__()
            self.C = nn.Parameter(torch.randn(12, 8))
            self.W1 = nn.Parameter(torch.randn(24, 200) / 24**0.5)
            self.W2 = nn.Parameter(torch.randn(200, 12))  # guilty
            self.b2 = nn.Parameter(torch.zeros(12))

        def forward(self, ix):
            return torch.tanh(self.C[ix].view(-1, 24) @ self.W1) @ self.W2 + self.b2

    data, model = text(), MLP()
    with watch(model) as run:
        for _ in range(100):
            Xb, Yb = windows(data, 32, 3)
            loss = F.cross_entropy(model(Xb), Yb[:, -1])
            for p in model.parameters():
                p.grad = None
            loss.backward()
            for p in model.parameters():
                p.data += -0.1 * p.grad
    return run


def constant_weights(watch):
    """bad-init: every weight starts equal, so the hidden units stay identical."""

    def init_weights(m):
        if isinstance(m, nn.Linear):
            nn.init.constant_(m.weight, 0.1)  # guilty
            nn.init.zeros_(m.bias)

    x, y = wave()
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    model.apply(init_weights)  # guilty
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            F.mse_loss(model(x), y).backward()
            opt.step()
    return run


def normal_with_default_std(watch):
    """bad-init: normal_ is left at a standard deviation of one in every layer."""
    loader = DataLoader(TensorDataset(*blobs(k=8)), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, 8))
    for name, parameter in model.named_parameters():
        if name.endswith("weight"):
            nn.init.normal_(parameter)  # guilty
    criterion, opt = nn.CrossEntropyLoss(), optim.Adam(model.parameters(), lr=1e-3)
    with watch(model) as run:
        for _ in range(8):
            for xb, yb in loader:
                criterion(model(xb), yb).backward()
                opt.step()
                opt.zero_grad()
    return run


def bytes_as_floats(watch):
    """unscaled-input: pixels in 0..255."""
    raw, y = photos()
    x = raw.float()  # guilty
    model = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 4))
    opt = optim.Adam(model.parameters(), lr=1e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            logits = model(xb)  # guilty
            opt.zero_grad()
            F.cross_entropy(logits, yb).backward()
            opt.step()
    return run


def divided_twice(watch):
    """unscaled-input: the data set divides by 255, and so does the loop."""
    raw, labels = photos()
    loader = DataLoader(TensorDataset(raw / 255, labels), batch_size=32, shuffle=True)  # guilty
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 4))
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(20):
            for pictures, target in loader:
                pictures = pictures / 255.0  # guilty
                loss = F.cross_entropy(model(pictures), target)  # guilty
                opt.zero_grad()
                loss.backward()
                opt.step()
    return run


def colour_arrays_from_numpy(watch):
    """unscaled-input: channels-last byte arrays are converted to floats and never scaled."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.fc = nn.Conv2d(3, 6, 3, stride=2), nn.Linear(54, 4)

        def forward(self, x):
            return self.fc(torch.tanh(self.conv(x)).flatten(1))

    def to_tensor(array):
        return torch.from_numpy(array.astype(np.float32)).permute(0, 3, 1, 2)  # guilty

    raw, labels = photos(channels=3)
    arrays = raw.permute(0, 2, 3, 1).numpy()
    net = Net()
    opt = optim.RMSprop(net.parameters(), lr=1e-3)
    with watch(net) as run:
        for _ in range(60):
            rows = random.sample(range(len(arrays)), 16)
            scores = net(to_tensor(arrays[rows]))  # guilty
            F.cross_entropy(scores, labels[rows]).backward()
            opt.step()
            opt.zero_grad()
    return run


def wide_net_on_forty_rows(watch):
    """overfitting: a wide network memorises forty noisy rows."""
    x, y = blobs(340, d=20, noise=4.0)
    x_train, y_train, x_val, y_val = x[:40], y[:40], x[40:], y[40:]  # guilty
    model = nn.Sequential(nn.Linear(20, 96), nn.ReLU(), nn.Linear(96, 3))  # guilty
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            F.cross_entropy(model(x_train), y_train).backward()
            opt.step()
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(model(x_val), y_val).item())  # guilty
    return run


def too_many_epochs_on_noisy_labels(watch):
    """overfitting: a bag of words trains on long after validation has turned."""

    class Bag(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.fc = nn.Embedding(300, 24), nn.Linear(24, 2)

        def forward(self, ids):
            return self.fc(torch.tanh(self.emb(ids).mean(1)))

    x, y = reviews(320, vocab=300)
    y = torch.where(torch.rand(320) < 0.25, 1 - y, y)
    loader = DataLoader(TensorDataset(x[:96], y[:96]), batch_size=32, shuffle=True)  # guilty
    model, criterion = Bag(), nn.CrossEntropyLoss()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _epoch in range(30):  # guilty
            model.train()
            for ids, label in loader:
                opt.zero_grad()
                criterion(model(ids), label).backward()
                opt.step()
            model.eval()
            with torch.no_grad():
                run.log(val_loss=criterion(model(x[96:]), y[96:]).item())  # guilty
    return run


def as_many_features_as_rows(watch):
    """overfitting: least squares with forty features on forty-four noisy rows."""
    x, y = linear(344, d=40, noise=2.0)
    train, val = slice(0, 44), slice(44, None)  # guilty
    model = nn.Linear(40, 1)
    opt = optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    with watch(model) as run:
        for step in range(250):  # guilty
            if step % 10 == 0:
                with torch.no_grad():
                    run.log(val_loss=F.mse_loss(model(x[val]), y[val]).item())  # guilty
            F.mse_loss(model(x[train]), y[train]).backward()
            opt.step()
            opt.zero_grad()
    return run
