"""Convolution and its two gradients. See kernels/cpu/typed/convolution.h for the plan.

cuDNN wants the filters channels-last, like the images, so they pass through scratch memory.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from inbook.backend import gpu
from inbook.backend.cudnn.graphs import Choices, Graph, Run, View, address, are_aligned, take_scratch
from inbook.backend.library import CData, ffi

INPUT, WEIGHT, OUT = range(3)  # as the plan has them
MOST_WORKSPACE = 2**30  # since scratch memory is kept


def _channels_last(view: View) -> View:
    _, channels, height, width = view.shape
    return view._replace(strides=(height * width * channels, 1, width * channels, channels))


def _geometry(views: Sequence[View], attributes: Sequence[int]) -> dict[str, list[int]] | None:
    stride, padding, dilation = (list(attributes[at : at + 2]) for at in (0, 2, 4))
    after = []
    for d in (0, 1):
        size, taps, positions = (view.shape[2 + d] for view in views)
        # Any padding from `least` to a stride more gives this output. More engines take it if it is even.
        least = (positions - 1) * stride[d] + (taps - 1) * dilation[d] + 1 - size - padding[d]
        after.append(min(max(padding[d], least), least + stride[d] - 1))
    if min(after) < 0:
        return None
    return {"pre_padding": padding, "post_padding": after, "stride": stride, "dilation": dilation}


def _reordering(weight: View, *, to_channels_last: bool) -> gpu.GpuKernel | None:
    """The copy between the two orders of the filters, unless they are the same."""
    filters, channels, taps = weight.shape[0], weight.shape[1], math.prod(weight.shape[2:])
    if channels == 1 or taps == 1:
        return None
    slow, fast = (taps, channels) if to_channels_last else (channels, taps)
    walks = [View(weight.dtype, (filters, slow, fast), (slow * fast, *x)) for x in ((1, slow), (fast, 1))]
    return gpu.GpuKernel(gpu.machine.runtime(), "copy", walks, [0])


def _call(kernel: gpu.GpuKernel, context: CData, *addresses: int) -> None:
    kernel.function(context, kernel.pointer, [ffi.cast("void *", each) for each in addresses])


def _prepare(
    operation: str, roles: Sequence[int], views: Sequence[View], attributes: Sequence[int], choices: Choices
) -> Run | None:
    """`roles` tells what the kernel's two inputs and its output are."""
    dtype, geometry = views[OUT].dtype, _geometry(views, attributes)
    if geometry is None:
        return None
    graph = Graph(dtype)
    first, second = (graph.input(_channels_last(views[role])) for role in roles[:2])
    inputs = (second, first) if operation == "conv_wgrad" else (first, second)
    graph.output(getattr(graph.operations, operation)(*inputs, **geometry), _channels_last(views[roles[2]]))
    barred = ["DOWN_CONVERT_INPUTS"]
    barred += ["NONDETERMINISTIC"] * choices.is_deterministic
    barred += ["TENSOR_CORE"] * (dtype.name == "float32" and not choices.allows_tf32)
    if not graph.build(barred, MOST_WORKSPACE):
        return None

    place, makes_weight = roles.index(WEIGHT), roles[2] == WEIGHT
    reorder = _reordering(views[WEIGHT], to_channels_last=not makes_weight)
    weight_bytes = math.prod(views[WEIGHT].shape) * dtype.itemsize if reorder else 0
    add_bias = gpu.GpuKernel(gpu.machine.runtime(), "add_bias", [views[OUT]], ())

    def run(context: CData, operands: Any) -> bool:
        addresses = [*map(address, operands)]
        bias = addresses.pop(2) if roles[2] == OUT else 0
        workspace, reordered = take_scratch(context, graph.workspace_bytes, weight_bytes)
        weight = addresses[place]
        if reorder:
            addresses[place] = reordered
        if not are_aligned(addresses):
            return False
        if reorder and not makes_weight:
            _call(reorder, context, weight, reordered)
        graph.run(context, addresses, workspace)
        if reorder and makes_weight:
            _call(reorder, context, reordered, weight)
        if bias:
            _call(add_bias, context, bias, addresses[2])
        return True

    return run


PREPARERS = {
    f"{kernel}_{dtype}": functools.partial(_prepare, operation, roles)
    for kernel, operation, roles in (
        ("convolution", "conv_fprop", (INPUT, WEIGHT, OUT)),
        ("convolution_input_gradient", "conv_dgrad", (OUT, WEIGHT, INPUT)),
        ("convolution_weight_gradient", "conv_wgrad", (OUT, INPUT, WEIGHT)),
    )
    for dtype in ("float16", "bfloat16", "float32")
}
