import random

import numpy as np
import pytest
import torch

import inbook
from tests.core.twins import DTYPES, assert_agree, backward_unevenly, eighths, leaf

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence", "ignore:indexing with dtype")


def random_entry(T, choose, size):
    places = [choose.randrange(-size, size) for _ in range(2)] if size else []
    bounds = [None, *range(-5, 6)]
    entries = [slice(choose.choice(bounds), choose.choice(bounds), choose.choice([None, 2, 3])), slice(None)]
    if size:
        one_true = [place == places[0] % size for place in range(size)]
        entries += [places[0], T.tensor(places[0]), places, T.tensor(places)[:, None], np.array(places)]
        entries += [T.tensor(places, dtype=T.int32), T.tensor(one_true), one_true]
    return choose.choice(entries)


def random_case(T, seed):
    choose = random.Random(seed)
    shape = [choose.choice([0, 1, 2, 2, 3, 3, 4, 4, 5]) for _ in range(choose.randint(0, 4))]
    key = [random_entry(T, choose, size) for size in shape]
    start, end = sorted(choose.randint(0, len(key)) for _ in range(2))
    style = choose.random()
    if style < 0.3:
        key[start:end] = [...]
    elif style < 0.5:
        key = key[:end]
    elif style < 0.7:
        key = [slice(None)] * start + [eighths(T, seed, *shape[start:end]) > 0]
    for _ in range(choose.choice([0, 0, 1, 2])):
        key.insert(choose.randint(0, len(key)), choose.choice([None, None, True]))
    x = leaf(T, seed, *shape[::-1])
    return x, x.permute(list(range(len(shape)))[::-1]), tuple(key)


def read(T, seed):
    x, view, key = random_case(T, seed)
    picked = view[key]
    backward_unevenly(T, picked)
    return picked, x.grad


def write(T, seed):
    x, view, key = random_case(T, seed)
    shape = view[key].shape
    target = view.clone()
    if seed % 3 == 0:
        value = leaf(T, 0)
        target[key] = 1.5
    elif seed % 3 == 1:
        value = leaf(T, 0, *[1] * (seed % 4))
        target[key] = value
    else:
        # Where an index repeats, either value may win; so its values are made the same.
        value = leaf(T, 1, *view.shape)
        target[key] = value[key].reshape(shape)
    backward_unevenly(T, target + value.sum())
    return target, x.grad, value.grad


@pytest.mark.parametrize("program", [read, write])
def test_random_subscripts(program):
    for seed in range(500):
        print("seed", seed)
        assert_agree(lambda T, seed=seed: program(T, seed))


@pytest.mark.parametrize(
    "key",
    [
        lambda T: [],
        lambda T: [2, 0],
        lambda T: range(2),
        lambda T: False,
        lambda T: [[0, 1], [2, 0]],
        lambda T: [slice(None), 1],
        lambda T: [T.tensor(0), T.tensor(1)],
        lambda T: (range(3), T.tensor([3, 0, 3])),
        lambda T: np.int64(-1),
        lambda T: slice(T.tensor(1), 10**15, 10**15),
        lambda T: T.tensor(1, dtype=T.uint8),
        lambda T: T.tensor([1, 0, 1], dtype=T.uint8),
    ],
)
def test_unusual_subscripts(key):
    assert_agree(lambda T: eighths(T, 1, 3, 4)[key(T)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_are_converted_as_they_are_written(dtype):
    def program(T):
        x = T.zeros(4, 3, dtype=getattr(T, dtype))
        x[0] = 2.75
        x[[1, 2], [0, 1]] = 3.5
        x[x == 0] = True
        x[x == 3] = 4.5
        x[3] = T.tensor([0.0, 5.5, 6.0])
        return x

    assert_agree(program)


def test_index_put_can_accumulate():
    assert_agree(lambda T: T.ones(3).index_put_((T.tensor([0, 2, 0]),), T.arange(3.0), accumulate=True))


@pytest.mark.parametrize("T", [inbook, torch])
@pytest.mark.parametrize(
    "key", [3, -4, (0, 0, 0), [3], [-4], [2**62], ([0, 1], [0, 1, 2]), 1.0, [True, False], (0, [4])]
)
def test_a_bad_subscript_is_an_index_error(T, key):
    x = T.zeros(3, 4)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1


def test_a_negative_step_is_refused():
    with pytest.raises(ValueError, match="step"):
        inbook.zeros(3)[::-1]


def test_adding_to_a_slice_of_a_batch_of_one():
    x = inbook.ones(1, 3, 2)
    x[:, -1] += 1
    assert x.tolist() == [[[1, 1], [1, 1], [2, 2]]]
