"""Bad input raises the class that PyTorch raises, with a message that names the cause."""

import pytest
import torch

import inbook

# x is (2, 3), image is (1, 2, 4, 4), and i is the integers [0, 5].
MISTAKES = [
    ("x + t.ones(4)", r"\(2, 3\) and \(4,\) don't broadcast"),
    ("t.add(x, 'one')", "str"),
    ("t.add(i, i, alpha=0.5)", "alpha"),
    ("t.exp([1.0])", "list"),
    ("t.isnan(1.0)", "float"),
    ("i // i", "ZeroDivisionError"),
    ("i % 0", "ZeroDivisionError"),
    ("t.fmod(i, i)", "ZeroDivisionError"),
    ("i ** -1", "negative power"),
    ("t.div(x, x, rounding_mode='up')", "'up'"),
    ("-(x > 0)", "bool"),
    ("x & x", "float32"),
    ("t.where(x, x, x)", "boolean condition"),
    ("x.clamp()", "min and max"),
    ("x.masked_fill(i > 0, 1)", "broadcast"),
    ("i.byte().masked_fill(i > 0, 300)", "300"),
    ("x.sum(2)", "from -2 to 1, got 2"),
    ("x.sum((0, 0))", "twice"),
    ("x.sum(0.5)", "integer"),
    ("i.mean()", "floating-point"),
    ("i.var()", "floating-point"),
    ("x[:0].max()", "nothing to choose"),
    ("x[:0].argmax(0)", "nothing to choose"),
    ("x.softmax(3)", "got 3"),
    ("x @ x", "3 columns, and the second 2 rows"),
    ("x @ x.T.double()", "float32 and float64"),
    ("x @ x.sum()", "at least one dimension"),
    ("t.bmm(x, x.T)", "3-D"),
    ("F.linear(x, t.ones(4, 5))", "5 features"),
    ("F.linear(x, x, t.ones(3))", r"bias of shape \(2,\)"),
    ("F.conv2d(image, t.ones(1, 3, 1, 1))", "3 channels, got 2"),
    ("F.conv2d(image, t.ones(1, 2, 5, 5))", "kernel covers"),
    ("F.conv2d(x, image)", "4-D input"),
    ("F.conv2d(image, image, stride=0)", "stride"),
    ("F.conv2d(image, image, padding=-1)", "padding"),
    ("F.conv2d(image, image, groups=2)", "2 groups"),
    ("F.conv2d(image, image, padding='same', stride=2)", "stride of 1"),
    ("F.conv2d(image, image, t.ones(2))", "bias"),
    ("F.conv2d(image.double(), image)", "float64 and float32"),
    ("F.max_pool2d(image, 5)", "too small"),
    ("F.max_pool2d(image, 0)", "kernel_size"),
    ("F.max_pool2d(image, 2, padding=2)", "half the kernel"),
    ("F.avg_pool2d(image, 2, divisor_override=0)", "zero"),
    ("F.batch_norm(x, t.ones(2), t.ones(2))", "2 channels"),
    ("F.batch_norm(x, None, None)", "running_mean"),
    ("F.batch_norm(x[:1], None, None, training=True)", "more than 1 value"),
    ("F.cross_entropy(x, i)", "5 is out of bounds"),
    ("F.cross_entropy(x, -i)", "-5 is out of bounds"),
    ("F.nll_loss(x, i)", "5 is out of bounds"),
    ("F.cross_entropy(x, i[:1])", r"target of shape \(2,\)"),
    ("F.cross_entropy(x, i.float())", "int64"),
    ("F.cross_entropy(x, i * 0, t.ones(2))", "3 classes"),
    ("F.cross_entropy(x, x, t.ones(2))", "3 classes"),
    ("F.cross_entropy(x, i * 0, label_smoothing=2.0)", "between 0 and 1"),
    ("F.mse_loss(x, x, reduction='avg')", "'avg'"),
    ("F.mse_loss(i, i)", "floating-point"),
    ("F.dropout(x, 1.5)", "between 0 and 1"),
    ("x[i]", "5 is out of bounds for a dimension of size 2"),
    ("x.gather(1, i[None])", "5 is out of bounds"),
    ("x.gather(1, -i[None])", "-5 is out of bounds"),
    ("x.gather(1, i)", "2 dimensions"),
    ("x.gather(1, x)", "int64"),
    ("x.scatter(1, i[None], 1.0)", "5 is out of bounds"),
    ("x.index_select(0, i)", "5 is out of bounds"),
    ("x[:0].index_select(0, i)", "out of bounds"),
    ("x.index_add(0, i, x)", "5 is out of bounds"),
    ("x.view(4)", "6 elements"),
    ("x.view(-1, -1)", "invalid"),
    ("x.T.view(6)", "reshape"),
    ("x.squeeze((0, -2))", "twice"),
    ("x.permute(0, 0)", "twice"),
    ("x.expand(4, 3)", "only sizes of 1"),
    ("x[:1].expand(-2, 3)", "negative"),
    ("x.narrow(1, 2, 2)", "don't fit"),
    ("x.split([1, 1], 1)", "add up to 3"),
    ("x.split(0)", "positive"),
    ("x.split(-1)", "positive"),
    ("x.chunk(0)", "positive"),
    ("t.cat([x, x.T])", "must match"),
    ("t.cat(x)", "list or tuple"),
    ("t.cat([x, None])", "None"),
    ("t.cat([])", "at least one"),
    ("t.stack([])", "at least one"),
    ("t.stack([x, x.T])", "equal size"),
]


def run(expression, t):
    tensors = {"x": t.ones(2, 3), "image": t.ones(1, 2, 4, 4), "i": t.tensor([0, 5])}
    return eval(expression, {"t": t, "F": t.nn.functional, **tensors})


@pytest.mark.parametrize("expression, cause", MISTAKES, ids=[expression for expression, _ in MISTAKES])
def test_mistake(expression, cause):
    classes = (RuntimeError, IndexError, TypeError, ValueError)
    with pytest.raises(classes) as theirs:
        run(expression, torch)
    with pytest.raises(next(kind for kind in classes if isinstance(theirs.value, kind)), match=cause):
        run(expression, inbook)


def test_running_statistics_need_their_own_elements():
    shared = inbook.ones(1).expand(3)
    with pytest.raises(RuntimeError, match="running_mean"):
        inbook.nn.functional.batch_norm(inbook.ones(2, 3), shared, inbook.ones(3), training=True)


def test_a_broadcast_loss_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        inbook.nn.functional.mse_loss(inbook.ones(3, 1), inbook.ones(3))
