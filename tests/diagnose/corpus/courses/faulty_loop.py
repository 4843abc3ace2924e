"""Faults in the training loop and in what the optimiser holds."""

import copy
import math

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from .common import batches, blobs, images, linear, reviews, rings, signals, tags, text, wave, windows


def rebuilt_wider(watch):
    """stale-optimizer: the model is made again, wider, after the optimiser."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 3))
    optimizer = optim.Adam(model.parameters(), lr=1e-2)  # guilty
    model = nn.Sequential(nn.Linear(10, 48), nn.ReLU(), nn.Linear(48, 3))  # guilty
    criterion = nn.CrossEntropyLoss()
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            optimizer.zero_grad()
            loss = criterion(model(xb), yb)
            loss.backward()
            optimizer.step()
    return run


def cell_run_twice(watch):
    """stale-optimizer: after a first training the network is reset, but not its optimiser."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 4, 3)
            self.fc = nn.Linear(36, 4)

        def forward(self, x):
            return self.fc(F.max_pool2d(F.relu(self.conv(x)), 2).flatten(1))

    def train(net, opt, epochs):
        for _ in range(epochs):
            for data, target in loader:
                net.zero_grad()
                F.cross_entropy(net(data), target).backward()
                opt.step()

    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True)
    net = Net()
    opt = optim.SGD(net.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)  # guilty
    train(net, opt, 1)
    net = Net()  # guilty
    with watch(net) as run:
        train(net, opt, 6)
    return run


def trains_a_copy(watch):
    """stale-optimizer: a deep copy is trained with the original's optimiser."""
    x, y = wave()
    base = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
    opt = optim.RMSprop(base.parameters(), lr=5e-3)  # guilty
    schedule = optim.lr_scheduler.StepLR(opt, 40, 0.5)
    trial = copy.deepcopy(base)  # guilty
    with watch(trial) as run:
        for _ in range(100):
            loss = (trial(x) - y).pow(2).mean()
            loss.backward()
            opt.step()
            opt.zero_grad()
            schedule.step()
    return run


def never_cleared(watch):
    """missing-zero-grad: nothing clears the gradients."""
    x, y = linear()
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))
    loss_fn = nn.MSELoss()
    optimizer = optim.SGD(model.parameters(), lr=0.02)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = loss_fn(model(xb), yb)
            loss.backward()  # guilty
            optimizer.step()  # guilty
    return run


def cleared_each_epoch(watch):
    """missing-zero-grad: cleared once an epoch."""

    class Sentiment(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(40, 8)
            self.gru = nn.GRU(8, 12, batch_first=True)
            self.out = nn.Linear(12, 2)

        def forward(self, tokens):
            return self.out(self.gru(self.embed(tokens))[1][-1])

    loader = DataLoader(TensorDataset(*reviews(192, 6)), batch_size=16, shuffle=True)
    model = Sentiment()
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for _epoch in range(4):
            opt.zero_grad()  # guilty
            for tokens, label in loader:
                F.cross_entropy(model(tokens), label).backward()  # guilty
                opt.step()  # guilty
    return run


def manual_update_keeps_grads(watch):
    """missing-zero-grad: a hand-written update that leaves the gradients in place."""

    class Bigram(nn.Module):
        def __init__(self):
            super().__init__()
            self.W = nn.Parameter(0.1 * torch.randn(12, 12))

        def forward(self, ix):
            return self.W[ix]

    data = text()
    model = Bigram()
    with watch(model) as run:
        for xs, ys in batches(data[:-1], data[1:], 120, 64):
            loss = F.cross_entropy(model(xs), ys)
            loss.backward()  # guilty
            with torch.no_grad():
                for p in model.parameters():
                    p -= 2.0 * p.grad  # guilty
    return run


def step_not_called(watch):
    """missing-step: the method is named but not called."""
    x, y = tags()
    model = nn.Sequential(nn.Linear(10, 24), nn.ReLU(), nn.Linear(24, 4))
    optimizer = optim.AdamW(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            optimizer.zero_grad()  # guilty
            loss = F.binary_cross_entropy_with_logits(model(xb), yb)
            loss.backward()  # guilty
            optimizer.step  # guilty  # noqa: B018
    return run


def cleared_before_step(watch):
    """missing-step: zero_grad stands between backward and step."""
    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 4))
    opt = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    def train_batch(xb, yb):
        loss = F.cross_entropy(model(xb), yb)
        loss.backward()
        opt.zero_grad()  # guilty
        opt.step()
        return loss.item()

    with watch(model) as run:
        for _ in range(6):
            run.log(train_loss=np.mean([train_batch(xb, yb) for xb, yb in loader]))
    return run


def update_rebinds_name(watch):
    """missing-step: the hand-written update makes a new tensor and leaves the weight alone."""
    x, y = linear()
    model = nn.Linear(6, 1)
    lr = 0.1
    with watch(model) as run:
        for _ in range(80):
            loss = ((model(x) - y) ** 2).mean()
            loss.backward()  # guilty
            with torch.no_grad():
                for p in model.parameters():
                    p = p - lr * p.grad  # guilty
            model.zero_grad()  # guilty
    return run


def validates_with_dropout(watch):
    """wrong-mode: validation runs with dropout on."""
    x, y = blobs(320)
    model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 3))
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for step, (xb, yb) in enumerate(batches(x[:256], y[:256], 30)):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
            if step % 10 == 9:
                with torch.no_grad():  # guilty
                    logits = model(x[256:])  # guilty
                run.log(val_loss=F.cross_entropy(logits, y[256:]).item())
    return run


def left_in_eval(watch):
    """wrong-mode: after the first validation the model trains in eval mode."""
    x, y = images(160)
    loader = DataLoader(TensorDataset(x[:128], y[:128]), batch_size=16, shuffle=True)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(144, 4)
    )
    opt = optim.SGD(model.parameters(), lr=0.03)

    @torch.no_grad()
    def evaluate():
        model.eval()  # guilty
        return F.cross_entropy(model(x[128:]), y[128:]).item()

    with watch(model) as run:
        model.train()  # guilty
        for _ in range(6):
            for xb, yb in loader:
                loss = F.cross_entropy(model(xb), yb)  # guilty
                opt.zero_grad()
                loss.backward()
                opt.step()
            run.log(val_loss=evaluate())
    return run


def validation_moves_statistics(watch):
    """wrong-mode: validation batches pass through batch norm in train mode."""

    class Regressor(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.bn, self.fc2 = nn.Linear(6, 24), nn.BatchNorm1d(24), nn.Linear(24, 1)

        def forward(self, x):
            return self.fc2(self.bn(self.fc1(x)).relu())

    x, y = linear(288)
    held_out = DataLoader(TensorDataset(x[256:], y[256:]), batch_size=8)
    net = Regressor()
    opt = optim.RMSprop(net.parameters(), lr=3e-3)
    with watch(net) as run:
        for _ in range(8):
            net.train()
            for xb, yb in zip(x[:256].split(32), y[:256].split(32), strict=True):
                F.mse_loss(net(xb), yb).backward()
                opt.step()
                opt.zero_grad()
            with torch.inference_mode():  # guilty
                errors = [F.mse_loss(net(a), b).item() for a, b in held_out]  # guilty
            run.log(val_loss=sum(errors) / len(errors))
    return run


def running_total(watch):
    """retained-graph: the running total adds up tensors."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 24), nn.GELU(), nn.Linear(24, 3))
    opt = optim.SGD(model.parameters(), lr=0.2)
    total = 0.0
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
            total += loss  # guilty
        run.log(mean_loss=total.item() / 30)
    return run


def history_of_tensors(watch):
    """retained-graph: the list for the loss curve holds the tensors themselves."""
    x = images()[0].flatten(1)
    model = nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Linear(16, 64), nn.Sigmoid())
    opt = optim.Adam(model.parameters(), lr=1e-2)
    history = {"loss": []}
    with watch(model) as run:
        for _ in range(25):
            for batch in x.split(32):
                opt.zero_grad()
                loss = F.mse_loss(model(batch), batch)
                history["loss"].append(loss)  # guilty
                loss.backward()
                opt.step()
    return run


def smoothed_loss(watch):
    """retained-graph: a moving average of the loss chains every step's graph."""
    data = text()
    model = nn.Sequential(nn.Embedding(12, 16), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 12))
    opt = optim.AdamW(model.parameters(), lr=5e-3)
    smooth = math.log(12)
    with watch(model) as run:
        for it in range(120):
            xb, yb = windows(data)
            loss = F.cross_entropy(model(xb).view(-1, 12), yb.view(-1))
            opt.zero_grad(set_to_none=True)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
            smooth = 0.95 * smooth + 0.05 * loss  # guilty
            if it % 20 == 0:
                run.log(smooth=smooth.item())
    return run


def layers_in_a_list(watch):
    """untrained-parameter: the hidden layers are in a plain list."""

    class MLP(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.hidden = [nn.Linear(sizes[i], sizes[i + 1]) for i in range(len(sizes) - 1)]  # guilty
            self.out = nn.Linear(sizes[-1], 2)

        def forward(self, x):
            for layer in self.hidden:
                x = F.relu(layer(x))
            return self.out(x)

    x, y = rings()
    model = MLP([2, 24, 24])
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def head_replaced_late(watch):
    """untrained-parameter: the head is replaced after the optimiser is made."""

    class Backbone(nn.Module):
        def __init__(self):
            super().__init__()
            self.features = nn.Sequential(nn.Conv2d(1, 6, 3, stride=2), nn.ReLU(), nn.Flatten())
            self.fc = nn.Linear(54, 10)

        def forward(self, x):
            return self.fc(self.features(x))

    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True)
    model = Backbone()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)  # guilty
    model.fc = nn.Linear(model.fc.in_features, 4)  # guilty
    with watch(model) as run:
        for _ in range(7):
            for inputs, labels in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(inputs), labels)
                loss.backward()
                optimizer.step()
    return run


def decoder_left_out(watch):
    """untrained-parameter: the optimiser is given the encoder alone."""
    x, _ = blobs()
    encoder = nn.Sequential(nn.Linear(10, 16), nn.ELU(), nn.Linear(16, 3))
    decoder = nn.Sequential(nn.Linear(3, 16), nn.ELU(), nn.Linear(16, 10))
    opt = optim.Adam(encoder.parameters(), lr=5e-3)  # guilty
    with watch(encoder, decoder) as run:
        for xb, target in batches(x, x, 90):
            encoder.zero_grad()
            decoder.zero_grad()
            F.mse_loss(decoder(encoder(xb)), target).backward()
            opt.step()
    return run


def detached_features(watch):
    """graph-cut: the recurrent features are detached before the head."""

    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 12, batch_first=True)
            self.fc = nn.Linear(12, 3)

        def forward(self, x):
            out, _ = self.lstm(x)
            last = out[:, -1].detach()  # guilty
            return self.fc(last)

    x, y = signals()
    model = Tagger()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def activation_in_numpy(watch):
    """graph-cut: an activation is computed in NumPy, from `.data`."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(1, 24), nn.Linear(24, 1)

        def forward(self, x):
            z = self.a(x).data.numpy()  # guilty
            h = torch.from_numpy(np.tanh(z))  # guilty
            return self.b(h)

    x, y = wave()
    net = Net()
    opt = optim.SGD(net.parameters(), lr=0.03, momentum=0.9, weight_decay=1e-4)
    with watch(net) as run:
        for _ in range(120):
            opt.zero_grad()
            F.mse_loss(net(x), y).backward()
            opt.step()
    return run


def hard_code_lookup(watch):
    """graph-cut: argmax picks the code, so the encoder never learns."""

    class Discrete(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Linear(10, 8)
            self.codebook = nn.Embedding(8, 12)
            self.decoder = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 10))

        def forward(self, x):
            code = self.encoder(x).argmax(dim=-1)  # guilty
            return self.decoder(self.codebook(code))

    x, _ = blobs(k=5)
    model = Discrete()
    opt = optim.AdamW(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(10):
            for batch in x[torch.randperm(256)].split(32):
                F.smooth_l1_loss(model(batch), batch).backward()
                opt.step()
                opt.zero_grad()
    return run


def same_layer_twice(watch):
    """unused-parameter: forward calls fc2 twice and fc3 never."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1 = nn.Linear(10, 24)
            self.fc2 = nn.Linear(24, 24)
            self.fc3 = nn.Linear(24, 24)  # guilty
            self.fc4 = nn.Linear(24, 3)

        def forward(self, x):
            x = F.relu(self.fc1(x))
            x = F.relu(self.fc2(x))
            x = F.relu(self.fc2(x))  # guilty
            return self.fc4(x)

    x, y = blobs()
    model = Net()
    opt = optim.Adam(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def positions_never_added(watch):
    """unused-parameter: the position embedding is made and never added."""

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.tok = nn.Embedding(40, 16)
            self.pos = nn.Embedding(8, 16)  # guilty
            self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
            self.head = nn.Linear(16, 2)

        def forward(self, ids):
            h = self.tok(ids)  # guilty
            return self.head(self.block(h).mean(1))

    x, y = reviews()
    model = Encoder()
    opt = optim.AdamW(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for ids, label in batches(x, y, 50, 16):
            loss = F.cross_entropy(model(ids), label)
            model.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
    return run


def norm_skipped(watch):
    """unused-parameter: the second batch norm is left out of forward."""

    class ConvNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv2d(1, 4, 3)
            self.bn1 = nn.BatchNorm2d(4)
            self.conv2 = nn.Conv2d(4, 6, 3)
            self.bn2 = nn.BatchNorm2d(6)  # guilty
            self.fc = nn.Linear(96, 4)

        def forward(self, x):
            x = torch.relu(self.bn1(self.conv1(x)))
            x = torch.relu(self.conv2(x))  # guilty
            return self.fc(x.view(len(x), -1))

    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True)
    model, criterion = ConvNet(), nn.CrossEntropyLoss()
    opt = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    with watch(model) as run:
        for _ in range(6):
            for xb, yb in loader:
                criterion(model(xb), yb).backward()
                opt.step()
                opt.zero_grad()
    return run
