import pytest

from inbook.utils.data import BatchSampler, RandomSampler, WeightedRandomSampler


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("num_samples", [None, 3, 32, 70, 75])
@pytest.mark.parametrize("own_generator", [False, True])
def test_random_sampler(same_as_pytorch, replacement, num_samples, own_generator):
    def program(library, data):
        generator = library.Generator().manual_seed(1) if own_generator else None
        sampler = data.RandomSampler(range(10), replacement, num_samples, generator)
        return len(sampler), list(sampler), next(iter(sampler)), list(sampler)

    same_as_pytorch(program)


@pytest.mark.parametrize(("replacement", "count"), [(True, 1), (True, 40), (False, 4)])
@pytest.mark.parametrize("own_generator", [False, True])
def test_weighted_sampler(same_as_pytorch, replacement, count, own_generator):
    def program(library, data):
        generator = library.Generator().manual_seed(1) if own_generator else None
        sampler = data.WeightedRandomSampler([0.1, 3, 0, 1, 0.7, 2], count, replacement, generator)
        return len(sampler), list(sampler), list(data.DataLoader(range(6), 3, sampler=sampler))

    same_as_pytorch(program)


@pytest.mark.parametrize("size", [1, 3, 4, 9])
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_of_a_subset(same_as_pytorch, size, drop_last):
    def program(library, data):
        sampler = data.BatchSampler(data.SubsetRandomSampler(range(10, 18)), size, drop_last)
        return len(sampler), list(sampler), list(sampler)

    same_as_pytorch(program)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: RandomSampler([]), ValueError, "empty"),
        (lambda: RandomSampler([1], num_samples=0), ValueError, "num_samples"),
        (lambda: RandomSampler([1], 5), TypeError, "replacement"),
        (lambda: WeightedRandomSampler([[1]], 1), ValueError, "one dimension"),
        (lambda: WeightedRandomSampler([1], 0), ValueError, "num_samples"),
        (lambda: WeightedRandomSampler([1], 1, None), ValueError, "replacement"),
        (lambda: BatchSampler([1], 2.0, False), ValueError, "batch_size"),
        (lambda: BatchSampler([1], True, False), ValueError, "batch_size"),
        (lambda: BatchSampler([1], 2, "no"), ValueError, "drop_last"),
    ],
)
def test_bad_arguments(make, error, cause):
    with pytest.raises(error, match=cause):
        make()
