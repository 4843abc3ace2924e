"""The kernels behind the views and `watch` give the CPU's figures."""

import math

import pytest

import inbook
from inbook.graph.statistics import distances, measure
from tests.cuda.comparing import misaligned, normal
from tests.ops.oracle import DTYPES, for_each


def assert_measures_like_the_cpu(x, arrange=lambda x: x, roughly=False):
    here, there = (measure(arrange(each), roughly) for each in (x, x.cuda()))
    assert there[:6] == pytest.approx(here[:6], rel=0, abs=0, nan_ok=True)
    assert there.mean == pytest.approx(here.mean, rel=1e-12, abs=1e-6 * here.deviation or 0, nan_ok=True)
    assert there[7:9] == pytest.approx(here[7:9], rel=1e-6, abs=0, nan_ok=True)
    assert (there.by_value, there.by_size) == (here.by_value, here.by_size)
    assert there.numbers == pytest.approx(here.numbers, rel=0, abs=0, nan_ok=True)


@pytest.mark.parametrize("size", [1, 32, 3000, 9000])
def test_measuring_every_dtype(size):
    x = (20 * normal(size)).abs()
    for_each(DTYPES, lambda name: assert_measures_like_the_cpu(x.to(getattr(inbook, name))))


@pytest.mark.parametrize(("scale", "mean"), [(1, 0), (1, 1e6), (1e30, 0), (1e-30, 0), (0, 3)])
def test_measuring_at_any_scale(scale, mean):
    x = normal(140_001) * scale + mean
    x[5::1000], x[7::3000] = math.nan, -math.inf
    assert_measures_like_the_cpu(x)


def test_measuring_strides_and_samples():
    x = normal(150, 100).relu()
    assert_measures_like_the_cpu(x, lambda x: x[:, 1::2])
    assert_measures_like_the_cpu(x, misaligned)
    assert_measures_like_the_cpu(x, roughly=True)
    assert_measures_like_the_cpu(x, lambda x: x[:3, :4].T)


@pytest.mark.parametrize("size", [0, 5, 5000])
def test_measuring_nothing_finite(size):
    found = measure(inbook.full((size,), math.inf, device="cuda"))
    assert found[:4] == (size, 0, size, 0) and all(map(math.isnan, found[4:9]))


@pytest.mark.parametrize("has_fellows", [False, True])
def test_distances(has_fellows):
    def arrays(device, seed):
        x = normal(200, 100, seed=seed).to(device)
        odd = [
            x.T if seed else x.T.contiguous(),
            x[:, ::3],
            x.double(),
            x.half(),
            x[:0],
            x[0, 0],
            misaligned(x),
        ]
        extreme = [x[0] * 1e30, x[0] * 1e-30, x[0] / seed, x[0] * math.nan]
        return [each._array for each in (x, *odd, *extreme, *x[:120, :5])]

    here, there = (distances(arrays(on, 0), arrays(on, 1) if has_fellows else ()) for on in ("cpu", "cuda"))
    assert there == pytest.approx(here, rel=1e-6, abs=0, nan_ok=True)
