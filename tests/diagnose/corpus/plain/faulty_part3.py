"""The plainest forms of the faults."""

import inbook as torch
import inbook.nn.functional as F
from inbook import nn

from .common import blobs, images, noise


def pixels_twice(watch):
    """unscaled-input: scaled pixels divided again."""
    x, y = images()
    x = x / 255  # guilty
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with watch(model) as run:
        for _ in range(60):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)  # guilty
            loss.backward()
            opt.step()
    return run


def memorise(watch):
    """overfitting: random labels memorised."""
    x, y = noise(32)
    xv, yv = noise(128)
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4))  # guilty
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    with watch(model) as run:
        for _ in range(60):
            loss = F.cross_entropy(model(x), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
            with torch.no_grad():
                run.log(val_loss=F.cross_entropy(model(xv), yv).item())  # guilty
    return run


def noisy_labels(watch):
    """overfitting: a small, noisily labelled set."""
    x, y = blobs(256)
    y[::3] = torch.randint(0, 4, (86,))
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4))  # guilty
    opt = torch.optim.Adam(model.parameters(), lr=0.005)
    with watch(model) as run:
        for step in range(200):
            loss = F.cross_entropy(model(x[:48]), y[:48])
            loss.backward()
            opt.step()
            opt.zero_grad()
            if step % 10 == 0:
                with torch.no_grad():
                    run.log(val_loss=F.cross_entropy(model(x[48:]), y[48:]).item())  # guilty
    return run
