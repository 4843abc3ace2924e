"""Max and average pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, integer, per_axis
from inbook.ops.autocasting import in_float32_on_cpu
from inbook.ops.copying import cast, named
from inbook.ops.images import Sizes, apply_to_images, check_settings, stored_image

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Windows(NamedTuple):
    kernel: Shape = (0, 0)
    stride: Shape = (1, 1)
    padding: Shape = (0, 0)
    dilation: Shape = (1, 1)
    ceil_mode: bool = False
    counts_padding: bool = False
    divisor: int = 0
    adapts_to: Shape | None = None  # an output size, instead of all the above

    @property
    def attributes(self) -> list[int]:
        return [*self.kernel, *self.stride, *self.padding, *self.dilation, self.counts_padding, self.divisor]


def _positions(size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> int:
    slack = size + 2 * padding - (kernel - 1) * dilation - 1
    count = (slack + (stride - 1) * ceil_mode) // stride + 1
    return count - (ceil_mode and (count - 1) * stride >= size + padding)  # no window starts in the padding


def _output_shape(input: Shape, windows: Windows) -> Shape:
    if 0 in input[1:] or input[2] * input[3] >= 2**31:
        raise RuntimeError(f"expected images with channels, and from 1 to 2**31 pixels, got shape {input}")
    if windows.adapts_to is not None:
        check_settings(1, output_size=windows.adapts_to)
        return (*input[:2], *windows.adapts_to)
    kernel, stride, padding, dilation = windows[:4]
    check_settings(1, kernel_size=kernel, stride=stride, dilation=dilation)
    if any(not 0 <= pad <= size // 2 for pad, size in zip(padding, kernel, strict=True)):
        raise RuntimeError(f"padding must be from 0 to half the kernel size {kernel}, got {padding}")
    sizes = [
        _positions(input[2 + d], kernel[d], stride[d], padding[d], dilation[d], windows.ceil_mode)
        for d in (0, 1)
    ]
    if min(sizes) < 1:
        raise RuntimeError(f"an input of shape {input} is too small for a kernel of size {kernel}")
    return (*input[:2], *sizes)


def _positions_like(image: Layout) -> Layout:
    """Positions are as wide as the working values, so that one vector of each covers the same channels."""
    return image.like(dtypes.int32 if dtypes.working_dtype(image.dtype).itemsize == 4 else dtypes.int64)


def _infer_max(input: Layout, windows: Windows) -> Call:
    out = stored_image(input, _output_shape(input.shape, windows))
    outputs, results = [out, _positions_like(out)], [out.like(input.dtype), _positions_like(out)]
    return Call(
        f"max_pool_{out.dtype.name}",
        outputs,
        [stored_image(input)],
        [input, out],
        windows.attributes,
        results,
    )


def _infer_average(input: Layout, windows: Windows) -> Call:
    check_floating("input", input)
    out = stored_image(input, _output_shape(input.shape, windows))
    kernel, results = f"avg_pool_{out.dtype.name}", [out.like(input.dtype)]
    return Call(kernel, [out], [stored_image(input)], [input, out], windows.attributes, results)


def _gradient_call(kernel: str, incoming: Layout, shape: Shape, windows: Windows) -> Call:
    out, image = stored_image(incoming, shape), stored_image(incoming)
    read, results = [image, _positions_like(image)], [out.like(incoming.dtype)]
    return Call(f"{kernel}_{out.dtype.name}", [out], read, [out, incoming], windows.attributes, results)


def _max_gradient(grad: Tensor, input_layout: Layout, positions: Tensor, windows: Windows) -> Tensor:
    return apply(MAX_POOL_GRADIENT, (grad, positions), (input_layout.shape, windows))


def _average_gradient(grad: Tensor, input_layout: Layout, windows: Windows) -> Tensor:
    return apply(AVG_POOL_GRADIENT, (grad,), (input_layout.shape, windows))


MAX_POOL = Op(
    "max_pool2d",
    Kind.REDUCTION,
    "input",
    "windows",
    outputs="out positions",
    infer=_infer_max,
    printed="MaxPool2DWithIndicesBackward0",
    gradients=[_max_gradient],
)
MAX_POOL_GRADIENT = Op(
    "max_pool2d_gradient",
    Kind.MOVEMENT,
    "incoming positions",
    "shape windows",
    infer=lambda incoming, _, shape, windows: _gradient_call("max_pool_gradient", incoming, shape, windows),
    gradients=[lambda grad, positions: grad.flatten(2).gather(2, positions.flatten(2)).view(positions.shape)],
)
AVG_POOL = Op(
    "avg_pool2d",
    Kind.REDUCTION,
    "input",
    "windows",
    infer=_infer_average,
    printed="AvgPool2DBackward0",
    gradients=[_average_gradient],
)
AVG_POOL_GRADIENT = Op(
    "avg_pool2d_gradient",
    Kind.MOVEMENT,
    "incoming",
    "shape windows",
    infer=lambda incoming, shape, windows: _gradient_call("avg_pool_gradient", incoming, shape, windows),
    gradients=[lambda grad, windows: apply(AVG_POOL, (grad,), (windows,))],
)


# Repeating each pixel over a block is the reverse of summing each block.
REPEAT_PIXELS = Op(
    "upsample_nearest2d",
    Kind.MOVEMENT,
    "input",
    "shape windows",
    infer=AVG_POOL_GRADIENT.infer,
    gradients=AVG_POOL_GRADIENT.gradients,
)


def repeat_pixels(images: Tensor, factors: Shape) -> Tensor:
    """Enlarge floating-point images by a whole factor along each axis."""
    batch, channels, height, width = images.shape
    shape = (batch, channels, height * factors[0], width * factors[1])
    windows = Windows(factors, factors, divisor=1)
    _output_shape(shape, windows)  # the pooling that this reverses must be within the kernel's limits
    return apply(REPEAT_PIXELS, (images,), (shape, windows))


def _windows(axes: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> Windows:
    ones, zeros = (1,) * (2 - axes), (0,) * (2 - axes)
    return Windows(
        ones + per_axis("kernel_size", kernel, axes),
        ones + per_axis("stride", kernel if stride in (None, (), []) else stride, axes),
        zeros + per_axis("padding", padding, axes),
        ones + per_axis("dilation", dilation, axes),
        bool(ceil_mode),
    )


def max_pool(function: str, input: Tensor, axes: int, windows: Windows, return_indices: bool) -> Any:
    values, positions = apply_to_images(function, axes, MAX_POOL, (input,), windows)
    return (values, cast(positions, dtypes.int64)) if return_indices else values


def _avg_pool(function: str, input: Tensor, axes: int, windows: Windows) -> Tensor:
    return apply_to_images(function, axes, AVG_POOL, (input,), windows)[0]


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest value in each window of a signal."""
    windows = _windows(1, kernel_size, stride, padding, dilation, ceil_mode)
    return max_pool("max_pool1d", input, 1, windows, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest value in each window of an image. The stride defaults to the window's size."""
    windows = _windows(2, kernel_size, stride, padding, dilation, ceil_mode)
    return max_pool("max_pool2d", input, 2, windows, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Return the mean of each window of a signal."""
    windows = _windows(1, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool("avg_pool1d", input, 1, windows._replace(counts_padding=bool(count_include_pad)))


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window of an image. The stride defaults to the window's size."""
    if divisor_override == 0:
        raise explained(RuntimeError("avg_pool2d: divisor_override can't be zero"))
    windows = _windows(2, kernel_size, stride, padding, 1, ceil_mode)._replace(
        counts_padding=bool(count_include_pad), divisor=integer("divisor_override", divisor_override or 0)
    )
    return _avg_pool("avg_pool2d", input, 2, windows)


def adaptive_windows(input: Tensor, output_size: Any, axes: int) -> Windows:
    require_tensor(f"adaptive_pool{axes}d", input=input)
    if isinstance(output_size, tuple | list) and len(output_size) == axes:
        own = (1,) * axes + input._array.layout.shape
        output_size = [own[d - axes] if size is None else size for d, size in enumerate(output_size)]
    return Windows(adapts_to=(1,) * (2 - axes) + per_axis("output_size", output_size, axes))


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Return the means of windows chosen to give a signal of a certain length."""
    return _avg_pool("adaptive_avg_pool1d", input, 1, adaptive_windows(input, output_size, 1))


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Return the means of windows chosen to give an image of a certain size. None keeps a size."""
    windows = adaptive_windows(input, output_size, 2)
    if windows.adapts_to == (1, 1) and (input.ndim > 4 or (input.ndim == 2 and output_size == 1)):
        return input.mean((-2, -1), keepdim=True)  # PyTorch takes any batch shape for this size alone
    return _avg_pool("adaptive_avg_pool2d", input, 2, windows)


def adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """Return the maxima of windows chosen to give a signal of a certain length."""
    return max_pool("adaptive_max_pool1d", input, 1, adaptive_windows(input, output_size, 1), return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """Return the maxima of windows chosen to give an image of a certain size. None keeps a size."""
    return max_pool("adaptive_max_pool2d", input, 2, adaptive_windows(input, output_size, 2), return_indices)


def _max_unpool(
    input: Tensor, indices: Tensor, axes: int, windows: Windows, size: Sequence[int] | None
) -> Tensor:
    function = f"max_unpool{axes}d"
    require_tensor(function, input=input, indices=indices)
    if input.ndim - axes not in (1, 2) or indices.shape != input.shape:
        error = RuntimeError(
            f"{function}: expected a {axes + 1}-D or {axes + 2}-D input, and indices of its shape"
        )
        raise explained(error, input=input, indices=indices)
    last = range(-axes, 0)
    usual = [
        (input.shape[d] - 1) * windows.stride[d] + windows.kernel[d] - 2 * windows.padding[d] for d in last
    ]
    size = usual if size is None else size
    if len(size) not in (axes, axes + 2) or any(abs(size[d] - usual[d]) >= windows.stride[d] for d in last):
        message = f"{function}: output_size must be within a stride of {tuple(usual)}, got {tuple(size)}"
        raise explained(ValueError(message), input=input)
    out = input.new_zeros(*input.shape[:-axes], math.prod(size[-axes:]))
    out.scatter_(-1, indices.flatten(-axes), input.flatten(-axes))
    return named(out.unflatten(-1, size[-axes:]), "MaxUnpool2DBackward0")


@in_float32_on_cpu
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool1d` found back where they were, with zeros elsewhere."""
    return _max_unpool(input, indices, 1, _windows(1, kernel_size, stride, padding, 1, False), output_size)


@in_float32_on_cpu
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool2d` found back where they were, with zeros elsewhere."""
    return _max_unpool(input, indices, 2, _windows(2, kernel_size, stride, padding, 1, False), output_size)
