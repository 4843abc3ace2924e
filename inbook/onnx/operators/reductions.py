"""Operators that combine elements along axes."""

import math
from collections.abc import Callable
from typing import TypeAlias

import inbook
from inbook import Tensor
from inbook.onnx.operators.signatures import Ints, axis_of

Dims: TypeAlias = tuple[int, ...]


def reduction(reduce: Callable[[Tensor, Dims], Tensor]) -> Callable[..., Tensor]:
    """`reduce` keeps the dimensions. The result has the input's dtype, where PyTorch's may widen."""

    def apply(
        data: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        axes = axes or (() if noop_with_empty_axes else range(data.ndim))
        dims = tuple(sorted({axis_of(axis, data.ndim) for axis in axes}))
        if not dims:  # each element is reduced alone, so ReduceL1 still takes its absolute value
            return reduce(data.unsqueeze(-1), (data.ndim,)).squeeze(-1).to(data.dtype)
        out = reduce(data, dims).to(data.dtype)
        return out if keepdims else out.squeeze(dims)

    return apply


def _floating(data: Tensor) -> Tensor:
    return data if data.is_floating_point() else data.double()


def total(data: Tensor, dims: Dims) -> Tensor:
    return data.sum(dims, keepdim=True)


def mean(data: Tensor, dims: Dims) -> Tensor:
    if data.is_floating_point():
        return data.mean(dims, keepdim=True)
    return inbook.div(
        total(data, dims), max(math.prod(data.shape[d] for d in dims), 1), rounding_mode="trunc"
    )


def product(data: Tensor, dims: Dims) -> Tensor:
    for dim in dims:
        data = data.prod(dim, keepdim=True)
    return data


def l1(data: Tensor, dims: Dims) -> Tensor:
    return total(data.abs(), dims)


def l2(data: Tensor, dims: Dims) -> Tensor:
    return inbook.norm(_floating(data), 2, dims, keepdim=True)


def sum_square(data: Tensor, dims: Dims) -> Tensor:
    return total(data.square(), dims)


def log_sum_exp(data: Tensor, dims: Dims) -> Tensor:
    return _floating(data).logsumexp(dims, keepdim=True)


def _of_nothing(data: Tensor, dims: Dims, is_lowest: bool) -> Tensor:
    value: float = not is_lowest
    if data.is_floating_point():
        value = -math.inf if is_lowest else math.inf
    elif data.dtype is not inbook.bool:
        value = inbook.iinfo(data.dtype).min if is_lowest else inbook.iinfo(data.dtype).max
    return data.new_full([1 if d in dims else n for d, n in enumerate(data.shape)], value)


def largest(data: Tensor, dims: Dims) -> Tensor:
    return data.amax(dims, keepdim=True) if data.numel() else _of_nothing(data, dims, is_lowest=True)


def smallest(data: Tensor, dims: Dims) -> Tensor:
    return data.amin(dims, keepdim=True) if data.numel() else _of_nothing(data, dims, is_lowest=False)


def position(find: Callable[[Tensor, int, bool], Tensor]) -> Callable[..., Tensor]:
    def apply(data: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return data.shape[axis] - 1 - find(data.flip(axis), axis, bool(keepdims))
        return find(data, axis, bool(keepdims))

    return apply


def cumsum(input: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    if reverse:
        return cumsum(input.flip(axis), axis, exclusive=exclusive).flip(axis)
    if exclusive and (length := input.shape[axis]):
        input = inbook.cat(
            [inbook.zeros_like(input.narrow(axis, 0, 1)), input.narrow(axis, 0, length - 1)], axis
        )
    return input.cumsum(axis, dtype=input.dtype)
