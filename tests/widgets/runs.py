"""Runs for the tests of the run view: real ones, and records written out by hand."""

import inbook
from inbook import nn
from inbook.diagnose.record import Curve, Record


def watched(model, loss_of, steps=12, lr=0.1):
    """The record of a few steps of SGD on `loss_of(model(x), y)`."""
    inbook.manual_seed(0)
    x, y = inbook.randn(16, 4), inbook.randint(0, 3, (16,))
    optimizer = inbook.optim.SGD(model.parameters(), lr=lr)
    with inbook.watch(model, display=False) as run:
        for _ in range(steps):
            optimizer.zero_grad()
            loss_of(model(x), y).backward()
            optimizer.step()
    return run._record


def classifier(depth=1):
    inbook.manual_seed(0)
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(4, 4), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(4, 3))


def healthy(depth=1, **options):
    return watched(classifier(depth), nn.functional.cross_entropy, **options)


def squashed_twice():
    return watched(classifier(), lambda scores, y: nn.functional.cross_entropy(scores.softmax(1), y))


def curve_of(values, every=1):
    curve = Curve()
    for place, value in enumerate(values, 1):
        curve._add(place * every, value)
    return curve


def record_of(losses, title="Net", **fields):
    return Record(title, state="finished", steps=len(losses), losses={"loss": curve_of(losses)}, **fields)
