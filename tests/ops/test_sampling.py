import copy
import pickle

import pytest

import inbook
from tests.core.twins import DTYPES, assert_agree

FLOATS = DTYPES[6:]
SIZES = [(), (0,), (5,), (15,), (16,), (17,), (7, 9), (1300,)]


def assert_same_stream(draw, tolerance=0.0):
    def program(T):
        T.manual_seed(7)
        return draw(T), draw(T), T.randint(2**24, (3,)).tolist()

    assert_agree(program, tolerance)


def test_the_numbers_in_the_books():
    inbook.manual_seed(42)
    assert str(inbook.rand(2)) == "tensor([0.8823, 0.9150])"


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform(dtype):
    for size in SIZES:
        assert_same_stream(lambda T, size=size: T.rand(size, dtype=getattr(T, dtype)))
    assert_same_stream(lambda T: T.empty(5, 8, dtype=getattr(T, dtype)).uniform_(-0.3, 1.7))


# The logarithm and the sine may differ in their last bits.
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 1e-3), ("bfloat16", 8e-3), ("float32", 2e-6), ("float64", 1e-13)]
)
def test_normal(dtype, tolerance):
    for size in SIZES:
        assert_same_stream(lambda T, size=size: T.randn(size, dtype=getattr(T, dtype)), tolerance)
    assert_same_stream(lambda T: T.empty(5, 8, dtype=getattr(T, dtype)).normal_(1, 0.5), tolerance)


@pytest.mark.parametrize("fill", ["uniform_", "normal_", "random_"])
@pytest.mark.parametrize(
    "target",
    [
        lambda T: T.zeros(6, 8).T,
        lambda T: T.zeros(6, 8)[1:, ::2],
        lambda T: T.nn.functional.conv2d(T.ones(2, 2, 4, 4), T.ones(3, 2, 2, 2)),
    ],
)
def test_filling_follows_the_memory_order(fill, target):
    assert_same_stream(lambda T: getattr(target(T), fill)(), 2e-6)


@pytest.mark.parametrize("like", ["rand_like", "randn_like"])
def test_like(like):
    assert_same_stream(lambda T: getattr(T, like)(T.zeros(6, 8).T), 2e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_integers_of_each_dtype(dtype):
    assert_same_stream(lambda T: T.randint(2 if dtype == "bool" else 100, (40,), dtype=getattr(T, dtype)))


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "int32"])
def test_integers_with_no_bounds(dtype):
    assert_same_stream(lambda T: T.empty(40, dtype=getattr(T, dtype)).random_())


@pytest.mark.parametrize("high", [-4, 10, 2**28 - 6, 2**28, 2**32 - 6, 2**32, 2**40, 2**63 - 1])
def test_integers_in_wide_ranges(high):
    assert_same_stream(lambda T: T.randint(-5, high, (9,)))


@pytest.mark.parametrize("n", [0, 1, 2, 10, 1000, 60_000])
def test_randperm(n):
    assert_same_stream(lambda T: T.randperm(n))


@pytest.mark.parametrize("dtype", FLOATS)
def test_bernoulli(dtype):
    assert_same_stream(lambda T: T.bernoulli((T.arange(33) / 32).to(getattr(T, dtype))))


def test_bernoulli_with_one_probability():
    inbook.manual_seed(0)
    assert inbook.empty(40_000).bernoulli_(0.25).mean().item() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("seed", [0, -1, 2**40 + 3, 2**64 - 1])
def test_a_generator_of_ones_own(seed):
    def program(T):
        T.manual_seed(1)
        own = T.Generator().manual_seed(seed)
        return T.rand(3, generator=own), T.rand(3), own.initial_seed(), T.initial_seed()

    assert_agree(program)


def test_a_position_can_be_saved_with_its_spare_normal():
    generator = inbook.manual_seed(3)
    inbook.randn(1)
    state, twins = inbook.get_rng_state(), [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    expected = inbook.randn(4).tolist()
    inbook.set_rng_state(state)
    for each in (generator, *twins):
        assert inbook.randn(4, generator=each).tolist() == expected


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda: inbook.rand(2, dtype=inbook.int64)),
        (RuntimeError, lambda: inbook.randint(3, 3, (2,))),
        (RuntimeError, lambda: inbook.randint(300, (2,), dtype=inbook.uint8)),
        (RuntimeError, lambda: inbook.randperm(-1)),
        (RuntimeError, lambda: inbook.zeros(2).uniform_(1, 0)),
        (RuntimeError, lambda: inbook.zeros(2).normal_(0, -1)),
        (RuntimeError, lambda: inbook.bernoulli(inbook.tensor([1.5]))),
        (RuntimeError, lambda: inbook.set_rng_state(inbook.zeros(3))),
        (TypeError, lambda: inbook.rand(2, generator=3)),
    ],
)
def test_a_refused_draw_leaves_the_stream_alone(error, call):
    before = inbook.get_rng_state()
    with pytest.raises(error):
        call()
    assert inbook.equal(inbook.get_rng_state(), before)
