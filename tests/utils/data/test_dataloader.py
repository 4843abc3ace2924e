import numpy as np
import pytest

import inbook
from inbook.utils.data import DataLoader, IterableDataset, Subset, TensorDataset


def table(library, data):
    return data.TensorDataset(library.arange(30.0).reshape(3, 10).t(), library.arange(10))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 4, "shuffle": True},
        {"batch_size": 5, "shuffle": True},
        {"batch_size": 4, "shuffle": True, "drop_last": True},
        {"batch_size": None, "shuffle": True},
        {"batch_size": 2, "sampler": [9, -1, np.int32(3)]},
        {"batch_size": 2, "sampler": [[0, 1], [2, 3]]},
        {"batch_size": None, "sampler": [[0, 1], [2]]},
        {"batch_sampler": [[1, 2], (3,), np.array([4, 4])]},
        {"batch_size": 3, "collate_fn": list},
        {"batch_size": 3, "shuffle": True, "num_workers": 2},
        {
            "batch_size": 3,
            "shuffle": True,
            "num_workers": 2,
            "persistent_workers": True,
            "prefetch_factor": 1,
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("own_generator", [False, True])
def test_epochs_are_pytorchs(same_as_pytorch, options, own_generator):
    def program(library, data):
        generator = library.Generator().manual_seed(5) if own_generator else None
        loader = data.DataLoader(table(library, data), generator=generator, **options)
        epochs = [list(loader), next(iter(loader)), [(batch, library.randperm(4)) for batch in loader]]
        return len(loader), len(iter(loader)), loader.batch_size, epochs

    same_as_pytorch(program)


@pytest.mark.parametrize("container", ["list", "array", "tensor"])
def test_a_batch_through_subsets_is_one_gather(same_as_pytorch, monkeypatch, container):
    def program(library, data):
        convert = {"list": list, "array": np.array, "tensor": library.tensor}[container]
        inner = data.Subset(table(library, data), convert([9, 7, 5, 3, 1, 0]))
        return list(data.DataLoader(data.Subset(inner, convert([5, 0, 2, 3, -2])), 2, shuffle=True))

    def row_by_row(self, index):
        raise AssertionError("a row was read by itself")

    monkeypatch.setattr(TensorDataset, "__getitem__", row_by_row)
    same_as_pytorch(program)


def test_a_batch_is_a_copy():
    values = inbook.zeros(4)
    next(iter(DataLoader(TensorDataset(values), 4)))[0].add_(1)
    assert values.tolist() == [0] * 4


def test_a_subclass_keeps_its_own_look_up():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    class Shifted(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

    dataset = Subset(Shifted(Doubled(inbook.arange(5)), [4, 3, 2]), [0, 2])
    assert next(iter(DataLoader(dataset, 2))).tolist() == [9, 5]


def test_a_data_set_may_fetch_a_whole_batch():
    class Bulk:
        def __getitems__(self, indices):
            return [sum(indices)] * len(indices)

    assert [batch.tolist() for batch in DataLoader(Subset(Bulk(), [1, 2, 4]), 2)] == [[3, 3], [4]]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": None},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": 2, "num_workers": 2},
        {"batch_size": 2, "num_workers": 2, "drop_last": True, "persistent_workers": True},
    ],
    ids=str,
)
def test_streams(same_as_pytorch, options):
    def program(library, data):
        class Stream(data.IterableDataset):
            def __iter__(self):
                worker = data.get_worker_info()
                return iter(range(11) if worker is None else [range(3), range(3, 11)][worker.id])

            def __len__(self):
                return 11

        loader = data.DataLoader(Stream(), **options)
        return list(loader), list(loader), len(loader)

    same_as_pytorch(program)


class Empty(IterableDataset):
    def __iter__(self):
        return iter(())


@pytest.mark.parametrize(
    ("dataset", "options", "cause"),
    [
        ([1], {"batch_size": 0}, "batch_size"),
        ([1], {"shuffle": True, "sampler": [0]}, "shuffle together with sampler"),
        ([1], {"batch_sampler": [[0]], "batch_size": 2, "drop_last": True}, "batch_size or drop_last"),
        ([1], {"batch_size": None, "drop_last": True}, "drop_last"),
        ([1], {"num_workers": -1}, "num_workers"),
        ([1], {"num_workers": 1, "timeout": -1}, "timeout"),
        ([1], {"num_workers": 1, "prefetch_factor": 0}, "prefetch_factor"),
        ([1], {"num_workers": 1, "multiprocessing_context": "clone"}, "clone"),
        ([1], {"prefetch_factor": 2}, "prefetch_factor"),
        ([1], {"persistent_workers": True}, "persistent_workers"),
        ([], {"shuffle": True}, "empty"),
        (Empty(), {"shuffle": True}, "IterableDataset"),
    ],
)
def test_contradictions_are_named(dataset, options, cause):
    with pytest.raises(ValueError, match=cause):
        DataLoader(dataset, **options)


def test_the_batch_size_is_fixed():
    with pytest.raises(ValueError, match="batch_size"):
        DataLoader([1]).batch_size = 2
