"""Seeded random rows, large enough to cross the kernels' tiles, panels, slabs and tasks."""

import random

import pytest
import torch

import inbook
from tests.ops.oracle import LAYOUTS, assert_same, gradients
from tests.ops.rows import both_inputs, constant, index, positive, row

# Around the vector widths and the register tile, and then around the cache blocks.
SMALL = [1, 2, 3, 5, 6, 7, 8, 9, 13, 15, 16, 17, 23, 24, 25, 31, 33]
MEDIUM = [47, 48, 49, 63, 64, 65, 97, 129]
LARGE = [255, 257, 385, 513, 770, 1031]


def check(row, pick, dtypes=("float32", "float32", "float64")):
    """Against PyTorch in float64, so that the tolerance is spent on inbook's rounding alone."""
    dtype, layout = pick.choice(dtypes), pick.choice([name for name in LAYOUTS if name != "expanded"])
    print(row, dtype, layout)
    ours, theirs = both_inputs(row, dtype, layout)
    theirs = [(x.double() if x.is_floating_point() else x).contiguous() for x in theirs]
    found = []
    for framework, inputs in ((inbook, ours), (torch, theirs)):
        leaves = row.track(inputs)
        results = row.run(framework, inputs)
        found.append([*results, *gradients(framework, results, leaves, LAYOUTS[layout]), *inputs])
    for mine, other in zip(*found, strict=True):
        assert_same(mine, other.to(getattr(torch, dtype)) if other.is_floating_point() else other)


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


@seeds(60)
def test_matmul(seed):
    pick = random.Random(seed)
    sizes = [pick.choice(SMALL + MEDIUM), pick.choice(SMALL + MEDIUM + LARGE), pick.choice(MEDIUM + LARGE)]
    rows, depth, columns = pick.sample(sizes, 3)
    expression, shapes = pick.choice(
        [
            ("a @ b", [(rows, depth), (depth, columns)]),
            ("a @ b.T", [(rows, depth), (columns, depth)]),
            ("a.T @ b", [(depth, rows), (depth, columns)]),
            ("a @ b", [(2, 1, rows % 70, depth), (3, depth, columns % 70)]),
            ("a @ b, c @ a", [(rows, depth), (depth,), (rows,)]),
            ("F.linear(a, b, c)", [(rows, depth), (columns, depth), (columns,)]),
        ]
    )
    check(row(expression, *shapes), pick, ("float32", "float32", "float32", "float64", "int64", "int16"))


@pytest.mark.parametrize("shapes", [[(40000,), (40000,)], [(3, 9000), (9000, 2)], [(5000, 3), (3, 2)]])
def test_matmul_of_extreme_shapes(shapes):
    check(row("a @ b", *shapes), random.Random(0), ["float32"])


@seeds(100)
def test_convolution(seed):
    pick = random.Random(seed)
    axes = pick.choice([1, 2, 2, 2])
    groups, inputs, outputs = pick.choice(
        [
            (1, pick.choice(SMALL + MEDIUM), pick.choice(SMALL + MEDIUM)),
            (1, pick.choice([1, 3]), pick.choice(SMALL + MEDIUM)),
            (pick.choice([2, 3]), pick.choice(SMALL), pick.choice(SMALL)),
            (pick.choice(SMALL + MEDIUM), 1, pick.choice([1, 1, 2])),
        ]
    )
    kernel, stride, padding, dilation = (
        tuple(pick.choice(choices) for _ in range(axes))
        for choices in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [0, 1, 1, 4], [1, 1, 1, 2])
    )
    size = [
        (k - 1) * gap + pick.randint(1, 20 if axes == 2 else 300)
        for k, gap in zip(kernel, dilation, strict=True)
    ]
    shapes = (pick.choice([1, 2, 5]), groups * inputs, *size), (groups * outputs, inputs, *kernel)
    expression = f"F.conv{axes}d(a, b, c, {stride}, {padding}, {dilation}, {groups})"
    check(row(expression, *shapes, (groups * outputs,)), pick)


@pytest.mark.parametrize(
    "image, weight, settings",
    [
        ((2, 16, 90, 100), (8, 16, 3, 3), "padding=1"),
        ((1, 3, 130, 131), (9, 3, 7, 7), "stride=2, padding=3"),
        ((150, 4, 6, 6), (10, 4, 3, 3), "padding=1"),
        ((3, 300, 5, 4), (130, 300, 3, 3), "padding=1"),
        ((4, 520, 7, 7), (70, 520, 1, 1), "stride=2"),
        ((2, 40, 60, 60), (40, 1, 3, 3), "padding=1, groups=40"),
        ((1, 20, 9000), (5, 20, 4), "padding=2"),
    ],
)
def test_convolution_over_many_slabs(image, weight, settings):
    check(row(f"F.conv{len(image) - 2}d(a, b, {settings})", image, weight), random.Random(0), ["float32"])


@seeds(60)
def test_pooling(seed):
    pick = random.Random(seed)
    kernel, stride = ((pick.randint(1, 4), pick.randint(1, 4)) for _ in range(2))
    padding, ceil_mode = tuple(pick.randint(0, size // 2) for size in kernel), pick.random() < 0.5
    expression = pick.choice(
        [
            "F.max_pool2d(a, 2)",
            f"F.max_pool2d(a, {kernel}, {stride}, {padding}, {pick.randint(1, 2)}, {ceil_mode}, True)",
            f"F.avg_pool2d(a, {kernel}, {stride}, {padding}, {ceil_mode}, True)",
            f"F.avg_pool2d(a, {kernel}, {stride}, {padding}, {ceil_mode}, False)",
            f"F.adaptive_avg_pool2d(a, {(pick.randint(1, 9), pick.randint(1, 30))})",
        ]
    )
    shape = (pick.randint(1, 4), pick.choice(SMALL + MEDIUM), pick.randint(7, 25), pick.randint(7, 25))
    check(row(expression, shape), pick)


@seeds(30)
def test_batch_norm(seed):
    pick = random.Random(seed)
    channels = pick.choice(SMALL + MEDIUM + LARGE[:2])
    shape = pick.choice(
        [(pick.choice(MEDIUM + LARGE), channels), (5, channels, 9, 13), (9000, channels % 20 + 1)]
    )
    running, each = constant(positive(shape[1])), shape[1:2]
    expression = f"F.batch_norm(a + 3, b, c, {pick.choice(['d', 'd', 'None'])}, e, training={seed % 3 > 0})"
    check(row(expression, shape, running, running, each, each), pick)


@seeds(30)
def test_softmax_and_cross_entropy(seed):
    pick = random.Random(seed)
    rows, classes = pick.choice([(pick.choice(LARGE), pick.choice(SMALL)), (37, pick.choice(MEDIUM + LARGE))])
    dim, reduction = pick.randint(0, 1), pick.choice(["mean", "sum", "none"])
    check(row(f"a.softmax({dim}), a.log_softmax({dim})", (rows, classes)), pick)
    options = pick.choice(["", "c, ", "c, ignore_index=1, label_smoothing=0.1, "])
    inputs = (rows, classes), index((rows,), classes), constant(positive(classes))
    check(row(f"F.cross_entropy(a * 5, b, {options}reduction='{reduction}')", *inputs), pick)


@seeds(50)
def test_reductions(seed):
    pick = random.Random(seed)
    shape = pick.choice([[70001], [3, 20011], [1031, 65], [2, 513, 33], [5, 7, 1, 9, 129]])
    pick.shuffle(shape)
    dims = tuple(pick.sample(range(len(shape)), pick.randint(1, len(shape))))
    check(
        row(f"a.sum({dims}), a.amax({dims}), a.argmin({dims[0]}), a.argmax()", shape),
        pick,
        ["float32", "int32"],
    )
    check(row(f"a.mean({dims}), a.var({dims}, correction=0), a.max({dims[0]})[0]", shape), pick)


@seeds(40)
def test_broadcasting_at_any_rank(seed):
    pick = random.Random(seed)
    shape = [pick.choice([2, 3]) for _ in range(pick.randint(0, 7))] + [pick.choice([2, 33, 129])]
    pick.shuffle(shape)
    shapes = [[pick.choice([1, size, size]) for size in shape[pick.randint(0, 2) :]] for _ in range(3)]
    check(row("a * b + c, t.where(a > b, b, c)", *shapes), pick, ["float32", "float64", "int16"])


@seeds(20)
def test_copying_and_indexing(seed):
    pick = random.Random(seed)
    shape, count = (pick.choice(MEDIUM), pick.choice(SMALL), pick.choice(SMALL + MEDIUM)), pick.choice(LARGE)
    dtypes = ["float32", "float64", "uint8", "int16"]
    moves = f"a.permute({pick.sample(range(3), 3)}).contiguous(), t.cat([a, a], {seed % 3})"
    check(row(f"{moves}, a[b], a[a > 0]", shape, index((count,), shape[0])), pick, dtypes)
    check(row("a.gather(2, b)", shape, index((*shape[:2], 40), shape[2])), pick, dtypes)


def test_windows_far_apart_need_no_memory_for_the_gaps():
    image = inbook.ones(1, 1, 3, 3)
    out = inbook.nn.functional.conv2d(image, image, stride=10**5, padding=10**5)
    assert out[0, 0].tolist() == [[0, 0, 0], [0, 9, 0], [0, 0, 0]]
