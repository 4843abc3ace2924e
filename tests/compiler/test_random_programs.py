"""Seeded random programs of ops, views and writes give the same bits compiled and eager."""

import random

import pytest

import inbook
from inbook.nn import functional as F
from tests.compiler.twins import both_ways

# Each makes a tensor of shape (rows, columns) from others, the weights, and a float that keeps changing.
PURE = [
    *(
        "a + b",
        "a * b",
        "a - s * b",
        "a / (1 + b * b)",
        "a * s",
        "1 - a",
        "a.tanh()",
        "a.sigmoid()",
        "a.relu()",
    ),
    *(
        "F.gelu(a)",
        "t.where(a > b, a, c * s)",
        "(a > 0) * b",
        "t.maximum(a, b)",
        "a.clamp(-1, s)",
        "a.clone()",
    ),
    *("a + a.mean(0)", "a * b.mean(1, keepdim=True)", "a + v", "a * v.sin()", "a - b[0]", "a + b[-1, -1]"),
    *(
        "a @ w",
        "F.linear(a, w, v)",
        "(w @ a.T).T",
        "a.T.contiguous().T",
        "a.flip(0)",
        "a.double().cos().float()",
    ),
    *("a.softmax(1)", "F.layer_norm(a, v.shape, v)", "F.dropout(a, 0.3)", "a + t.rand_like(a)", "a.detach()"),
    *("t.cat([a[1:], b[:1]])", "F.batch_norm(a, mean, variance, v, None, True)", "a.half().float() + 1"),
    *("(a.reshape(-1) * 2).view(a.shape)", "a[t.randperm(len(a))]", "a * buffer", "t.zeros_like(a) + b"),
    "F.conv2d(a[None, None], w[:3, :3].reshape(1, 1, 3, 3), padding=1)[0, 0]",
    "F.max_pool2d(F.conv2d(a.expand(2, 2, -1, -1), w[:2, :2, None, None]).relu(), 3, 1, 1).tanh()[1, 1]",
]
# These write to a fresh `d`, or to a tensor from outside.
WRITES = [
    *("d.mul_(s)", "d.add_(b)", "d[0].zero_()", "d[1:].add_(b[:-1])", "d.T.add_(1)", "d[:, ::2] = c[:, ::2]"),
    *("d.relu_()", "d.add_(d[0].clone())", "buffer.mul_(0.5).add_(b.detach().tanh())", "buffer[0] = s"),
]


def source_of(seed):
    chance, names, lines = random.Random(seed), ["x", "y"], []
    for number in range(chance.randint(3, 25)):
        # Mostly the latest values, so that there are chains to fuse.
        a, b, c = (chance.choice(names[-chance.choice([1, 2, 30]) :]) for _ in range(3))
        lines += [
            f"a, b, c = {a}, {b}, {c}",
            f"d = {chance.choice(PURE).replace('buffer', 'buffer.clone()')}",
        ]
        if chance.random() < 0.25:
            lines += ["d = d + 0", chance.choice(WRITES)]
        names.append(f"d{number}")
        lines.append(f"{names[-1]} = d")
    results = ", ".join(f"{name} * 1" for name in chance.sample(names, 2))
    lines.append(f"loss = ({names[-1]} * v).tanh().mean() + {chance.choice(names)}.sin().mean()")
    if seed % 3:
        lines += ["optimizer.zero_grad()", "loss.backward()", "optimizer.step()"]
    return "\n    ".join(["def step(x, y, s):", *lines, f"return loss, {results}, {names[-1]}.detach()"])


@pytest.mark.parametrize("first_seed", range(0, 160, 20))
def test_random_programs(first_seed):
    replayed = 0
    for seed in range(first_seed, first_seed + 20):

        def scenario(compile, seed=seed):
            rows, columns = [(4, 5), (3, 3), (37, 70), (300, 64)][seed % 4]
            w = (inbook.randn(columns, columns) / columns).requires_grad_()
            v = inbook.randn(columns, requires_grad=True)
            state = {
                "buffer": inbook.ones(rows, columns),
                "mean": inbook.zeros(columns),
                "variance": inbook.ones(columns),
            }
            world = {
                "t": inbook,
                "F": F,
                "w": w,
                "v": v,
                "optimizer": inbook.optim.SGD([w, v], lr=0.1),
                **state,
            }
            exec(source_of(seed), world)
            step = compile(world["step"])
            for call in range(5):
                loss, *results = step(
                    inbook.randn(rows, columns), inbook.randn(columns, rows).T, 0.3 + call / 7
                )
                if not seed % 3:
                    w.grad = v.grad = None
                    loss.backward()
                yield loss, results, w, v, w.grad, v.grad, state

        try:
            replayed += both_ways(scenario)[0].replays > 0
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{source_of(seed)}") from error
    assert replayed == 20
