"""Ops that ONNX lacks, in terms of those that it has. A formula is run, and recorded in the op's place."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import inbook
from inbook import Tensor
from inbook.core.op import Kind, Op
from inbook.ops.normalisation import BATCH_NORM_TRAINING
from inbook.ops.pooling import Windows

# The first opset in which a fused op has a node of its own. Others go by their decompositions.
_FUSED_SINCE = {
    "batch_norm": 0,
    "elu": 0,
    "gru": 0,
    "hardtanh": 0,
    "lstm": 0,
    "hardswish": 14,
    "layer_norm": 17,
}
_FUSED_SINCE |= {"gelu": 20, "gelu_tanh": 20, "softplus": 0}
_where: Any = inbook.where


def _log1p(x: Tensor) -> Any:
    """Dividing by what was really added undoes the rounding of the sum."""
    added = x + 1 - 1
    return _where(added == 0, x, (x + 1).log() * (x / _where(added == 0, 1, added)))


def _expm1(x: Tensor) -> Any:
    return _where(x.abs() < 1, (x / 2).tanh() * (x.exp() + 1), x.exp() - 1)


def _trunc(x: Tensor) -> Tensor:
    return x.sign() * x.abs().floor() if x.is_floating_point() else x


def _atan2(y: Tensor, x: Tensor) -> Any:
    angle = _where((x == 0) & (y == 0), 0, (y / x).atan())
    return _where(x < 0, _where(y < 0, angle - math.pi, angle + math.pi), angle)


def _remainder(x: Tensor, y: Tensor) -> Any:
    if not x.is_floating_point():
        return None
    rest = x.fmod(y)
    return _where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    whole = x - x % y
    return (whole / y).round() if x.is_floating_point() else whole.div(y, rounding_mode="trunc")


def _logaddexp(x: Tensor, y: Tensor) -> Any:
    return x.maximum(y) + _where(x == y, 0, -(x - y).abs()).exp().log1p()


def _binary_cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    return (target - 1) * (-x).log1p().clamp(min=-100) - target * x.log().clamp(min=-100)


# Each is given tensors of the result's dtype. None means that ONNX has a node for these.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "atan2": _atan2,
    "binary_cross_entropy": _binary_cross_entropy,
    "erfc": lambda x: 1 - x.erf(),
    "exp2": lambda x: 2**x,
    "expm1": _expm1,
    "floor_divide": _floor_divide,
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "log10": lambda x: x.log() / math.log(10),
    "log1p": _log1p,
    "log2": lambda x: x.log() / math.log(2),
    "logaddexp": _logaddexp,
    "logit": lambda x: (x / (1 - x)).log(),
    "remainder": _remainder,
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "square": lambda x: x * x,
    "trunc": _trunc,
    "trunc_divide": lambda x, y: (x / y).trunc() if x.is_floating_point() else None,
    "xlogy": lambda x, y: _where(x == 0, 0, x * y.log()),
}


def _count(count: int, like: Tensor) -> Tensor:
    return inbook.arange(count, device=like.device)


def _unfold(out: Tensor, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return x.expand(out.shape)
    dim %= x.ndim
    places = _count(out.shape[dim], x)[:, None] * step + _count(size, x)
    return x[(slice(None),) * dim + (places,)].movedim(dim + 1, -1)


def _diagonal(out: Tensor, x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    along = _count(out.shape[-1], x)
    return x.movedim((dim1, dim2), (-2, -1))[..., along + max(-offset, 0), along + max(offset, 0)]


def _searchsorted(out: Tensor, ordered: Tensor, x: Tensor, right: bool) -> Tensor:
    ordered = ordered if ordered.ndim == 1 else ordered.unsqueeze(-2)
    return (ordered <= x.unsqueeze(-1) if right else ordered < x.unsqueeze(-1)).sum(-1)


def _adaptive_average(out: Tensor, x: Tensor, windows: Windows) -> Tensor | None:
    if windows.adapts_to in (None, (1, 1)):
        return None
    for dim in (3, 2):
        old, new = x.shape[3], out.shape[dim]
        places, starts = _count(old, x)[:, None] * new, _count(new, x) * old
        shares = ((places + new > starts) & (places < starts + old)).to(x.dtype)
        x = (x @ (shares / shares.sum(0))).transpose(2, 3)
    return x


_OTHERS: dict[str, Callable[..., Tensor | None]] = {
    "avg_pool2d": _adaptive_average,
    "diagonal": _diagonal,
    "searchsorted": _searchsorted,
    "unfold": _unfold,
}


def _move_statistics(x: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float) -> None:
    others = (0, *range(2, x.ndim))
    if mean is not None and var is not None and x.numel():
        mean.lerp_(x.mean(others).to(mean.dtype), momentum)
        var.lerp_(x.var(others).to(var.dtype), momentum)


def _decomposed(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
    assert op.decomposition
    named = dict(zip(op.attributes, attributes, strict=True))
    for position, declared in enumerate(op.inputs):
        named[declared.strip("*?#")] = inputs[position:] if declared.startswith("*") else inputs[position]
    return op.decomposition(*(named[name] for name in inspect.signature(op.decomposition).parameters))


def plain_form(
    op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], out: Tensor, opset: int
) -> Tensor | None:
    """The op's result again, by other ops; or None if the op is to be written as it is."""
    plain = None
    if op.kind is Kind.ELEMENTWISE and op.name in _ELEMENTWISE:
        tensors = [x.to(out.dtype) if isinstance(x, Tensor) else out.new_full((), x) for x in inputs]
        plain = _ELEMENTWISE[op.name](*tensors)
    elif op.name in _OTHERS:
        plain = _OTHERS[op.name](out, *inputs, *attributes)
    elif op is BATCH_NORM_TRAINING:  # onnxruntime's own node writes over its inputs, even shared constants
        plain = _decomposed(op, inputs, attributes)
        _move_statistics(inputs[0], *inputs[3:6])
    elif op.decomposition:
        is_usual = op.name != "softplus" or (inputs[1] == 1 and inputs[2] >= 20)  # past 20 it is x in float32
        if opset < _FUSED_SINCE.get(op.name, math.inf) or not is_usual:
            plain = _decomposed(op, inputs, attributes)
    return None if plain is None else plain.to(out.dtype)
