import random

import pytest
import torch

import inbook
from tests.core.twins import as_in_pytorch, assert_agree, backward_unevenly, eighths, leaf


def convolved(T, image, kernel):
    """inbook keeps this result channels-last in memory, and says that it is contiguous."""
    return T.nn.functional.conv2d(image, kernel, padding=1)


def random_view(choose, x):
    if x.ndim == 0:
        return x[None]
    dim, other = choose.randrange(x.ndim), choose.randrange(x.ndim)
    before, place = (slice(None),) * dim, choose.randrange(x.shape[dim])
    makers = [
        lambda: x.transpose(dim, other),
        lambda: x.permute(choose.sample(range(x.ndim), x.ndim)),
        lambda: x[(*before, place)],
        lambda: x[(*before, slice(place, None, choose.randint(1, 2)))],
        lambda: x.narrow(dim, 0, place + 1),
        lambda: x.unsqueeze(dim),
        lambda: x.reshape(-1),
        lambda: x.flatten(dim),
        x.squeeze,
        x.contiguous,
    ]
    return choose.choice(makers)()


def random_write(T, choose, x, source):
    mask = eighths(T, choose.randrange(99), *x.shape) > 0
    writes = [
        lambda: x.add_(source),
        lambda: x.mul_(-0.5),
        lambda: x.copy_(source),
        lambda: x.masked_fill_(mask, 2.0),
        lambda: x.__setitem__(mask, source[mask]),
        lambda: x.__setitem__(..., source[None]),
        lambda: x.fill_(0.25),
    ]
    x.grad_fn  # noqa: B018 - until asked, PyTorch takes an old view of a written base for a leaf
    choose.choice(writes)()


def random_program(T, seed):
    choose = random.Random(seed)
    leaves = [leaf(T, 1, 2, 2, 3, 2), leaf(T, 2, 3, 2, 3, 3)]
    tracked = convolved(T, leaves[0] * 1, leaves[1])
    plain = convolved(T, leaves[0].detach(), leaves[1].detach())
    pool = choose.sample([tracked, tracked + 1, plain, leaves[0] * 2, T.zeros(3, 4).double()], 2)
    aliases = []
    for step in range(14):
        x, action = choose.choice(pool), choose.random()
        if action < 0.4:
            pool.append(random_view(choose, x))
        elif action < 0.5:
            pool.append(choose.choice([x.clone, x.neg, lambda x=x: x + 1])())
        elif action < 0.6:
            aliases.append(choose.choice([x.detach, lambda x=x: x.data])())
        elif action < 0.63:
            aliases.append(T.from_numpy(x.detach().numpy()))
        elif action < 0.7 and aliases:
            choose.choice(aliases).add_(1)
        else:
            leaves.append(eighths(T, step, *x.shape, requires_grad=choose.random() < 0.7))
            random_write(T, choose, x, leaves[-1] + choose.choice(pool).sum())
    loss = sum((x * eighths(T, place, *x.shape)).sum() for place, x in enumerate(pool))
    wanted = [each for each in leaves if each.requires_grad]
    found = T.autograd.grad(loss + leaves[0].sum(), wanted, materialize_grads=True)
    return pool, aliases, found, [x.is_contiguous() for x in pool]


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_views_writes_and_aliases(first):
    for seed in range(first, first + 50):
        print("seed", seed)
        assert_agree(lambda T, seed=seed: random_program(T, seed), tolerance=1e-12)


@pytest.mark.parametrize("after", ["relu", "max_pool2d", "avg_pool2d", "square", "batch_norm", "conv2d"])
def test_a_saved_convolution_result_may_be_viewed_before_backward(after):
    def program(T):
        image, kernel, F = leaf(T, 1, 2, 3, 4, 6), leaf(T, 2, 3, 3, 3, 3), T.nn.functional
        hidden = convolved(T, image, kernel)
        output = {
            "relu": T.relu,
            "max_pool2d": lambda x: F.max_pool2d(x, 2),
            "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
            "square": T.square,
            "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
            "conv2d": lambda x: convolved(T, x, kernel),
        }[after](hidden)
        flat = hidden.view(2, -1), output.view(-1)
        backward_unevenly(T, flat[1])
        return flat, hidden.stride(), image.grad, kernel.grad

    assert_agree(program, tolerance=1e-9)


@as_in_pytorch
def test_a_write_through_a_view_reaches_the_base_and_older_views(T):
    x, patch = leaf(T, 1, 4, 5), leaf(T, 2, 4)
    base = x + x
    row, stretched = base[2], base[:, :1].expand(4, 3)
    row.retain_grad()
    base[:, 0] = patch
    base.T[1:3].mul_(3)
    backward_unevenly(T, base + row + stretched.sum())
    return base, row, x.grad, patch.grad, row.grad


@as_in_pytorch
def test_in_place_ops_keep_the_old_value_for_their_gradient(T):
    x, w = leaf(T, 1, 5), leaf(T, 2, 5)
    y = (x + 3).mul_(w).clamp_(-4, 4).relu_()
    backward_unevenly(T, y)
    return y, x.grad, w.grad


@as_in_pytorch
def test_second_derivatives_pass_through_written_views(T):
    x = leaf(T, 1, 3, 3)
    y = x * x
    column = y[:, 1]
    y[0] = x[1] ** 3
    (first,) = T.autograd.grad((y * y).sum() + (column * x[2]).sum(), x, create_graph=True)
    backward_unevenly(T, first)
    return first, x.grad


@pytest.mark.parametrize("fill", ["uniform_", "normal_", "bernoulli_", "random_", "zero_"])
def test_overwritten_values_get_no_gradient(fill):
    x = inbook.ones(4, requires_grad=True)
    y = x * 2
    getattr(y[:3], fill)()
    y.sum().backward()
    assert x.grad.tolist() == [0, 0, 0, 2]


@as_in_pytorch
def test_a_view_keeps_its_history_when_its_base_is_frozen(T):
    x = leaf(T, 1, 3)
    view = x[1:]
    x.requires_grad_(False)
    return view * 2


@pytest.mark.parametrize("T", [inbook, torch])
@pytest.mark.parametrize(
    "write",
    [
        lambda T, x: x[1:].add_(x[:-1]),
        lambda T, x: x.expand(2, 4).mul_(2),
        lambda T, x: x.add_(T.ones(2, 4)),
        lambda T, x: x.copy_(T.ones(1, 4)),
        lambda T, x: x.long().mul_(0.5),
        lambda T, x: x.requires_grad_().add_(1),
        lambda T, x: x.requires_grad_()[0].zero_(),
    ],
)
def test_an_illegal_write_raises_and_changes_nothing(T, write):
    x = T.arange(4.0)
    with pytest.raises(RuntimeError):
        write(T, x)
    assert x.tolist() == [0, 1, 2, 3]


@as_in_pytorch
def test_writes_that_only_seem_to_overlap(T):
    x = eighths(T, 1, 6)
    x.mul_(x)
    x[:3].sub_(x[3:])
    x[::2] = x[1::2]
    x[1] += x[2]
    return x


def test_a_view_is_cut_loose_when_its_base_gets_smaller_data():
    weight = inbook.ones(2, requires_grad=True)
    base = inbook.zeros(1_000_000)
    first, last = base[:2], base[-2:]
    base.data = base.detach()[10:12]
    last += weight
    base += weight * 3
    (first.sum() + last.sum() + base.sum()).backward()
    assert weight.grad.tolist() == [4, 4]
