"""Rules for products, convolution, pooling, norms, dropout and recurrent layers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import inbook
from inbook.onnx.exporting.merging import Unexplained, Value
from inbook.onnx.exporting.writer import Writer
from inbook.ops.convolution import Geometry
from inbook.ops.pooling import Windows

# Where PyTorch has each of ONNX's gates.
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


def _biased(onnx: Writer, name: str, bias: Value | None) -> str:
    return name if bias is None else onnx.node("Add", name, bias)


def _matmul(onnx: Writer, out: Value, input: Value, other: Value, bias: Value | None) -> str:
    return _biased(onnx, onnx.node("MatMul", input, other), bias)


def _linear(onnx: Writer, out: Value, input: Value, weight: Value, bias: Value | None) -> str:
    if input.ndim == weight.ndim == 2 and out.dtype.is_floating_point:
        return onnx.node("Gemm", input, weight, *filter(None, [bias]), transB=1)
    return _biased(onnx, onnx.node("MatMul", input, onnx.transpose(weight, range(weight.ndim)[::-1])), bias)


def _convolution(
    onnx: Writer, out: Value, input: Value, weight: Value, bias: Value | None, geometry: Geometry
) -> str:
    stride, padding, dilation, groups, extra = geometry
    pads = [*padding, *(each + more for each, more in zip(padding, extra, strict=True))]
    settings = {"strides": stride, "pads": pads, "dilations": dilation, "group": groups}
    return onnx.node("Conv", input, weight, *filter(None, [bias]), kernel_shape=weight.shape[2:], **settings)


def _transposed(onnx: Writer, out: Value, input: Value, weight: Value, geometry: Geometry) -> str:
    stride, padding, dilation, groups, less = geometry
    settings = {"strides": stride, "dilations": dilation, "group": groups, "kernel_shape": weight.shape[2:]}
    if all(isinstance(each, int) and -each < step for each, step in zip(less, stride, strict=True)):
        return onnx.node(
            "ConvTranspose", input, weight, pads=padding * 2, output_padding=[-x for x in less], **settings
        )
    pads = [0, 0, *(0 - x for x in padding), 0, 0, *(0 - x - y for x, y in zip(padding, less, strict=True))]
    return onnx.node("Pad", onnx.node("ConvTranspose", input, weight, **settings), onnx.ints(pads))


def _is_global(input: Value, windows: Windows) -> bool:
    is_whole = windows.kernel == input.shape[2:] and windows.padding == (0, 0)
    return windows.adapts_to == (1, 1) or (is_whole and not windows.divisor)


def _window_settings(input: Value, out: Value, windows: Windows) -> dict[str, Any]:
    if windows.adapts_to:
        if not all(
            isinstance(old, int) and old % new == 0
            for old, new in zip(input.shape[2:], out.shape[2:], strict=True)
        ):
            raise Unexplained("is adaptive, which ONNX has only for fixed sizes that divide evenly")
        kernel = tuple(old // new for old, new in zip(input.shape[2:], out.shape[2:], strict=True))
        windows = Windows(kernel, kernel)
    pads, ceil_mode = windows.padding * 2, int(windows.ceil_mode)
    return {"kernel_shape": windows.kernel, "strides": windows.stride, "pads": pads, "ceil_mode": ceil_mode}


def _max_pool(onnx: Writer, out: Value, input: Value, windows: Windows) -> list[str]:
    if _is_global(input, windows):
        pixels = onnx.reshape(input, [*input.shape[:2], 1, -1])
        return [
            onnx.node("GlobalMaxPool", input),
            onnx.cast(onnx.node("ArgMax", pixels, axis=3), inbook.int32),
        ]
    settings = _window_settings(input, out, windows) | {"dilations": windows.dilation}
    # A node for each, since a runtime is slower if it must find the positions.
    positions = onnx.several(2, "MaxPool", input, **settings)[1]
    within = onnx.node("Mod", positions, onnx.typed(math.prod(input.shape[2:]), inbook.int64))
    return [onnx.node("MaxPool", input, **settings), onnx.cast(within, onnx.step.results[1].dtype)]


def _average_pool(onnx: Writer, out: Value, input: Value, windows: Windows) -> str:
    if _is_global(input, windows):
        return onnx.node("GlobalAveragePool", input)
    settings = _window_settings(input, out, windows)
    if not windows.divisor:
        return onnx.node("AveragePool", input, count_include_pad=int(windows.counts_padding), **settings)
    if windows.ceil_mode:
        raise Unexplained("has both ceil_mode and divisor_override, which ONNX can't express")
    means = onnx.node("AveragePool", input, count_include_pad=1, **settings)
    return onnx.node("Mul", means, onnx.typed(math.prod(windows.kernel) / windows.divisor, out.dtype))


def _repeat_pixels(onnx: Writer, out: Value, input: Value, shape: Any, windows: Windows) -> str:
    scales, roi = onnx.ints([1, 1, *windows.kernel], inbook.float32), onnx.array(np.zeros(0, np.float32))
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return onnx.node("Resize", input, roi if onnx.opset < 13 else "", scales, **settings)


def _filled(onnx: Writer, given: Value | None, value: float, out: Value, shape: Any) -> str:
    return onnx.expand(value if given is None else given, out.dtype, shape)


def _batch_norm(onnx: Writer, out: Value, input: Value, *arguments: Any) -> str:
    *vectors, _, eps = arguments
    names = [_filled(onnx, x, n, out, input.shape[1:2]) for x, n in zip(vectors, (1, 0, 0, 1), strict=True)]
    return onnx.node("BatchNormalization", input, *names, epsilon=eps * 1.0)


def _layer_norm(
    onnx: Writer, out: Value, input: Value, weight: Any, bias: Any, eps: float, shape: Any, _: bool
) -> str:
    names = [_filled(onnx, weight, 1, out, shape), *([onnx.typed(bias, out.dtype)] if bias else [])]
    return onnx.node("LayerNormalization", input, *names, axis=-len(shape), epsilon=eps * 1.0)


def _dropout(onnx: Writer, out: Value, input: Value, key: Any, p: float) -> str:
    onnx.needs(12)
    if p == 1:
        return onnx.node("Mul", input, onnx.typed(0, out.dtype))
    return onnx.node("Dropout", input, onnx.typed(p, inbook.float32), onnx.typed(True, inbook.bool))


def _recurrent(operator: str, onnx: Writer, out: Value, projected: Value, *others: Any) -> str:
    """ONNX's node takes in the product that made `projected`."""
    (hidden, cell, weight, bias), gates = others, _GATES[operator]
    if projected.maker.name != "linear":
        raise Unexplained("must come straight after its input's product, with no change of dtype")
    (input, input_weight, input_bias), width = projected.maker.operands, hidden.shape[1]

    def reordered(given: Value | None, *rest: int) -> str:
        blocks = onnx.reshape(_filled(onnx, given, 0, out, (len(gates) * width, *rest)), [len(gates), -1])
        return onnx.reshape(onnx.node("Gather", blocks, onnx.ints(gates)), [1, len(gates) * width, *rest])

    weights = reordered(input_weight, input_weight.shape[1]), reordered(weight, width)
    biases = onnx.node("Concat", reordered(input_bias), reordered(bias), axis=1)
    states = [onnx.with_axes("Unsqueeze", each, [0]) for each in (hidden, cell) if each]
    settings = {"hidden_size": width} | ({} if cell else {"linear_before_reset": 1})
    names = onnx.several(1 + len(states), operator, input, *weights, biases, "", *states, **settings)
    steps = onnx.with_axes("Squeeze", names[0], [1])
    return onnx.node("Concat", steps, names[2], axis=0) if cell else steps


RULES: dict[str, Callable[..., str | list[str]]] = {
    "avg_pool2d": _average_pool,
    "batch_norm": _batch_norm,
    "conv2d": _convolution,
    "conv_transpose2d": _transposed,
    "dropout": _dropout,
    "gru": functools.partial(_recurrent, "GRU"),
    "layer_norm": _layer_norm,
    "linear": _linear,
    "lstm": functools.partial(_recurrent, "LSTM"),
    "matmul": _matmul,
    "max_pool2d": _max_pool,
    "upsample_nearest2d": _repeat_pixels,
}
