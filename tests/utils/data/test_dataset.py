import numpy as np
import pytest

import inbook
from inbook.utils.data import ConcatDataset, Dataset, IterableDataset, TensorDataset, random_split


def test_indexing(same_as_pytorch):
    def program(library, data):
        pairs = data.TensorDataset(library.arange(12.0).reshape(6, 2), library.arange(6))
        part = data.Subset(pairs, [4, 0, 2])
        joined = data.ConcatDataset([part, [], pairs]) + part
        return (
            pairs[1:3],
            part[-1],
            part[[2, 0]],
            part[:2],
            len(joined),
            list(joined),
            joined[-12],
            joined[-4],
        )

    same_as_pytorch(program)


@pytest.mark.parametrize("lengths", [[8, 3], [0, 11], [0.8, 0.2], [0.3, 0.3, 0.4], [0.25] * 4, [1.0]])
@pytest.mark.parametrize("seeded", [False, True])
def test_random_split(same_as_pytorch, lengths, seeded):
    def program(library, data):
        generator = [library.Generator().manual_seed(3)] if seeded else []
        return [part.indices for part in data.random_split(range(11), lengths, *generator)]

    same_as_pytorch(program)


@pytest.mark.parametrize("lengths", [[5, 4], [0.5, 0.4], [12, -2], [1.5, -0.5], [7.5, 2.5], [7.5, 3.5], []])
def test_random_split_refuses_lengths_that_do_not_fit(lengths):
    with pytest.raises(ValueError, match="lengths must"):
        random_split(range(10), lengths)


def test_random_split_warns_of_an_empty_part():
    with pytest.warns(UserWarning, match="Split 1 of 3 samples is empty"):
        random_split(range(3), [0.9, 0.1])


def test_mistakes_are_named():
    class Stream(IterableDataset):
        def __iter__(self):
            yield 1

    with pytest.raises(AssertionError, match=r"\(3, 2\), \(4,\)"):
        TensorDataset(inbook.ones(3, 2), inbook.ones(4))
    with pytest.raises(TypeError, match="argument 1 is of type ndarray"):
        TensorDataset(inbook.ones(3), np.ones(3))
    with pytest.raises(NotImplementedError, match="__getitem__"):
        Dataset()[0]
    with pytest.raises(AssertionError, match="at least one"):
        ConcatDataset([])
    with pytest.raises(AssertionError, match="IterableDataset"):
        ConcatDataset([Stream()])
    with pytest.raises(ValueError, match="index -3 is out of range"):
        ConcatDataset([[1], [2]])[-3]
