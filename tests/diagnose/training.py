import inbook
from inbook import nn
from inbook.nn import functional as F


class Task:
    """A small classifier, with its data and optimiser."""

    def __init__(self, *middle, optimizer=inbook.optim.Adam, lr=0.01):
        inbook.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(6, 16), *(middle or [nn.ReLU()]), nn.Linear(16, 3))
        self.x = inbook.randn(32, 6)
        self.y = self.x[:, :3].argmax(1)
        self.optimizer = optimizer(self.model.parameters(), lr=lr)

    def loss(self):
        return F.cross_entropy(self.model(self.x), self.y)

    def train(self, steps, clears=True):
        losses = []
        for _ in range(steps):
            if clears:
                self.optimizer.zero_grad()
            loss = self.loss()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        return losses

    def watch(self, **settings):
        return inbook.watch(self.model, **{"display": False} | settings)
