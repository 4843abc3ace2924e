"""What needs no second process: the sampler, and mistakes."""

import copy
import itertools
import os
import sys

import pytest
import torch

import inbook
from inbook import distributed as dist
from inbook import nn
from inbook.nn.parallel import DistributedDataParallel as DDP


@pytest.fixture
def group(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    dist.init_process_group("gloo", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def test_the_sampler_gives_pytorchs_indices():
    for count, ranks, shuffle, drop_last in itertools.product(
        (1, 10, 12), (1, 3, 4), (False, True), (False, True)
    ):
        found = []
        for T in (inbook, torch):
            sampler = T.utils.data.distributed.DistributedSampler(
                range(count), ranks, ranks - 1, shuffle, 5, drop_last
            )
            sampler.set_epoch(2)
            found.append((len(sampler), list(sampler)))
        assert found[0] == found[1]


def test_a_process_alone_needs_no_mpi(group):
    assert (dist.is_initialized(), dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (
        True,
        0,
        1,
        "mpi",
    )
    assert list(DDP(nn.Linear(1, 1)).state_dict()) == ["module.weight", "module.bias"]


@pytest.mark.parametrize(
    "call", [dist.get_rank, dist.barrier, dist.destroy_process_group, lambda: DDP(nn.ReLU())]
)
def test_a_group_must_come_first(call):
    with pytest.raises(ValueError, match="call init_process_group"):
        call()


@pytest.mark.parametrize(
    "settings, environment, message",
    [
        ({"backend": "ucc"}, {}, "backend must be"),
        ({"backend": "nccl"}, {}, "needs a GPU"),
        ({"init_method": "file:///shared"}, {}, "leave out init_method"),
        ({"timeout": -1}, {}, "positive"),
        ({"world_size": 2, "rank": 1}, {}, "rank 0 of 1, not 1 of 2"),
        ({}, {"WORLD_SIZE": "2"}, "not torchrun"),
    ],
)
def test_a_group_that_cannot_be_had(monkeypatch, settings, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((ValueError, RuntimeError), match=message):
        dist.init_process_group(**settings)
    assert not dist.is_initialized()


@pytest.mark.parametrize(
    "call, message",
    [
        (dist.init_process_group, "already"),
        (lambda: dist.all_reduce(1.0), "must be a Tensor"),
        (lambda: dist.all_reduce(inbook.ones(1), "sum"), "ReduceOp.SUM"),
        (lambda: dist.all_reduce(inbook.arange(2), dist.ReduceOp.AVG), "convert it"),
        (lambda: dist.all_reduce(inbook.ones(1), group=[0]), "only group"),
        (lambda: dist.broadcast(inbook.ones(1), 1), "from 0 to 0"),
        (lambda: dist.all_gather([inbook.ones(2)], inbook.ones(1)), "1 tensors like the one sent"),
        (lambda: DDP(nn.LazyLinear(1)), "lazy"),
        (lambda: DDP(nn.Linear(1, 1), device_ids=[0]), "for a model on a GPU"),
        (lambda: DDP(nn.Linear(1, 1), strategy=dist.HalfPrecision), "such as HalfPrecision"),
        (lambda: copy.deepcopy(DDP(nn.Linear(1, 1))), r"its \.module"),
        (dist.Sparse, "either top"),
        (lambda: dist.Sparse(top=5), r"in \(0, 1\]"),
        (lambda: dist.PartialUpdates(0), "positive"),
        (lambda: dist.HalfPrecision(inbook.int8), "float16 or bfloat16"),
        (lambda: inbook.utils.data.DistributedSampler([1], rank=1), "no rank 1 among 1"),
    ],
)
def test_mistakes(group, call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()
