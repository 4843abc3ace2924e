"""Convolution and pooling in three dimensions, on the kernels for two."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from inbook.core.errors import explained, require_tensor
from inbook.core.mends import convolution_clash
from inbook.ops.arguments import per_axis
from inbook.ops.autocasting import in_float32_on_cpu, in_lower_precision
from inbook.ops.convolution import CONVOLUTION, check_weight, conv2d, same_padding
from inbook.ops.copying import named
from inbook.ops.creation import arange
from inbook.ops.images import Sizes
from inbook.ops.padding import pad
from inbook.ops.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from inbook.ops.precision import narrowed, widened

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _check_volumes(function: str, input: Tensor) -> None:
    require_tensor(function, input=input)
    if input.ndim not in (4, 5):
        wanted = "a 5-D input (batch, channels, depth, height, width) or a 4-D one"
        raise explained(RuntimeError(f"{function}: expected {wanted}"), input=input)


@in_lower_precision
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out_channels, channels / groups, d, h, w) through volumes (batch, channels, D, H, W)."""
    _check_volumes("conv3d", input)
    check_weight("conv3d", weight, 5)
    steps, gaps = per_axis("stride", stride, 3), per_axis("dilation", dilation, 3)
    if padding == "same" and steps == (1, 1, 1):
        sides = same_padding(weight.shape[2:], gaps)
    else:
        margins = per_axis("padding", 0 if padding == "valid" else padding, 3)
        sides = [margin for margin in reversed(margins) for _ in range(2)]
    if min(*steps, *gaps) < 1 or min(sides) < 0:
        raise explained(
            RuntimeError("conv3d: stride and dilation must be positive, and padding not negative")
        )
    volumes = pad(input if input.ndim == 5 else input.unsqueeze(0), sides)
    slack = volumes.shape[2] - (weight.shape[2] - 1) * gaps[0]
    if slack < 1 or volumes.shape[1] != weight.shape[1] * groups:
        error = RuntimeError(
            f"conv3d: expected {weight.shape[1] * groups} channels, at least as deep as the kernel"
        )
        added = [sides[at] + sides[at + 1] for at in (4, 2, 0)]
        least = tuple((weight.shape[2 + d] - 1) * gaps[d] + 1 - added[d] for d in range(3))
        clash = convolution_clash(tuple(input.shape), weight.shape[1] * groups, least, max(groups, 1))
        raise explained(error, clash, input=input, weight=weight)
    # The slices that one output slice reads become further channels of one image.
    firsts = arange(0, slack, steps[0], device=input.device)
    depths = firsts[:, None] + arange(weight.shape[2], device=input.device) * gaps[0]
    images = volumes[:, :, depths].transpose(1, 2).flatten(2, 3).flatten(0, 1)
    slices = conv2d(images, weight.flatten(1, 2), bias, steps[1:], 0, gaps[1:], groups)
    out = slices.unflatten(0, (len(volumes), len(depths))).transpose(1, 2).contiguous()
    return named(out if input.ndim == 5 else out.squeeze(0), CONVOLUTION.printed)


def _per_pass(**settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split window settings into those for pooling each slice, and those for pooling across the slices."""
    settings["stride"] = settings["stride"] or settings["kernel_size"]
    triples = {name: per_axis(name, value, 3) for name, value in settings.items()}
    within = {name: triple[1:] for name, triple in triples.items()}
    return within, {name: (triple[0], int(name != "padding")) for name, triple in triples.items()}


def _as_columns(slices: Tensor, input: Tensor) -> Tensor:
    """Pooled slices (..., C × D, H', W') as images (..., C, D, H' × W')."""
    return slices.reshape(*input.shape[:-2], slices.shape[-2] * slices.shape[-1])


@in_float32_on_cpu
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest value in each window of a volume."""
    _check_volumes("max_pool3d", input)
    within, across = _per_pass(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    pool = functools.partial(max_pool2d, ceil_mode=ceil_mode, return_indices=True)
    slices, pixels = pool(input.flatten(-4, -3), **within)
    columns, winners = pool(_as_columns(slices, input), **across)
    out = named(columns.unflatten(-1, slices.shape[-2:]).contiguous(), "MaxPool3DWithIndicesBackward0")
    if not return_indices:
        return out
    depths = winners // columns.shape[-1]
    places = depths * (input.shape[-2] * input.shape[-1]) + _as_columns(pixels, input).gather(-2, depths)
    return out, places.reshape(out.shape).contiguous()


def _averaged(
    function: str, input: Tensor, within: Callable[[Tensor], Tensor], across: Callable[[Tensor], Tensor]
) -> Tensor:
    slices = within(widened(function, input).flatten(-4, -3))
    out = across(_as_columns(slices, input)).unflatten(-1, slices.shape[-2:])
    return narrowed(out.contiguous(), input, "AvgPool3DBackward0")


@in_float32_on_cpu
def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window of a volume."""
    _check_volumes("avg_pool3d", input)
    within, across = _per_pass(kernel_size=kernel_size, stride=stride, padding=padding)
    pool = functools.partial(avg_pool2d, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _averaged(
        "avg_pool3d",
        input,
        lambda x: pool(x, **within, divisor_override=divisor_override),
        lambda x: pool(x, **across, divisor_override=divisor_override and 1),
    )


@in_float32_on_cpu
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Return the means of windows chosen to give a volume of a certain size. None keeps a size."""
    _check_volumes("adaptive_avg_pool3d", input)
    sizes = output_size if isinstance(output_size, Sequence) else (output_size,) * 3
    if len(sizes) != 3:
        raise explained(RuntimeError(f"adaptive_avg_pool3d: expected one size or three, got {output_size}"))
    return _averaged(
        "adaptive_avg_pool3d",
        input,
        lambda x: adaptive_avg_pool2d(x, sizes[1:]),
        lambda x: adaptive_avg_pool2d(x, (sizes[0], None)),
    )
