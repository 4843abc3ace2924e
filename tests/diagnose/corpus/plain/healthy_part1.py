"""The plainest forms of programs that resemble faults."""

import copy

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import batches, blobs, images, line, noise


def gan_both(watch):
    """A GAN, both models watched."""
    g = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1))
    og = torch.optim.Adam(g.parameters())
    od = torch.optim.Adam(d.parameters())
    one = torch.ones(32, 1)
    with watch(g, d) as run:
        for _ in range(200):
            fake = g(torch.randn(32, 4))
            od.zero_grad()
            (
                F.binary_cross_entropy_with_logits(d(torch.randn(32, 2) + 2), one)
                + F.binary_cross_entropy_with_logits(d(fake.detach()), 1 - one)
            ).backward()
            od.step()
            og.zero_grad()
            F.binary_cross_entropy_with_logits(d(fake), one).backward()
            og.step()
    return run


def gan_generator(watch):
    """A GAN, only the generator watched."""
    g = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1), nn.Sigmoid())
    og = torch.optim.Adam(g.parameters(), 2e-4)
    od = torch.optim.Adam(d.parameters(), 2e-4)
    one = torch.ones(32, 1)
    bce = nn.BCELoss()
    with watch(g) as run:
        for _ in range(60):
            d.zero_grad()
            bce(d(torch.randn(32, 2) + 1), one).backward()
            fake = g(torch.randn(32, 4))
            bce(d(fake.detach()), 1 - one).backward()
            od.step()
            g.zero_grad()
            bce(d(fake), one).backward()
            og.step()
    return run


def gan_critic(watch):
    """A GAN, generator first, only the discriminator watched."""
    g = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
    d = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1))
    og = torch.optim.SGD(g.parameters(), 0.05)
    od = torch.optim.SGD(d.parameters(), 0.05)
    with watch(d) as run:
        for _ in range(30):
            og.zero_grad()
            fake = g(torch.randn(32, 4))
            F.softplus(-d(fake)).mean().backward()
            og.step()
            od.zero_grad()
            (F.softplus(d(fake.detach())) + F.softplus(-d(torch.randn(32, 2) + 3))).mean().backward()
            od.step()
    return run


def dream(watch):
    """Optimising the input."""
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    x = torch.randn(1, 16, requires_grad=True)
    opt = torch.optim.Adam([x], lr=0.1)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = -model(x)[0, 2]
            loss.backward()
            opt.step()
    return run


def invert(watch):
    """Optimising the input of a frozen model from zeros."""
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).eval().requires_grad_(False)
    x = torch.zeros(8, 16, requires_grad=True)
    y = torch.randint(0, 4, (8,))
    opt = torch.optim.Adam([x], lr=0.05)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def accumulate(watch):
    """Accumulation before a step."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step, (xb, yb) in enumerate(batches(x, y, 120)):
            (F.cross_entropy(model(xb), yb) / 4).backward()
            if step % 4 == 3:
                opt.step()
                opt.zero_grad()
    return run


def micro_batches(watch):
    """Accumulation over random labels."""
    x, y = noise()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            for a, b in zip(x.chunk(2), y.chunk(2), strict=True):
                F.cross_entropy(model(a), b).backward()
            opt.step()
    return run


def grad_none(watch):
    """Clearing with p.grad = None."""
    x, y = noise()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            for p in model.parameters():
                p.grad = None
            F.cross_entropy(model(x), y).backward()
            opt.step()
    return run


def manual_none(watch):
    """Hand-written SGD with p.grad = None."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    with watch(model) as run:
        for _ in range(60):
            F.cross_entropy(model(x), y).backward()
            for p in model.parameters():
                p.data -= 0.1 * p.grad
                p.grad = None
    return run


def manual_sgd(watch):
    """Hand-written SGD."""
    x, y = line()
    model = nn.Linear(8, 1)
    with watch(model) as run:
        for _ in range(200):
            F.mse_loss(model(x), y).backward()
            with torch.no_grad():
                for p in model.parameters():
                    p -= 0.01 * p.grad
                    p.grad.zero_()
    return run


def saliency(watch):
    """Saliency maps and no training."""
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)).eval()
    with watch(model) as run:
        for _ in range(30):
            x = torch.randn(1, 16, requires_grad=True)
            model.zero_grad()
            model(x).max().backward()
            x.grad.abs()
    return run


def saliency_in_training(watch):
    """An occasional saliency map during training."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for step in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            if step % 10 == 9:
                probe = x[:4].clone().requires_grad_()
                model(probe)[:, 0].sum().backward()
    return run


def frozen_bn(watch):
    """Batch norm held in eval mode."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 4))
    model[1].eval()
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def frozen_bn_conv(watch):
    """Frozen batch norm in a CNN."""
    x, y = images()
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(288, 4)
    )
    model[1].eval().requires_grad_(False)
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def teacher_both(watch):
    """An eval-mode teacher, watched too."""
    teacher = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 4)).eval()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model, teacher) as run:
        for _ in range(60):
            x = torch.randn(32, 16)
            with torch.no_grad():
                p = F.softmax(teacher(x) / 2, 1)
            loss = F.kl_div(F.log_softmax(model(x) / 2, 1), p, reduction="batchmean")
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def teacher_detached(watch):
    """An eval-mode teacher, not watched."""
    teacher = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 4)).eval()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(30):
            x = torch.randn(32, 16)
            opt.zero_grad()
            loss = F.mse_loss(model(x), teacher(x).detach())
            loss.backward()
            opt.step()
    return run


def sum_losses(watch):
    """Losses summed before one backward."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = sum(F.cross_entropy(model(a), b) for a, b in batches(x, y, 4))
            opt.zero_grad()
            loss.backward()
            opt.step()
    return run


def sum_window(watch):
    """A total that is stepped every ten batches."""
    x, y = line(256)
    model = nn.Linear(8, 1)
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    total = 0
    with watch(model) as run:
        for step, (xb, yb) in enumerate(batches(x, y, 200)):
            total += F.mse_loss(model(xb), yb)
            if step % 10 == 9:
                opt.zero_grad()
                total.backward()
                opt.step()
                total = 0
    return run


def input_grad(watch):
    """Inputs that require gradients."""
    x, y = noise()
    x.requires_grad_()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
    return run


def fgsm(watch):
    """Adversarial training with input gradients."""
    x, y = blobs(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            xb.requires_grad_()
            F.cross_entropy(model(xb), yb).backward()
            adv = (xb + 0.1 * xb.grad.sign()).detach()
            opt.zero_grad()
            loss = F.cross_entropy(model(adv), yb)
            loss.backward()
            opt.step()
    return run


def frozen_backbone(watch):
    """A requires_grad=False backbone."""
    x, y = blobs()
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4))
    model[:4].requires_grad_(False)
    opt = torch.optim.Adam(model[4].parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run


def frozen_in_optimiser(watch):
    """A frozen backbone whose weights the optimiser holds."""
    x, y = noise(256)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    model[0].requires_grad_(False)
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    with watch(model) as run:
        for xb, yb in batches(x, y, 60):
            opt.zero_grad()
            loss = F.cross_entropy(model(xb), yb)
            loss.backward()
            opt.step()
    return run


def dqn(watch):
    """A target network, watched too."""
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    target = copy.deepcopy(model)
    opt = torch.optim.Adam(model.parameters())
    with watch(model, target) as run:
        for step in range(200):
            s, a = noise(32)
            with torch.no_grad():
                goal = s[:, 0] + 0.9 * target(torch.randn(32, 16)).max(1).values
            loss = F.mse_loss(model(s).gather(1, a[:, None]).squeeze(1), goal)
            opt.zero_grad()
            loss.backward()
            opt.step()
            if step % 20 == 19:
                target.load_state_dict(model.state_dict())
    return run


def td_detach(watch):
    """A detached target network with random rewards."""
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    target = copy.deepcopy(model)
    opt = torch.optim.Adam(model.parameters())
    with watch(model) as run:
        for _ in range(30):
            loss = F.smooth_l1_loss(
                model(torch.randn(32, 8)), torch.randn(32, 1) + 0.99 * target(torch.randn(32, 8)).detach()
            )
            loss.backward()
            opt.step()
            opt.zero_grad()
    return run
