import math

import numpy as np
import pytest

import inbook
import inbook.nn.functional as F
from tests.ops.oracle import FLOATS, LAYOUTS, to_numpy


@pytest.fixture(autouse=True)
def seeded():
    inbook.manual_seed(0)


@pytest.mark.parametrize("p", [0.01, 0.25, 0.5, 0.9])
def test_drops_the_right_share_independently(p):
    out = F.dropout(inbook.ones(200_003), p).numpy()
    dropped = out == 0
    np.testing.assert_allclose(out[~dropped], 1 / (1 - p), rtol=1e-6)
    assert abs(dropped.mean() - p) < 4 * math.sqrt(p * (1 - p) / out.size)
    for lag in (1, 4, 64, 256, 16384):  # the kernel's words, batches and tasks
        assert abs(np.corrcoef(dropped[lag:], dropped[:-lag])[0, 1]) < 4 / math.sqrt(out.size - lag)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_mask_depends_on_the_seed_alone_and_the_gradient_shares_it(layout, dtype):
    shape, arrange = (3, 5, 7, 9), LAYOUTS[layout]
    expected = F.dropout(inbook.ones(shape)).numpy()
    x = arrange(inbook.ones(shape, dtype=getattr(inbook, dtype))).requires_grad_()
    inbook.manual_seed(0)
    out = F.dropout(x)
    (gradient,) = inbook.autograd.grad(out, x, arrange(inbook.full_like(x, 3)))
    assert out.dtype is x.dtype
    np.testing.assert_array_equal(to_numpy(out), expected)
    np.testing.assert_array_equal(to_numpy(gradient), 3 * expected)


def test_each_call_has_a_new_mask():
    assert not F.dropout(inbook.ones(100)).equal(F.dropout(inbook.ones(100)))


def test_the_extremes():
    x = inbook.ones(100)
    assert F.dropout(x, 0) is x
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, 1).tolist() == [0] * 100


def test_in_place():
    x = inbook.ones(100, requires_grad=True)
    hidden = x * 1
    assert F.dropout(hidden, inplace=True) is hidden
    hidden.sum().backward()
    assert set(hidden.tolist()) == {0, 2}
    assert x.grad.equal(hidden)
