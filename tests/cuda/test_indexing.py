"""Reads and writes through tensors of indices."""

import pytest

import inbook
from inbook.nn import functional as F
from tests.cuda.both import assert_agree, noise
from tests.ops.oracle import DTYPES, assert_same, for_each


def indices(high, *shape):
    return inbook.randint(high, shape, generator=inbook.Generator().manual_seed(high))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_reading(dtype):
    def read(x, i):
        rows = [view[i] for view in (x, x[:, :8], x[:, 2:6], x[:, 1:], x[:, ::2])]
        return *rows, x[i - 20], x[i.int()], x[:, i], x[i[:, :1], i[0]], x.gather(1, i[:20])

    assert_agree(read, noise(20, 32, dtype=dtype), indices(20, 30, 9), exactly=True)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
def test_the_last_write_wins(dtype):
    def write(x, values, i):
        rows, cells, constant = x.clone(), x.clone(), x.clone()
        rows[i[:, 0]], cells[i, i.flip(0)], constant[i[:3, 0]] = values, values[:, :9], 1
        return rows, cells, constant, x.scatter(1, i[:20], values), x.scatter(1, i[:20, :1], values)

    inputs = noise(20, 32, dtype=dtype), noise(150, 32, dtype=dtype), indices(20, 150, 9)
    assert_agree(write, *inputs, exactly=True)


def test_sums_at_repeated_indices():
    def add(x, values, i):
        added = x.index_put((i[:, 0],), values, accumulate=True)
        return added, x.scatter_add(0, i, values), x.scatter_add(1, i[:20], values)

    def check(dtype):
        inputs = noise(20, 32, dtype=dtype), noise(60, 32, dtype=dtype), indices(20, 60, 9)
        assert_agree(add, *inputs, exactly=True)

    for_each(DTYPES, check)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_very_common_index(dtype):
    def add(x, values, i):
        return x.index_add(0, i[:, 0], values), x.scatter_add(0, i, values)

    common = indices(9, 2100, 3) * (indices(4, 2100, 3) == 0)
    assert_agree(add, noise(9, 3, dtype=dtype), noise(2100, 3, dtype=dtype), common)


def test_an_embeddings_gradient_is_the_same_in_every_run():
    def gradient(weight, tokens, grad):
        weight = weight.detach().requires_grad_()
        return inbook.autograd.grad(F.embedding(tokens, weight, padding_idx=2), weight, grad)[0]

    inputs = noise(7, 12), indices(7, 30, 50), noise(30, 50, 12)
    assert_agree(gradient, *inputs)
    first, second = (gradient(*(x.cuda() for x in inputs)).cpu() for _ in range(2))
    assert_same(first, second, exactly=True)


@pytest.mark.parametrize("shape", [(1,), (50,), (3, 5, 7), (190, 211)])
def test_nonzero(shape):
    assert_agree(
        lambda x: (x.nonzero(), (x | True).nonzero(), (x & False).nonzero()), noise(*shape, dtype="bool")
    )


BAD_USES = {
    "index": lambda x, i: x[i],
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0),
    "index_put": lambda x, i: x.index_put((i,), x[:3], accumulate=True),
}


@pytest.mark.parametrize("name", BAD_USES)
@pytest.mark.parametrize("bad", [5, -6, 2**50])
def test_a_bad_index_is_raised_at_the_next_read(name, bad):
    x = noise(5, 4)
    result = BAD_USES[name](x.cuda(), inbook.tensor([0, bad, 1], device="cuda"))
    with pytest.raises(IndexError, match=rf"(?s){name}: .*{bad}.*test_indexing.py"):
        result.tolist()
    assert_agree(BAD_USES[name], x, inbook.tensor([0, 4, 1]))


def test_too_many_tensors_of_indices_are_refused():
    with pytest.raises(RuntimeError, match="up to 12 tensors of indices"):
        inbook.ones([1] * 13).cuda()[(inbook.zeros(2).long().cuda(),) * 13]
