"""The layers' kernels give the CPU's results, at sizes that reach each of their paths."""

import math

import pytest

import inbook
from inbook.nn import functional as F
from tests.cuda.comparing import misaligned, normal
from tests.ops.oracle import assert_same, for_each

# A thread to a row; part of a warp, packed and not; a warp; a block; the largest block; several blocks.
ROWS = [(300, 3), (70, 64), (9, 101), (9, 512), (5, 772), (2, 8192), (3, 8197), (2, 12300)]
OTHER_FLOATS = [inbook.float64, inbook.float16, inbook.bfloat16]


def assert_like_the_cpu(function, *inputs, arrange=lambda x: x):
    """The result, and the gradients of the inputs."""
    found = []
    for device in ("cpu", "cuda"):
        given = [arrange(x.to(device, copy=True)).requires_grad_() for x in inputs]
        out = function(*given)
        incoming = arrange(normal(*out.shape, seed=9).to(device, out.dtype))
        found.append([out, *inbook.autograd.grad(out, given, incoming)])
    for here, there in zip(*found, strict=True):
        assert there.is_cuda
        assert_same(there.cpu(), here)


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax(function):
    def check(x, arrange=lambda x: x):
        assert_same(function(arrange(x.cuda()), -1).cpu(), function(x, -1))

    for_each(ROWS, lambda shape: check(3 * normal(*shape) + 100))
    for_each(OTHER_FLOATS, lambda dtype: [check(normal(2, n).to(dtype)) for n in (12, 301, 8200)])
    check(normal(5, 64), misaligned)
    check(normal(4, 0))


@pytest.mark.parametrize("length", [6, 9000])
def test_softmax_of_rows_that_are_not_finite(length):
    x = normal(5, length)
    x[0, :-2], x[1], x[2, -1], x[3, 1] = -math.inf, -math.inf, math.nan, math.inf
    for function in (F.softmax, F.log_softmax):
        assert_same(function(x.cuda(), 1).cpu(), function(x, 1))


def check_cross_entropy(shape, reduction, smoothing=0.0, dtype=inbook.float32, **options):
    rows, classes = shape
    target = (inbook.arange(rows) * 7919 + classes - 1) % classes
    target[1::4] = -100
    weight = normal(classes).abs().to(dtype) if smoothing == 0.25 else None

    def loss(x):
        weights = None if weight is None else weight.to(x.device)
        return F.cross_entropy(
            x, target.to(x.device), weights, reduction=reduction, label_smoothing=smoothing
        )

    assert_like_the_cpu(loss, 2 * normal(*shape).to(dtype), **options)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(reduction):
    for smoothing in (0.0, 0.25):
        for shape in [(0, 4), (30, 10), (70, 64), (4500, 2), (1, 600), (3, 8197)]:
            check_cross_entropy(shape, reduction, smoothing)
    check_cross_entropy((3, 4100), reduction, 0.5, inbook.float64)
    check_cross_entropy((6, 8), reduction, 0.5, arrange=misaligned)


def test_an_ignored_row_may_hold_anything():
    x = normal(3, 5)
    x[1], x[2, 0] = math.nan, -math.inf
    assert_like_the_cpu(lambda x: F.cross_entropy(x, inbook.tensor([0, -100, 4], device=x.device)), x)


@pytest.mark.parametrize(("classes", "bad"), [(5, 5), (5, -1), (9000, 2**40)])
def test_a_bad_class_is_raised_at_the_next_read(classes, bad):
    x, weight = inbook.zeros(2, classes, device="cuda"), inbook.ones(classes, device="cuda")
    target = inbook.tensor([1, bad], device="cuda")
    loss = F.cross_entropy(x, target, weight)
    with pytest.raises(IndexError, match=rf"(?s)target {bad} is out of bounds.*test_layers\.py"):
        loss.item()
    assert F.cross_entropy(x[:1], target[:1]).item() == pytest.approx(math.log(classes))


def test_squared_error():
    def check(case):
        size, dtype, arrange = case
        x, y = normal(size).to(dtype), normal(size, seed=1).to(dtype)
        found = F.mse_loss(arrange(x.cuda()), y.cuda(), reduction="sum")
        assert_same(found.cpu(), F.mse_loss(x, y, reduction="sum"))

    sizes, types = (0, 3, 4099, 140_001), (inbook.float32, inbook.float64)
    for_each([(n, dtype, f) for n in sizes for dtype in types for f in (inbook.clone, misaligned)], check)


def check_layer_norm(shape, dtype=inbook.float32, **options):
    row = shape[-1:]
    x, weight, bias = ((normal(*size, seed=i) + 1).to(dtype) for i, size in enumerate((shape, row, row)))
    assert_like_the_cpu(lambda x, w, b: F.layer_norm(x, row, w, b), x, weight, bias, **options)


def test_layer_norm():
    for_each([*ROWS, (0, 5), (1100, 20), (70, 520), (7, 8200)], check_layer_norm)
    for_each(OTHER_FLOATS, lambda dtype: [check_layer_norm((3, n), dtype) for n in (12, 301, 8200)])
    check_layer_norm((5, 64), arrange=misaligned)


@pytest.mark.parametrize("length", [50, 9001])
def test_layer_norm_with_a_large_mean_and_rms_norm(length):
    x = normal(3, length) + inbook.linspace(0, 5, length)
    assert_like_the_cpu(lambda x: F.layer_norm(x, (length,)), x + 1e4)
    assert_like_the_cpu(lambda x, w: F.rms_norm(x, (length,), w), x, normal(length, seed=1))


def check_batch_norm(shape, training, dtype=inbook.float32, mean=0, **options):
    channels, running = shape[1], {}

    def normalise(x, weight, bias):
        running[x.is_cuda] = [(normal(channels, seed=i).abs() + 0.5).to(x.device, dtype) for i in (3, 4)]
        return F.batch_norm(x, *running[x.is_cuda], weight, bias, training, momentum=0.3)

    inputs = normal(*shape) + mean, normal(channels, seed=1), normal(channels, seed=2)
    assert_like_the_cpu(normalise, *(x.to(dtype) for x in inputs), **options)
    for here, there in zip(running[False], running[True], strict=True):
        assert_same(there.cpu(), here)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(training):
    # One chunk of rows and several; one band of channels and several; whole packs and not.
    shapes = [(0, 3), (7, 1), (4, 8, 5, 5), (9000, 3), (1500, 12), (20, 133), (600, 72)]
    for_each(shapes, lambda shape: check_batch_norm(shape, training))
    for dtype in OTHER_FLOATS:
        for_each([(9, 5), (1100, 16)], lambda shape, dtype=dtype: check_batch_norm(shape, training, dtype))
    check_batch_norm((10, 8), training, arrange=misaligned)


@pytest.mark.parametrize("rows", [100, 9000])
def test_batch_norm_measures_a_small_variance_beside_a_large_mean(rows):
    x = normal(rows, 4) + inbook.linspace(1e4, 1e4 + 5, rows)[:, None]
    mean, variance = inbook.zeros(2, 4, device="cuda")
    F.batch_norm(x.cuda(), mean, variance, training=True, momentum=1.0)
    assert_same(mean.cpu(), x.double().mean(0).float())
    assert_same(variance.cpu(), x.double().var(0).float())


POOLS = {
    "halving": lambda x: F.max_pool2d(x, 2),
    "overlapping": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "dilated": lambda x: F.max_pool2d(x, (2, 3), (1, 2), 1, (3, 2)),
    "sparse": lambda x: F.max_pool2d(x, 2, 5),
    "global maximum": lambda x: F.adaptive_max_pool2d(x, 1),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "with the padding": lambda x: F.avg_pool2d(x, 3, 2, 1),
    "overhanging": lambda x: F.avg_pool2d(x, 4, ceil_mode=True),
    "without the padding": lambda x: F.avg_pool2d(x, (2, 3), 1, 1, count_include_pad=False),
    "with a divisor": lambda x: F.avg_pool2d(x, 2, divisor_override=3),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (4, 17)),
    "global average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "long windows": lambda x: F.avg_pool1d(x.flatten(2), 70, 30),
    "repeating": lambda x: F.interpolate(x, scale_factor=2),
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling(name):
    def check(case):
        channels, dtype = case
        assert_like_the_cpu(POOLS[name], (2 * normal(2, channels, 11, 14)).round().to(dtype))  # with ties

    for_each([(5, inbook.float32), (8, inbook.float32), *zip((3, 4, 6), OTHER_FLOATS, strict=True)], check)


@pytest.mark.parametrize("window", [2, 12])
def test_the_maximum_is_found_where_the_cpu_finds_it(window):
    x = normal(1, 4, 12, 12).round()
    large = x.long() + 2**60
    x[0, 0], x[0, 1, 3, 2:4], x[0, 1, 9, 1] = -math.inf, math.nan, math.nan
    for image in (x, large, x.double()):
        here, there = (F.max_pool2d(each, window, return_indices=True) for each in (image, image.cuda()))
        for ours, theirs in zip(there, here, strict=True):
            assert_same(ours.cpu(), theirs, exactly=True)


def test_pooling_a_misaligned_image():
    def pool(pixels):
        return F.max_pool2d(pixels.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)

    assert_like_the_cpu(pool, normal(2, 4, 6, 8), arrange=misaligned)


@pytest.mark.parametrize("classes", [3, 9000])
def test_a_confident_rows_log_probability_is_not_rounded_to_zero(classes):
    logits, target = (inbook.eye(1, classes) * 40).cuda(), inbook.zeros(1).long().cuda()
    for got in (F.cross_entropy(logits, target), -logits.log_softmax(1)[0, 0]):
        assert got.item() == pytest.approx((classes - 1) * math.exp(-40), rel=1e-4, abs=0)
