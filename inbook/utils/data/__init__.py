"""Data sets, the order to visit them in, and the loader that turns them into batches."""

from inbook.core.missing import refusing_others
from inbook.utils.data._collate import default_collate
from inbook.utils.data._worker import get_worker_info
from inbook.utils.data.dataloader import DataLoader
from inbook.utils.data.dataset import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from inbook.utils.data.distributed import DistributedSampler
from inbook.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "get_worker_info",
    "random_split",
]

__getattr__ = refusing_others(__name__, __all__)
