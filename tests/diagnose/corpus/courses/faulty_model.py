"""Faults in the model, its shapes and its loss."""

import math

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from .common import batches, blobs, images, linear, reviews, rings, signals, text, wave, windows


def reads_sample_batch(watch):
    """input-ignored: forward reads the batch that was drawn to look at the shapes."""
    data, labels = blobs()
    X = data[:32]

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2 = nn.Linear(10, 24), nn.Linear(24, 3)

        def forward(self, x):
            h = F.relu(self.fc1(X))  # guilty
            return self.fc2(h)

    model = Net()
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for xb, yb in batches(data, labels, 30):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def reads_preview_images(watch):
    """input-ignored: forward says `imgs` where its argument is `img`."""
    loader = DataLoader(TensorDataset(*images()), batch_size=16, shuffle=True, drop_last=True)
    imgs, _ = next(iter(loader))

    class CNN(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 4, 3, padding=1)
            self.fc = nn.Linear(64, 4)

        def forward(self, img):
            out = self.conv(imgs)  # guilty
            out = F.avg_pool2d(F.leaky_relu(out), 2)
            return self.fc(out.reshape(img.size(0), -1))

    cnn = CNN()
    opt = optim.SGD(cnn.parameters(), lr=0.05)
    with watch(cnn) as run:
        for _epoch in range(7):
            for pictures, labels in loader:
                loss = F.cross_entropy(cnn(pictures), labels)
                opt.zero_grad()
                loss.backward()
                opt.step()
    return run


def embeds_first_minibatch(watch):
    """input-ignored: the lookup uses the Xb of an earlier cell."""
    data = text()
    Xb, _ = windows(data, 32, 3)

    class Makemore(nn.Module):
        def __init__(self):
            super().__init__()
            self.C = nn.Parameter(torch.randn(12, 6))
            self.W1 = nn.Parameter(torch.randn(18, 32) / 18**0.5)
            self.W2 = nn.Parameter(torch.randn(32, 12) * 0.05)

        def forward(self, context):
            emb = self.C[Xb]  # guilty
            return torch.tanh(emb.view(-1, 18) @ self.W1) @ self.W2

    model = Makemore()
    with watch(model) as run:
        for _ in range(120):
            context, following = windows(data, 32, 3)
            loss = F.cross_entropy(model(context), following[:, -1])
            for p in model.parameters():
                p.grad = None
            loss.backward()
            for p in model.parameters():
                p.data += -0.1 * p.grad
    return run


def three_linears(watch):
    """no-nonlinearity: three Linear layers with nothing between them."""
    x, y = rings()
    model = nn.Sequential(nn.Linear(2, 32), nn.Linear(32, 32), nn.Linear(32, 2))  # guilty
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def relu_result_dropped(watch):
    """no-nonlinearity: the result of relu is thrown away."""

    class Deep(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(1, 24), nn.Linear(24, 24), nn.Linear(24, 24)])
            self.out = nn.Linear(24, 1)

        def forward(self, x):
            for layer in self.layers:
                x = layer(x)  # guilty
                F.relu(x)  # guilty
            return self.out(x)

    x, y = wave()
    model = Deep()
    opt = optim.Adam(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 100):
            opt.zero_grad()
            F.mse_loss(model(xb), yb).backward()
            opt.step()
    return run


def convolutions_only(watch):
    """no-nonlinearity: convolutions, average pooling and dropout, with no activation."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 8, 3)
            self.drop, self.fc = nn.Dropout(0.1), nn.Linear(32, 2)

        def forward(self, x):
            x = F.avg_pool2d(self.conv1(x), 2)  # guilty
            x = self.conv2(x)  # guilty
            return self.fc(self.drop(x.flatten(1)))  # guilty

    y = torch.randint(0, 2, (192,))
    grain = torch.randn(192, 1, 8, 8) * (0.5 + y.float()).view(-1, 1, 1, 1)
    loader = DataLoader(TensorDataset(grain, y), batch_size=32, shuffle=True)
    net = Net()
    opt = optim.SGD(net.parameters(), lr=0.02, momentum=0.9)
    with watch(net) as run:
        for _ in range(7):
            for xb, yb in loader:
                F.cross_entropy(net(xb), yb).backward()
                opt.step()
                net.zero_grad()
    return run


def softmax_then_cross_entropy(watch):
    """double-softmax: probabilities are reshaped and given to cross-entropy."""

    class CharRNN(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.fc = nn.Embedding(12, 12), nn.Linear(24, 12)
            self.rnn = nn.RNN(12, 24, batch_first=True)

        def forward(self, x):
            h, _ = self.rnn(self.emb(x))
            return F.softmax(self.fc(h), dim=-1)  # guilty

    data, model = text(), CharRNN()
    criterion = nn.CrossEntropyLoss()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(60):
            x, y = windows(data)
            loss = criterion(model(x).reshape(-1, 12), y.reshape(-1))  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sigmoid_then_logit_loss(watch):
    """double-softmax: a Sigmoid layer feeds BCEWithLogitsLoss."""
    x, y = blobs(k=2)
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())  # guilty
    loss_fn = nn.BCEWithLogitsLoss()  # guilty
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y.float(), 30):
            loss = loss_fn(model(xb).squeeze(1), yb)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def scores_into_nll(watch):
    """double-softmax: raw scores go into nll_loss."""
    loader = DataLoader(TensorDataset(*images()), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 24), nn.Tanh(), nn.Linear(24, 4))  # guilty
    opt = optim.SGD(model.parameters(), lr=0.03)
    with watch(model) as run:
        for _ in range(15):
            for data, target in loader:
                opt.zero_grad()
                output = model(data)
                loss = F.nll_loss(output, target)  # guilty
                loss.backward()
                opt.step()
    return run


def column_minus_row(watch):
    """accidental-broadcast: (N, 1) predictions minus (N,) targets."""
    x, y = linear(96)
    y = y.flatten()
    model = nn.Linear(6, 1)
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            error = model(x) - y  # guilty
            loss = error.square().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def likelihood_by_hand(watch):
    """accidental-broadcast: (N,) log-probabilities are weighted by (N, 1) labels."""
    x, y = blobs(k=2)
    loader = DataLoader(TensorDataset(x, y.float().view(-1, 1)), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1))
    opt = optim.Adam(model.parameters(), lr=5e-3)

    def bce(z, t):
        return -(t * F.logsigmoid(z) + (1 - t) * F.logsigmoid(-z)).mean()  # guilty

    with watch(model) as run:
        for _ in range(8):
            for xb, yb in loader:
                z = model(xb).squeeze()  # guilty
                opt.zero_grad()
                bce(z, yb).backward()
                opt.step()
    return run


def gathered_q_values(watch):
    """accidental-broadcast: gathered Q-values keep their column and the rewards have none."""
    states, best = blobs()
    q = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 3))
    opt = optim.RMSprop(q.parameters(), lr=2e-3)
    with watch(q) as run:
        for s, right in batches(states, best, 100):
            action = torch.randint(0, 3, (32,))
            reward = (action == right).float()
            chosen = q(s).gather(1, action.unsqueeze(1))  # guilty
            loss = (reward - chosen).pow(2).mean()  # guilty
            opt.zero_grad()
            loss.backward()
            nn.utils.clip_grad_value_(q.parameters(), 1.0)
            opt.step()
    return run


def view_for_permute(watch):
    """batch-mixing: view, not permute, puts time first."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.fc = nn.GRU(4, 12), nn.Linear(12, 3)

        def forward(self, x):
            b, t, d = x.shape
            x = x.view(t, b, d)  # guilty
            out, _ = self.gru(x)
            return self.fc(out[-1])

    x, y = signals(256)
    net = Net()
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in batches(x, y, 30, 24):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def softmax_down_the_batch(watch):
    """batch-mixing: log-softmax is taken over dim 0."""
    loader = DataLoader(TensorDataset(*blobs()), batch_size=32, shuffle=True)
    model = nn.Sequential(
        nn.Linear(10, 24),
        nn.ReLU(),
        nn.Linear(24, 3),
        nn.LogSoftmax(dim=0),  # guilty
    )
    criterion = nn.NLLLoss()
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(10):
            for xb, yb in loader:
                opt.zero_grad()
                loss = criterion(model(xb), yb)
                loss.backward()
                opt.step()
    return run


def batch_first_forgotten(watch):
    """batch-mixing: the LSTM expects time first and gets the batch first."""

    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(40, 8)
            self.lstm = nn.LSTM(8, 12)  # guilty
            self.fc = nn.Linear(12, 1)

        def forward(self, ids):
            out, _ = self.lstm(self.embedding(ids))  # guilty
            return self.fc(out[:, -1, :]).squeeze(-1)

    x, y = reviews()
    model = Classifier()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for ids, label in batches(x, y.float(), 45, 16):
            loss = F.binary_cross_entropy_with_logits(model(ids), label)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def attention_without_mask(watch):
    """future-leak: a language model's attention has no causal mask."""

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.wte, self.wpe = nn.Embedding(12, 24), nn.Embedding(6, 24)
            self.ln, self.qkv = nn.LayerNorm(24), nn.Linear(24, 72)
            self.lm_head = nn.Linear(24, 12)

        def forward(self, idx, targets):
            x = self.wte(idx) + self.wpe(torch.arange(idx.size(1)))
            q, k, v = self.qkv(self.ln(x)).split(24, dim=2)
            att = q @ k.transpose(-2, -1) / math.sqrt(24)  # guilty
            att = F.softmax(att, dim=-1)  # guilty
            x = x + att @ v  # guilty
            logits = self.lm_head(x)
            return logits, F.cross_entropy(logits.view(-1, 12), targets.view(-1))

    data, model = text(), GPT()
    opt = optim.AdamW(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(130):
            _, loss = model(*windows(data, 24, 6))
            opt.zero_grad(set_to_none=True)
            loss.backward()
            opt.step()
    return run


def bidirectional_language_model(watch):
    """future-leak: a bidirectional GRU predicts the next token."""

    class LM(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 12)
            self.rnn = nn.GRU(12, 16, batch_first=True, bidirectional=True)  # guilty
            self.fc = nn.Linear(32, 12)

        def forward(self, x):
            h, _ = self.rnn(self.emb(x))  # guilty
            return self.fc(h)

    data, model = text(), LM()
    opt = optim.Adam(model.parameters(), lr=2e-2)
    with watch(model) as run:
        for _ in range(30):
            seq, _ = windows(data, 16, 9)
            opt.zero_grad()
            F.cross_entropy(model(seq[:, :-1]).transpose(1, 2), seq[:, 1:]).backward()
            opt.step()
    return run


def centred_convolution(watch):
    """future-leak: the convolution is padded on both sides, so it reads the next token."""

    class TCN(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 12)
            self.conv = nn.Conv1d(12, 24, kernel_size=3, padding=1)  # guilty
            self.out = nn.Conv1d(24, 12, kernel_size=1)

        def forward(self, tokens):
            h = self.conv(self.emb(tokens).permute(0, 2, 1))  # guilty
            return self.out(F.gelu(h))

    data = text(1281)
    loader = DataLoader(TensorDataset(data[:-1].view(-1, 10), data[1:].view(-1, 10)), 16, shuffle=True)
    model, criterion = TCN(), nn.CrossEntropyLoss()
    opt = optim.RMSprop(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for _ in range(8):
            for source, target in loader:
                criterion(model(source), target).backward()
                opt.step()
                opt.zero_grad()
    return run


def sigmoid_for_standardised_pixels(watch):
    """loss-target-mismatch: a sigmoid output must reconstruct pixels in -1..1."""
    x = images()[0].flatten(1)
    x = (x - 0.5) / 0.5  # guilty
    model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Linear(24, 64), nn.Sigmoid())  # guilty
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for xb, target in batches(x, x, 90):
            loss = F.mse_loss(model(xb), target)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def relu_on_signed_target(watch):
    """loss-target-mismatch: a last ReLU, with targets of both signs."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.predict = nn.Linear(6, 24), nn.Linear(24, 3)

        def forward(self, x):
            x = F.relu(self.hidden(x))
            return F.relu(self.predict(x))  # guilty

    x = torch.randn(256, 6)
    y = x @ torch.randn(6, 3) / 2
    net, loss_func = Net(), nn.L1Loss()
    opt = optim.Adam(net.parameters(), lr=1e-2)
    with watch(net) as run:
        for _ in range(30):
            loss = loss_func(net(x), y)  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def cross_entropy_over_one_logit(watch):
    """loss-target-mismatch: cross-entropy over a single logit is always zero."""
    x, y = blobs(k=2)
    loader = DataLoader(TensorDataset(x, y.float().unsqueeze(1)), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1))  # guilty
    criterion = nn.CrossEntropyLoss()  # guilty
    opt = optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(6):
            for features, label in loader:
                opt.zero_grad()
                loss = criterion(model(features), label)  # guilty
                loss.backward()
                opt.step()
    return run
