"""Convolution. It and its two gradients are each linear in both inputs, and are one another's rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.core.apply import apply
from inbook.core.errors import explain_again, explained, require_tensor
from inbook.core.layout import Layout, Shape, contiguous
from inbook.core.mends import convolution_clash
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, check_same_dtype, integer, per_axis
from inbook.ops.autocasting import in_lower_precision
from inbook.ops.copying import named, zeros_call
from inbook.ops.images import Sizes, apply_to_images, check_settings, kernel_image
from inbook.ops.matmul import product_dtype

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_LARGEST_PADDED_IMAGE = 2**40


class Geometry(NamedTuple):
    stride: Shape
    padding: Shape  # before the first position
    dilation: Shape
    groups: int
    extra: Shape = (0, 0)  # more padding after the last: for padding="same", or less for output_padding

    @property
    def attributes(self) -> list[int]:
        return [*self.stride, *self.padding, *self.dilation, self.groups]


def _output_shape(input: Shape, weight: Shape, geometry: Geometry) -> Shape:
    stride, padding, dilation, groups, extra = geometry
    check_settings(1, stride=stride, dilation=dilation, groups=(groups,))
    check_settings(0, padding=padding)
    if 0 in weight or weight[0] % groups:
        raise RuntimeError(f"expected a weight with filters for each of {groups} groups, got shape {weight}")
    if input[1] != weight[1] * groups:
        raise RuntimeError(f"expected an input with {weight[1] * groups} channels, got {input[1]}")
    padded = tuple(size + 2 * pad + more for size, pad, more in zip(input[2:], padding, extra, strict=True))
    extent = tuple((size - 1) * gap + 1 for size, gap in zip(weight[2:], dilation, strict=True))
    if 0 in input[2:] or any(map(int.__lt__, padded, extent)):
        raise RuntimeError(f"the kernel covers {extent}, more than the padded input's {padded}")
    if math.prod(padded) * max(input[1], weight[0]) > _LARGEST_PADDED_IMAGE:
        raise MemoryError(f"a padded image of {padded} would take {math.prod(padded) * input[1] * 4:,} bytes")
    positions = ((size - reach) // step + 1 for size, reach, step in zip(padded, extent, stride, strict=True))
    return (input[0], weight[0], *positions)


def _image(like: Layout, shape: Shape | None = None, *others: Layout) -> Layout:
    return kernel_image(like, shape, *others).like(product_dtype(like))


def _filters(like: Layout, shape: Shape | None = None) -> Layout:
    return contiguous(product_dtype(like), shape or like.shape)


def _infer(input: Layout, weight: Layout, bias: Layout | None, geometry: Geometry) -> Call:
    out = _image(input, _output_shape(input.shape, weight.shape, geometry), weight)
    check_same_dtype(input=input, weight=weight, bias=bias)
    check_floating("input", input)
    if bias and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"expected a bias of shape {weight.shape[:1]}, got {bias.shape}")
    kernel = f"convolution_{out.dtype.name}"
    read = [_image(input), _filters(weight), bias and _filters(bias)]
    return Call(kernel, [out], read, [input, weight, out], geometry.attributes, [out.like(input.dtype)])


def _infer_input_gradient(incoming: Layout, weight: Layout, shape: Shape, geometry: Geometry) -> Call:
    out, read = _image(incoming, shape), [_image(incoming), _filters(weight)]
    kernel = f"convolution_input_gradient_{out.dtype.name}"
    return Call(kernel, [out], read, [out, weight, incoming], geometry.attributes, [out.like(incoming.dtype)])


def _infer_weight_gradient(incoming: Layout, input: Layout, shape: Shape, geometry: Geometry) -> Call:
    if not incoming.numel:
        return zeros_call(contiguous(input.dtype, shape), 2)
    out, read = _filters(input, shape), [_image(incoming), _image(input)]
    kernel = f"convolution_weight_gradient_{out.dtype.name}"
    return Call(kernel, [out], read, [input, out, incoming], geometry.attributes, [out.like(input.dtype)])


def _convolve(input: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    return apply(CONVOLUTION, (input, weight, None), (geometry,))


def _to_input(grad: Tensor, weight: Tensor, input_layout: Layout, geometry: Geometry) -> Tensor:
    return apply(INPUT_GRADIENT, (grad, weight), (input_layout.shape, geometry))


def _to_weight(grad: Tensor, input: Tensor, weight_layout: Layout, geometry: Geometry) -> Tensor:
    return apply(WEIGHT_GRADIENT, (grad, input), (weight_layout.shape, geometry))


def _multiply_adds(out: Layout, weight: Layout) -> int:
    return out.numel * math.prod(weight.shape[1:])


CONVOLUTION = Op(
    "conv2d",
    Kind.PRODUCT,
    "input weight bias?",
    "geometry",
    infer=_infer,
    multiply_adds=lambda out, input, weight, _: _multiply_adds(out, weight),
    printed="ConvolutionBackward0",
    gradients=[_to_input, _to_weight, lambda grad: grad.sum((0, 2, 3))],
)
INPUT_GRADIENT = Op(
    "conv2d_input_gradient",
    Kind.PRODUCT,
    "incoming weight",
    "shape geometry",
    infer=_infer_input_gradient,
    multiply_adds=lambda _, incoming, weight: _multiply_adds(incoming, weight),
    gradients=[
        lambda grad, weight, geometry: _convolve(grad, weight, geometry),
        lambda grad, incoming, weight_layout, geometry: _to_weight(incoming, grad, weight_layout, geometry),
    ],
)
WEIGHT_GRADIENT = Op(
    "conv2d_weight_gradient",
    Kind.PRODUCT,
    "incoming input",
    "shape geometry",
    infer=_infer_weight_gradient,
    multiply_adds=lambda weight, incoming, _: _multiply_adds(incoming, weight),
    gradients=[
        lambda grad, input, geometry: _convolve(input, grad, geometry),
        lambda grad, incoming, input_layout, geometry: _to_input(incoming, grad, input_layout, geometry),
    ],
)


def _geometry(axes: int, weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: int) -> Geometry:
    """One spatial axis is the second of two, after one of size 1."""
    ones, zeros = (1,) * (2 - axes), (0,) * (2 - axes)
    stride, dilation = ones + per_axis("stride", stride, axes), ones + per_axis("dilation", dilation, axes)
    groups = integer("groups", groups)
    if not isinstance(padding, str) or padding == "valid":
        return Geometry(
            stride,
            zeros + per_axis("padding", 0 if isinstance(padding, str) else padding, axes),
            dilation,
            groups,
        )
    if padding != "same" or stride != (1, 1):
        message = f"padding must be integers, 'valid', or 'same' with a stride of 1, got {padding!r}"
        raise explained(RuntimeError(message))
    totals = [(size - 1) * gap for size, gap in zip(weight.shape[2:], dilation, strict=True)]
    return Geometry(stride, tuple(n // 2 for n in totals), dilation, groups, tuple(n % 2 for n in totals))


def same_padding(kernel: Sequence[int], dilation: Sequence[int]) -> list[int]:
    """What `padding="same"` adds to each side, as `pad` takes it. An odd one out goes after."""
    totals = [(size - 1) * gap for size, gap in zip(kernel, dilation, strict=True)]
    return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


def check_weight(function: str, weight: Tensor, ndim: int) -> None:
    require_tensor(function, weight=weight)
    if weight._array.layout.ndim != ndim:
        raise explained(RuntimeError(f"{function}: expected a {ndim}-D weight"), weight=weight)


def _least_sizes(op: Op, kernel: Shape, geometry: Geometry) -> Shape:
    """The smallest input that gives an output."""
    stride, padding, dilation, _, extra = geometry
    spare = [2 * padding[d] + extra[d] - (kernel[d] - 1) * dilation[d] for d in (0, 1)]
    if op is CONVOLUTION:
        return tuple(1 - each for each in spare)
    return tuple(1 + math.ceil(each / step) for each, step in zip(spare, stride, strict=True))


def _run(function: str, axes: int, op: Op, inputs: tuple[Any, ...], geometry: Geometry) -> Tensor:
    """The op sees a batch of images whatever the user gave, so a clash is described here."""
    try:
        return apply_to_images(function, axes, op, inputs, geometry)[0]
    except RuntimeError as error:
        (input, weight, *_), groups = inputs, geometry.groups
        if min(groups, *geometry.stride) > 0:
            channels = weight.shape[1] * groups if op is CONVOLUTION else weight.shape[0]
            least = _least_sizes(op, weight.shape[2:], geometry)[-axes:]
            explain_again(
                error, function, convolution_clash(tuple(input.shape), channels, least, groups), input=input
            )
        raise


@in_lower_precision
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out_channels, channels / groups, h, w) over images (batch, channels, height, width)."""
    check_weight("conv2d", weight, 4)
    geometry = _geometry(2, weight, stride, padding, dilation, groups)
    return _run("conv2d", 2, CONVOLUTION, (input, weight, bias), geometry)


@in_lower_precision
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out_channels, channels / groups, size) along signals (batch, channels, length)."""
    check_weight("conv1d", weight, 3)
    flat = weight.unsqueeze(2)
    geometry = _geometry(1, flat, stride, padding, dilation, groups)
    return named(_run("conv1d", 1, CONVOLUTION, (input, flat, bias), geometry), CONVOLUTION.printed)


def _transposed_shape(input: Shape, weight: Shape, geometry: Geometry) -> Shape:
    stride, padding, dilation, groups, extra = geometry
    if input[1] != weight[0]:
        raise RuntimeError(f"expected an input with {weight[0]} channels, got {input[1]}")
    if any(not 0 <= -less < max(steps) for less, *steps in zip(extra, stride, dilation, strict=True)):
        raise RuntimeError("output_padding must be smaller than the stride or the dilation")
    sizes = [
        (input[2 + d] - 1) * stride[d] - 2 * padding[d] + dilation[d] * (weight[2 + d] - 1) + 1 - extra[d]
        for d in (0, 1)
    ]
    if min(*sizes, *input[2:]) < 1:
        raise RuntimeError(f"an input of shape {input} would give an output of size {tuple(sizes)}")
    shape = (input[0], weight[1] * groups, *sizes)
    _output_shape(shape, weight, geometry)  # the convolution that this one reverses must make sense
    return shape


def _infer_transposed(input: Layout, weight: Layout, geometry: Geometry) -> Call:
    shape = _transposed_shape(input.shape, weight.shape, geometry)
    check_same_dtype(input=input, weight=weight)
    check_floating("input", input)
    return _infer_input_gradient(input, weight, shape, geometry)


TRANSPOSED = Op(
    "conv_transpose2d",
    Kind.PRODUCT,
    "input weight",
    "geometry",
    infer=_infer_transposed,
    multiply_adds=lambda _, input, weight: _multiply_adds(input, weight),
    printed=CONVOLUTION.printed,
    gradients=[
        lambda grad, weight, geometry: _convolve(grad, weight, geometry),
        lambda grad, input, weight_layout, geometry: _to_weight(input, grad, weight_layout, geometry),
    ],
)


def _transposed(axes: int, input: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    function, (stride, padding, output_padding, groups, dilation) = f"conv_transpose{axes}d", settings
    geometry = _geometry(axes, weight, stride, per_axis("padding", padding, axes), dilation, groups)
    less = (0,) * (2 - axes) + tuple(-more for more in per_axis("output_padding", output_padding, axes))
    out = _run(function, axes, TRANSPOSED, (input, weight), geometry._replace(extra=less))
    if bias is not None:
        require_tensor(function, bias=bias)
        channels = out.shape[-axes - 1]
        if bias.shape != (channels,) or bias.dtype is not out.dtype:
            error = RuntimeError(f"{function}: expected a {out.dtype.name} bias of shape ({channels},)")
            raise explained(error, bias=bias)
        out = out + bias.reshape(channels, *(1,) * axes)
    return named(out, CONVOLUTION.printed)


@in_lower_precision
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """Run a convolution's data flow backwards, with filters (channels, out_channels / groups, h, w)."""
    check_weight("conv_transpose2d", weight, 4)
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


@in_lower_precision
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """Run a convolution's data flow backwards, with filters (channels, out_channels / groups, size)."""
    check_weight("conv_transpose1d", weight, 3)
    return _transposed(1, input, weight.unsqueeze(2), bias, stride, padding, output_padding, groups, dilation)
