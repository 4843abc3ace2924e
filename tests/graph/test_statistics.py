import math

import numpy as np
import pytest

import inbook
from inbook.graph.statistics import measure

VIEWS = [lambda x: x, lambda x: x.t(), lambda x: x[::3, 1::2], lambda x: x[:1].expand(40, -1)]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "dtype", [inbook.float32, inbook.float64, inbook.bfloat16, inbook.int16, inbook.bool]
)
@pytest.mark.parametrize("shape", [(3, 5), (700, 301)])
def test_figures_are_numpys(view, dtype, shape):
    inbook.manual_seed(0)
    x = view((inbook.randn(shape) * 9).round().to(dtype))
    found, plain = measure(x), x.double().numpy()
    assert found[:6] == (plain.size, 0, 0, (plain == 0).sum(), plain.min(), plain.max())
    assert found[6:9] == pytest.approx((plain.mean(), plain.std(), abs(plain).mean()), rel=1e-9, abs=1e-12)
    assert sum(memoryview(found.by_value).cast("H")) == min(plain.size, 2048)
    assert found.numbers == (tuple(plain.flatten()) if plain.size <= 32 else ())


def test_nan_and_infinity_are_counted_apart():
    found = measure(inbook.tensor([math.nan, 1, -3, math.inf, -math.inf]))
    assert found[:7] == (5, 1, 2, 0, -3, 1, -1)
    assert math.isnan(found.mean_size)
    assert found.size_counts() == [(1, 1), (0, 1)]
    assert measure(inbook.tensor([math.inf, 1])).mean_size == math.inf


def test_a_large_mean_does_not_swamp_the_deviation():
    assert measure(inbook.tensor([1e9, 1e9 + 2], dtype=inbook.float64)).deviation == 1


def test_a_histogram_follows_the_distribution():
    counts = np.frombuffer(measure(inbook.arange(100_000.0) ** 2).by_value, np.uint16)
    assert counts / 2048 == pytest.approx(np.diff(np.linspace(0, 1, 25) ** 0.5), abs=0.002)


def test_an_empty_tensor_has_no_figures():
    found = measure(inbook.empty(0, 3))
    assert found.elements == 0 and math.isnan(found.mean) and found.numbers == ()
