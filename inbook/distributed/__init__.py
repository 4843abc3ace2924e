"""Training on several processes, over MPI. A script also runs alone, and then needs no MPI."""

import importlib
from typing import TYPE_CHECKING, Any

from inbook.core.missing import no_such_name
from inbook.distributed.collectives import (
    all_gather,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    broadcast_object_list,
)
from inbook.distributed.engine import ReduceOp
from inbook.distributed.joining import (
    destroy_process_group,
    get_backend,
    get_node_local_rank,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)
from inbook.distributed.strategies import Bucket, HalfPrecision, PartialUpdates, Sparse, Strategy
from inbook.distributed.world import DistError

if TYPE_CHECKING:
    from inbook.launching.job import launch

__all__ = [
    "Bucket",
    "DistError",
    "HalfPrecision",
    "PartialUpdates",
    "ReduceOp",
    "Sparse",
    "Strategy",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "get_backend",
    "get_node_local_rank",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "launch",
]


def __getattr__(name: str) -> Any:
    if name == "launch":  # which lies above `watch`
        return importlib.import_module("inbook.launching.job").launch
    raise no_such_name(__name__, name, __all__)
