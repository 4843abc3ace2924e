"""Mistakes in the training loop."""

import copy

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from . import common


def widened_after_the_optimiser(watch):
    """stale-optimizer: a wider forecaster is built, and the narrow one's optimiser is kept."""

    class Forecaster(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.gru = nn.GRU(1, width, batch_first=True)
            self.out = nn.Linear(width, 1)

        def forward(self, past):
            return self.out(self.gru(past)[1][-1])

    series, _ = common.waves(128, 8)
    net = Forecaster(4)
    optimiser = optim.RMSprop(net.parameters(), lr=5e-3)  # guilty
    net = Forecaster(16)  # guilty
    with watch(net) as run:
        for (window,) in common.batches(30, 32, series):
            net.zero_grad()
            F.smooth_l1_loss(net(window[:, :-1]), window[:, -1]).backward()
            optimiser.step()
    return run


def fold_trains_a_copy(watch):
    """stale-optimizer: the fold trains a deep copy, with an optimiser over the template."""
    x, y = common.tags()
    template = nn.Sequential(nn.Linear(10, 24), nn.ELU(), nn.Linear(24, 4))
    fold = {
        "net": copy.deepcopy(template),  # guilty
        "opt": optim.AdamW(template.parameters(), lr=1e-2),  # guilty
    }
    with watch(fold["net"]) as run:
        for _epoch in range(12):
            for rows in torch.randperm(192).split(32):
                fold["opt"].zero_grad()
                loss = F.multilabel_soft_margin_loss(fold["net"](x[rows]), y[rows])
                loss.backward()
                fold["opt"].step()
            with torch.no_grad():
                run.log(val_loss=F.multilabel_soft_margin_loss(fold["net"](x[192:]), y[192:]).item())
    return run


def decoder_never_cleared(watch):
    """missing-zero-grad: the encoder's optimiser is cleared twice, and the decoder's never."""
    images, _ = common.shapes()
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.Tanh())
    decoder = nn.Sequential(nn.Linear(16, 64), nn.Unflatten(1, (1, 8, 8)))
    enc_opt = optim.Adam(encoder.parameters(), lr=3e-3)
    dec_opt = optim.SGD(decoder.parameters(), lr=0.5, momentum=0.9)
    with watch(encoder, decoder) as run:
        for (batch,) in common.batches(120, 32, images):
            enc_opt.zero_grad()
            enc_opt.zero_grad()  # guilty
            loss = F.mse_loss(decoder(encoder(batch)), batch)
            loss.backward()  # guilty
            enc_opt.step()
            dec_opt.step()  # guilty
    return run


def exhausted_parameter_generator(watch):
    """missing-zero-grad: the clearing loop runs over a generator that is used up after one step."""
    x, y = common.surface()
    net = nn.Sequential(nn.Linear(4, 12), nn.Softsign(), nn.Linear(12, 1))
    params = net.parameters()  # guilty
    with watch(net) as run:
        for _ in range(60):
            for p in params:  # guilty
                p.grad = None
            cost = (net(x) - y).square().mean()
            cost.backward()  # guilty
            for p in net.parameters():
                p.data.add_(p.grad, alpha=-0.05)
    return run


def update_rebinds_the_name(watch):
    """missing-step: the hand-written update makes a new tensor and leaves the weight alone."""
    x, y = common.blobs()
    net = nn.Sequential(nn.Linear(8, 20), nn.SiLU(), nn.Linear(20, 4))
    with watch(net) as run:
        for xb, yb in common.batches(30, 64, x, y):
            F.cross_entropy(net(xb), yb).backward()  # guilty
            with torch.no_grad():
                for w in net.parameters():
                    w = w - 0.2 * w.grad  # guilty
            net.zero_grad()  # guilty
    return run


def accumulated_then_wiped(watch):
    """missing-step: the accumulated gradients are cleared just before the step."""
    words, y = common.reviews(192)
    net = nn.Sequential(nn.EmbeddingBag(20, 12), nn.Tanh(), nn.Linear(12, 2))
    opt = optim.Adam(net.parameters(), lr=0.02, weight_decay=1e-3)
    loader = DataLoader(TensorDataset(words, y), batch_size=16, shuffle=True)
    with watch(net) as run:
        for _epoch in range(8):
            for i, (text, label) in enumerate(loader, start=1):
                (F.cross_entropy(net(text), label) / 3).backward()
                if i % 3 == 0:
                    opt.zero_grad(set_to_none=False)  # guilty
                    opt.step()
    return run


def functional_dropout_stays_on(watch):
    """wrong-mode: F.dropout isn't told the mode, so it drops features during validation too."""

    class GraphNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 3)

        def forward(self, x, adjacency):
            h = F.relu(adjacency @ self.first(x))
            h = F.dropout(h, p=0.6)  # guilty
            return adjacency @ self.second(h)

    x, adjacency, y = common.communities()
    net = GraphNet()
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _epoch in range(30):
            net.train()
            opt.zero_grad()
            F.cross_entropy(net(x, adjacency)[:30], y[:30]).backward()
            opt.step()
            net.eval()
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(net(x, adjacency)[30:], y[30:]).item())
    return run


def callback_leaves_eval_on(watch):
    """wrong-mode: the validation callback switches to eval mode and nothing switches back."""
    x, y = common.waves(192)
    x = x.transpose(1, 2)
    net = nn.Sequential(
        nn.Conv1d(1, 8, 5), nn.BatchNorm1d(8), nn.ReLU(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(64, 3)
    )
    opt = optim.NAdam(net.parameters(), lr=5e-3)

    @torch.no_grad()
    def validate():
        net.eval()  # guilty
        return F.cross_entropy(net(x[144:]), y[144:]).item()

    net.train()  # guilty
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(60, 24, x[:144], y[:144]), 1):
            loss = F.cross_entropy(net(xb), yb)  # guilty
            loss.backward()
            opt.step()
            opt.zero_grad()
            if step % 10 == 0:
                run.log(val_loss=validate())
    return run


def meter_holds_tensors(watch):
    """retained-graph: a running-average meter is fed the loss tensor."""

    class Meter:
        value = 0.0

        def update(self, new):
            self.value = 0.95 * self.value + 0.05 * new  # guilty

    text = common.chains()
    net = nn.Sequential(nn.Embedding(12, 16), nn.GELU(), nn.Linear(16, 12))
    opt = optim.Adagrad(net.parameters(), lr=0.1)
    smooth = Meter()
    with watch(net) as run:
        for (rows,) in common.batches(120, 16, text):
            loss = F.cross_entropy(net(rows[:, :-1]).transpose(1, 2), rows[:, 1:])
            opt.zero_grad()
            loss.backward()
            opt.step()
            smooth.update(loss)  # guilty
    return run


def history_of_loss_terms(watch):
    """retained-graph: both terms of a VAE's loss go into the history as tensors."""
    x, _ = common.blobs()
    vae = nn.ModuleDict(
        {"enc": nn.Linear(8, 6), "dec": nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 8))}
    )
    opt = optim.Adam(vae.parameters(), lr=0.01)
    history = []
    with watch(vae) as run:
        for (xb,) in common.batches(80, 32, x):
            mu, logvar = vae["enc"](xb).chunk(2, dim=1)
            z = mu + torch.randn_like(mu) * (logvar / 2).exp()
            recon = (vae["dec"](z) - xb).pow(2).sum(1).mean()
            kl = 0.5 * (mu**2 + logvar.exp() - 1 - logvar).sum(1).mean()
            history.append({"recon": recon, "kl": kl})  # guilty
            opt.zero_grad()
            (recon + kl).backward()
            opt.step()
    return run


def heads_in_a_plain_dict(watch):
    """untrained-parameter: the task heads live in a Python dict."""

    class TwoTasks(nn.Module):
        def __init__(self):
            super().__init__()
            self.trunk = nn.Sequential(nn.Linear(4, 16), nn.ReLU())
            self.heads = {"value": nn.Linear(16, 1), "sign": nn.Linear(16, 1)}  # guilty

        def forward(self, x):
            h = self.trunk(x)
            return {name: head(h) for name, head in self.heads.items()}

    x, y = common.surface()
    net = TwoTasks()
    opt = optim.SGD(net.parameters(), lr=0.05, momentum=0.5)
    with watch(net) as run:
        for xb, yb in common.batches(30, 48, x, y):
            out = net(xb)
            loss = F.mse_loss(out["value"], yb)
            loss = loss + F.binary_cross_entropy_with_logits(out["sign"], (yb > 0).float())
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def group_left_out(watch):
    """untrained-parameter: the per-layer learning rates leave out the recurrent layer."""

    class Sentiment(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(20, 8)
            self.lstm = nn.LSTM(8, 12, batch_first=True)
            self.fc = nn.Linear(12, 2)

        def forward(self, words):
            return self.fc(self.lstm(self.embed(words))[0].mean(1))

    words, y = common.reviews()
    net = Sentiment()
    groups = [{"params": net.embed.parameters(), "lr": 1e-3}, {"params": net.fc.parameters()}]  # guilty
    opt = optim.Adam(groups, lr=1e-2)  # guilty
    with watch(net) as run:
        for xb, yb in common.batches(40, 24, words, y):
            net.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def features_through_numpy(watch):
    """graph-cut: image features and tabular columns are joined in NumPy."""

    class Fusion(nn.Module):
        def __init__(self):
            super().__init__()
            self.vision = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten())
            self.head = nn.Linear(6, 3)

        def forward(self, image, columns):
            seen = self.vision(image).detach().numpy()  # guilty
            both = torch.from_numpy(np.hstack([seen, columns.numpy()]))  # guilty
            return self.head(both)

    images, y = common.shapes()
    columns = torch.randn(128, 2)
    net = Fusion()
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for image, extra, label in common.batches(30, 32, images, columns, y):
            opt.zero_grad()
            F.cross_entropy(net(image, extra), label).backward()
            opt.step()
    return run


def sample_for_rsample(watch):
    """graph-cut: the latent code is drawn with sample(), so the encoder gets no gradient."""

    class NoisyAutoencoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.encode = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
            self.decode = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 8))

        def forward(self, x):
            code = torch.distributions.Normal(self.encode(x), 0.3).sample()  # guilty
            return self.decode(code)

    x, _ = common.blobs()
    net = NoisyAutoencoder()
    opt = optim.Adamax(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _epoch in range(10):
            for xb in x.chunk(8):
                loss = F.mse_loss(net(xb), xb)
                opt.zero_grad()
                loss.backward()
                opt.step()
    return run
