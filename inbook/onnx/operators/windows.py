"""Convolution and pooling. ONNX pads each side by its own amount, where PyTorch pads both alike."""

import math
from typing import Any, NamedTuple

import inbook
from inbook import Tensor
from inbook.nn import functional as F
from inbook.onnx.operators.shapes import torch_order
from inbook.onnx.operators.signatures import AutoPad, Ints, Node


class _Axis(NamedTuple):
    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded_by(self, total: int, auto_pad: str) -> "_Axis":
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)

    def overhang(self, ceil_mode: int) -> int:
        """How far the last window reaches past the padding. None may start past the input."""
        slack = self.before + self.length + self.after - self.span
        extra = -slack % self.stride if ceil_mode else 0
        return extra if slack + extra < self.before + self.length else 0


def _axes(
    input: Tensor, kernel: Ints, strides: Ints | None, dilations: Ints | None, pads: Ints | None
) -> list[_Axis]:
    count = len(kernel)
    if input.ndim != count + 2:
        raise RuntimeError(f"expected an input with {count + 2} dimensions, got shape {tuple(input.shape)}")
    if not 1 <= count <= 3:
        raise NotImplementedError(f"windows may have 1 to 3 dimensions, got {count}")
    strides, dilations, pads = strides or [1] * count, dilations or [1] * count, pads or [0] * 2 * count
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(
        *kernel, *strides, *dilations
    ) < 1:
        raise ValueError(
            f"strides {strides}, dilations {dilations} or pads {pads} don't suit a kernel of {kernel}"
        )
    return list(map(_Axis, input.shape[2:], kernel, strides, dilations, pads[:count], pads[count:]))


def _auto_padded(axes: list[_Axis], auto_pad: str) -> list[_Axis]:
    if not auto_pad.startswith("SAME"):
        return axes
    reaches = [(-(-axis.length // axis.stride) - 1) * axis.stride + axis.span for axis in axes]
    return [axis.padded_by(max(n - axis.length, 0), auto_pad) for axis, n in zip(axes, reaches, strict=True)]


def _padded(input: Tensor, befores: Ints, afters: Ints, value: float = 0) -> Tensor:
    return F.pad(input, torch_order(befores, afters), value=value) if any(befores) or any(afters) else input


def _kernel(weight: Tensor, declared: Ints | None) -> Ints:
    if declared and tuple(declared) != weight.shape[2:]:
        raise ValueError(f"kernel_shape is {declared}, but the weight has shape {tuple(weight.shape)}")
    return weight.shape[2:]


def conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes = _auto_padded(_axes(input, _kernel(weight, kernel_shape), strides, dilations, pads), auto_pad)
    _, _, steps, gaps, befores, afters = zip(*axes, strict=True)
    if befores != afters:
        input, befores = _padded(input, befores, afters), (0,) * len(axes)
    return (F.conv1d, F.conv2d, F.conv3d)[len(axes) - 1](input, weight, bias, steps, befores, gaps, group)


def _transposed_volumes(input: Tensor, weight: Tensor, axes: list[_Axis], group: int) -> Tensor:
    """Each slice makes one for each of the kernel's slices, and those at one depth are added."""
    (batch, _, depth), (first, *others) = input.shape[:3], axes
    steps, gaps = [axis.stride for axis in others], [axis.dilation for axis in others]
    images = input.transpose(1, 2).flatten(0, 1)
    images = F.conv_transpose2d(images, weight.flatten(1, 2), None, steps, 0, 0, group, gaps)
    slices = images.unflatten(1, (weight.shape[1] * group, first.kernel)).unflatten(0, (batch, depth))
    slices = slices.transpose(1, 2).flatten(2, 3)
    starts, offsets = (inbook.arange(n, device=input.device) for n in (depth, first.kernel))
    depths = (starts[:, None] * first.stride + offsets * first.dilation).flatten()
    out = slices.new_zeros(*slices.shape[:2], (depth - 1) * first.stride + first.span, *slices.shape[3:])
    return out.index_add(2, depths, slices)


def conv_transpose(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes = _axes(input, _kernel(weight, kernel_shape), strides, dilations, pads)
    extras = output_padding or [0] * len(axes)
    if output_shape or auto_pad.startswith("SAME"):
        sizes = output_shape[-len(axes) :] if output_shape else [axis.length * axis.stride for axis in axes]
        for d, (axis, extra, size) in enumerate(zip(axes, extras, sizes, strict=True)):
            total = (axis.length - 1) * axis.stride + axis.span + extra - size
            axes[d] = axis.padded_by(total, auto_pad) if total > 0 else axis._replace(before=0, after=total)
    _, _, steps, gaps, befores, afters = zip(*axes, strict=True)
    if len(axes) == 3:
        out = _transposed_volumes(input, weight, axes, group)
    else:
        function = (F.conv_transpose1d, F.conv_transpose2d)[len(axes) - 1]
        if befores == afters and all(extra < step for extra, step in zip(extras, steps, strict=True)):
            return function(input, weight, bias, steps, befores, extras, group, gaps)
        out = function(input, weight, None, steps, 0, 0, group, gaps)
    out = _padded(out, [-n for n in befores], [extra - n for extra, n in zip(extras, afters, strict=True)])
    return out if bias is None else out + bias.reshape(-1, *[1] * len(axes))


def _is_pytorchs(axes: list[_Axis]) -> bool:
    return all(axis.before == axis.after <= axis.kernel // 2 for axis in axes)


def _flat_positions(input: Tensor, is_column_major: int) -> Tensor:
    positions = inbook.arange(input.numel(), device=input.device)
    if not is_column_major:
        return positions.reshape(input.shape)
    return positions.reshape(*input.shape[:2], *input.shape[:1:-1]).permute(
        0, 1, *range(input.ndim - 1, 1, -1)
    )


def max_pool(
    input: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    kernel_shape: Ints,
    pads: Ints | None = None,
    storage_order: int = 0,
    strides: Ints | None = None,
    node: Node,
) -> Any:
    axes = _auto_padded(_axes(input, kernel_shape, strides, dilations, pads), auto_pad)
    _, kernel, steps, gaps, befores, _ = zip(*axes, strict=True)
    pool, is_ceil = (
        (F.max_pool1d, F.max_pool2d, F.max_pool3d)[len(axes) - 1],
        ceil_mode and auto_pad == "NOTSET",
    )
    positions = _flat_positions(input, storage_order) if node.wants(1) else None
    if _is_pytorchs(axes):
        found = pool(input, kernel, steps, befores, gaps, bool(is_ceil), node.wants(1))
    else:
        afters = [axis.after + axis.overhang(is_ceil) for axis in axes]
        positions = positions if positions is None else _padded(positions, befores, afters)
        padded = _padded(input if input.is_floating_point() else input.float(), befores, afters, -math.inf)
        found = pool(padded, kernel, steps, 0, gaps, False, node.wants(1))
    if positions is None:
        return found.to(input.dtype)
    values, indices = found
    return values.to(input.dtype), positions.flatten(2).gather(2, indices.flatten(2)).reshape(indices.shape)


def _window_sums(padded: Tensor, axes: list[_Axis]) -> Tensor:
    for dim, axis in enumerate(axes, 2):
        padded = padded.unfold(dim, axis.span, axis.stride)[..., :: axis.dilation].sum(-1)
    return padded


def average_pool(
    input: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes = _auto_padded(_axes(input, kernel_shape, strides, dilations, pads), auto_pad)
    lengths, kernel, steps, gaps, befores, afters = zip(*axes, strict=True)
    is_ceil = ceil_mode and auto_pad == "NOTSET"
    if _is_pytorchs(axes) and max(gaps) == 1:
        pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[len(axes) - 1]
        return pool(input, kernel, steps, befores, bool(is_ceil), bool(count_include_pad))
    nothing, overhangs = [0] * len(axes), [axis.overhang(is_ceil) for axis in axes]
    counted = _padded(input.new_ones(1, 1, *lengths), befores, afters, bool(count_include_pad))
    sums, counts = (
        _window_sums(_padded(each, nothing, overhangs), axes)
        for each in (_padded(input, befores, afters), counted)
    )
    return sums / counts.clamp(min=1)


def global_average_pool(input: Tensor) -> Tensor:
    if input.ndim == 4:
        return F.adaptive_avg_pool2d(input, 1)
    return input.mean(tuple(range(2, input.ndim)), keepdim=True) if input.ndim > 2 else input


def global_max_pool(input: Tensor) -> Tensor:
    return input.amax(tuple(range(2, input.ndim)), keepdim=True) if input.ndim > 2 else input
