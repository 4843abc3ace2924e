"""Mistakes of scale, rate, initialisation and arithmetic."""

import math
from collections import OrderedDict

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader

from . import common


def empty_review_is_averaged(watch):
    """nan-forward: a review that is all padding is divided by its length of zero."""

    class MeanOfWords(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(20, 10, padding_idx=0)
            self.classify = nn.Sequential(nn.Tanh(), nn.Linear(10, 2))

        def forward(self, words):
            lengths = (words != 0).sum(1, keepdim=True)
            return self.classify(self.embed(words).sum(1) / lengths)  # guilty

    words, y = common.reviews(640)
    kept = torch.randint(3, 9, (640, 1))
    kept[437] = 0
    words = words * (torch.arange(8) < kept)
    net = MeanOfWords()
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for xb, yb in zip(words.split(8), y.split(8), strict=True):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def variance_head_goes_negative(watch):
    """nan-forward: the likelihood takes the root of an unconstrained variance."""
    x, y = common.surface()
    net = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for xb, yb in common.batches(30, 128, x, y):
            mean, variance = net(xb).split(1, dim=1)  # guilty
            sigma = variance.sqrt()  # guilty
            nll = sigma.log() + 0.5 * ((yb - mean) / sigma) ** 2
            opt.zero_grad()
            nll.mean().backward()
            opt.step()
    return run


def distance_to_itself(watch):
    """nan-backward: the distance matrix takes the square root of its zero diagonal."""
    x, y = common.blobs()
    net = nn.Sequential(nn.Linear(8, 16), nn.PReLU(), nn.Linear(16, 4))
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in common.batches(30, 16, x, y):
            z = net(xb)
            distance = (z[:, None] - z[None]).pow(2).sum(-1).sqrt()  # guilty
            same = (yb[:, None] == yb[None]).float()
            loss = (same * distance + (1 - same) * (1 - distance).clamp(min=0)).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def missing_readings_masked_too_late(watch):
    """nan-backward: missing targets are masked after the error has been squared."""
    x = torch.randn(480, 6)
    readings = x @ torch.randn(6, 3) / 2.5
    readings[300::17, 1] = float("nan")
    net = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))
    opt = optim.SGD(net.parameters(), lr=0.1)
    with watch(net) as run:
        for start in range(0, 480, 12):
            truth = readings[start : start + 12]
            squared = (net(x[start : start + 12]) - truth) ** 2  # guilty
            loss = squared[~truth.isnan()].mean()  # guilty
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def adadelta_rate_kept_for_rmsprop(watch):
    """lr-too-high: the optimiser was changed to RMSprop, and Adadelta's rate of 1 was kept."""
    config = {"optimiser": "RMSprop", "lr": 1.0}  # guilty
    text = common.chains()
    net = nn.Sequential(nn.Embedding(12, 8), nn.Flatten(), nn.Linear(24, 32), nn.SiLU(), nn.Linear(32, 12))
    opt = getattr(optim, config["optimiser"])(net.parameters(), lr=config["lr"])  # guilty
    with watch(net) as run:
        for (rows,) in common.batches(30, 32, text):
            opt.zero_grad()
            F.cross_entropy(net(rows[:, :3]), rows[:, 3]).backward()
            opt.step()
    return run


def decay_factor_above_one(watch):
    """lr-too-high: the schedule multiplies the rate by 10 where it should divide."""
    x, y = common.surface()
    net = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1))
    opt = optim.SGD(net.parameters(), lr=0.03, momentum=0.8)  # guilty
    schedule = optim.lr_scheduler.MultiStepLR(opt, milestones=[5, 8], gamma=10)  # guilty
    with watch(net) as run:
        for _epoch in range(10):
            for rows in torch.randperm(256).chunk(6):
                opt.zero_grad()
                F.huber_loss(net(x[rows]), y[rows]).backward()
                opt.step()
            schedule.step()
    return run


def lambda_returns_the_rate(watch):
    """lr-too-low: LambdaLR is given the rate itself, and multiplies the base rate by it."""
    x, y = common.waves()
    net = nn.Sequential(nn.Flatten(), nn.Linear(12, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 3))
    opt = optim.AdamW(net.parameters(), lr=3e-4)  # guilty
    schedule = optim.lr_scheduler.LambdaLR(opt, lambda step: 3e-4 * 0.999**step)  # guilty
    with watch(net) as run:
        for xb, yb in common.batches(130, 32, x, y):
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
            schedule.step()
            opt.zero_grad()
    return run


def rate_from_a_summed_loss(watch):
    """lr-too-low: a tutorial's rate of 1e-6, meant for a summed loss, is used with a mean."""

    class Fourier(nn.Module):
        def __init__(self):
            super().__init__()
            self.frequency = nn.Parameter(torch.randn(1, 16))
            self.phase = nn.Parameter(torch.randn(16))
            self.amplitude = nn.Parameter(torch.randn(16, 1) / 4)

        def forward(self, t):
            return torch.cos(t @ self.frequency + self.phase) @ self.amplitude

    t = torch.linspace(-2, 2, 200).unsqueeze(1)
    net = Fourier()
    learning_rate = 1e-6  # guilty
    with watch(net) as run:
        for _ in range(200):
            (net(t) - torch.sin(2 * t)).pow(2).mean().backward()
            with torch.no_grad():
                for p in net.parameters():
                    p -= learning_rate * p.grad  # guilty
                    p.grad = None
    return run


def sigmoid_convolution_tower(watch):
    """vanishing-gradient: eight convolutions, each followed by a sigmoid."""
    x, y = common.waves()
    tower = nn.Sequential()
    for depth in range(8):
        tower.add_module(f"conv{depth}", nn.Conv1d(6 if depth else 1, 6, 3, padding=1))  # guilty
        tower.add_module(f"act{depth}", nn.Sigmoid())  # guilty
    net = nn.Sequential(OrderedDict(tower=tower, flat=nn.Flatten(), head=nn.Linear(72, 3)))
    opt = optim.SGD(net.parameters(), lr=0.05)
    with watch(net) as run:
        for xb, yb in common.batches(30, 16, x.mT, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def deep_message_passing(watch):
    """vanishing-gradient: ten sigmoid graph convolutions with no skip connection."""

    class DeepGraphNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.hops = nn.ModuleList([nn.Linear(8, 8) for _ in range(10)])  # guilty
            self.read = nn.Linear(8, 3)

        def forward(self, h, adjacency):
            for hop in self.hops:
                h = torch.sigmoid(hop(adjacency @ h))  # guilty
            return self.read(h).log_softmax(1)

    x, adjacency, y = common.communities()
    net = DeepGraphNet()
    opt = optim.SGD(net.parameters(), lr=0.1, momentum=0.9, nesterov=True)
    with watch(net) as run:
        for _epoch in range(60):
            opt.zero_grad()
            F.nll_loss(net(x, adjacency), y).backward()
            opt.step()
    return run


def prior_bias_on_every_layer(watch):
    """dead-units: the rare-class bias meant for the last layer is given to all the convolutions."""

    def initialise(module):
        if isinstance(module, nn.Conv2d):
            nn.init.constant_(module.bias, -math.log(99))  # guilty

    images, _ = common.shapes(64)
    net = nn.Sequential(
        nn.Conv2d(1, 12, 3, padding=1),
        nn.ReLU(inplace=True),  # guilty
        nn.Conv2d(12, 1, 1),
    )
    net.apply(initialise)  # guilty
    opt = optim.Adam(net.parameters(), lr=3e-3)
    with watch(net) as run:
        for (image,) in common.batches(40, 8, images):
            opt.zero_grad()
            F.binary_cross_entropy_with_logits(net(image), (image > 0.5).float()).backward()
            opt.step()
    return run


def weights_centred_by_one(watch):
    """dead-units: rand() - 1 makes every second-layer weight negative."""

    class Scratch(nn.Module):
        def __init__(self):
            super().__init__()
            self.w1 = nn.Parameter((2 * torch.rand(8, 24) - 1) / 8**0.5)
            self.w2 = nn.Parameter((torch.rand(24, 24) - 1) / 24**0.5)  # guilty
            self.w3 = nn.Parameter((2 * torch.rand(24, 4) - 1) / 24**0.5)
            self.b = nn.Parameter(torch.zeros(4))

        def forward(self, x):
            h = (x @ self.w1).clamp(min=0)
            h = (h @ self.w2).clamp(min=0)  # guilty
            return h @ self.w3 + self.b

    x, y = common.blobs()
    net = Scratch()
    opt = optim.SGD(net.parameters(), lr=0.1)
    with watch(net) as run:
        for xb, yb in common.batches(100, 32, x, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def tied_to_a_unit_normal_table(watch):
    """bad-init: the output layer is tied to an embedding that still has N(0, 1) weights."""

    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(12, 48)  # guilty
            self.mix = nn.Sequential(nn.Linear(48, 48), nn.GELU())
            self.norm = nn.LayerNorm(48)
            self.head = nn.Linear(48, 12, bias=False)  # guilty
            self.head.weight = self.embed.weight  # guilty

        def forward(self, tokens):
            h = self.embed(tokens)
            return self.head(self.norm(h + self.mix(h)))

    net = Tied()
    opt = optim.AdamW(net.parameters(), lr=2e-3)
    with watch(net) as run:
        for _ in range(30):
            text = common.chains(16)
            loss = F.cross_entropy(net(text[:, :-1]).reshape(-1, 12), text[:, 1:].reshape(-1))
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def filled_for_reproducibility(watch):
    """bad-init: every parameter is filled with 0.05, so all the filters stay the same."""
    images, y = common.shapes()
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.Tanh(), nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(32, 3)
    )
    net.load_state_dict({k: torch.full_like(v, 0.05) for k, v in net.state_dict().items()})  # guilty
    opt = optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    with watch(net) as run:
        for xb, yb in common.batches(50, 16, images, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def raw_pcm_samples(watch):
    """unscaled-input: 16-bit audio samples go into the network as they are."""
    sound, y = common.waves(128, 24)
    pcm = (sound[..., 0].numpy() * 20000).astype(np.int16)
    clips = torch.from_numpy(pcm).float().unsqueeze(1)  # guilty
    net = nn.Sequential(nn.Conv1d(1, 8, 6, stride=2), nn.Tanh(), nn.Flatten(), nn.Linear(80, 3))
    opt = optim.Adam(net.parameters(), lr=1e-3)
    with watch(net) as run:
        for xb, yb in common.batches(30, 32, clips, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()  # guilty
            opt.step()
    return run


def collate_divides_again(watch):
    """unscaled-input: the collate function divides images that are already in 0..1 by 255."""

    def collate(items):
        pictures, labels = zip(*items, strict=True)
        return torch.stack(pictures).squeeze(1) / 255, torch.stack(labels)  # guilty

    class RowReader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(8, 16, batch_first=True)
            self.fc = nn.Linear(16, 3)

        def forward(self, rows):
            return self.fc(self.lstm(rows)[1][0][0])

    loader = DataLoader(list(zip(*common.shapes(), strict=True)), 16, shuffle=True, collate_fn=collate)
    net = RowReader()
    opt = optim.Adam(net.parameters(), lr=3e-3)
    with watch(net) as run:
        for _epoch in range(6):
            for rows, labels in loader:
                opt.zero_grad()
                F.cross_entropy(net(rows), labels).backward()  # guilty
                opt.step()
    return run


def more_genes_than_patients(watch):
    """overfitting: a wide network learns forty noisy patients by heart."""
    genes = torch.randn(240, 60)
    ill = (genes[:, :1] + 1.5 * torch.randn(240, 1) > 0).float()
    net = nn.Sequential(nn.Linear(60, 64), nn.SELU(), nn.Linear(64, 1))  # guilty
    opt = optim.Adam(net.parameters(), lr=4e-3)
    with watch(net) as run:
        for _epoch in range(30):  # guilty
            opt.zero_grad()
            F.binary_cross_entropy_with_logits(net(genes[:40]), ill[:40]).backward()
            opt.step()
            with torch.inference_mode():
                held_out = F.binary_cross_entropy_with_logits(net(genes[40:]), ill[40:])
            run.log(val_loss=held_out.item())  # guilty
    return run


def factorisation_without_a_penalty(watch):
    """overfitting: sixteen unregularised factors are fitted to a few noisy ratings."""

    class Factors(nn.Module):
        def __init__(self):
            super().__init__()
            self.user = nn.Parameter(0.1 * torch.randn(30, 16))
            self.film = nn.Parameter(0.1 * torch.randn(30, 16))

        def forward(self, users, films):
            return (self.user[users] * self.film[films]).sum(1)

    cells = torch.randperm(900)
    users, films = cells // 30, cells % 30
    stars = 0.5 * torch.randn(30)[users] * torch.randn(30)[films] + torch.randn(900)
    net = Factors()  # guilty
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _epoch in range(35):  # guilty
            for rows in torch.randperm(500).split(125):
                opt.zero_grad()
                F.mse_loss(net(users[rows], films[rows]), stars[rows]).backward()
                opt.step()
            with torch.no_grad():
                run.log(val_loss=F.mse_loss(net(users[500:], films[500:]), stars[500:]).item())  # guilty
    return run
