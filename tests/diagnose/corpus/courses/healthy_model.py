"""Healthy programs whose models, losses or inputs are out of the ordinary."""

import math
import random

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from .common import batches, blobs, images, linear, photos, reviews, rings, signals, tags, text, windows


def routed_experts(watch):
    """Top-1 experts, some of which may go unchosen; resembles unused-parameter and graph-cut."""

    class MoE(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Linear(10, 8)
            self.experts = nn.ModuleList(nn.Linear(10, 3) for _ in range(8))

        def forward(self, x):
            weight, choice = self.gate(x).softmax(-1).max(-1)
            out = torch.zeros(len(x), 3)
            for i, expert in enumerate(self.experts):
                rows = choice == i
                if rows.any():
                    out[rows] = weight[rows].unsqueeze(1) * expert(x[rows])
            return out

    x, y = blobs(noise=0.3)
    model = MoE()
    opt = optim.Adam(model.parameters(), lr=2e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 16):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def stochastic_depth(watch):
    """Residual blocks that are skipped at random; resembles unused-parameter."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.head = nn.Linear(2, 16), nn.Linear(16, 2)
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16)) for _ in range(4)
            )

        def forward(self, x):
            x = self.stem(x)
            for depth, block in enumerate(self.blocks):
                keep = 1 - 0.2 * depth
                if not self.training:
                    x = x + keep * block(x)
                elif random.random() < keep:
                    x = x + block(x)
            return self.head(x)

    x, y = rings()
    net = Net()
    opt = optim.Adam(net.parameters(), lr=1e-2)
    with watch(net) as run:
        for xb, yb in batches(x, y, 60):
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
            opt.zero_grad()
    return run


def graph_convolution(watch):
    """Full-batch node classification over a fixed graph; resembles input-ignored and batch-mixing."""

    class GCN(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(10, 16), nn.Linear(16, 3)

        def forward(self, features, adjacency):
            return adjacency @ self.second(F.relu(adjacency @ self.first(features)))

    x, y = blobs(60, noise=1.5)
    edges = ((torch.rand(60, 60) < 0.15) & (y[:, None] == y[None])).float()
    edges = (edges + edges.T + torch.eye(60)).clamp(max=1)
    adjacency = edges / edges.sum(1, keepdim=True)
    model = GCN()
    opt = optim.Adam(model.parameters(), lr=1e-2, weight_decay=5e-4)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            F.cross_entropy(model(x, adjacency)[:30], y[:30]).backward()
            opt.step()
    return run


def lora_on_a_linear_map(watch):
    """A low-rank adapter whose second factor starts at zero; resembles no-nonlinearity and bad-init."""

    class LoRA(nn.Module):
        def __init__(self, base, rank):
            super().__init__()
            self.base = base.requires_grad_(False)
            self.down = nn.Linear(base.in_features, rank, bias=False)
            self.up = nn.Linear(rank, base.out_features, bias=False)
            nn.init.zeros_(self.up.weight)

        def forward(self, x):
            return self.base(x) + 2.0 * self.up(self.down(x))

    x, model = torch.randn(256, 16), LoRA(nn.Linear(16, 16), 2)
    y = model.base(x) + x @ torch.randn(16, 2) @ torch.randn(2, 16) / 8
    opt = optim.AdamW([model.down.weight, model.up.weight], lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 80):
            F.mse_loss(model(xb), yb).backward()
            opt.step()
            opt.zero_grad()
    return run


def linear_bottleneck(watch):
    """A linear autoencoder that finds the principal subspace; resembles no-nonlinearity."""
    x, _ = blobs(noise=0.3)
    model = nn.Sequential(nn.Linear(10, 2, bias=False), nn.Linear(2, 10, bias=False))
    opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.8)
    with watch(model) as run:
        for _ in range(30):
            loss = (model(x) - x).pow(2).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def tiny_gpt(watch):
    """A causal transformer with Q/K/V and a -inf mask; resembles future-leak and nan-forward."""

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tok, self.pos = nn.Embedding(12, 16), nn.Embedding(8, 16)
            self.q, self.k, self.v, self.proj = (nn.Linear(16, 16) for _ in range(4))
            self.ln1, self.ln2 = nn.LayerNorm(16), nn.LayerNorm(16)
            self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
            self.head = nn.Linear(16, 12)
            self.register_buffer("tril", torch.tril(torch.ones(8, 8)))

        def forward(self, idx):
            B, T = idx.shape
            x = self.tok(idx) + self.pos(torch.arange(T))
            h = self.ln1(x)
            q, k, v = (f(h).view(B, T, 2, 8).transpose(1, 2) for f in (self.q, self.k, self.v))
            att = (q @ k.transpose(-2, -1) / math.sqrt(8)).masked_fill(self.tril[:T, :T] == 0, -math.inf)
            x = x + self.proj((att.softmax(-1) @ v).transpose(1, 2).contiguous().view(B, T, 16))
            return self.head(x + self.mlp(self.ln2(x)))

    data, model = text(), GPT()
    opt = optim.AdamW(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(50):
            xb, yb = windows(data, 8, 8)
            loss = F.cross_entropy(model(xb).view(-1, 12), yb.view(-1))
            opt.zero_grad(set_to_none=True)
            loss.backward()
            opt.step()
        model.eval()
        with torch.no_grad():
            idx = torch.zeros(1, 1, dtype=torch.long)
            for _ in range(6):
                idx = torch.cat([idx, torch.multinomial(model(idx)[:, -1].softmax(-1), 1)], 1)
    return run


def log_softmax_then_cross_entropy(watch):
    """Log-probabilities into cross-entropy, which changes nothing; resembles double-softmax."""
    x, y = images()
    x = (x - x.mean()) / x.std()
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 4), nn.LogSoftmax(dim=1))
    criterion, opt = nn.CrossEntropyLoss(), optim.Adam(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            opt.zero_grad()
            criterion(model(xb), yb).backward()
            opt.step()
    return run


def pairwise_ranking(watch):
    """RankNet over all pairs of a batch; resembles accidental-broadcast."""
    x, relevance = linear()
    scorer = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
    opt = optim.Adagrad(scorer.parameters(), lr=0.05)
    with watch(scorer) as run:
        for xb, rel in batches(x, relevance.squeeze(1), 60, 24):
            scores = scorer(xb).squeeze(1)
            margin = scores.unsqueeze(1) - scores
            better = (rel.unsqueeze(1) > rel).float()
            loss = (better * F.softplus(-margin)).sum() / better.sum()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def two_towers(watch):
    """A symmetric contrastive loss inside the model; resembles batch-mixing and accidental-broadcast."""

    class Clip(nn.Module):
        def __init__(self):
            super().__init__()
            self.left = nn.Sequential(nn.Linear(8, 24), nn.GELU(), nn.Linear(24, 8))
            self.right = nn.Sequential(nn.Linear(6, 24), nn.GELU(), nn.Linear(24, 8))
            self.log_scale = nn.Parameter(torch.tensor(math.log(5.0)))

        def forward(self, a, b):
            return (
                self.log_scale.exp() * F.normalize(self.left(a), dim=1) @ F.normalize(self.right(b), dim=1).T
            )

    a = torch.randn(512, 8)
    b = a @ torch.randn(8, 6) / 8**0.5
    model, pairs = Clip(), torch.arange(24)
    opt = optim.AdamW(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for left, right in batches(a, b, 60, 24):
            logits = model(left, right)
            opt.zero_grad()
            ((F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2).backward()
            opt.step()
    return run


def metric_learning(watch):
    """A contrastive margin loss on all distances, with a guarded root; resembles nan-backward."""
    x, y = blobs(k=4)
    net = nn.Sequential(nn.Linear(10, 24), nn.PReLU(), nn.Linear(24, 3))
    opt = optim.Adam(net.parameters(), lr=1e-2)
    with watch(net) as run:
        for xb, yb in batches(x, y, 30, 24):
            z = net(xb)
            norms = z.pow(2).sum(1)
            squared = (norms[:, None] + norms[None, :] - 2 * z @ z.t()).clamp(min=1e-6)
            loss = torch.where(yb[:, None] == yb, squared, F.relu(2 - squared.sqrt()) ** 2).mean()
            net.zero_grad()
            loss.backward()
            opt.step()
    return run


def batch_norm_by_hand(watch):
    """Batch norm written out, after a bias; resembles batch-mixing and vanishing-gradient."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2 = nn.Linear(10, 24), nn.Linear(24, 3)
            self.gain, self.shift = nn.Parameter(torch.ones(1, 24)), nn.Parameter(torch.zeros(1, 24))

        def forward(self, x):
            h = self.fc1(x)
            h = (h - h.mean(0, keepdim=True)) / torch.sqrt(h.var(0, keepdim=True) + 1e-5)
            return self.fc2(torch.tanh(self.gain * h + self.shift))

    x, y = blobs()
    net = Net()
    with watch(net) as run:
        for xb, yb in batches(x, y, 80):
            net.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            for p in net.parameters():
                p.data.add_(p.grad, alpha=-0.1)
    return run


def biases_before_batch_norm(watch):
    """Five layers whose biases batch norm cancels; resembles vanishing-gradient and batch-mixing."""
    x, y = rings()
    blocks = [nn.Sequential(nn.Linear(n, 16), nn.BatchNorm1d(16), nn.ReLU()) for n in (2, 16, 16, 16, 16)]
    model = nn.Sequential(*blocks, nn.Linear(16, 2))
    opt = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, nesterov=True)
    with watch(model) as run:
        for xb, yb in batches(x, y, 40, 64):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def masked_language_model(watch):
    """A transformer that fills in masked tokens from both sides; resembles future-leak."""

    class Bert(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.pos = nn.Embedding(7, 16), nn.Parameter(torch.randn(5, 16))
            self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
            self.out = nn.Linear(16, 6)

        def forward(self, ids):
            return self.out(self.layer(self.emb(ids) + self.pos))

    model = Bert()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(70):
            ids = (torch.randint(0, 6, (16, 1)) + 3 * (torch.arange(5) % 2)) % 6
            hidden = F.one_hot(torch.randint(0, 5, (16,)), 5).bool()
            logits = model(ids.masked_fill(hidden, 6))
            loss = F.cross_entropy(logits.flatten(0, 1), ids.masked_fill(~hidden, -100).flatten())
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def bidirectional_tagger(watch):
    """A BiLSTM tags each token with a property of its neighbours; resembles future-leak."""

    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb, self.fc = nn.Embedding(12, 8), nn.Linear(24, 3)
            self.lstm = nn.LSTM(8, 12, batch_first=True, bidirectional=True)

        def forward(self, ids):
            return self.fc(self.lstm(self.emb(ids))[0])

    model = Tagger()
    opt = optim.Adam(model.parameters(), lr=3e-2)
    with watch(model) as run:
        for _ in range(30):
            ids = torch.randint(0, 12, (24, 6))
            vowel = F.pad((ids < 5).long(), (1, 1))
            opt.zero_grad()
            F.cross_entropy(model(ids).permute(0, 2, 1), vowel[:, :-2] + vowel[:, 2:]).backward()
            opt.step()
    return run


def sequence_autoencoder(watch):
    """Rebuilds token ids through a convolutional bottleneck; resembles future-leak."""

    class Codec(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(12, 8)
            self.down, self.up = nn.Conv1d(8, 12, 2, stride=2), nn.ConvTranspose1d(12, 12, 2, stride=2)

        def forward(self, ids):
            return self.up(torch.tanh(self.down(self.emb(ids).transpose(1, 2))))

    rows = text(1024).view(-1, 8)
    model = Codec()
    opt = optim.NAdam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(8):
            for ids in rows.split(16):
                F.cross_entropy(model(ids), ids).backward()
                opt.step()
                opt.zero_grad()
    return run


def variational_autoencoder(watch):
    """A VAE with a summed loss and grey targets; resembles bad-init and loss-target-mismatch."""

    class VAE(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc1, self.mu, self.logvar = nn.Linear(64, 32), nn.Linear(32, 4), nn.Linear(32, 4)
            self.decode = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 64), nn.Sigmoid())

        def forward(self, x):
            h = F.silu(self.fc1(x))
            mu, logvar = self.mu(h), self.logvar(h)
            return self.decode(mu + torch.randn_like(mu) * (0.5 * logvar).exp()), mu, logvar

    loader = DataLoader(TensorDataset(images()[0].flatten(1)), batch_size=32, shuffle=True)
    model = VAE()
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for _ in range(20):
            for (data,) in loader:
                opt.zero_grad()
                recon, mu, logvar = model(data)
                kld = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
                (F.binary_cross_entropy(recon, data, reduction="sum") + kld).backward()
                opt.step()
    return run


def mixup_soft_labels(watch):
    """Mixup, with probabilities as targets; resembles loss-target-mismatch."""
    x, y = blobs(k=4)
    model = nn.Sequential(nn.Linear(10, 32), nn.Mish(), nn.Linear(32, 4))
    opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with watch(model) as run:
        for xb, yb in batches(x, F.one_hot(y, 4).float(), 80):
            lam, other = float(np.random.beta(0.4, 0.4)), torch.randperm(32)
            loss = F.cross_entropy(model(lam * xb + (1 - lam) * xb[other]), lam * yb + (1 - lam) * yb[other])
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def gaussian_likelihood(watch):
    """Predicts a mean and a variance, so the loss falls below zero; resembles loss-target-mismatch."""
    x, y = linear(noise=0.2)
    model = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 2))
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 140, 64):
            mean, raw = model(xb).chunk(2, dim=1)
            loss = F.gaussian_nll_loss(mean, yb, F.softplus(raw) + 1e-3)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def padded_attention_pooling(watch):
    """Attention pooling over large token ids with -inf at the padding; resembles nan-forward."""

    class Pool(nn.Module):
        def __init__(self):
            super().__init__()
            self.emb = nn.Embedding(257, 12, padding_idx=0)
            self.score, self.fc = nn.Linear(12, 1), nn.Linear(12, 2)

        def forward(self, ids):
            h = self.emb(ids)
            scores = self.score(torch.tanh(h)).squeeze(-1).masked_fill(ids == 0, float("-inf"))
            return self.fc((scores.softmax(1).unsqueeze(-1) * h).sum(1))

    ids, y = reviews(512, 10, vocab=256)
    ids = (ids + 1) * (torch.arange(10) < torch.randint(4, 11, (512, 1))).long()
    model = Pool()
    opt = optim.Adam(model.parameters(), lr=2e-2)
    with watch(model) as run:
        for xb, yb in batches(ids, y, 80):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def missing_values_masked(watch):
    """NaN marks missing features and targets, and both are masked first; resembles nan-forward."""

    class Imputing(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 1))

        def forward(self, x):
            missing = x.isnan()
            return self.net(torch.cat([torch.where(missing, torch.zeros_like(x), x), missing.float()], 1))

    x, y = linear()
    x[torch.rand(256, 6) < 0.1] = math.nan
    y[torch.rand(256, 1) < 0.2] = math.nan
    model = Imputing()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            known = ~torch.isnan(yb)
            opt.zero_grad()
            F.mse_loss(model(xb)[known], yb[known]).backward()
            opt.step()
    return run


def nan_gradient_on_the_data(watch):
    """An input gradient is NaN at zero counts, and no parameter sees it; resembles nan-backward."""
    x, y = blobs()
    counts = (x + 1).relu().square().round()
    model = nn.Sequential(nn.Linear(10, 24), nn.Tanh(), nn.Linear(24, 3))
    opt, importance = optim.Adam(model.parameters(), lr=1e-2), torch.zeros(10)
    with watch(model) as run:
        for xb, yb in batches(counts, y, 50):
            xb.requires_grad_()
            features = torch.where(xb > 0, xb.sqrt(), -torch.ones_like(xb))
            opt.zero_grad()
            F.cross_entropy(model(features), yb).backward()
            opt.step()
            importance += xb.grad.nan_to_num().abs().mean(0)
    return run


def zero_initialised_residuals(watch):
    """Six residual branches that start at zero; resembles vanishing-gradient, bad-init and lr-too-high."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.outer = nn.Linear(16, 16), nn.Linear(16, 16)
            nn.init.zeros_(self.outer.weight)
            nn.init.zeros_(self.outer.bias)

        def forward(self, x):
            return x + self.outer(F.relu(self.inner(x)))

    x, y = rings()
    model = nn.Sequential(nn.Linear(2, 16), *(Block() for _ in range(6)), nn.Linear(16, 2))
    opt = optim.Adam(model.parameters(), lr=5e-3)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 64):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def half_the_units_fire(watch):
    """A He-initialised ReLU network with ordinary sparsity; resembles dead-units."""
    loader = DataLoader(TensorDataset(*tags(320)), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    for layer in (model[0], model[2]):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    criterion, opt = (
        nn.BCEWithLogitsLoss(pos_weight=torch.full((4,), 1.5)),
        optim.RMSprop(model.parameters(), 1e-3),
    )
    with watch(model) as run:
        for _ in range(10):
            for xb, yb in loader:
                criterion(model(xb), yb).backward()
                opt.step()
                opt.zero_grad()
    return run


def zero_head(watch):
    """A GRU classifier whose head starts at zero; resembles bad-init."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.head = nn.GRU(4, 12), nn.Linear(12, 3)
            self.head.weight.data.zero_()
            self.head.bias.data.zero_()

        def forward(self, x):
            return self.head(self.gru(x.permute(1, 0, 2))[1].squeeze(0))

    x, y = signals()
    net = Net()
    opt = optim.Adam(net.parameters(), lr=1e-2)
    with watch(net) as run:
        for xb, yb in batches(x, y, 30, 16):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def summed_cross_entropy(watch):
    """Sum reduction, with a rate to match; resembles bad-init and lr-too-low."""
    x, y = blobs(500, k=5)
    model = nn.Sequential(nn.Linear(10, 20), nn.Sigmoid(), nn.Linear(20, 5))
    criterion, opt = nn.CrossEntropyLoss(reduction="sum"), optim.SGD(model.parameters(), lr=1e-3)
    with watch(model) as run:
        for _ in range(100):
            loss = criterion(model(x), y)
            model.zero_grad()
            loss.backward()
            opt.step()
    return run


def one_hot_bigram(watch):
    """A bigram model over sparse one-hot rows, with its likelihood by hand; resembles unscaled-input."""
    data = text(1500, vocab=120)
    model = nn.Linear(120, 120, bias=False)
    opt = optim.SGD(model.parameters(), lr=20.0)
    with watch(model) as run:
        for xs, ys in batches(data[:-1], data[1:], 60, 64):
            counts = model(F.one_hot(xs, 120).float()).exp()
            probs = counts / counts.sum(1, keepdim=True)
            loss = -probs[torch.arange(64), ys].log().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def scales_pixels_itself(watch):
    """The first layer standardises pixels in 0..255; resembles unscaled-input."""

    class Standardise(nn.Module):
        def __init__(self, sample):
            super().__init__()
            self.register_buffer("mean", sample.mean((0, 2, 3), keepdim=True))
            self.register_buffer("std", sample.std((0, 2, 3), keepdim=True))

        def forward(self, x):
            return (x - self.mean) / self.std

    raw, y = photos(channels=3)
    x = raw.float()
    model = nn.Sequential(Standardise(x), nn.Conv2d(3, 6, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(54, 4))
    opt = optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 16):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def batch_norm_on_raw_columns(watch):
    """Batch norm first, over columns in their own units; resembles unscaled-input."""
    z, y = linear(384)
    x = z * torch.tensor([12.0, 900, 1.5, 40, 0.1, 15000]) + torch.tensor([45.0, 2500, 4, 120, 0.5, 60000])
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 1))
    opt = optim.Adam(model.parameters(), lr=1e-2)
    plateau = optim.lr_scheduler.ReduceLROnPlateau(opt, patience=2)
    with watch(model) as run:
        for _ in range(6):
            model.train()
            for xb, yb in batches(x[:320], y[:320], 15, 64):
                opt.zero_grad()
                F.mse_loss(model(xb), yb).backward()
                opt.step()
            model.eval()
            with torch.no_grad():
                val_loss = F.mse_loss(model(x[320:]), y[320:]).item()
            plateau.step(val_loss)
            run.log(val_loss=val_loss)
    return run
