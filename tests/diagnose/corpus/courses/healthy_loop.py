"""Healthy programs whose loops or optimisers are out of the ordinary."""

import copy

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim
from inbook.utils.data import DataLoader, TensorDataset

from .common import batches, blobs, images, linear, rings, tags, text, wave, windows


def gan_on_a_gaussian(watch):
    """A GAN; resembles stale-optimizer, missing-zero-grad, missing-step and lr-too-high."""
    g = nn.Sequential(nn.Linear(4, 16), nn.LeakyReLU(0.2), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 24), nn.LeakyReLU(0.2), nn.Linear(24, 1), nn.Sigmoid())
    opt_g = optim.Adam(g.parameters(), lr=3e-3, betas=(0.5, 0.999))
    opt_d = optim.Adam(d.parameters(), lr=6e-3, betas=(0.5, 0.999))
    bce, ones, zeros = nn.BCELoss(), torch.ones(32, 1), torch.zeros(32, 1)
    centre = torch.tensor([1.0, -1.0])
    with watch(g, d) as run:
        for _ in range(100):
            d.zero_grad()
            bce(d(centre + 0.5 * torch.randn(32, 2)), ones).backward()
            fake = g(torch.randn(32, 4))
            bce(d(fake.detach()), zeros).backward()
            opt_d.step()
            g.zero_grad()
            bce(d(fake), ones).backward()
            opt_g.step()
            run.log(gap=(fake.mean(0) - centre).norm().item())
    return run


def wasserstein_gan(watch):
    """A WGAN with clipped weights and negative losses; resembles missing-step and loss-target-mismatch."""
    gen = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 2))
    critic = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1))
    opt_gen, opt_critic = optim.RMSprop(gen.parameters(), 2e-3), optim.RMSprop(critic.parameters(), 5e-3)
    with watch(gen, critic) as run:
        for _ in range(40):
            for _ in range(3):
                with torch.no_grad():
                    fake = gen(torch.randn(32, 3))
                opt_critic.zero_grad()
                (critic(fake).mean() - critic(1 + 0.5 * torch.randn(32, 2)).mean()).backward()
                opt_critic.step()
                for p in critic.parameters():
                    p.data.clamp_(-0.3, 0.3)
            opt_gen.zero_grad()
            (-critic(gen(torch.randn(32, 3))).mean()).backward()
            opt_gen.step()
            run.log(gap=(fake.mean(0) - 1).norm().item())
    return run


def feature_inversion(watch):
    """Optimises a picture to match a frozen network's features; resembles stale-optimizer."""
    net = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Tanh(), nn.Conv2d(8, 8, 3)).eval().requires_grad_(False)
    wanted = net(images(1)[0])
    canvas = torch.rand(1, 1, 8, 8, requires_grad=True)
    opt = optim.Adam([canvas], lr=0.05)
    with watch(net) as run:
        for _ in range(30):
            opt.zero_grad()
            F.mse_loss(net(canvas), wanted).backward()
            opt.step()
    return run


def accumulates_four_batches(watch):
    """Gradient accumulation with clipping; resembles missing-zero-grad."""
    loader = DataLoader(TensorDataset(*blobs()), batch_size=8, shuffle=True)
    model = nn.Sequential(nn.Linear(10, 24), nn.ReLU(), nn.Linear(24, 3))
    opt = optim.AdamW(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for _ in range(4):
            for i, (xb, yb) in enumerate(loader, 1):
                (F.cross_entropy(model(xb), yb) / 4).backward()
                if i % 4 == 0:
                    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    opt.step()
                    opt.zero_grad(set_to_none=False)
    return run


def makemore_by_hand(watch):
    """Raw tensors, `p.grad = None` and updates through `.data`; resembles missing-zero-grad."""

    class MLP(nn.Module):
        def __init__(self):
            super().__init__()
            self.C = nn.Parameter(torch.randn(12, 6))
            self.W1 = nn.Parameter(torch.randn(18, 40) * (5 / 3) / 18**0.5)
            self.b1 = nn.Parameter(torch.randn(40) * 0.01)
            self.W2 = nn.Parameter(torch.randn(40, 12) * 0.01)

        def forward(self, ix):
            return torch.tanh(self.C[ix].view(-1, 18) @ self.W1 + self.b1) @ self.W2

    data, model, lossi = text(), MLP(), []
    with watch(model) as run:
        for i in range(200):
            Xb, Yb = windows(data, 32, 3)
            loss = F.cross_entropy(model(Xb), Yb[:, -1])
            for p in model.parameters():
                p.grad = None
            loss.backward()
            lr = 0.2 if i < 150 else 0.02
            for p in model.parameters():
                p.data += -lr * p.grad
            lossi.append(loss.log10().item())
    return run


def momentum_by_hand(watch):
    """Hand-written SGD with momentum; resembles missing-step."""
    x, y = tags()
    model = nn.Sequential(nn.Linear(10, 24), nn.Tanh(), nn.Linear(24, 4))
    velocity = [torch.zeros_like(p) for p in model.parameters()]
    with watch(model) as run:
        for xb, yb in batches(x, y, 30):
            F.binary_cross_entropy_with_logits(model(xb), yb).backward()
            with torch.no_grad():
                for p, v in zip(model.parameters(), velocity, strict=True):
                    v.mul_(0.9).add_(p.grad)
                    p -= 0.3 * v
                    p.grad.zero_()
    return run


def saliency_each_epoch(watch):
    """Draws a saliency map in eval mode after each epoch; resembles missing-step and wrong-mode."""
    x, y = images()
    model = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(216, 4))
    opt, maps = optim.Adam(model.parameters(), lr=5e-3), []
    with watch(model) as run:
        for _ in range(6):
            model.train()
            for xb, yb in batches(x, y, 8, 16):
                opt.zero_grad()
                F.cross_entropy(model(xb), yb).backward()
                opt.step()
            model.eval()
            picture = x[:1].clone().requires_grad_()
            model.zero_grad()
            model(picture)[0, y[0]].backward()
            maps.append(picture.grad.abs())
    return run


def fine_tunes_with_frozen_norm(watch):
    """Fine-tuning with batch norm frozen on purpose; resembles wrong-mode."""
    x, y = images()
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 4))
    with torch.no_grad():
        for _ in range(20):
            model(x[:64])
    model.train()
    for m in model.modules():
        if isinstance(m, nn.BatchNorm2d):
            m.eval().requires_grad_(False)
    opt = optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.01, momentum=0.9)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 8):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def distillation(watch):
    """A student learns from an eval-mode teacher; resembles wrong-mode and double-softmax."""
    x, y = blobs()
    teacher = nn.Sequential(
        nn.Linear(10, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 3)
    )
    first = optim.Adam(teacher.parameters(), lr=2e-2)
    for xb, yb in batches(x, y, 25):
        first.zero_grad()
        F.cross_entropy(teacher(xb), yb).backward()
        first.step()
    teacher.eval()
    student = nn.Sequential(nn.Linear(10, 12), nn.ReLU(), nn.Linear(12, 3))
    opt = optim.Adam(student.parameters(), lr=1e-2)
    with watch(student, teacher) as run:
        for xb, _ in batches(x, y, 70):
            with torch.no_grad():
                soft = F.softmax(teacher(xb) / 2, dim=1)
            loss = 4 * F.kl_div(F.log_softmax(student(xb) / 2, dim=1), soft, reduction="batchmean")
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sums_losses_over_time(watch):
    """Adds up the losses of an unrolled cell before one backward; resembles retained-graph."""
    model = nn.ModuleDict({"emb": nn.Embedding(12, 8), "cell": nn.GRUCell(8, 16), "out": nn.Linear(16, 12)})
    data, opt = text(), optim.Adam(model.parameters(), lr=2e-2)
    with watch(model) as run:
        for _ in range(30):
            x, y = windows(data, 16, 6)
            h, total = torch.zeros(16, 16), 0
            for t in range(6):
                h = model["cell"](model["emb"](x[:, t]), h)
                total += F.cross_entropy(model["out"](h), y[:, t])
            opt.zero_grad()
            (total / 6).backward()
            opt.step()
    return run


def one_backward_an_epoch(watch):
    """Sums the losses of twelve chunks, then steps once; resembles retained-graph."""
    x, y = linear(192)
    model = nn.Sequential(nn.Linear(6, 12), nn.Softplus(), nn.Linear(12, 1))
    opt, curve = optim.Adam(model.parameters(), lr=3e-2), []
    with watch(model) as run:
        for _ in range(30):
            losses = [F.mse_loss(model(a), b) for a, b in zip(x.split(16), y.split(16), strict=True)]
            loss = torch.stack(losses).mean()
            loss.backward()
            opt.step()
            opt.zero_grad()
            curve.append(loss.detach())
    return run


def adversarial_training(watch):
    """FGSM training, which takes input gradients; resembles untrained-parameter and missing-step."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 3))
    opt = optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            delta = torch.zeros_like(xb, requires_grad=True)
            F.cross_entropy(model(xb + delta), yb).backward()
            perturbed = xb + 0.1 * delta.grad.sign()
            opt.zero_grad()
            F.cross_entropy(model(perturbed), yb).backward()
            opt.step()
    return run


def linear_probe(watch):
    """A new head on a frozen backbone; resembles untrained-parameter."""
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Tanh(), nn.Flatten(), nn.Linear(288, 10))
    for p in model.parameters():
        p.requires_grad = False
    model[3] = nn.Linear(288, 4)
    loader = DataLoader(TensorDataset(*images(160)), batch_size=16, shuffle=True)
    opt = optim.Adam(model.parameters(), lr=3e-3)
    with watch(model) as run:
        for _ in range(3):
            for xb, yb in loader:
                opt.zero_grad()
                F.cross_entropy(model(xb), yb).backward()
                opt.step()
    return run


def dqn_in_a_corridor(watch):
    """Q-learning on one-hot states with a target network; resembles graph-cut and unscaled-input."""
    q = nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 2))
    target = copy.deepcopy(q)
    opt, states = optim.Adam(q.parameters(), lr=5e-3), torch.eye(6)
    with watch(q, target) as run:
        for step in range(150):
            s, a = torch.randint(0, 5, (32,)), torch.randint(0, 2, (32,))
            after = (s + 2 * a - 1).clamp(0, 5)
            done = (after == 5).float()
            goal = done + 0.9 * (1 - done) * target(states[after]).max(1).values.detach()
            loss = F.smooth_l1_loss(q(states[s]).gather(1, a[:, None]).squeeze(1), goal)
            opt.zero_grad()
            loss.backward()
            opt.step()
            if step % 15 == 14:
                target.load_state_dict(q.state_dict())
    return run


def vector_quantiser(watch):
    """A VQ autoencoder with a straight-through estimator; resembles graph-cut."""

    class VQ(nn.Module):
        def __init__(self):
            super().__init__()
            self.enc = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3))
            self.codes = nn.Parameter(0.3 * torch.randn(12, 3))
            self.dec = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 10))

        def forward(self, x):
            z = self.enc(x)
            e = self.codes[(z[:, None] - self.codes).pow(2).sum(-1).argmin(1)]
            commitment = F.mse_loss(e, z.detach()) + 0.25 * F.mse_loss(z, e.detach())
            return self.dec(z + (e - z).detach()), commitment

    x, _ = blobs(k=4, noise=0.4)
    model = VQ()
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for xb, _ in batches(x, x, 100):
            rebuilt, commitment = model(xb)
            opt.zero_grad()
            (F.mse_loss(rebuilt, xb) + commitment).backward()
            opt.step()
    return run


def truncated_bptt(watch):
    """A time-first LSTM language model that detaches its state; resembles graph-cut and batch-mixing."""

    class LM(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.rnn, self.decoder = nn.Embedding(12, 12), nn.LSTM(12, 20), nn.Linear(20, 12)

        def forward(self, tokens, hidden):
            out, hidden = self.rnn(self.encoder(tokens), hidden)
            return self.decoder(out), hidden

    stream = text(8 * 301).view(8, -1).t().contiguous()
    model, hidden = LM(), None
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for i in range(0, 300, 6):
            logits, hidden = model(stream[i : i + 6], hidden)
            hidden = tuple(h.detach() for h in hidden)
            opt.zero_grad()
            F.cross_entropy(logits.view(-1, 12), stream[i + 1 : i + 7].view(-1)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            opt.step()
    return run


def actor_critic_bandit(watch):
    """A policy gradient with a detached baseline and a signed loss; resembles graph-cut."""

    class Agent(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.pi, self.v = nn.Linear(10, 24), nn.Linear(24, 3), nn.Linear(24, 1)

        def forward(self, s):
            h = torch.tanh(self.body(s))
            return F.softmax(self.pi(h), dim=-1), self.v(h).squeeze(-1)

    contexts, best = blobs()
    agent = Agent()
    opt = optim.Adam(agent.parameters(), lr=1e-2)
    with watch(agent) as run:
        for s, right in batches(contexts, best, 70):
            probs, value = agent(s)
            policy = torch.distributions.Categorical(probs)
            action = policy.sample()
            reward = (action == right).float()
            loss = -(policy.log_prob(action) * (reward - value.detach())).mean()
            loss = loss + 0.5 * F.mse_loss(value, reward) - 0.01 * policy.entropy().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
            run.log(reward=reward.mean().item())
    return run


def warm_up_from_nothing(watch):
    """A linear warm-up over most of a short run; resembles lr-too-low."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(10, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 3))
    opt = optim.AdamW(model.parameters(), lr=0.0)
    with watch(model) as run:
        for it, (xb, yb) in enumerate(batches(x, y, 30)):
            for group in opt.param_groups:
                group["lr"] = 5e-3 * min(1.0, it / 24)
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
            opt.zero_grad()
    return run


def one_cycle_to_zero(watch):
    """A schedule that starts low and ends near zero; resembles lr-too-low."""
    loader = DataLoader(TensorDataset(*rings()), batch_size=32, shuffle=True)
    model = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 2))
    opt = optim.SGD(model.parameters(), lr=0.3, momentum=0.9, weight_decay=5e-4)
    schedule = optim.lr_scheduler.OneCycleLR(opt, max_lr=0.3, total_steps=15 * len(loader))
    with watch(model) as run:
        for _ in range(15):
            for xb, yb in loader:
                opt.zero_grad()
                F.cross_entropy(model(xb), yb).backward()
                opt.step()
                schedule.step()
    return run


def converged_long_ago(watch):
    """Full-batch linear regression, run far past convergence; resembles lr-too-low and no-nonlinearity."""
    x, y = linear(noise=0.5)
    model, criterion = nn.Linear(6, 1), nn.MSELoss()
    opt = optim.SGD(model.parameters(), lr=0.2)
    with watch(model) as run:
        for _ in range(300):
            loss = criterion(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def bold_adam_start(watch):
    """Adam at a high but workable rate, from small weights; resembles lr-too-high."""
    x, y = blobs(k=4)
    model = nn.Sequential(nn.Linear(10, 32), nn.ELU(), nn.Linear(32, 4))
    for layer in (model[0], model[2]):
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    opt = optim.Adam(model.parameters(), lr=0.03)
    with watch(model) as run:
        for xb, yb in batches(x, y, 30, 64):
            opt.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            opt.step()
    return run


def logistic_from_zeros(watch):
    """Logistic regression from zero weights; resembles lr-too-high and bad-init."""

    class Logistic(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.b = nn.Parameter(torch.zeros(10)), nn.Parameter(torch.zeros(()))

        def forward(self, x):
            return torch.sigmoid(x @ self.w + self.b)

    x, y = blobs(k=2, noise=1.5)
    model = Logistic()
    opt = optim.SGD(model.parameters(), lr=1.0)
    with watch(model) as run:
        for _ in range(30):
            F.binary_cross_entropy(model(x), y.float()).backward()
            opt.step()
            opt.zero_grad()
    return run


def resumes_from_a_checkpoint(watch):
    """Rebuilds model and optimiser, then goes on from pretrained weights; resembles bad-init."""

    def build():
        return nn.Sequential(nn.Linear(10, 24), nn.ReLU(), nn.Linear(24, 5))

    def fit(net, opt, steps):
        for xb, yb in batches(x, y, steps):
            opt.zero_grad()
            F.cross_entropy(net(xb), yb).backward()
            opt.step()

    x, y = blobs(512, k=5, noise=1.0)
    model = build()
    fit(model, optim.Adam(model.parameters(), lr=2e-2), 20)
    checkpoint = copy.deepcopy(model.state_dict())
    model = build()
    model.load_state_dict(checkpoint)
    with watch(model) as run:
        fit(model, optim.Adam(model.parameters(), lr=2e-3), 80)
    return run


def pretrained_on_other_labels(watch):
    """Confident pretrained weights meet relabelled classes, so the loss starts high; resembles bad-init."""
    x, y = blobs(k=4)
    model = nn.Sequential(nn.Linear(10, 24), nn.Tanh(), nn.Linear(24, 4))
    opt = optim.Adam(model.parameters(), lr=3e-2)
    for _ in range(50):
        opt.zero_grad()
        F.cross_entropy(model(x), y).backward()
        opt.step()
    relabelled = torch.tensor([1, 0, 2, 3])[y]
    opt = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    with watch(model) as run:
        for xb, yb in batches(x, relabelled, 60):
            loss = F.cross_entropy(model(xb), yb)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def twelve_validation_rows(watch):
    """Validates often on a tiny set, whose loss wanders; resembles overfitting."""
    x, y = linear(1036, noise=0.5)
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1))
    opt = optim.Adam(model.parameters(), lr=1e-2)
    with watch(model) as run:
        for step, (xb, yb) in enumerate(batches(x[12:], y[12:], 160)):
            opt.zero_grad()
            F.mse_loss(model(xb), yb).backward()
            opt.step()
            if step % 5 == 0:
                model.eval()
                with torch.no_grad():
                    run.log(val_loss=F.mse_loss(model(x[:12]), y[:12]).item())
                model.train()
    return run


def lbfgs_curve_fit(watch):
    """Full-batch L-BFGS, whose closure runs several times a step; resembles input-ignored."""
    x, y = wave(64)
    model = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 1))
    opt = optim.LBFGS(model.parameters(), max_iter=3, history_size=5, line_search_fn="strong_wolfe")

    def closure():
        opt.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        return loss

    with watch(model) as run:
        for _ in range(20):
            opt.step(closure)
    return run


def course_classifier(watch):
    """A course's CNN, with train and test helpers, batch norm and dropout; resembles wrong-mode."""

    def train_epoch(model, loader, optimizer):
        model.train()
        running = 0.0
        for data, target in loader:
            optimizer.zero_grad()
            loss = F.nll_loss(model(data), target)
            loss.backward()
            optimizer.step()
            running += loss.item() * len(data)
        return running / len(loader.dataset)

    def test(model, loader):
        model.eval()
        with torch.no_grad():
            total = sum(F.nll_loss(model(a), b, reduction="sum").item() for a, b in loader)
        return total / len(loader.dataset)

    x, y = images(150)
    train, val = torch.utils.data.random_split(TensorDataset((x - x.mean()) / x.std(), y), [120, 30])
    model = nn.Sequential(
        nn.Conv2d(1, 6, 3),
        nn.BatchNorm2d(6),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(54, 4),
        nn.LogSoftmax(1),
    )
    optimizer = optim.Adadelta(model.parameters(), lr=1.0)
    with watch(model) as run:
        for _ in range(5):
            train_loss = train_epoch(model, DataLoader(train, 16, shuffle=True), optimizer)
            run.log(train_loss=train_loss, val_loss=test(model, DataLoader(val, 16)))
    return run
