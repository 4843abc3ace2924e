"""Reductions, scans and sorts, at sizes that take each kind of team and more than one pass."""

import math

import pytest

import inbook
from tests.cuda.both import assert_agree, noise
from tests.ops.oracle import assert_same, for_each

# Part of a warp, a warp, a block, and pieces; each with rows that do and don't end on a pack.
ROWS = [(300, 1), (700, 3), (90, 24), (9, 259), (9, 1300), (3, 17_001), (1, 40_000)]
COLUMNS = [(1, 2, 1200), (3, 50, 8), (2, 70, 5), (1, 600, 72), (2, 4200, 2), (1, 5000, 4)]
KINDS = ["bool", "int16", "int64", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("dtype", [*KINDS, "float16"])
def test_sums_and_extremes(dtype):
    def check(shape):
        assert_agree(lambda x: (x.sum(1), x.amax(1)), noise(*shape, dtype=dtype))

    for_each(ROWS + COLUMNS, check)


def test_means_products_and_minima():
    def check(shape):
        assert_agree(
            lambda x: (x.mean(1), x.amin(1), (x / 1000).exp().prod(1)), noise(*shape, dtype="float64")
        )
        assert_agree(lambda x: (x.mean(1), x.sign().prod(1)), noise(*shape))

    for_each([(9, 259), (1, 40_000), (1, 600, 72)], check)


def test_views():
    def reduce(x):
        views = x[1:, :, 1:], x.flatten()[1:-1].view(2, -1), x.permute(2, 0, 1), x[:, :1].expand(-1, 9, -1)
        return [view.sum(dims) for view in views for dims in (None, 0, -1, (0, -1))]

    assert_agree(reduce, noise(6, 20, 32))


def test_nothing_to_reduce():
    assert_agree(lambda x: (x.sum(1), x.prod(1), x.mean(1), x.sum(), x.sum(0)), noise(3, 0, 4))


def test_a_long_sum_does_not_drift():
    x = inbook.full((1_000_003,), 0.1)
    assert_agree(lambda x: (x.sum(), x[3:].view(-1, 8).mean(0)), x)


@pytest.mark.parametrize("dtype", KINDS[1:])
def test_the_first_of_equals_wins(dtype):
    def check(shape):
        x = (noise(*shape) * 2).clamp(-5, 5).round().to(getattr(inbook, dtype))
        assert_agree(lambda x: (x.argmax(1), x.argmin(1)), x)

    for_each([*ROWS[1:-1], (2, 50, 9)], check)


def test_nan_and_infinity():
    x = noise(4, 17_001)
    x[0, [16_000, 9000]], x[1], x[2, -1] = math.nan, -math.inf, math.inf
    assert_agree(lambda x: (x.argmax(1), x.argmin(1), x.amax(1), x.amin(1), x.amax(0), x.sum(1)), x)


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_running_sums(dtype):
    def check(shape):
        assert_agree(lambda x: x.cumsum(1), noise(*shape, dtype=dtype))

    for_each([*ROWS, (2, 70, 5), (2, 1100, 9)], check)


def test_running_products_and_extremes():
    x = noise(3, 2500)
    x[0, 2100] = math.nan
    assert_agree(lambda x: ((x / 50).exp().cumprod(1), *x.cummax(1), *x.half().cummin(1)), x)


@pytest.mark.parametrize("dtype", ["int64", "float16", "float32", "float64"])
def test_sorts_are_stable(dtype):
    def check(shape):
        x = (noise(*shape) * 9).round().to(getattr(inbook, dtype))
        if x.is_floating_point():
            x[x == 3], x[x == 4] = math.nan, -math.inf
        assert_agree(lambda x: [x.argsort(dim=1, descending=flag, stable=True) for flag in (False, True)], x)

    for_each([(5, 1), (400, 7), (3, 300, 2), (2, 1024), (2, 4100)], check)


@pytest.mark.parametrize("k", [1, 5, 1500])
def test_a_top_k(k):
    assert_agree(lambda x: x.topk(k), (noise(2, 5000) * 9).round(), exactly=True)


@pytest.mark.parametrize("dtype", KINDS[1:])
def test_searching_sorted_rows(dtype):
    def search(rows, values):
        return inbook.searchsorted(rows, values), inbook.searchsorted(rows[0], values, right=True)

    assert_agree(search, noise(3, 77, dtype=dtype).sort().values, noise(3, 700, dtype=dtype))


def test_a_sum_has_the_same_bits_in_every_run():
    x = noise(300, 300).cuda()
    for dim in (None, 0, 1):
        assert_same(x.sum(dim).cpu(), x.sum(dim).cpu(), exactly=True)
