"""Operators that make tensors, or move their elements by fixed rules."""

import math
from typing import Literal

import numpy as np

import inbook
from inbook import Size, Tensor
from inbook.nn import functional as F
from inbook.onnx.arrays import dtype_of
from inbook.onnx.operators.signatures import Ints, Node, axis_of


def shape(data: Size, *, start: int = 0, end: int | None = None) -> Tensor:
    return inbook.tensor(tuple(data)[start:end], dtype=inbook.int64)


def size(data: Size) -> Tensor:
    return inbook.tensor(math.prod(data))


def constant_of_shape(shape: Ints, *, value: np.ndarray | None = None) -> Tensor:
    value = np.zeros(1, np.float32) if value is None else value
    return inbook.full(shape, value.item(), dtype=dtype_of(value))


def arange(start: np.ndarray, limit: float, delta: float, *, stash_type: int = 1) -> Tensor:
    first, dtype = start.item(), dtype_of(start)
    if delta == 0:
        raise ValueError("the step of a range can't be zero")
    count = math.ceil((limit - first) / delta) if dtype.is_floating_point else -((first - limit) // delta)
    exact = inbook.float64 if dtype.is_floating_point else inbook.int64
    return inbook.add(inbook.arange(max(count, 0), dtype=exact) * delta, first).to(dtype)


def reshape(data: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return data.reshape([data.shape[d] if n == 0 and not allowzero else n for d, n in enumerate(shape)])


def flatten(input: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == input.ndim else axis_of(axis, input.ndim)
    return input.reshape(math.prod(input.shape[:axis]), math.prod(input.shape[axis:]))


def squeeze(data: Tensor, axes: Ints | None = None) -> Tensor:
    if any(data.shape[axis_of(axis, data.ndim)] != 1 for axis in axes or ()):
        raise ValueError(f"can't squeeze the axes {axes} of shape {tuple(data.shape)}")
    return data.squeeze(tuple(axes)) if axes else data.squeeze()


def unsqueeze(data: Tensor, axes: Ints) -> Tensor:
    for axis in sorted(axis_of(each, data.ndim + len(axes)) for each in axes):
        data = data.unsqueeze(axis)
    return data


def transpose(data: Tensor, *, perm: Ints | None = None) -> Tensor:
    return data.permute(tuple(reversed(range(data.ndim)) if perm is None else perm))


def concat(*inputs: Tensor, axis: int) -> Tensor:
    return inbook.cat(inputs, axis)


def split(
    input: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, node: Node
) -> tuple[Tensor, ...]:
    if not split:
        length, count = input.shape[axis_of(axis, input.ndim)], len(node.wanted)
        if num_outputs not in (0, count):
            raise ValueError(f"num_outputs is {num_outputs}, but the node has {count}")
        each = -(-length // count)
        split = [max(min(each, length - each * place), 0) for place in range(count)]
    return input.split(list(split), axis)


def _sliced(data: Tensor, axis: int, start: int, end: int, step: int) -> Tensor:
    length = data.shape[axis]
    if step < 0:  # unlike Python, ONNX starts at the first element from anywhere before it
        start = max(start, -length)
    picked = range(length)[start:end:step]
    ascending = picked if step > 0 else picked[::-1]
    bounds = (ascending[0], ascending[-1] + 1, min(abs(step), length)) if picked else (0, 0)
    part: Tensor = data[(slice(None),) * axis + (slice(*bounds),)]
    return part.flip(axis) if step < 0 else part


def slices(
    data: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        data = _sliced(data, axis_of(axis, data.ndim), start, end, step)
    return data


def expand(input: Tensor, shape: Ints) -> Tensor:
    return input.expand(inbook.broadcast_shapes(input.shape, shape))


def tile(input: Tensor, repeats: Ints) -> Tensor:
    return input.repeat(tuple(repeats))


def trilu(input: Tensor, k: int = 0, *, upper: int = 1) -> Tensor:
    return input.triu(k) if upper else input.tril(k)


def torch_order(befores: Ints, afters: Ints) -> list[int]:
    """Amounts for the last axes, as `F.pad` takes them."""
    return [amount for pair in reversed(list(zip(befores, afters, strict=True))) for amount in pair]


def _own_elements(data: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    length = data.shape[axis]
    places = inbook.arange(-before, length + after, device=data.device)
    if mode == "wrap":
        places = places % length
    elif mode == "reflect" and length > 1:
        places = length - 1 - (places % (2 * length - 2) - (length - 1)).abs()
    return data.index_select(axis, places.clamp(0, length - 1))


def pad(
    data: Tensor,
    pads: Ints,
    constant_value: np.ndarray | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    value: float = 0,
) -> Tensor:
    padded = [axis_of(axis, data.ndim) for axis in (range(data.ndim) if axes is None else axes)]
    if len(pads) != 2 * len(padded):
        raise ValueError(f"expected {2 * len(padded)} amounts of padding, got {pads}")
    befores, afters = [0] * data.ndim, [0] * data.ndim
    for place, axis in enumerate(padded):
        befores[axis], afters[axis] = pads[place], pads[place + len(padded)]
    if mode == "constant":
        value = constant_value.item() if constant_value is not None and constant_value.size else value
        if max(pads, default=0) > 0:  # first, since a crop may reach into what the other side adds
            data = F.pad(data, [max(amount, 0) for amount in torch_order(befores, afters)], value=value)
    if min(pads, default=0) < 0:
        data = F.pad(data, [min(amount, 0) for amount in torch_order(befores, afters)])
    for axis, (before, after) in enumerate(zip(befores, afters, strict=True)):
        if max(before, after) > 0 and mode != "constant":
            data = _own_elements(data, axis, max(before, 0), max(after, 0), mode)
    return data


def depth_to_space(input: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = input.shape
    if mode == "DCR":
        input = input.unflatten(1, (blocksize**2, channels // blocksize**2)).transpose(1, 2)
    return F.pixel_shuffle(input.reshape(batch, channels, height, width), blocksize)


def space_to_depth(input: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    out = F.pixel_unshuffle(input, blocksize)
    return (
        out
        if mode == "CRD"
        else out.unflatten(1, (input.shape[1], blocksize**2)).transpose(1, 2).flatten(1, 2)
    )
