"""Each kernel that takes an epilogue must finish every element once, however its work is cut up."""

import pytest

import inbook
import inbook.nn.functional as F

from .twins import both_ways, program_of


def conv(**settings):
    return lambda x, w: F.conv2d(x, w, **settings)


def norm(x, w):
    return F.batch_norm(x, None, None, w, training=True)


KERNELS = {
    "one tile": (F.linear, (3, 5), (7, 5)),
    "dot products": (F.linear, (2, 200), (700, 200)),
    "blocks of rows, columns and depth": (F.linear, (203, 300), (331, 300)),
    "no depth": (F.linear, (5, 0), (7, 0)),
    "a batch of products": (inbook.matmul, (9, 20, 30), (9, 30, 17)),
    "a batch on the right alone": (inbook.matmul, (20, 30), (3, 30, 17)),
    "sliding filters": (conv(padding=1), (5, 3, 19, 23), (10, 3, 3, 3)),
    "a stride": (conv(stride=2, padding=1), (4, 6, 13, 12), (9, 6, 3, 3)),
    "groups": (conv(groups=2), (3, 6, 9, 9), (10, 3, 2, 3)),
    "depthwise": (conv(groups=11, padding=1), (3, 11, 9, 9), (11, 1, 3, 3)),
    "few windows and deep filters": (conv(), (1, 70, 5, 5), (150, 70, 3, 3)),
    "Winograd, even": (conv(padding=1), (3, 16, 20, 24), (18, 16, 3, 3)),
    "Winograd, odd": (conv(padding=1), (17, 13, 7, 5), (21, 13, 3, 3)),
    "Winograd, in bands": (conv(), (1, 12, 71, 131), (12, 12, 3, 3)),
    "batch norm, narrow": (norm, (20, 5, 17, 19), (5,)),
    "batch norm, wide": (norm, (70, 300), (300,)),
    "halving": (lambda x, w: F.max_pool2d(x, 2) * w, (6, 10, 26, 28), ()),
    "halving an odd size": (lambda x, w: F.max_pool2d(x, 2) * w, (6, 10, 27, 25), ()),
    "overlapping windows": (lambda x, w: F.max_pool2d(x, 3, 2, 1) * w, (6, 10, 26, 28), ()),
    "averages": (lambda x, w: F.avg_pool2d(x, 2) * w, (6, 10, 26, 28), ()),
}


@pytest.fixture(params=[1, 3])
def threads(request):
    before = inbook.get_num_threads()
    inbook.set_num_threads(request.param)
    yield request.param
    inbook.set_num_threads(before)


@pytest.mark.parametrize("name", KERNELS)
def test_epilogues_give_eagers_bits(name, threads):
    kernel, input_shape, weight_shape = KERNELS[name]

    def scenario(compile):
        weight = inbook.randn(weight_shape, requires_grad=True)
        with inbook.no_grad():  # so that the input is in the kernel's own memory order
            x = inbook.randn(input_shape)
            x = (F.avg_pool2d(x, 1) if x.ndim == 4 else x).requires_grad_()

        @compile
        def step(x):
            out = (kernel(x * 1.5, weight) * 0.5 + 1).relu()
            return out.detach(), *inbook.autograd.grad(out.square().sum(), (x, weight))

        for _ in range(4):
            yield step(x)
            x = (x.detach() + 0.25).requires_grad_()

    (step,) = both_ways(scenario)
    assert step.replays
    assert any(each.chain and not each.is_elementwise for each in program_of(step).instructions)


@pytest.mark.parametrize("name", [name for name, (_, _, weight) in KERNELS.items() if len(weight) in (2, 4)])
def test_packed_weights_are_kept_and_follow_the_thread_count(name, threads):
    kernel, input_shape, weight_shape = KERNELS[name]

    def scenario(compile):
        weight = inbook.randn(weight_shape)
        predict = compile(lambda x: kernel(x, weight).relu())
        for count in (threads, threads, threads, threads, 2, 2, 5):
            inbook.set_num_threads(count)
            yield predict(inbook.randn(input_shape))

    (predict,) = both_ways(scenario)
    assert predict.replays
    assert any(each.keeps_packed for each in program_of(predict).instructions)
