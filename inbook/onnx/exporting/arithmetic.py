"""Elementwise ops and reductions. A rule takes the writer, the result, the operands and the attributes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import inbook
from inbook.core.layout import NUMBERS, contiguous
from inbook.onnx.exporting.merging import Unexplained, Value
from inbook.onnx.exporting.sizes import Varying
from inbook.onnx.exporting.writer import Writer
from inbook.ops.arguments import promote

_ON_BOOLEANS = {"Add": "Or", "Max": "Or", "Mul": "And", "Min": "And"}


def _extreme(operator: str, onnx: Writer, dtype: inbook.dtype, *names: str) -> str:
    if onnx.opset >= 12 or dtype.is_floating_point:
        return onnx.node(operator, *names)
    return onnx.node("Where", onnx.node("Greater" if operator == "Max" else "Less", *names), *names)


def _plain(operator: str, onnx: Writer, out: Value, *operands: Any, **attributes: Any) -> str:
    names = [onnx.typed(each, out.dtype) for each in operands]
    if not out.dtype.is_floating_point and operator in ("Floor", "Ceil", "Round"):
        return names[0]
    if not out.dtype.is_floating_point and operator == "Relu":
        return _extreme("Max", onnx, out.dtype, names[0], onnx.typed(0, out.dtype))
    if operator in ("Max", "Min") and out.dtype is not inbook.bool:
        return _extreme(operator, onnx, out.dtype, *names)
    if out.dtype is inbook.bool and operator == "Sign":
        return names[0]
    return onnx.node(
        _ON_BOOLEANS.get(operator, operator) if out.dtype is inbook.bool else operator, *names, **attributes
    )


def _common(operands: tuple[Any, ...]) -> inbook.dtype:
    numbers = [each.values[0] if isinstance(each, Varying) else each for each in operands]
    return promote(
        [contiguous(x.dtype, (1,) * x.ndim) if isinstance(x, Value) else NUMBERS[type(x)] for x in numbers]
    )


def _comparison(operator: str, onnx: Writer, out: Value, *operands: Any) -> str:
    dtype = _common(operands)
    dtype = dtype if dtype.is_floating_point else inbook.int64  # a number is compared by its value
    names = [onnx.typed(each, dtype) for each in operands]
    if operator == "NotEqual":
        return onnx.node("Not", onnx.node("Equal", *names))
    if operator.endswith("OrEqual") and onnx.opset < 12:
        return onnx.node(
            "Or", onnx.node(operator.removesuffix("OrEqual"), *names), onnx.node("Equal", *names)
        )
    return onnx.node(operator, *names)


def _bitwise(operator: str, onnx: Writer, out: Value, *operands: Any) -> str:
    if out.dtype is not inbook.bool:
        onnx.needs(18)
    return _plain(operator if out.dtype is inbook.bool else f"Bitwise{operator}", onnx, out, *operands)


def where(onnx: Writer, dtype: inbook.dtype, condition: str, chosen: str, other: str) -> str:
    if dtype is not inbook.bool:  # for which onnxruntime has no Where
        return onnx.node("Where", condition, chosen, other)
    return onnx.node(
        "Or", onnx.node("And", condition, chosen), onnx.node("And", onnx.node("Not", condition), other)
    )


def _clamp(onnx: Writer, out: Value, input: Value, low: Any, high: Any) -> str:
    names = [onnx.typed(each, out.dtype) for each in (input, low, high)]
    if out.dtype is inbook.float32 and not any(isinstance(each, Value) for each in (low, high)):
        return onnx.node("Clip", *names)
    return _extreme("Min", onnx, out.dtype, _extreme("Max", onnx, out.dtype, *names[:2]), names[2])


def _elu(onnx: Writer, out: Value, input: Value, depth: Any, scale: Any) -> str:
    settings = {"alpha": depth * 1.0} if scale == 1 else {"alpha": depth / scale, "gamma": scale}
    return _plain("Elu" if scale == 1 else "Selu", onnx, out, input, **settings)


def _reduction(
    operator: str, onnx: Writer, out: Value, input: Value, dims: tuple[int, ...], keepdim: bool
) -> str:
    if not input.ndim:
        return onnx.typed(input, out.dtype)
    working = inbook.int32 if out.dtype.itemsize < 4 and not out.dtype.is_floating_point else out.dtype
    axes, since = (
        [dim % input.ndim for dim in dims or range(input.ndim)],
        13 if operator == "ReduceSum" else 18,
    )
    name = onnx.with_axes(operator, onnx.typed(input, working), axes, since, keepdims=int(keepdim))
    return name if working is out.dtype else onnx.cast(name, out.dtype)


def _position(
    operator: str, onnx: Writer, out: Value, input: Value, dims: tuple[int, ...], keepdim: bool
) -> str:
    name = onnx.typed(input, input.dtype if input.dtype.is_floating_point else inbook.int64)
    if dims and input.ndim:
        return onnx.node(operator, name, axis=dims[0], keepdims=int(keepdim))
    return onnx.reshape(onnx.node(operator, onnx.reshape(name, [-1]), axis=0), out.shape)


def _cumsum(onnx: Writer, out: Value, input: Value, dim: int, accumulator: Any) -> str:
    return onnx.node("CumSum", input, onnx.typed(dim, inbook.int64)) if input.ndim else input.name


def _sort(onnx: Writer, out: Value, input: Value, dim: int, kept: Any, descending: bool) -> str:
    if not input.ndim or kept == 0:
        return onnx.expand(0, inbook.int64, out.shape)
    name = onnx.typed(input, input.dtype if input.dtype.is_floating_point else inbook.int64)
    return onnx.several(2, "TopK", name, onnx.ints([kept]), axis=dim, largest=int(descending))[1]


def _softmax(operator: str, onnx: Writer, out: Value, input: Value, dim: int) -> str:
    if not input.ndim:
        return onnx.reshape(onnx.node(operator, onnx.reshape(input, [1]), axis=0), [])
    dim, last = dim % input.ndim, input.ndim - 1
    if onnx.opset >= 13:
        return onnx.node(operator, input, axis=dim)
    swapped = [{dim: last, last: dim}.get(each, each) for each in range(input.ndim)]
    return onnx.transpose(onnx.node(operator, onnx.transpose(input, swapped), axis=last), swapped)


def _random(operator: str, names: tuple[str, str], onnx: Writer, out: Value, state: Any, *rest: Any) -> str:
    settings = {name: value * 1.0 for name, value in zip(names, rest, strict=False)}
    if any(isinstance(each, Value) for each in rest) or math.inf in settings.values():
        raise Unexplained("can be written only with plain numbers as its settings")
    return onnx.cast(onnx.node(operator, onnx.expand(0, inbook.float32, out.shape), **settings), out.dtype)


def _each(rule: Callable[..., str], operators: dict[str, str]) -> dict[str, Callable[..., str]]:
    return {name: functools.partial(rule, operator) for name, operator in operators.items()}


_NAMESAKES = (
    "abs acos acosh add asin asinh atan atanh ceil cos cosh div erf exp floor log mul neg pow reciprocal"
)
_NAMESAKES += " relu round sigmoid sign sin sinh sqrt sub tan tanh"
_LOGIC = {"and": "And", "or": "Or", "xor": "Xor"}

RULES: dict[str, Callable[..., str]] = {
    **_each(_plain, {name: name.title() for name in _NAMESAKES.split()}),
    **_each(_plain, {"maximum": "Max", "minimum": "Min", "trunc_divide": "Div", "remainder": "Mod"}),
    **_each(_plain, {"gelu": "Gelu", "hardswish": "HardSwish"}),
    **_each(_plain, {f"logical_{name}": operator for name, operator in _LOGIC.items()}),
    **_each(_bitwise, {f"bitwise_{name}": operator for name, operator in _LOGIC.items()}),
    **_each(_comparison, {"eq": "Equal", "ne": "NotEqual", "lt": "Less", "gt": "Greater"}),
    **_each(_comparison, {"le": "LessOrEqual", "ge": "GreaterOrEqual"}),
    **_each(_reduction, {"sum": "ReduceSum", "mean": "ReduceMean", "prod": "ReduceProd"}),
    **_each(_reduction, {"amax": "ReduceMax", "amin": "ReduceMin"}),
    **_each(_position, {"argmax": "ArgMax", "argmin": "ArgMin"}),
    **_each(_softmax, {"softmax": "Softmax", "log_softmax": "LogSoftmax"}),
    "clamp": _clamp,
    "cumsum": _cumsum,
    "elu": _elu,
    "fmod": functools.partial(_plain, "Mod", fmod=1),
    "gelu_tanh": functools.partial(_plain, "Gelu", approximate="tanh"),
    "hardtanh": _clamp,
    "leaky_relu": lambda onnx, out, input, slope: _plain("LeakyRelu", onnx, out, input, alpha=slope * 1.0),
    "normal": functools.partial(_random, "RandomNormalLike", ("mean", "scale")),
    "softplus": lambda onnx, out, input, *_: _plain("Softplus", onnx, out, input),
    "sort": _sort,
    "uniform": functools.partial(_random, "RandomUniformLike", ("low", "high")),
    "where": lambda onnx, out, condition, *others: where(
        onnx, out.dtype, condition.name, *(onnx.typed(each, out.dtype) for each in others)
    ),
}
