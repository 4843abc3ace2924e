import gc
import os
import sys

import pytest

import inbook
from benchmarks.workloads import WORKLOADS
from inbook.backend.library import lib

GIB = 2**30


def held():
    return lib.ib_live_bytes() + lib.ib_cached_bytes()


def test_memory_is_flat_over_ten_thousand_steps():
    model, x, y, loss_of, optimiser = WORKLOADS["tiny"](inbook)

    def train(steps):
        for _ in range(steps):
            optimiser.zero_grad()
            loss_of(model(x), y).backward()
            optimiser.step()
        tensors = held()
        return tensors, gc.collect(), sys.getallocatedblocks()  # collecting also empties Python's free lists

    gc.collect()
    gc.disable()
    try:
        (tensors_before, _, objects_before), (tensors_after, in_cycles, objects_after) = (
            train(500),
            train(10_000),
        )
    finally:
        gc.enable()
    assert in_cycles == 0
    assert tensors_after <= tensors_before
    assert objects_after - objects_before < 500


def test_freed_memory_is_used_again():
    address = inbook.empty(1_000_003).data_ptr()
    assert inbook.empty(1_000_003).data_ptr() == address


@pytest.mark.parametrize("shape", [(2**40,), (2**31, 2**20), (2**40, 2**40), (2**70,)])
def test_an_allocation_that_cannot_fit_raises_with_its_size(shape):
    size = 4 * inbook.Size(shape).numel()
    with pytest.raises(MemoryError, match=f"{size:,} bytes"):
        inbook.ones(shape)


def test_a_result_that_cannot_fit_names_its_operands():
    column = inbook.ones(1).expand(2**24, 1)
    with pytest.raises(MemoryError, match=r"(?s)1,125,899,906,842,624 bytes.*\(16777216, 1\)"):
        column + column.t()


@pytest.fixture
def sixteen_gib():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 20 * GIB:
        pytest.skip("this machine lacks 16 GiB to spare")
    try:
        inbook.empty(17 * GIB, dtype=inbook.uint8)
    except MemoryError:
        pytest.skip("this machine lacks 16 GiB to spare")


@pytest.mark.large
@pytest.mark.usefixtures("sixteen_gib")
def test_broadcasting_along_a_dimension_of_two_to_the_31():
    column = inbook.ones(2**31, 1, dtype=inbook.int8)
    column[-1] = 5
    total = inbook.ones(2**31, 2, dtype=inbook.int8) + column
    assert total.shape == (2**31, 2)
    assert total[-2:].tolist() == [[2, 2], [6, 6]]
    assert total.sum().item() == 2**33 + 8
    assert total[inbook.tensor([2**31 - 1]), 1].item() == 6


@pytest.mark.large
@pytest.mark.usefixtures("sixteen_gib")
def test_backward_along_a_dimension_of_two_to_the_31():
    column = inbook.ones(2**31, 1, dtype=inbook.float16, requires_grad=True)
    total = inbook.ones(2, dtype=inbook.bool) + column
    assert total[-1].tolist() == [2, 2]
    loss = total.sum()
    del total
    loss.backward()
    assert column.grad.shape == (2**31, 1)
    assert (column.grad.min().item(), column.grad.max().item()) == (2, 2)
