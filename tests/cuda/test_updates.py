"""Optimisers and clipping, which take many tensors to a launch, give the CPU's results."""

import math

import pytest

import inbook
from inbook import optim
from inbook.nn.utils import clip_grad_norm_
from tests.cuda.comparing import misaligned, normal
from tests.ops.oracle import assert_same

OPTIMISERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    ("AdamW", {"weight_decay": 0.3, "eps": 0.01}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.2, "initial_accumulator_value": 0.1, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.7, "weight_decay": 0.1}),
]


def parameters_on(device, sizes, dtype):
    """Every second one is misaligned."""
    tensors = [normal(size, seed=i).to(device, dtype) for i, size in enumerate(sizes)]
    return [(misaligned(x) if i % 2 else x).requires_grad_() for i, x in enumerate(tensors)]


def assert_steps_like_the_cpu(name, options, sizes, dtype):
    found = []
    for device in ("cpu", "cuda"):
        parameters = parameters_on(device, sizes, dtype)
        optimiser = getattr(optim, name)(parameters, lr=0.01, **options)
        for step in range(3):
            for i, each in enumerate(parameters):
                is_late = i == 0 and step == 0  # so that the counts of steps differ
                each.grad = None if is_late else normal(len(each), seed=i + step + 1).to(each)
            optimiser.step()
        found.append([*parameters, *(x for each in parameters for x in optimiser.state[each].values())])
    for here, there in zip(*found, strict=True):
        assert there.is_cuda
        assert_same(there.cpu(), here)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_an_optimiser(name, options, dtype):
    assert_steps_like_the_cpu(name, options, [5, 8, 0, 2050, 16387], getattr(inbook, dtype))


def test_more_parameters_than_a_launch_takes():
    values, gradients = normal(460, 3), normal(460, 3, seed=1)
    found = []
    for device in ("cpu", "cuda"):
        rows = values.to(device, copy=True)
        parameters = [row.detach().requires_grad_() for row in rows]
        for each, gradient in zip(parameters, gradients.to(device), strict=True):
            each.grad = gradient
        optim.Adagrad(parameters, lr_decay=0.5).step()  # whose rate is doubled if no step is counted
        found.append(rows.cpu())
    assert_same(found[1], found[0])
    assert not found[1].equal(values)


@pytest.mark.parametrize("flag", [0.0, 1.0])
def test_a_step_is_skipped_on_the_device(flag):
    x = inbook.ones(3, device="cuda", requires_grad=True)
    x.grad, optimiser = inbook.ones_like(x), optim.Adam([x], lr=0.5)
    optimiser._step_unless(inbook.tensor(flag, device="cuda"))
    assert optimiser.state[x]["step"].item() == 1 - flag
    assert x.tolist() == pytest.approx([1 if flag else 0.5] * 3)


def test_a_gradient_left_on_the_cpu_is_refused():
    x = inbook.ones((), requires_grad=True)
    x.backward()
    x.data = x.data.cuda()
    with pytest.raises(RuntimeError, match="device"):
        optim.SGD([x]).step()


def assert_clips_like_the_cpu(gradients, limit):
    found = []
    for device in ("cpu", "cuda"):
        parameters = [inbook.zeros_like(x, device=device, requires_grad=True) for x in gradients]
        for i, (each, x) in enumerate(zip(parameters, gradients, strict=True)):
            each.grad = misaligned(x.to(device)) if i % 2 else x.to(device, copy=True)
        found.append((clip_grad_norm_(parameters, limit), [each.grad for each in parameters]))
    (norm, clipped), (our_norm, our_clipped) = found
    assert our_norm.item() == pytest.approx(norm.item(), rel=1e-6, abs=0, nan_ok=True)
    for ours, theirs in zip(our_clipped, clipped, strict=True):
        assert_same(ours.cpu(), theirs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("scale", "limit"), [(1, 100), (1, 1e4), (1e30, 100), (1e-30, 1)])
def test_clipping(dtype, scale, limit):
    sizes = [7, 20_001, 0, 6, 130_003]
    assert_clips_like_the_cpu([normal(n).to(getattr(inbook, dtype)) * scale for n in sizes], limit)


def test_clipping_more_tensors_than_a_launch_takes():
    assert_clips_like_the_cpu([normal(1 + i % 3, seed=i) for i in range(130)], 1)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_clipping_what_is_not_finite(value):
    assert_clips_like_the_cpu([normal(5), inbook.tensor([1, value])], 1)
