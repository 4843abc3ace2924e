"""Casts, fills, changes of order and concatenation, on each path through them."""

import ctypes

import pytest

import inbook
from inbook.backend import gpu
from inbook.core.state import current
from tests.cuda.both import assert_agree, noise
from tests.ops.oracle import assert_same, for_each

SIZES = ["uint8", "bfloat16", "float32", "int64"]
VIEWS = {
    "flat": lambda x: x,
    "ragged ends": lambda x: x.flatten()[3:-2],
    "short": lambda x: x.flatten()[1:8],
    "rows": lambda x: x[..., 16:32],
    "odd rows": lambda x: x[..., 1:6],
    "steps": lambda x: x[..., ::3],
    "heads": lambda x: x.transpose(0, 1),
    "matrices": lambda x: x.mT,
    "a matrix": lambda x: x[1, 1:, :35].t(),
    "few channels": lambda x: x[:, :3].mT,
    "expanded": lambda x: x[..., :1].expand(-1, -1, 12),
}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *zip(SIZES, SIZES, strict=True),
        *[("float32", half) for half in ("float16", "bfloat16")],
        *[(half, "float32") for half in ("float16", "bfloat16")],
        ("int32", "float64"),
    ],
)
def test_each_arrangement_of_a_source(source, target):
    def check(name):
        def copy(x):
            view = VIEWS[name](x)
            return view.new_empty(view.shape, dtype=getattr(inbook, target)).copy_(view)

        assert_agree(copy, noise(3, 70, 48, dtype=source), exactly=True)

    for_each(VIEWS, check)


@pytest.mark.parametrize("dtype", SIZES)
def test_a_write_touches_only_its_view(dtype):
    def check(name):
        def write(x, y):
            VIEWS[name](x).copy_(VIEWS[name](y).contiguous()), VIEWS[name](y).fill_(3)
            return x, y

        assert_agree(write, *(noise(3, 70, 48, dtype=dtype, seed=seed) for seed in range(2)), exactly=True)

    for_each(VIEWS.keys() - {"expanded"}, check)


def test_a_copy_keeps_every_bit():
    bits = inbook.arange(-(2**15), 2**15, 7).short()
    assert_agree(lambda x: x.view(inbook.float16)[::2].clone().view(inbook.int16), bits)


@pytest.mark.parametrize("dim", [0, 1])
def test_joining_many_tensors(dim):
    def join(x):
        parts = [x.narrow(dim, start % 9, start % 5) for start in range(170)]
        return inbook.cat([*parts, x.t(), x.half(), x.repeat(*[(30, 1), (1, 30)][dim])], dim)

    assert_agree(join, noise(16, 16), exactly=True)


def test_joining_takes_few_launches(is_emulated, request):
    parts = list(noise(100, 7).cuda())
    if is_emulated:
        launches = ctypes.CDLL(request.getfixturevalue("emulated_library")).emulated_launches
        before, joined = launches(), inbook.cat(parts)
        assert launches() - before == 2
    else:
        joined = inbook.cat(parts)
    assert_same(joined.cpu(), noise(100, 7).flatten(), exactly=True)


def test_copying_blocks_of_any_alignment():
    source = noise(150_000, dtype="uint8")
    wanted, sizes = inbook.zeros_like(source), [0, 1, 16, 70_001, 9000, 20_003, *range(70)]
    starts = [sum(sizes[:place]) + place for place in range(len(sizes))]
    shifts = [place % 3 * 8 + place % 2 for place in range(len(sizes))]
    there, target = source.cuda(), wanted.cuda()
    sources = [there._array.pointer + start + shift for start, shift in zip(starts, shifts, strict=True)]
    kernel = gpu.GpuKernel(gpu.machine.runtime(), "copy_blocks", (), [len(sizes), *sizes])
    kernel.function(
        current.state.context, kernel.pointer, sources + [target._array.pointer + s for s in starts]
    )
    for start, shift, size in zip(starts, shifts, sizes, strict=True):
        wanted[start : start + size] = source[start + shift : start + shift + size]
    assert_same(target.cpu(), wanted)
