"""Operators that read or write at positions that a tensor gives. A negative one counts from the end."""

import math
from typing import Any, Literal, TypeAlias

import inbook
from inbook import Tensor
from inbook.core.apply import apply
from inbook.onnx.operators.signatures import Operand, axis_of
from inbook.ops.indexing import INDEX

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS = {"mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _wrapped(indices: Tensor, length: int) -> Tensor:
    return inbook.where(indices < 0, indices + length, indices).long()  # type: ignore[no-any-return]


def gather(data: Tensor, indices: Operand, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, data.ndim)
    if isinstance(indices, Tensor):
        return apply(INDEX, (data, indices), ((axis,), True))
    return data.select(axis, int(indices))


def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return data.gather(axis, _wrapped(indices, data.shape[axis_of(axis, data.ndim)]))


def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        inbook.arange(data.shape[d], device=data.device).reshape(-1, *[1] * (indices.ndim - 2 - d))
        for d in range(batch_dims)
    ]
    places = [*batches, *indices.unbind(-1)]
    if not 0 < len(places) <= data.ndim:
        raise IndexError(f"expected indices into 1 to {data.ndim} dimensions, got {len(places)}")
    return apply(INDEX, (data, *places), (tuple(range(len(places))), True))


def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    places = _wrapped(indices, data.shape[axis_of(axis, data.ndim)])
    if reduction in _REDUCTIONS:
        return data.scatter_reduce(axis, places, updates, _REDUCTIONS[reduction])
    return (inbook.scatter_add if reduction == "add" else inbook.scatter)(data, axis, places, updates)


def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    outer, inner = data.shape[: indices.shape[-1]], math.prod(data.shape[indices.shape[-1] :])
    # Looked up and not worked out, so that each index is checked against its own dimension.
    rows = gather_nd(inbook.arange(math.prod(outer), device=data.device).reshape(outer), indices).reshape(
        -1, 1
    )
    flat, values = data.reshape(math.prod(outer), inner), updates.reshape(len(rows), inner)
    return scatter_elements(flat, rows.expand(values.shape), values, reduction=reduction).reshape(data.shape)


def non_zero(input: Tensor) -> Tensor:
    return input.nonzero().T  # type: ignore[no-any-return]


def one_hot(indices: Tensor, depth: float, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = axis_of(axis, indices.ndim + 1)
    classes = inbook.arange(int(depth), device=indices.device).reshape(-1, *[1] * (indices.ndim - axis))
    is_on = _wrapped(indices.long(), int(depth)).unsqueeze(axis) == classes
    return inbook.where(is_on, values[1], values[0])  # type: ignore[no-any-return]


def top_k(input: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return input.topk(k, axis, bool(largest), bool(sorted))
