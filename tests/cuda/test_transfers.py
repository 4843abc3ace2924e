"""Tensors go to the GPU and come back, and the two devices don't mix."""

import pytest

import inbook
from tests.ops.oracle import DTYPES, LAYOUTS, assert_same, for_each


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_round_trip_changes_nothing(layout):
    def check(dtype):
        x = LAYOUTS[layout]((inbook.arange(60) % 7).view(3, 4, 5).to(getattr(inbook, dtype)))
        there = x.cuda()
        assert (there.device, there.is_cuda, there.dtype) == (inbook.device("cuda:0"), True, x.dtype)
        assert_same(there.cpu(), x, exactly=True)
        assert_same(there[1:, ::2].cpu(), x[1:, ::2], exactly=True)
        assert there.tolist() == x.tolist() and there[1, 2, 3].item() == x[1, 2, 3].item()

    for_each(DTYPES, check)


def test_every_cast_gives_the_cpus_values():
    x = inbook.tensor([0, 0.5, 1, -1.5, 2.75, 100, 1e-6, 300.5, -40000], dtype=inbook.float64)
    for source in DTYPES:
        given = x.to(getattr(inbook, source))
        for target in (getattr(inbook, name) for name in DTYPES):
            assert_same(given.cuda().to(target).cpu(), given.to(target), exactly=True)


def test_copying_into_a_slice_on_the_other_device():
    there, here = inbook.zeros(3, 4, device="cuda"), inbook.zeros(3, 4, dtype=inbook.int32)
    there[:, 1].copy_(inbook.arange(3))
    here[:, 2:].copy_(there[:, :2])
    assert here.tolist() == [[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 2]]


def test_a_gradient_comes_back_to_its_own_device():
    x = inbook.ones(3, requires_grad=True)
    x.to("cuda", inbook.float64).backward(inbook.full((3,), 2.0, dtype=inbook.float64, device="cuda"))
    assert (x.grad.device.type, x.grad.tolist()) == ("cpu", [2, 2, 2])


def test_the_default_device():
    with inbook.device("cuda"):
        made = inbook.ones(2), inbook.tensor([1]), inbook.arange(2), inbook.zeros(2, device="cpu")
    assert [x.is_cuda for x in (*made, inbook.ones(2))] == [True, True, True, False, False]


def test_mixed_devices_name_both_operands():
    with pytest.raises(RuntimeError, match="input is on cuda:0 and other is on the CPU"):
        inbook.ones(2, device="cuda") + inbook.ones(2)


def test_numpy_is_refused():
    x = inbook.ones(2, device="cuda")
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        x.numpy()
    assert x.numpy(force=True).tolist() == [1, 1]


def test_running_out_of_memory_leaves_the_gpu_usable():
    with pytest.raises(MemoryError, match="CUDA out of memory"):
        inbook.empty(2**40, device="cuda")
    assert inbook.ones(2, device="cuda").tolist() == [1, 1]
