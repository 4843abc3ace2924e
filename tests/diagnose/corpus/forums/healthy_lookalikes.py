"""Sound programs that resemble a fault."""

import itertools
import math
import random

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim

from . import common


def inverting_a_frozen_network(watch):
    """Recovers the codes behind a fixed decoder's outputs; resembles stale-optimizer."""
    decoder = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 12)).eval().requires_grad_(False)
    observed = decoder(torch.randn(16, 3))
    codes = (0.5 * torch.randn(16, 3)).requires_grad_()
    opt = optim.Adam([codes], lr=0.08)
    with watch(decoder) as run:
        for _ in range(30):
            opt.zero_grad()
            F.mse_loss(decoder(codes), observed).backward()
            opt.step()
    return run


def master_weights(watch):
    """Steps double-precision master copies and writes them back; resembles stale-optimizer."""
    x, y = common.blobs()
    net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    masters = [p.detach().double().requires_grad_() for p in net.parameters()]
    opt = optim.SGD(masters, lr=0.1, momentum=0.9)
    with watch(net) as run:
        for xb, yb in common.batches(50, 32, x, y):
            net.zero_grad()
            (128 * F.cross_entropy(net(xb), yb)).backward()
            for master, p in zip(masters, net.parameters(), strict=True):
                master.grad = p.grad.double() / 128
            opt.step()
            with torch.no_grad():
                for master, p in zip(masters, net.parameters(), strict=True):
                    p.copy_(master)
    return run


def ragged_accumulation(watch):
    """Accumulates a varying number of microbatches, clearing by hand; resembles missing-zero-grad."""
    x, y = common.tags()
    net = nn.Sequential(nn.Linear(10, 20), nn.GELU(), nn.Linear(20, 4))
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _ in range(30):
            pieces = random.randint(1, 5)
            for xb, yb in common.batches(pieces, 12, x, y):
                (F.binary_cross_entropy_with_logits(net(xb), yb) / pieces).backward()
            opt.step()
            for p in net.parameters():
                p.grad.data.fill_(0)
    return run


def gradients_assigned(watch):
    """Overwrites .grad with autograd.grad's results and never clears; resembles missing-zero-grad."""
    x, y = common.surface()
    net = nn.Sequential(nn.Linear(4, 24), nn.SiLU(), nn.Linear(24, 1))
    params = list(net.parameters())
    opt = optim.Adam(params, lr=0.02)
    with watch(net) as run:
        for xb, yb in common.batches(60, 64, x, y):
            loss = F.mse_loss(net(xb), yb)
            for p, g in zip(params, torch.autograd.grad(loss, params), strict=True):
                p.grad = g.clamp(-1, 1)
            opt.step()
            run.log(error=loss.item())
    return run


def least_squares_gan(watch):
    """A GAN whose discriminator discards the generator pass's gradients; resembles missing-step."""
    g = nn.Sequential(nn.Linear(3, 16), nn.LeakyReLU(0.2), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 24), nn.LeakyReLU(0.2), nn.Linear(24, 1))
    g_opt, d_opt = (optim.Adam(m.parameters(), lr=4e-3, betas=(0.5, 0.99)) for m in (g, d))
    with watch(g, d) as run:
        for _ in range(90):
            fake = g(torch.randn(48, 3))
            g_opt.zero_grad()
            (d(fake) - 1).square().mean().backward()
            g_opt.step()
            d_opt.zero_grad()
            (d(1 + 0.5 * torch.randn(48, 2)) - 1).square().mean().backward()
            d(fake.detach()).square().mean().backward()
            d_opt.step()
            run.log(gap=(fake.mean() - 1).abs().item())
    return run


def lion_with_saliency(watch):
    """Hand-written Lion through .data, and a saliency map now and then; resembles missing-step."""
    images, y = common.shapes()
    net = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(6, 3))
    momenta = [torch.zeros_like(p) for p in net.parameters()]
    maps = []
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(50, 24, images, y)):
            if step % 5 == 2:
                probe = images[:1].clone().requires_grad_()
                net(probe).max().backward()
                maps.append(probe.grad.abs())
            net.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            for p, m in zip(net.parameters(), momenta, strict=True):
                p.data -= 0.015 * (0.9 * m + 0.1 * p.grad).sign()
                m.lerp_(p.grad, 0.05)
    return run


def frozen_statistics(watch):
    """Fine-tunes with batch norm held in eval mode and dropout on; resembles wrong-mode."""
    x, y = common.blobs(384)
    net = nn.Sequential(nn.Linear(8, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Dropout(0.1), nn.Linear(24, 4))
    with torch.no_grad():
        for chunk in x[:256].split(16):
            net(chunk)
    opt = optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    with watch(net) as run:
        for _epoch in range(5):
            net.train()
            net[1].eval()
            for xb, yb in common.batches(12, 8, x[:256], y[:256]):
                opt.zero_grad()
                F.cross_entropy(net(xb), yb).backward()
                opt.step()
            net.eval()
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(net(x[256:]), y[256:]).item())
    return run


def distilled_from_an_eval_teacher(watch):
    """Cross-entropy against an eval-mode teacher's probabilities; resembles wrong-mode."""
    x, y = common.blobs()
    teacher = nn.Sequential(
        nn.Linear(8, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 4)
    )
    opt = optim.Adam(teacher.parameters(), lr=0.02)
    for _ in range(20):
        opt.zero_grad()
        F.cross_entropy(teacher(x), y).backward()
        opt.step()
    teacher.eval()
    student = nn.Sequential(nn.Linear(8, 10), nn.Tanh(), nn.Linear(10, 4))
    opt = optim.Adam(student.parameters(), lr=0.03)
    with watch(student, teacher) as run:
        for (xb,) in common.batches(30, 48, x):
            with torch.no_grad():
                soft = (teacher(xb) / 2).softmax(1)
            opt.zero_grad()
            (4 * F.cross_entropy(student(xb) / 2, soft)).backward()
            opt.step()
    return run


def growing_rollouts(watch):
    """Sums losses over rollouts that lengthen, before each backward; resembles retained-graph."""
    turn = torch.tensor([[0.95, 0.3], [-0.3, 0.95]])
    dynamics = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
    opt = optim.Adam(dynamics.parameters(), lr=0.01)
    with watch(dynamics) as run:
        for step in range(45):
            horizon = 2 + step // 5
            truth = state = torch.randn(24, 2)
            total = 0
            for _ in range(horizon):
                truth, state = truth @ turn, state + 0.5 * dynamics(state)
                total += F.mse_loss(state, truth)
            opt.zero_grad()
            (total / horizon).backward()
            opt.step()
    return run


def gradual_unfreezing(watch):
    """A frozen body joins the optimiser halfway through; resembles untrained-parameter."""
    x, y = common.blobs()
    body = nn.Sequential(nn.Linear(8, 32), nn.ReLU()).requires_grad_(False)
    net = nn.Sequential(body, nn.Linear(32, 4))
    opt = optim.Adam(net[1].parameters(), lr=0.02)
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(70, 32, x, y)):
            if step == 40:
                body.requires_grad_(True)
                opt.add_param_group({"params": body.parameters(), "lr": 1e-3})
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def vector_quantised_autoencoder(watch):
    """A codebook chosen by argmin, with a straight-through estimator; resembles graph-cut."""

    class Quantised(nn.Module):
        def __init__(self):
            super().__init__()
            self.encode = nn.Linear(8, 3)
            self.book = nn.Parameter(0.5 * torch.randn(16, 3))
            self.decode = nn.Sequential(nn.Linear(3, 16), nn.ELU(), nn.Linear(16, 8))

        def forward(self, x):
            z = self.encode(x)
            code = self.book[torch.cdist(z.detach(), self.book.detach()).argmin(1)]
            penalty = F.mse_loss(code, z.detach()) + 0.25 * F.mse_loss(z, code.detach())
            return self.decode(z + (code - z).detach()), penalty

    x, _ = common.blobs()
    net = Quantised()
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for (xb,) in common.batches(70, 48, x):
            rebuilt, penalty = net(xb)
            opt.zero_grad()
            (F.mse_loss(rebuilt, xb) + penalty).backward()
            opt.step()
    return run


def truncated_with_a_learned_start(watch):
    """Truncated BPTT whose learned first state acts only in the first window; resembles graph-cut."""

    class Stream(nn.Module):
        def __init__(self):
            super().__init__()
            self.start = nn.Parameter(torch.zeros(1, 1, 16))
            self.embed, self.gru, self.out = nn.Embedding(12, 8), nn.GRU(8, 16), nn.Linear(16, 12)

        def forward(self, tokens, state):
            if state is None:
                state = self.start.repeat(1, tokens.shape[1], 1)
            h, state = self.gru(self.embed(tokens), state)
            return self.out(h), state

    text = common.chains(12, 76).T
    net = Stream()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _epoch in range(2):
            state = None
            for t in range(0, 75, 5):
                logits, state = net(text[t : t + 5], state)
                opt.zero_grad()
                F.cross_entropy(logits.reshape(-1, 12), text[t + 1 : t + 6].reshape(-1)).backward()
                opt.step()
                state = state.data
    return run


def switch_routed_experts(watch):
    """Each example visits one expert, and an expert may get none; resembles unused-parameter."""

    class Switch(nn.Module):
        def __init__(self):
            super().__init__()
            self.router = nn.Linear(8, 6)
            self.experts = nn.ModuleList(nn.Linear(8, 4) for _ in range(6))

        def forward(self, x):
            gate, choice = self.router(x).softmax(1).max(1)
            out = x.new_zeros(len(x), 4)
            for i in choice.unique().tolist():
                rows = (choice == i).nonzero()[:, 0]
                out = out.index_add(0, rows, gate[rows, None] * self.experts[i](x[rows]))
            return out

    x, y = common.blobs(noise=0.3)
    net = Switch()
    opt = optim.Adam(net.parameters(), lr=0.03)
    with watch(net) as run:
        for xb, yb in common.batches(30, 16, x, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def stochastic_depth_from_zero(watch):
    """Randomly skipped residual blocks whose gains start at zero; resembles vanishing-gradient."""

    class Block(nn.Module):
        def __init__(self, survival):
            super().__init__()
            self.survival = survival
            self.branch = nn.Sequential(nn.Linear(12, 12), nn.ReLU(), nn.Linear(12, 12))
            self.gain = nn.Parameter(torch.zeros(12))

        def forward(self, x):
            if self.training and random.random() > self.survival:
                return x
            return x + self.gain * self.branch(x) / (self.survival if self.training else 1)

    x, y = common.rings()
    net = nn.Sequential(nn.Linear(2, 12), *[Block(1 - i / 10) for i in range(6)], nn.Linear(12, 2))
    opt = optim.Adam(net.parameters(), lr=0.015)
    with watch(net) as run:
        for xb, yb in common.batches(60, 48, x, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def learned_node_table(watch):
    """Full-batch training of a model that owns its graph and takes no input; resembles input-ignored."""
    _, adjacency, y = common.communities()

    class Featureless(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("adjacency", adjacency)
            self.nodes = nn.Parameter(0.3 * torch.randn(60, 8))
            self.out = nn.Linear(8, 3)

        def forward(self):
            return self.out(torch.tanh(self.adjacency @ self.nodes))

    net = Featureless()
    opt = optim.Adam(net.parameters(), lr=0.03)
    with watch(net) as run:
        for _ in range(30):
            opt.zero_grad()
            F.cross_entropy(net(), y).backward()
            opt.step()
    return run


def low_rank_adapter(watch):
    """LoRA with a zero second factor on a frozen linear map; resembles no-nonlinearity."""

    class Adapted(nn.Module):
        def __init__(self):
            super().__init__()
            self.base = nn.Linear(12, 10).requires_grad_(False)
            self.down, self.up = nn.Linear(12, 2, bias=False), nn.Linear(2, 10, bias=False)
            nn.init.zeros_(self.up.weight)

        def forward(self, x):
            return self.base(x) + 2 * self.up(self.down(x))

    net = Adapted()
    x = torch.randn(256, 12)
    y = net.base(x) + x @ torch.randn(12, 2) @ torch.randn(2, 10) / 6
    opt = optim.AdamW([p for p in net.parameters() if p.requires_grad], lr=0.02)
    with watch(net) as run:
        for xb, yb in common.batches(60, 32, x, y):
            opt.zero_grad()
            F.mse_loss(net(xb), yb).backward()
            opt.step()
    return run


def linear_autoencoder_for_pca(watch):
    """A linear bottleneck that finds the principal subspace; resembles no-nonlinearity."""
    x = torch.randn(200, 3) @ torch.randn(3, 14) / 1.7 + 0.2 * torch.randn(200, 14)
    net = nn.Sequential(nn.Linear(14, 3), nn.Linear(3, 14))
    opt = optim.SGD(net.parameters(), lr=0.2, momentum=0.8)
    with watch(net) as run:
        for _ in range(150):
            opt.zero_grad()
            F.mse_loss(net(x), x).backward()
            opt.step()
    return run


def log_of_an_ensemble_mean(watch):
    """Averages softmaxes, takes the log and passes it to cross-entropy; resembles double-softmax."""

    class Committee(nn.Module):
        def __init__(self):
            super().__init__()
            self.members = nn.ModuleList(
                nn.Sequential(nn.Linear(8, 10), nn.ReLU(), nn.Linear(10, 4), nn.Softmax(1)) for _ in range(3)
            )

        def forward(self, x):
            return torch.stack([m(x) for m in self.members]).mean(0).clamp_min(1e-8).log()

    x, y = common.blobs()
    net = Committee()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for xb, yb in common.batches(30, 32, x, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def pairwise_ranking(watch):
    """RankNet compares scores (N, 1) with scores (N,) on purpose; resembles accidental-broadcast."""
    x, relevance = common.surface()
    scorer = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1, bias=False))
    opt = optim.Adam(scorer.parameters(), lr=0.02)
    with watch(scorer) as run:
        for xb, rb in common.batches(50, 24, x, relevance):
            score = scorer(xb)
            better = (rb > rb.view(-1)).float()
            loss = (better * F.softplus(score.view(-1) - score)).sum() / better.sum()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def two_tower_contrastive(watch):
    """The model returns a similarity matrix, normalised both ways; resembles batch-mixing."""

    class Towers(nn.Module):
        def __init__(self):
            super().__init__()
            self.left = nn.Sequential(nn.Linear(6, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Linear(24, 8))
            self.right = nn.Linear(10, 8)
            self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

        def forward(self, a, b):
            return self.log_scale.exp() * F.normalize(self.left(a)) @ F.normalize(self.right(b)).T

    view = torch.randn(6, 10) / 2.5
    net = Towers()
    opt = optim.AdamW(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _ in range(50):
            a = torch.randn(24, 6)
            similarity = net(a, a @ view + 0.1 * torch.randn(24, 10))
            loss = -(similarity.log_softmax(0) + similarity.log_softmax(1)).diagonal().mean() / 2
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def masked_tokens_with_padding(watch):
    """A bidirectional masked-token model with a -inf padding mask; resembles future-leak."""

    class Cloze(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.place = nn.Embedding(14, 16), nn.Embedding(9, 16)
            self.local = nn.Conv1d(16, 16, 3, padding=1)
            self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 12)

        def forward(self, tokens):
            h = self.embed(tokens) + 0.1 * self.place.weight
            h = F.gelu(self.local(h.mT)).mT
            q, k, v = self.qkv(h).chunk(3, -1)
            scores = (q @ k.mT / 4).masked_fill((tokens == 13)[:, None], -math.inf)
            return self.out(h + scores.softmax(-1) @ v)

    net = Cloze()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _ in range(45):
            text = common.chains(32)
            padding = torch.arange(9) >= torch.randint(6, 10, (32, 1))
            hidden = (torch.rand(32, 9) < 0.2) & ~padding
            logits = net(text.masked_fill(hidden, 12).masked_fill(padding, 13))
            opt.zero_grad()
            F.cross_entropy(logits.mT, text.masked_fill(~hidden, -100)).backward()
            opt.step()
    return run


def stretched_tanh_ratings(watch):
    """A tanh output stretched to the targets' range of 1..5; resembles loss-target-mismatch."""
    x, y = common.surface()
    stars = (3 + y).round().clamp(1, 5)
    net = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 1), nn.Tanh())
    opt = optim.Adam(net.parameters(), lr=0.015)
    with watch(net) as run:
        for xb, yb in common.batches(30, 64, x, stars):
            opt.zero_grad()
            F.mse_loss(3 + 2.25 * net(xb), yb).backward()
            opt.step()
    return run


def gaps_in_inputs_and_targets(watch):
    """NaN marks missing values, and is removed before any arithmetic; resembles nan-forward."""

    class Imputing(nn.Module):
        def __init__(self):
            super().__init__()
            self.fill = nn.Parameter(torch.zeros(6))
            self.body = nn.Sequential(nn.Linear(6, 20), nn.Tanh(), nn.Linear(20, 3))

        def forward(self, x):
            return self.body(torch.where(x.isnan(), self.fill, x))

    x = torch.randn(256, 6)
    y = x @ torch.randn(6, 3) / 2.5
    x[torch.rand(256, 6) < 0.1] = math.nan
    y[torch.rand(256, 3) < 0.3] = math.nan
    net = Imputing()
    opt = optim.Adam(net.parameters(), lr=0.015)
    with watch(net) as run:
        for xb, yb in common.batches(50, 32, x, y):
            error = (net(xb) - yb)[yb.isfinite()]
            opt.zero_grad()
            error.square().mean().backward()
            opt.step()
    return run


def root_of_rectified_features(watch):
    """The root's infinite slope at zero ends at the input and reaches no weight; resembles nan-backward."""
    counts, y = common.blobs(dim=12)
    counts = counts.clamp(min=0)
    net = nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 4))
    opt = optim.Adam(net.parameters(), lr=0.02)
    importance = torch.zeros(12)
    with watch(net) as run:
        for xb, yb in common.batches(30, 32, counts, y):
            xb.requires_grad_()
            opt.zero_grad()
            F.cross_entropy(net(xb.sqrt()), yb).backward()
            opt.step()
            importance += (xb.grad * xb.detach()).abs().nansum(0)
    return run


def restarts_from_a_zero_head(watch):
    """Adam with warm restarts and an all-zero last layer; resembles lr-too-high and bad-init."""
    x, y = common.rings()
    net = nn.Sequential(nn.Linear(2, 32), nn.GELU(), nn.Linear(32, 2))
    for p in net[2].parameters():
        nn.init.zeros_(p)
    opt = optim.Adam(net.parameters(), lr=0.06)
    schedule = optim.lr_scheduler.CosineAnnealingWarmRestarts(opt, T_0=25)
    with watch(net) as run:
        for xb, yb in common.batches(105, 16, x, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
            schedule.step()
    return run


def long_warm_up_and_long_tail(watch):
    """A cubic warm-up from zero, then a decay to almost nothing; resembles lr-too-low."""
    x, y = common.surface()
    net = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 1))
    opt = optim.Adam(net.parameters())
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(200, 32, x, y)):
            opt.param_groups[0]["lr"] = 0.02 * min((step / 50) ** 3, 1, 0.88 ** (step - 110))
            opt.zero_grad()
            F.mse_loss(net(xb), yb).backward()
            opt.step()
    return run


def sparse_code_with_biases_before_norm(watch):
    """Biases feed batch norm, and an L1 penalty keeps the code sparse; resembles dead-units."""
    images, _ = common.shapes(192)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU())
    nn.init.constant_(encoder[2].bias, -1.0)
    decoder = nn.Linear(32, 64)
    opt = optim.Adam(itertools.chain(encoder.parameters(), decoder.parameters()), lr=0.01)
    with watch(encoder, decoder) as run:
        for (xb,) in common.batches(70, 32, images):
            code = encoder(xb)
            loss = (decoder(code) - xb.flatten(1)).square().sum(1).mean() + 0.05 * code.sum(1).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def summed_over_tokens(watch):
    """A first loss in the hundreds because it is a sum, over one-hot input; resembles bad-init."""
    text = common.chains()
    net = nn.Sequential(nn.Linear(12, 24), nn.Tanh(), nn.Linear(24, 12))
    criterion = nn.CrossEntropyLoss(reduction="none")
    opt = optim.SGD(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for (rows,) in common.batches(30, 32, text):
            logits = net(F.one_hot(rows[:, :-1], 12).float())
            opt.zero_grad()
            criterion(logits.flatten(0, 1), rows[:, 1:].flatten()).sum().backward()
            opt.step()
    return run


def normalises_its_own_pixels(watch):
    """Pixels in 0..255 enter a model whose first layer standardises them; resembles unscaled-input."""

    class Standardise(nn.Module):
        def __init__(self, data):
            super().__init__()
            self.register_buffer("mean", data.mean())
            self.register_buffer("std", data.std())

        def forward(self, x):
            return (x - self.mean) / self.std

    images, y = common.shapes()
    pixels = (255 * images).round()
    net = nn.Sequential(Standardise(pixels), nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 3))
    opt = optim.Adadelta(net.parameters())
    with watch(net) as run:
        for xb, yb in common.batches(30, 24, pixels, y):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()
    return run


def six_fresh_validation_points(watch):
    """Endless fresh data, and a validation loss from six points; resembles overfitting."""

    def draw(n):
        x = torch.randn(n, 3)
        return x, x[:, :1].tanh() + 0.5 * x[:, 1:2] + 0.4 * torch.randn(n, 1)

    net = nn.Sequential(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, 1))
    opt = optim.SGD(net.parameters(), lr=0.05)
    with watch(net) as run:
        for step in range(160):
            x, y = draw(48)
            opt.zero_grad()
            F.mse_loss(net(x), y).backward()
            opt.step()
            if step % 10 == 0:
                x, y = draw(6)
                with torch.no_grad():
                    run.log(val_loss=F.mse_loss(net(x), y).item())
    return run
