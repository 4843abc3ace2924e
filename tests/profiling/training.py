"""A small training step whose every kernel, FLOP and byte can be counted by hand."""

import inbook
from inbook import nn

BATCH, INPUTS, HIDDEN, CLASSES = 8, 16, 32, 4


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(INPUTS, HIDDEN), nn.ReLU())
        self.head = nn.Linear(HIDDEN, CLASSES)

    def forward(self, x):
        hidden = self.body(x)
        return self.head(hidden)


def make_step(is_compiled=False):
    """The model, and a step that has been run often enough to be replayed."""
    inbook.manual_seed(0)
    model, x, y = Net(), inbook.randn(BATCH, INPUTS), inbook.randint(CLASSES, (BATCH,))
    optimizer = inbook.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    step = inbook.compile(step, disable=not is_compiled)
    for _ in range(4):
        step()
    return model, step


def profiled(step, count=3):
    with inbook.profile() as profile:
        for _ in range(count):
            step()
    return profile


def rows_of(profile, by):
    """By name and phase. Names with a second column, such as a layer's class, keep only the first."""
    table = profile.table(by=by)
    rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
    return {(row["code" if by == "line" else next(iter(table))], row["phase"]): row for row in rows}
