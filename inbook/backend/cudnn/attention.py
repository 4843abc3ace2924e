"""Attention in half precision, with no mask but the causal one. See kernels/cpu/typed/attention.c.

A graph has its scale built in. So the second attribute has the bits of that float: 0 if it may change, or if
there is a mask.
Backward is given nothing that forward made, so it runs forward again, into scratch memory.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

from inbook.backend.cudnn.graphs import (
    ALIGNMENT,
    Choices,
    Graph,
    Run,
    View,
    address,
    are_aligned,
    take_scratch,
)
from inbook.backend.library import CData

MASK = 3  # among the layouts, after the query, key and value


def _by_heads(view: View) -> View | None:
    """As (batch, heads, length, features), if cuDNN's loads of 16 bytes can follow its strides."""
    missing = 4 - len(view.shape)
    if missing < 0 or view.strides[-1] != 1:
        return None
    shape, strides = (1,) * missing + view.shape, [0] * missing + list(view.strides)
    for d in (2, 1, 0):
        if shape[d] == 1:
            strides[d] = max(size * step for size, step in zip(shape[d + 1 :], strides[d + 1 :], strict=True))
    if any(step == 0 or step * view.dtype.itemsize % ALIGNMENT for step in strides[:3]):
        return None
    return View(view.dtype, shape, tuple(strides))


def _statistics(query: View) -> View:
    """The logarithm of each query's total weight."""
    batch, heads, length, _ = query.shape
    return View(None, (batch, heads, length, 1), (heads * length, length, 1, 1))


def _forward(views: Sequence[View], options: dict[str, Any], *, with_statistics: bool) -> Graph | None:
    graph = Graph(views[0].dtype)
    out, statistics = graph.operations.sdpa(
        *map(graph.input, views[:3]), generate_stats=with_statistics, **options
    )
    graph.output(out, views[3])
    if with_statistics:
        graph.output(statistics, _statistics(views[0]), is_float32=True)
    return graph if graph.build() else None


def _prepare_forward(views: Sequence[View], options: dict[str, Any], _: Choices) -> Run | None:
    if (graph := _forward(views, options, with_statistics=False)) is None:
        return None

    def run(context: CData, operands: Any) -> bool:
        _, query, key, value, _, out = map(address, operands)
        if not are_aligned(addresses := (query, key, value, out)):
            return False
        graph.run(context, addresses, *take_scratch(context, graph.workspace_bytes))
        return True

    return run


def _prepare_backward(views: Sequence[View], options: dict[str, Any], choices: Choices) -> Run | None:
    incoming, totals = (
        views[3],
        _statistics(views[0]),
    )  # the first is dense, and lends its layout to the output
    graph = Graph(incoming.dtype)
    gradients = graph.operations.sdpa_backward(
        *map(graph.input, (*views[:3], incoming, incoming)),
        graph.input(totals, is_float32=True),
        use_deterministic_algorithm=choices.is_deterministic,
        **options,
    )
    for gradient, view in zip(gradients, views[4:], strict=True):
        graph.output(gradient, view)
    if not graph.build() or (forward := _forward(views, options, with_statistics=True)) is None:
        return None
    workspace_bytes = max(graph.workspace_bytes, forward.workspace_bytes)
    sizes = workspace_bytes, math.prod(incoming.shape) * incoming.dtype.itemsize, math.prod(totals.shape) * 4

    def run(context: CData, operands: Any) -> bool:
        _, query, key, value, _, to_out, *results = map(address, operands)
        if not are_aligned((query, key, value, to_out, *results)):
            return False
        workspace, out, statistics = take_scratch(context, *sizes)
        forward.run(context, (query, key, value, out, statistics), workspace)
        graph.run(context, (query, key, value, out, to_out, statistics, *results), workspace)
        return True

    return run


def _prepare(
    backward: bool, views: Sequence[View], attributes: Sequence[int], choices: Choices
) -> Run | None:
    causal, (scale,) = attributes[0], struct.unpack("d", struct.pack("q", attributes[1]))
    seen = [*filter(None, map(_by_heads, (*views[:MASK], *views[MASK + 1 :])))]
    if not 0 < scale < math.inf or len(seen) < len(views) - 1:
        return None
    options = {"attn_scale": scale, "use_causal_mask": bool(causal)}
    return (_prepare_backward if backward else _prepare_forward)(seen, options, choices)


PREPARERS = {
    f"{kernel}_{dtype}": functools.partial(_prepare, kernel == "attention_gradient")
    for kernel in ("attention", "attention_gradient")
    for dtype in ("float16", "bfloat16")
}
