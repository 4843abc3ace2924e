"""Programs of many shapes, each of which returns a graph view."""

import random

import inbook
from inbook import nn, show_graph
from inbook.nn import functional as F


def scalars():
    a, b = (inbook.tensor(number, requires_grad=True) for number in (2.0, -3.0))
    c = a * b
    loss = 1 - (c + a)
    return show_graph(loss)


def resnet():
    return show_graph(inbook.vision.models.resnet18(num_classes=3), inbook.randn(2, 3, 32, 32))


def gpt():
    return show_graph(inbook.text.GPT2(11, 8, 8, 5, 2), inbook.arange(6)[None])


def lstm_by_steps(steps=20):
    cell, x = nn.LSTMCell(3, 4), inbook.randn(steps, 2, 3)
    state, outputs = None, []
    for step in x:
        state = cell(step, state)
        outputs.append(state[0])
    return show_graph(inbook.stack(outputs).sum())


def growing():
    text = inbook.ones(1, 2, requires_grad=True)
    for _ in range(9):
        text = inbook.cat([text, text.mean(0, keepdim=True)])
    return show_graph(text)


def nested_loops():
    x = inbook.ones(2, requires_grad=True)
    for _ in range(4):
        for _ in range(12):
            x = x.sin() * 2
        x = x.exp()
    return show_graph(x)


def faulty():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.head = nn.Linear(4, 8).requires_grad_(False), nn.Linear(8, 1)
            self.side = nn.Sequential(nn.Linear(8, 8), nn.ReLU())

        def forward(self, x, y):
            h = self.stem(x)
            return (self.head(self.side(h).sqrt() + self.side(h).detach()) - y).square().mean()

    inbook.manual_seed(0)
    return show_graph(Net(), inbook.randn(6, 4), inbook.randn(6).double())


def tangle(seed, count):
    """Ops on earlier results picked at random, some of them inside modules and loops."""
    pick = random.Random(seed)
    layer = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    made = [inbook.ones(2, requires_grad=True) for _ in range(3)] + [inbook.ones(2)]
    steps = [
        lambda a, b: a + b,
        lambda a, b: 2 - a * a,
        lambda a, b: layer(a) * b,
        lambda a, b: inbook.stack([a, b, *made[-6:]]).sum(0),
        lambda a, b: F.softmax(a, 0) + b.detach(),
    ]
    while len(made) < count:
        step, other = pick.choice(steps), pick.choice(made[-pick.choice([3, 50]) :])
        for _ in range(pick.choice([1, 1, 1, 5])):
            made.append(step(made[-pick.choice([1, 1, 1, 2])], other))
    return show_graph(made[-1] + made[0])


PROGRAMS = [scalars, resnet, gpt, lstm_by_steps, growing, nested_loops, faulty]
