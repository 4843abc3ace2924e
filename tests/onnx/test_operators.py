"""Forms of operators that ONNX's suite leaves out, beside onnxruntime; and their gradients."""

import itertools

import numpy as np
import pytest
from onnx import helper

import inbook
from tests.onnx.models import assert_close, floats, of_nodes, runtime
from tests.ops.oracle import for_each
from tests.ops.rows import check_finite_differences


def ints(*values):
    return np.array(values, np.int64)


def scales(*values):
    return np.array(values, np.float32)


def case(operator, *inputs, opset=20, outputs=1, **attributes):
    """A shape stands for an input of floats, and an array is an initializer."""
    names = ["" if each is None else f"x{place}" for place, each in enumerate(inputs)]
    given = {
        name: floats(*x, seed=at)
        for at, (name, x) in enumerate(zip(names, inputs, strict=True))
        if type(x) is tuple
    }
    stored = {
        name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name and name not in given
    }
    ends = [f"y{place}" for place in range(outputs)]
    model = of_nodes([helper.make_node(operator, names, ends, **attributes)], given, ends, opset, stored)
    return pytest.param(model, list(given.values()), id=f"{operator}-{opset}-{'-'.join(attributes)}")


def recurrent(operator, gates, sides=1, lengths=None, **attributes):
    states = [(sides, 3, 4)] * (1 + (gates == 4))
    peepholes = [(sides, 12)] * attributes.pop("peepholes", 0)
    weights = (sides, gates * 4, 2), (sides, gates * 4, 4), (sides, gates * 8)
    return case(
        operator,
        (5, 3, 2),
        *weights,
        lengths,
        *states,
        *peepholes,
        outputs=1 + len(states),
        hidden_size=4,
        **attributes,
    )


LENGTHS, IMAGES = np.array([5, 2, 3], np.int32), (2, 4, 7, 6)
CASES = [
    case("Softmax", (2, 3, 4), opset=11),
    case("LogSoftmax", (2, 3, 4), opset=11, axis=0),
    case("Squeeze", (2, 1, 4, 1), opset=11, axes=[-1]),
    case("Unsqueeze", (2, 4), opset=11, axes=[-1, 0]),
    case("Split", (2, 5), opset=11, outputs=2, axis=-1, split=[1, 4]),
    case("ReduceSum", (2, 3, 4), opset=11, axes=[0, -1], keepdims=0),
    case("ReduceL2", (2, 3, 4), opset=13, axes=[1]),
    case("ReduceProd", (2, 3, 4), ints(0, 2)),
    case("Dropout", (2, 3), opset=11, ratio=0.3),
    case("Clip", (9,), opset=10, min=-0.5, max=0.5),
    case("Pad", (2, 3), opset=10, pads=[1, 0, 0, 2], value=3.0),
    case("Pad", (2, 5), ints(1, -1, 0, 2), mode="edge"),
    case("Pad", (3, 4), ints(1, 2, 2, 3), mode="reflect"),
    case("Pad", (3, 4), ints(1, 2, 2, 3), mode="wrap"),
    case("Slice", (4, 5), opset=9, starts=[1], ends=[99], axes=[1]),
    case("Slice", (4, 9), ints(-1, 7), ints(-(2**63), 0), ints(0, 1), ints(-1, -3)),
    case("Slice", (4,), ints(-9), ints(-99), ints(0), ints(-1)),
    case("Gather", (4, 5), np.int64(-2), axis=1),
    case("Gather", (4, 5), ints([0, -1], [2, 2])),
    case("ScatterElements", (2, 4), ints([1, 1, -1, 1], [0, 2, 0, 0]), (2, 4), axis=1, reduction="mul"),
    case("ScatterND", (3, 2, 2), ints([-1, 0], [2, 0], [0, 1]), (3, 2), reduction="max"),
    case("CumSum", (3, 4), np.int64(-1), exclusive=1, reverse=1),
    case("PRelu", IMAGES, (4, 1, 1)),
    case("Gemm", (3, 2), (4, 3), (2, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("BatchNormalization", (5, 2), (2,), (2,), scales(1, -1), scales(2, 3), opset=11),
    case("GroupNormalization", IMAGES, (2,), (2,), opset=18, num_groups=2),
    case("LayerNormalization", (2, 3, 4), (3, 4), (3, 4), outputs=3, axis=1),
    case("Conv", (2, 4, 9), (6, 2, 3), (6,), group=2, pads=[0, 2], dilations=[2]),
    case("Conv", (1, 2, 4, 5, 6), (3, 2, 2, 3, 2), auto_pad="SAME_LOWER", strides=[1, 2, 2]),
    case(
        "ConvTranspose",
        IMAGES,
        (4, 3, 3, 2),
        (6,),
        group=2,
        strides=[2, 3],
        pads=[0, 1, 1, 0],
        output_padding=[1, 2],
    ),
    case("ConvTranspose", IMAGES, (4, 3, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
    case(
        "ConvTranspose",
        (2, 4, 3, 2, 3),
        (4, 1, 2, 2, 3),
        (2,),
        group=2,
        strides=[2, 1, 2],
        dilations=[2, 1, 1],
    ),
    case(
        "MaxPool", IMAGES, outputs=2, kernel_shape=[3, 2], pads=[0, 1, 2, 0], strides=[2, 1], storage_order=1
    ),
    case("Resize", IMAGES, scales(1, 1, 2, 1.5), opset=10, mode="linear"),
    case("Resize", IMAGES, scales(1, 1, 0.5, 0.7), opset=10),
    case(
        "Resize",
        IMAGES,
        scales(),
        scales(1, 1, 1.7, 2),
        opset=11,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
    case("Resize", (1, 1, 10, 10), None, scales(1, 1, 0.7, 0.3), mode="linear"),
    case("Resize", IMAGES, None, None, ints(2, 4, 21, 12)),
    case("Resize", IMAGES, None, None, ints(2, 4, 3, 11), mode="cubic", exclude_outside=1),
    case("Upsample", IMAGES, opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    recurrent("RNN", 1, 2, LENGTHS, direction="bidirectional", activations=["Relu", "Tanh"]),
    recurrent("GRU", 3, 2, direction="bidirectional", linear_before_reset=1),
    recurrent("GRU", 3, 1, LENGTHS, direction="reverse", clip=0.7),
    recurrent("LSTM", 4, 2, direction="bidirectional"),
    recurrent("LSTM", 4, 2, LENGTHS, direction="bidirectional", peepholes=1),
    recurrent("LSTM", 4, input_forget=1, clip=0.5),
    recurrent(
        "LSTM",
        4,
        activations=["HardSigmoid", "Softsign", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
]


@pytest.mark.parametrize("model, inputs", CASES)
def test_values_are_onnxruntimes(model, inputs):
    assert_close(inbook.onnx.load(model)(*map(inbook.from_numpy, inputs)), runtime(model, *inputs))


@pytest.mark.parametrize("model, inputs", CASES)
def test_gradients_are_the_slopes(model, inputs):
    loaded = inbook.onnx.load(model, outputs="y0").double()
    inputs = [inbook.from_numpy(each).double().requires_grad_() for each in inputs]
    assert loaded(*inputs).requires_grad
    check_finite_differences(lambda *each: [loaded(*each)], inputs)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pooling_with_any_padding(operator):
    def check(settings):
        length, kernel, stride, dilation, before, after, ceil_mode, counts = settings
        attributes = {
            "kernel_shape": [kernel],
            "strides": [stride],
            "dilations": [dilation],
            "pads": [before, after],
        }
        attributes |= {"count_include_pad": counts} if operator == "AveragePool" else {}
        test_values_are_onnxruntimes(
            *case(operator, (1, 2, length), opset=22, ceil_mode=ceil_mode, **attributes).values
        )

    every = itertools.product((6, 7), (2, 3), (1, 2, 3), (1, 2), (0, 1, 2), (0, 1, 2), (0, 1), (0, 1))
    legal = [each for each in every if max(each[4:6]) < each[1] and each[7] <= (operator == "AveragePool")]
    for_each(legal[::3], check)


def test_integers_keep_their_dtype_and_divide_towards_zero():
    values = np.array([[2**31 - 1, -7], [-(2**31) + 5, 4]], np.int32)
    nodes = [
        helper.make_node("Div", ["x", "two"], ["halves"]),
        helper.make_node("ReduceMean", ["x", "axes"], ["means"]),
        helper.make_node("CumSum", ["x", "axis"], ["sums"]),
    ]
    stored = {"two": np.array(2, np.int32), "axes": ints(0), "axis": np.array(0)}
    got = inbook.onnx.load(of_nodes(nodes, {"x": values}, ["halves", "means", "sums"], 20, stored))(
        inbook.tensor(values)
    )
    assert [each.tolist() for each in got] == [
        [[2**30 - 1, -3], [-(2**30) + 3, 2]],
        [[2, -1]],
        [[2**31 - 1, -7], [4, -3]],
    ]
    assert {each.dtype for each in got} == {inbook.int32}
