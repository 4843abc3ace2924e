"""Sound programs from many corners of the field."""

import copy
import math
import random
from collections import deque

import numpy as np

import inbook as torch
import inbook.nn.functional as F
from inbook import nn, optim

from . import common


def graph_attention(watch):
    """Semi-supervised graph attention, where nodes mix by design; resembles batch-mixing."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(8, 12)
            self.source, self.target = nn.Linear(12, 1, bias=False), nn.Linear(12, 1, bias=False)
            self.out = nn.Linear(12, 3)

        def forward(self, x, linked):
            h = self.project(x)
            scores = F.leaky_relu(self.source(h) + self.target(h).squeeze(1), 0.2)
            return self.out(F.elu(scores.masked_fill(~linked, -math.inf).softmax(1) @ h))

    x, adjacency, y = common.communities()
    net = Attention()
    opt = optim.Adam(net.parameters(), lr=0.01, weight_decay=5e-4)
    with watch(net) as run:
        for _ in range(30):
            opt.zero_grad()
            F.cross_entropy(net(x, adjacency > 0)[:36], y[:36]).backward()
            opt.step()
    return run


def edge_list_message_passing(watch):
    """Neighbours' features are averaged with index_add; resembles batch-mixing."""

    class Sage(nn.Module):
        def __init__(self, fan_in, fan_out):
            super().__init__()
            self.own, self.others = nn.Linear(fan_in, fan_out), nn.Linear(fan_in, fan_out, bias=False)

        def forward(self, h, source, target):
            total = torch.zeros_like(h).index_add(0, target, h[source])
            return self.own(h) + self.others(total / target.bincount().unsqueeze(1))

    x, adjacency, y = common.communities()
    source, target = adjacency.nonzero().unbind(1)
    first, second = Sage(8, 16), Sage(16, 3)
    opt = optim.Adam([*first.parameters(), *second.parameters()], lr=0.01)
    with watch(first, second) as run:
        for _ in range(40):
            logits = second(first(x, source, target).relu(), source, target)
            opt.zero_grad()
            F.cross_entropy(logits, y).backward()
            opt.step()
    return run


def diffusion_with_integer_steps(watch):
    """A denoiser takes time steps up to 999 through sinusoids; resembles unscaled-input."""

    class Denoiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("frequency", torch.exp(-math.log(10000) * torch.arange(8) / 8))
            self.time, self.space = nn.Linear(16, 32), nn.Linear(2, 32)
            self.body = nn.Sequential(nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 2))

        def forward(self, x, t):
            angle = t[:, None] * self.frequency
            return self.body(self.space(x) + self.time(torch.cat([angle.sin(), angle.cos()], 1)))

    points, _ = common.rings()
    kept = (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)
    net = Denoiser()
    opt = optim.AdamW(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for (x0,) in common.batches(110, 64, points):
            t, noise = torch.randint(0, 1000, (64,)), torch.randn_like(x0)
            noisy = kept[t, None].sqrt() * x0 + (1 - kept[t, None]).sqrt() * noise
            opt.zero_grad()
            F.mse_loss(net(noisy, t.float()), noise).backward()
            opt.step()
    return run


def coupling_flow(watch):
    """A flow that starts as the identity and whose loss passes below zero."""

    class Flow(nn.Module):
        def __init__(self):
            super().__init__()
            self.couplings = nn.ModuleList(
                nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 2)) for _ in range(3)
            )
            for coupling in self.couplings:
                nn.init.zeros_(coupling[2].weight)
                nn.init.zeros_(coupling[2].bias)

        def forward(self, x):
            a, b = x.chunk(2, 1)
            log_det = 0
            for coupling in self.couplings:
                scale, shift = coupling(a).chunk(2, 1)
                a, b = b * scale.tanh().exp() + shift, a
                log_det = log_det + scale.tanh()
            return -(a**2 + b**2) / 2 + log_det

    flow = Flow()
    opt = optim.Adam(flow.parameters(), lr=0.01)
    with watch(flow) as run:
        for _ in range(70):
            u = torch.randn(96, 1)
            x = torch.cat([u, u.sin() + 0.15 * torch.randn(96, 1)], 1)
            opt.zero_grad()
            (-flow(x).mean()).backward()
            opt.step()
    return run


def physics_informed_oscillator(watch):
    """Solves u'' + u = 0 from its residual and initial conditions, with second derivatives."""
    net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    t = torch.linspace(0, 2, 32).view(-1, 1).requires_grad_()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _ in range(100):
            u = net(t)
            (du,) = torch.autograd.grad(u, t, torch.ones_like(u), create_graph=True)
            (ddu,) = torch.autograd.grad(du.sum(), t, create_graph=True)
            loss = (ddu + u).square().mean() + (u[0, 0] - 1) ** 2 + du[0, 0] ** 2
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def second_order_maml(watch):
    """Meta-learning through a differentiable inner step; resembles missing-step."""

    class Learner(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(1, 16), nn.Linear(16, 1)

        def forward(self, x, weights=None):
            w1, b1, w2, b2 = weights or self.parameters()
            return F.linear(F.linear(x, w1, b1).tanh(), w2, b2)

    net = Learner()
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _ in range(30):
            opt.zero_grad()
            for _task in range(3):
                x = torch.randn(24, 1)
                y = random.uniform(1, 2) * x.sin() + random.uniform(-0.5, 0.5)
                slow = list(net.parameters())
                grads = torch.autograd.grad(F.mse_loss(net(x[:12]), y[:12]), slow, create_graph=True)
                fast = [w - 0.03 * g for w, g in zip(slow, grads, strict=True)]
                (F.mse_loss(net(x[12:], fast), y[12:]) / 3).backward()
            opt.step()
    return run


def federated_averaging(watch):
    """Clients train copies, and the server loads their mean; resembles stale-optimizer."""
    x, y = common.blobs(240)
    server = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    with watch(server) as run:
        for _round in range(8):
            states = []
            for xs, ys in zip(x[:180].chunk(3), y[:180].chunk(3), strict=True):
                client = copy.deepcopy(server)
                opt = optim.SGD(client.parameters(), lr=0.2)
                for xb, yb in common.batches(4, 20, xs, ys):
                    opt.zero_grad()
                    F.cross_entropy(client(xb), yb).backward()
                    opt.step()
                states.append(client.state_dict())
            server.load_state_dict({k: sum(s[k] for s in states) / 3 for k in states[0]})
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(server(x[180:]), y[180:]).item())
    return run


def projected_gradient_training(watch):
    """Adversarial examples are made in eval mode and trained on in train mode; resembles wrong-mode."""
    x, y = common.blobs()
    net = nn.Sequential(nn.Linear(8, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Dropout(0.1), nn.Linear(24, 4))
    opt = optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
    with watch(net) as run:
        for xb, yb in common.batches(30, 32, x, y):
            net.eval()
            delta = torch.zeros_like(xb, requires_grad=True)
            for _ in range(3):
                F.cross_entropy(net(xb + delta), yb).backward()
                delta.data = (delta.data + 0.05 * delta.grad.sign()).clamp(-0.1, 0.1)
                delta.grad.zero_()
            net.train()
            opt.zero_grad()
            F.cross_entropy(net(xb + delta.detach()), yb).backward()
            opt.step()
    return run


def monte_carlo_dropout(watch):
    """Dropout is switched back on to sample predictions for their spread; resembles wrong-mode."""
    x, y = common.surface(320)
    net = nn.Sequential(nn.Linear(4, 48), nn.ReLU(), nn.Dropout(0.15), nn.Linear(48, 1))
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for _epoch in range(6):
            net.train()
            for xb, yb in common.batches(12, 32, x[:256], y[:256]):
                opt.zero_grad()
                F.mse_loss(net(xb), yb).backward()
                opt.step()
            net.eval()
            with torch.no_grad():
                error = F.mse_loss(net(x[256:]), y[256:]).item()
                net[2].train()
                spread = torch.stack([net(x[256:]) for _ in range(10)]).std(0).mean().item()
            run.log(val_loss=error, spread=spread)
    return run


def mean_teacher(watch):
    """An averaged copy supplies targets for unlabelled data; resembles untrained-parameter."""
    x, y = common.rings()
    student = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Dropout(0.1), nn.Linear(24, 2))
    teacher = copy.deepcopy(student).eval()
    opt = optim.Adam(student.parameters(), lr=0.02)
    with watch(student, teacher) as run:
        for step, (free,) in enumerate(common.batches(70, 32, x[48:])):
            target = teacher(free).softmax(1).detach()
            agreement = F.mse_loss(student(free + 0.1 * torch.randn_like(free)).softmax(1), target)
            opt.zero_grad()
            (F.cross_entropy(student(x[:48]), y[:48]) + min(1, step / 40) * agreement).backward()
            opt.step()
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.data.mul_(0.9).add_(fast.data, alpha=0.1)
    return run


def reinforce_in_a_corridor(watch):
    """Policy gradients from lists of log-probabilities; the loss says little about progress."""
    policy = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 2), nn.Softmax(-1))
    opt = optim.Adam(policy.parameters(), lr=0.02)
    with watch(policy) as run:
        for _episode in range(30):
            position, log_probs, rewards = 2 * torch.randn(16, 1), [], []
            for _ in range(4):
                choice = torch.distributions.Categorical(policy(position))
                action = choice.sample()
                log_probs.append(choice.log_prob(action))
                moved = position + 0.5 * (2 * action[:, None] - 1)
                rewards.append((position.abs() - moved.abs())[:, 0])
                position = moved
            returns = torch.stack(rewards).flip(0).cumsum(0).flip(0)
            opt.zero_grad()
            (-(returns - returns.mean(1, keepdim=True)) * torch.stack(log_probs)).mean().backward()
            opt.step()
            run.log(reward=returns[0].mean().item())
    return run


def clipped_policy_updates(watch):
    """PPO on a continuous bandit, with several passes over each rollout."""

    class Agent(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(2, 16), nn.Tanh())
            self.mean, self.value = nn.Linear(16, 1), nn.Linear(16, 1)
            self.log_std = nn.Parameter(torch.zeros(1))
            nn.init.orthogonal_(self.mean.weight, 0.01)

        def forward(self, state):
            h = self.body(state)
            return torch.distributions.Normal(self.mean(h), self.log_std.exp()), self.value(h)

    agent = Agent()
    opt = optim.Adam(agent.parameters(), lr=0.01, eps=1e-5)
    with watch(agent) as run:
        for _rollout in range(15):
            state = torch.randn(128, 2)
            with torch.no_grad():
                policy, value = agent(state)
                action = policy.sample()
                before, reward = policy.log_prob(action), -(action - state[:, :1]).abs()
                advantage = reward - value
                advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            for _ in range(4):
                policy, value = agent(state)
                ratio = (policy.log_prob(action) - before).exp()
                gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
                opt.zero_grad()
                (0.5 * F.mse_loss(value, reward) - gain).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                opt.step()
            run.log(reward=reward.mean().item())
    return run


def delayed_actor_critic(watch):
    """A deterministic actor climbs its critic on every second step; resembles missing-zero-grad."""
    actor = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1), nn.Tanh())
    critic = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1))
    actor_opt, critic_opt = optim.Adam(actor.parameters(), 5e-3), optim.Adam(critic.parameters(), 0.02)
    replay = deque(maxlen=20)
    with watch(actor, critic) as run:
        for step in range(110):
            state = torch.randn(48, 2)
            with torch.no_grad():
                action = (actor(state) + 0.4 * torch.randn(48, 1)).clamp(-1, 1)
            reward = -(action - 0.8 * state[:, :1].tanh()).square()
            replay.append((state, action, reward))
            run.log(reward=reward.mean().item())
            state, action, reward = random.choice(replay)
            critic_opt.zero_grad()
            F.mse_loss(critic(torch.cat([state, action], 1)), reward).backward()
            critic_opt.step()
            if step >= 20 and step % 2:
                actor_opt.zero_grad()
                (-critic(torch.cat([state, actor(state)], 1)).mean()).backward()
                actor_opt.step()
    return run


def batch_hard_triplets(watch):
    """Mines the hardest pairs in each batch; the hinge may reach zero; resembles batch-mixing."""
    x, y = common.blobs(dim=12, noise=0.5)
    net = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 6))
    opt = optim.Adam(net.parameters(), lr=5e-3)
    with watch(net) as run:
        for xb, yb in common.batches(80, 24, x, y):
            z = F.normalize(net(xb), dim=1)
            distance = (2 - 2 * z @ z.T).clamp(min=1e-6).sqrt()
            same = yb.unsqueeze(1) == yb
            furthest = (distance * same).amax(1)
            nearest = distance.masked_fill(same, math.inf).amin(1)
            opt.zero_grad()
            F.relu(furthest - nearest + 0.3).mean().backward()
            opt.step()
    return run


def prototypical_episodes(watch):
    """Few-shot learning: queries are scored against the support set's means; resembles batch-mixing."""

    class Prototypes(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 6))

        def forward(self, support, queries):
            centres = self.embed(support).mean(1)
            return -(self.embed(queries)[:, None] - centres).square().sum(2)

    net = Prototypes()
    opt = optim.Adam(net.parameters(), lr=0.01)
    labels = torch.arange(5).repeat_interleave(4)
    with watch(net) as run:
        for _episode in range(90):
            items = torch.cat([torch.randn(5, 1, 4) + 0.2 * torch.randn(5, 7, 4), torch.randn(5, 7, 6)], 2)
            opt.zero_grad()
            F.cross_entropy(net(items[:, :3], items[:, 3:].reshape(20, 10)), labels).backward()
            opt.step()
    return run


def copying_with_teacher_forcing(watch):
    """A seq2seq copy task, whose encoder rightly sees every answer; resembles future-leak."""

    class Copier(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(7, 12)
            self.encoder, self.decoder = nn.GRU(12, 20, batch_first=True), nn.GRU(12, 20, batch_first=True)
            self.out = nn.Linear(40, 6)

        def forward(self, source, so_far):
            memory, state = self.encoder(self.embed(source))
            h, _ = self.decoder(self.embed(so_far), state)
            return self.out(torch.cat([h, (h @ memory.mT).softmax(2) @ memory], 2))

    net = Copier()
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for _ in range(45):
            source = torch.randint(0, 6, (24, 4))
            target = torch.cat([torch.full((24, 1), 6), source], 1)
            opt.zero_grad()
            F.cross_entropy(net(source, target[:, :-1]).mT, target[:, 1:]).backward()
            opt.step()
    return run


def quasi_newton_fit(watch):
    """L-BFGS calls its closure many times in a step, and tries points that are worse."""
    x, y = common.surface(160)
    net = nn.Sequential(nn.Linear(4, 10), nn.Tanh(), nn.Linear(10, 1))
    opt = optim.LBFGS(net.parameters(), lr=1, max_iter=3, history_size=6, line_search_fn="strong_wolfe")

    def closure():
        opt.zero_grad()
        loss = F.mse_loss(net(x), y)
        loss.backward()
        return loss

    with watch(net) as run:
        for _ in range(30):
            opt.step(closure)
    return run


def mixup_inside_the_model(watch):
    """Hidden features are blended with another example's in training; resembles batch-mixing."""

    class Mixing(nn.Module):
        def __init__(self):
            super().__init__()
            self.lower = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
            self.upper = nn.Linear(54, 3)

        def forward(self, x, partner, share):
            h = self.lower(x)
            return self.upper(share * h + (1 - share) * h[partner])

    images, y = common.shapes()
    net = Mixing()
    opt = optim.Adam(net.parameters(), lr=0.015)
    with watch(net) as run:
        for xb, yb in common.batches(60, 24, images, y):
            share, partner = float(np.random.beta(0.4, 0.4)), torch.randperm(24)
            logits = net(xb, partner, share)
            loss = share * F.cross_entropy(logits, yb) + (1 - share) * F.cross_entropy(logits, yb[partner])
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sharpness_aware(watch):
    """Climbs to a nearby worse point, takes the gradient there and steps from the old one."""
    x, y = common.tags()
    net = nn.Sequential(nn.Linear(10, 20), nn.Hardswish(), nn.Linear(20, 4), nn.Sigmoid())
    opt = optim.SGD(net.parameters(), lr=0.3, momentum=0.9)
    with watch(net) as run:
        for xb, yb in common.batches(30, 48, x, y):
            F.binary_cross_entropy(net(xb), yb).backward()
            with torch.no_grad():
                norm = torch.stack([p.grad.norm() for p in net.parameters()]).norm()
                nudges = [(p, 0.05 * p.grad / (norm + 1e-12)) for p in net.parameters()]
                for p, nudge in nudges:
                    p.add_(nudge)
            opt.zero_grad()
            F.binary_cross_entropy(net(xb), yb).backward()
            with torch.no_grad():
                for p, nudge in nudges:
                    p.sub_(nudge)
            opt.step()
            opt.zero_grad()
    return run


def critic_with_gradient_penalty(watch):
    """A Wasserstein GAN with three critic steps to each generator step."""
    g = nn.Sequential(nn.Linear(2, 12), nn.ReLU(), nn.Linear(12, 2))
    d = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1))
    g_opt, d_opt = optim.RMSprop(g.parameters(), lr=3e-3), optim.RMSprop(d.parameters(), lr=0.01)
    with watch(g, d) as run:
        for step in range(105):
            real, fake = 1.5 + 0.4 * torch.randn(32, 2), g(torch.randn(32, 2)).detach()
            between = torch.lerp(real, fake, torch.rand(32, 1)).requires_grad_()
            (slope,) = torch.autograd.grad(d(between).sum(), between, create_graph=True)
            penalty = F.relu(slope.norm(dim=1) - 1).square().mean()
            d.zero_grad()
            (d(fake).mean() - d(real).mean() + 5 * penalty).backward()
            d_opt.step()
            if step % 3 == 2:
                g.zero_grad()
                (-d(g(torch.randn(32, 2))).mean()).backward()
                g_opt.step()
                run.log(gap=(fake.mean() - 1.5).abs().item())
    return run


def gradient_reversal(watch):
    """Domain-adversarial training through a custom autograd function."""

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

        @staticmethod
        def backward(ctx, grad):
            return -0.3 * grad

    x, y = common.blobs()
    shift = 0.5 * torch.randn(8)
    features = nn.Sequential(nn.Linear(8, 16), nn.Tanh())
    label_head, domain_head = nn.Linear(16, 4), nn.Linear(16, 1)
    opt = optim.Adam(nn.ModuleList([features, label_head, domain_head]).parameters(), lr=0.01)
    domain = (torch.arange(48) >= 24).float().unsqueeze(1)
    with watch(features, label_head, domain_head) as run:
        for xb, yb in common.batches(70, 48, x, y):
            h = features(xb + domain * shift)
            confusion = F.binary_cross_entropy_with_logits(domain_head(Reverse.apply(h)), domain)
            opt.zero_grad()
            (F.cross_entropy(label_head(h[:24]), yb[:24]) + confusion).backward()
            opt.step()
    return run


def mixture_density(watch):
    """Targets (N, 1) meet as many components as the batch has rows; resembles accidental-broadcast."""
    y = 2 * torch.rand(256, 1) - 1
    x = 3 * y**2 - 1 + 0.05 * torch.randn(256, 1)
    net = nn.Sequential(nn.Linear(1, 20), nn.Tanh(), nn.Linear(20, 48))
    opt = optim.Adam(net.parameters(), lr=0.01)
    with watch(net) as run:
        for xb, yb in common.batches(130, 16, x, y):
            logits, mean, raw = net(xb).chunk(3, 1)
            log_prob = torch.distributions.Normal(mean, F.softplus(raw) + 0.02).log_prob(yb)
            opt.zero_grad()
            (-torch.logsumexp(logits.log_softmax(1) + log_prob, 1).mean()).backward()
            opt.step()
    return run


def cox_partial_likelihood(watch):
    """Survival analysis, with a log-sum-exp over the batch's risk sets; resembles batch-mixing."""
    x = torch.randn(256, 5)
    time = -torch.rand(256).clamp(min=1e-6).log() * torch.exp(x[:, 1] - 1.5 * x[:, 0])
    observed = (torch.rand(256) < 0.75).float()
    net = nn.Sequential(nn.Linear(5, 12), nn.SELU(), nn.Linear(12, 1, bias=False))
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for xb, tb, seen in common.batches(30, 64, x, time, observed):
            risk = net(xb)
            at_risk = torch.where(tb[:, None] >= tb, risk, -math.inf)
            opt.zero_grad()
            (((at_risk.logsumexp(0) - risk[:, 0]) * seen).sum() / seen.sum()).backward()
            opt.step()
    return run


def bayes_by_backprop(watch):
    """Sampled weights whose spreads start equal, with a KL weight that grows; resembles bad-init."""

    class Bayesian(nn.Module):
        def __init__(self, fan_in, fan_out):
            super().__init__()
            self.mu = nn.Parameter(torch.randn(fan_out, fan_in) / fan_in**0.5)
            self.rho = nn.Parameter(torch.full((fan_out, fan_in), -4.0))
            self.bias = nn.Parameter(torch.zeros(fan_out))

        def forward(self, x):
            sigma = F.softplus(self.rho)
            self.kl = ((sigma**2 + self.mu**2 - 1) / 2 - sigma.log()).sum()
            return F.linear(x, self.mu + sigma * torch.randn_like(sigma), self.bias)

    x, y = common.blobs(512)
    net = nn.Sequential(Bayesian(8, 12), nn.ReLU(), Bayesian(12, 4))
    opt = optim.Adam(net.parameters(), lr=0.02)
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(80, 48, x, y)):
            fit = F.cross_entropy(net(xb), yb)
            opt.zero_grad()
            (fit + min(1, step / 60) * (net[0].kl + net[2].kl) / len(x)).backward()
            opt.step()
            run.log(fit=fit.item())
    return run


def sine_network_for_an_image(watch):
    """SIREN fits one picture from fixed coordinates, with tiny weights and a small rate."""

    class Siren(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.last = nn.Linear(2, 24), nn.Linear(24, 24), nn.Linear(24, 1)
            nn.init.uniform_(self.first.weight, -0.5, 0.5)
            for layer in (self.second, self.last):
                nn.init.uniform_(layer.weight, -0.5 / 30, 0.5 / 30)

        def forward(self, xy):
            return self.last(torch.sin(30 * self.second(torch.sin(30 * self.first(xy)))))

    axis = torch.linspace(-1, 1, 12)
    grid = torch.cartesian_prod(axis, axis)
    picture = torch.cos(7 * grid.norm(dim=1, keepdim=True))
    net = Siren()
    opt = optim.Adam(net.parameters(), lr=5e-4)
    with watch(net) as run:
        for _ in range(120):
            opt.zero_grad()
            F.mse_loss(net(grid), picture).backward()
            opt.step()
    return run


def hypernetwork(watch):
    """One network writes another's weights from a task id; resembles no-nonlinearity."""

    class Hyper(nn.Module):
        def __init__(self):
            super().__init__()
            self.task, self.write = nn.Embedding(4, 6), nn.Linear(6, 15)

        def forward(self, x, task):
            return torch.bmm(self.write(self.task(task)).view(-1, 3, 5), x.unsqueeze(2)).squeeze(2)

    truth = torch.randn(4, 3, 5) / 2
    net = Hyper()
    opt = optim.RAdam(net.parameters(), lr=0.05)
    with watch(net) as run:
        for _ in range(120):
            x, task = torch.randn(32, 5), torch.randint(0, 4, (32,))
            opt.zero_grad()
            F.mse_loss(net(x, task), torch.einsum("nij,nj->ni", truth[task], x)).backward()
            opt.step()
    return run


def gaussian_process_hyperparameters(watch):
    """Maximises a marginal likelihood through a Cholesky factor; resembles accidental-broadcast."""

    class Kernel(nn.Module):
        def __init__(self):
            super().__init__()
            self.logs = nn.Parameter(torch.zeros(3))

        def forward(self, t):
            length, signal, noise = self.logs.exp()
            gaps = (t - t.squeeze(1)) / length
            return signal * torch.exp(-(gaps**2) / 2) + (noise + 1e-3) * torch.eye(len(t))

    t = 2 * torch.randn(32, 1)
    y = t.sin() + 0.15 * torch.randn(32, 1)
    kernel = Kernel()
    opt = optim.Adam(kernel.parameters(), lr=0.1)
    with watch(kernel) as run:
        for _ in range(30):
            factor = torch.linalg.cholesky(kernel(t))
            white = torch.linalg.solve_triangular(factor, y, upper=False)
            opt.zero_grad()
            (white.square().sum() / 2 + factor.diagonal().log().sum()).backward()
            opt.step()
    return run


def pruned_and_rewound(watch):
    """Prunes small weights, rewinds the rest and trains again, so the loss jumps; resembles lr-too-high."""
    x, y = common.blobs()
    net = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 4))
    start = copy.deepcopy(net.state_dict())
    masks = {layer: torch.ones_like(layer.weight) for layer in (net[0], net[2])}
    with watch(net) as run:
        for sparsity in (0.0, 0.5, 0.75):
            for layer in masks:
                size = layer.weight.detach().abs()
                masks[layer] = (size >= size.flatten().quantile(sparsity)).float()
            net.load_state_dict(start)
            for layer, mask in masks.items():
                layer.weight.data *= mask
            opt = optim.Adam(net.parameters(), lr=0.02)
            for xb, yb in common.batches(30, 32, x, y):
                opt.zero_grad()
                F.cross_entropy(net(xb), yb).backward()
                for layer, mask in masks.items():
                    layer.weight.grad *= mask
                opt.step()
    return run


def echo_state_readout(watch):
    """A fixed random reservoir feeds a trained readout; resembles graph-cut."""

    class Echo(nn.Module):
        def __init__(self):
            super().__init__()
            self.reservoir = nn.RNN(1, 32, batch_first=True).requires_grad_(False)
            nn.init.orthogonal_(self.reservoir.weight_hh_l0, 0.8)
            self.readout = nn.Linear(32, 1)

        def forward(self, signal):
            with torch.no_grad():
                states, _ = self.reservoir(signal)
            return self.readout(states)

    signal, _ = common.waves(96, 16)
    net = Echo()
    opt = optim.Adam(net.parameters(), lr=0.05)
    with watch(net) as run:
        for (window,) in common.batches(80, 16, signal):
            opt.zero_grad()
            F.mse_loss(net(window[:, :-1])[:, 3:], window[:, 4:]).backward()
            opt.step()
    return run


def gumbel_feature_selection(watch):
    """Hard Gumbel samples pick input columns from logits that start equal; resembles graph-cut."""

    class Selector(nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = nn.Parameter(torch.zeros(3, 6))
            self.predict = nn.Sequential(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, 1))

        def forward(self, x, temperature):
            picks = F.gumbel_softmax(self.logits.expand(len(x), 3, 6), tau=temperature, hard=True)
            return self.predict((picks * x[:, None]).sum(2))

    x, y = common.surface(dim=6)
    net = Selector()
    opt = optim.Adam([{"params": [net.logits], "lr": 0.1}, {"params": net.predict.parameters()}], lr=0.01)
    with watch(net) as run:
        for step, (xb, yb) in enumerate(common.batches(100, 64, x, y)):
            opt.zero_grad()
            F.mse_loss(net(xb, 2 * 0.985**step), yb).backward()
            opt.step()
    return run
