"""Max and average pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, integer, per_axis
from inbook.ops.copying import cast
from inbook.ops.images import apply_to_images, check_settings, kernel_image

if TYPE_CHECKING:
    from inbook._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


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
    """Positions are as wide as the values, so that one vector of each covers the same channels."""
    return image.like(dtypes.int32 if image.dtype.itemsize == 4 else dtypes.int64)


def _infer_max(input: Layout, windows: Windows) -> Call:
    out = kernel_image(input, _output_shape(input.shape, windows))
    outputs, results = [out, _positions_like(out)], [out.like(input.dtype), _positions_like(out)]
    return Call(
        f"max_pool_{out.dtype.name}",
        outputs,
        [kernel_image(input)],
        [input, out],
        windows.attributes,
        results,
    )


def _infer_average(input: Layout, windows: Windows) -> Call:
    check_floating("input", input)
    out = kernel_image(input, _output_shape(input.shape, windows))
    kernel, results = f"avg_pool_{out.dtype.name}", [out.like(input.dtype)]
    return Call(kernel, [out], [kernel_image(input)], [input, out], windows.attributes, results)


def _gradient_call(kernel: str, incoming: Layout, shape: Shape, windows: Windows) -> Call:
    out, image = kernel_image(incoming, shape), kernel_image(incoming)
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
    return _avg_pool("adaptive_avg_pool2d", input, 2, adaptive_windows(input, output_size, 2))
