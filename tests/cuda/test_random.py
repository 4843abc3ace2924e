"""Dropout has the CPU's masks. Other draws have numbers of their own, which a seed repeats."""

import copy
import math

import pytest

import inbook
from inbook.nn import functional as F
from tests.cuda.both import assert_agree, noise
from tests.ops.oracle import FLOATS, for_each

COUNT = 20_003
DRAWS = {
    "rand": lambda **options: inbook.rand(33, **options),
    "randn": lambda **options: inbook.randn(33, dtype=inbook.float16, **options),
    "randint": lambda **options: inbook.randint(1000, (33,), **options),
    "randperm": lambda **options: inbook.randperm(33, **options),
    "normal": lambda device, **options: inbook.normal(inbook.zeros(33, device=device), 2.0, **options),
    "bernoulli": lambda device, **options: inbook.empty(99, device=device).bernoulli_(0.5, **options),
    "exponential": lambda device, **options: inbook.empty(33, device=device).exponential_(**options),
    "like": lambda device, **options: inbook.rand_like(inbook.empty(33, device=device), **options),
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_has_the_cpus_masks(dtype):
    def drop(x):
        inbook.manual_seed(3)
        leaf = x.detach().requires_grad_()
        out = F.dropout(leaf, 0.3)
        others = (
            F.dropout(x.flatten()[1:], 0.9),
            F.dropout(x.t()),
            F.dropout(x, 1),
            F.dropout(x.clone(), inplace=True),
        )
        return out.detach(), *inbook.autograd.grad(out, leaf, x), *others

    assert_agree(drop, noise(107, 71, dtype=dtype), exactly=True)


def test_a_seed_repeats_each_draw():
    def check(name):
        def twice(**options):
            drawn = [DRAWS[name](device="cuda", **options) for _ in range(2)]
            assert all(each.is_cuda for each in drawn)
            return [each.tolist() for each in drawn]

        inbook.manual_seed(5)
        first, second = twice()
        assert first != second
        assert twice(generator=inbook.Generator("cuda").manual_seed(5)) == [first, second]

    for_each(DRAWS, check)


def test_a_generator_for_the_gpu_can_be_saved():
    generator = inbook.Generator(device="cuda").manual_seed(1)
    twin, state = copy.deepcopy(generator), generator.get_state()
    assert twin.device.type == "cuda" and not state.is_cuda
    drawn = [inbook.rand(4, device="cuda", generator=each).tolist() for each in (generator, twin)]
    assert drawn == [inbook.rand(4, device="cuda", generator=generator.set_state(state)).tolist()] * 2


def assert_follows(drawn, cdf):
    """Kolmogorov's test at the 0.1% level, and no correlation between neighbours."""
    shares = cdf(drawn.cpu().double())
    gaps = shares.sort().values - inbook.linspace(0, 1, COUNT, dtype=inbook.float64)
    assert gaps.abs().max() < 1.95 / math.sqrt(COUNT)
    for lag in range(1, 5):
        assert abs(12 * ((shares[lag:] - 0.5) * (shares[:-lag] - 0.5)).mean()) < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("dtype", [inbook.float16, inbook.float32, inbook.float64], ids=str)
def test_the_distributions(dtype):
    inbook.manual_seed(0)
    x = inbook.empty(COUNT, dtype=dtype, device="cuda")
    assert_follows(x.uniform_(-1, 3), lambda x: (x + 1) / 4)
    assert_follows(x.normal_(1, 2), lambda x: (1 + ((x - 1) / math.sqrt(8)).erf()) / 2)


def test_uniform_numbers_stay_below_their_bound():
    assert inbook.rand(COUNT, dtype=inbook.bfloat16, device="cuda").max() < 1


def test_integers_fill_their_range():
    inbook.manual_seed(0)
    assert set(inbook.randint(-3, 4, (500,), device="cuda").tolist()) == set(range(-3, 4))
    x = inbook.empty(COUNT, dtype=inbook.int64, device="cuda")
    assert_follows(x.random_(), lambda x: x / 2.0**63)
    assert_follows(x.random_(-(2**63), 2**63), lambda x: x / 2.0**64 + 0.5)


def test_a_permutation():
    inbook.manual_seed(0)
    order = inbook.randperm(COUNT, device="cuda")
    assert sorted(order.tolist()) == list(range(COUNT))
    assert_follows(order, lambda x: x / COUNT)
    assert [inbook.randperm(n, device="cuda").tolist() for n in (0, 1)] == [[], [0]]


def test_filling_a_view():
    x = inbook.zeros(4, 6, device="cuda")
    x[:, 1::2].uniform_(1, 2)
    assert (x >= 1).tolist() == [[False, True] * 3] * 4


@pytest.mark.filterwarnings("error")  # such as that it runs eagerly
def test_a_compiled_step_draws_afresh():
    def step(x):
        return F.dropout(x) + inbook.randn_like(x) + inbook.randperm(9, device="cuda")

    x, runs = noise(9).cuda(), []
    for function in (step, inbook.compile(step)):
        inbook.manual_seed(0)
        runs.append([function(x).tolist() for _ in range(5)])
    assert runs[0] == runs[1] and runs[0][3] != runs[0][4]
