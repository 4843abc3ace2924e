"""Looks closely at one backward pass: its graph and figures, its losses, and the probes' results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from inbook._tensor import Tensor
from inbook.autograd.anomaly_mode import set_detect_anomaly
from inbook.autograd.engine import BackwardPass, Receiver
from inbook.core.layout import Layout
from inbook.core.node import Edge, Node
from inbook.diagnose.evidence import LossUse, Study
from inbook.diagnose.layers import LayerFinder
from inbook.diagnose.probes import find_leak, find_mixing, find_shift
from inbook.diagnose.tracing import Trace
from inbook.diagnose.transcript import LossCall, Reading
from inbook.graph.statistics import distances, measure
from inbook.graph.tape import place_of
from inbook.ops.creation import ones_like
from inbook.ops.cross_entropy import cross_entropy, nll_loss

MOST_LOSSES = 8  # of one pass; a loop over time steps calls the same one again and again
BY_CLASSES = {"cross_entropy": cross_entropy, "nll_loss": nll_loss}


def fill_forward(study: Study, trace: Trace, reading: Reading, is_first: bool) -> None:
    """Give the study its graph and its layers. The first of a loss gets exact figures of its operands too."""
    calls = reading.used_losses()[:MOST_LOSSES] * is_first
    wanted = {place_of(operand) for call in calls for operand in (call.input, call.target)}
    finder, kept = LayerFinder(study, trace.vertices), {}
    for place, (index, value) in zip(trace.places, trace.run(), strict=True):
        finder.see(index, value)
        if place in wanted:
            kept[place] = value
    study.graph = trace.graph()
    study.calls = list(dict.fromkeys(call.facts for call in reading.calls if reading.feeds_loss(call)))
    for call in calls:
        if trace.find(call.target) is not None:
            input, target = (
                kept[x[0]] if type(x) is tuple else x.detach() for x in (call.input, call.target)
            )
            study.losses.append(_loss_use(trace, call, input, target))
    for index in trace.by_id.values():
        vertex = trace.vertices[index]
        if vertex.parameter and vertex.is_tracked:
            vertex.parameter.node = vertex.parameter.node or (study.number, index)


def _loss_use(trace: Trace, call: LossCall, input: Tensor, target: Tensor) -> LossUse:
    per_example = None
    if call.function in BY_CLASSES and not target.is_floating_point() and input.ndim > 1:
        known = target.where((target >= 0) & (target < input.shape[1]), -100)
        per_example = float(BY_CLASSES[call.function](input, known))
    return LossUse(
        call.function,
        trace.names.place(call.source),
        trace.vertex_of(call.input),
        trace.find(call.target),
        measure(input),
        measure(target),
        tuple(input.shape),
        tuple(target.shape),
        per_example,
    )


def find_alike(study: Study, trace: Trace) -> None:
    """Weights whose rows are all equal. Only those that started so are ever compared."""
    for account in trace.ledger.accounts.values():
        weight, index = account.tensor, trace.by_id.get(id(account.tensor))
        if (
            index is None
            or weight._edge is None
            or weight.ndim < 2
            or weight.shape[0] < 2
            or weight.numel() < 4
        ):
            continue
        figures = trace.vertices[index].data
        if account.is_constant is None:
            account.is_constant = figures is not None and figures.minimum == figures.maximum
        if account.is_constant:
            rows = weight.detach().flatten(1)
            is_transposed = account.facts.kind in ("Tensor", "Parameter")  # as in `x @ W`
            if (rows == rows[:1]).all() or (
                is_transposed and rows.shape[1] > 1 and (rows == rows[:, :1]).all()
            ):
                study.alike.append(account.facts)


def measuring(trace: Trace, receive: Receiver) -> Receiver:
    """A receiver that also notes each gradient in the trace."""

    def measure_and_receive(edge: Edge, gradient: Tensor, is_ours: bool) -> None:
        if (index := trace.by_node.get(edge[0].sequence)) is not None and not edge[1]:
            trace.vertices[index].outputs[0].grad = measure(gradient, not trace.is_exact)
        receive(edge, gradient, is_ours)

    return measure_and_receive


def run_probes(study: Study, trace: Trace, reading: Reading) -> None:
    flow = trace.flow
    calls = [call for call in reading.calls if call.arguments and reading.feeds_loss(call)]
    if not calls:
        return
    losses = reading.used_losses()
    arguments = [
        argument for call in calls[:3] for argument in call.arguments if trace.find(argument) is not None
    ]
    shift = find_shift(flow, arguments, losses[0].target) if losses else None
    if shift:
        study.leak = find_leak(trace, shift, losses[0].input, losses[0].function in BY_CLASSES)
    argument, reached = calls[0].arguments[0], flow.following(calls[0].arguments[:1], trace.places)
    outputs = [*(loss.input for loss in losses), *calls[0].results]
    output = next((x for x in outputs if place_of(x) in reached and flow.tape.layout_of(x).ndim), None)
    if output is not None:
        time_axis = shift.axis if shift and shift.input is argument else None
        study.mixing = find_mixing(trace, argument, output, time_axis)


def _is_finite(tensor: Tensor) -> bool:
    return math.isfinite(distances([tensor._array])[0])


class _SpoilerSearch(BackwardPass):
    """Notes each op that is given a finite gradient, and sends on one that is not."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(measuring(trace, lambda *_: None), run_hooks=False)
        self.by_node = trace.by_node
        self.spoilers: list[tuple[int, int]] = []
        self._sender: int | None = None

    def _step(self, node: Node, gradients: list[Any], wanted: Sequence[int]) -> None:
        self._sender = self.by_node.get(node.sequence) if _is_finite(gradients[0]) else None
        super()._step(node, gradients, wanted)

    def _send(self, edge: Edge, gradient: Tensor, layout: Layout, is_ours: bool) -> None:
        if self._sender is not None and edge[0].sequence in self.by_node and not _is_finite(gradient):
            self.spoilers.append((self._sender, self.by_node[edge[0].sequence]))
        super()._send(edge, gradient, layout, is_ours)


def find_spoilers(study: Study, trace: Trace) -> None:
    """Run both passes again on the side. No update has been made yet, so they go as they did."""
    leaves: dict[int, Tensor] = {}
    nodes, result = {}, None
    for index, result in trace.run(leaves):
        if result._edge is not None:
            nodes[result._edge[0].sequence] = index
    nodes |= {
        leaf._edge[0].sequence: trace.by_id[key]
        for key, leaf in leaves.items()
        if leaf._edge and key in trace.by_id
    }
    study.graph, trace.by_node = trace.graph(), nodes
    search = _SpoilerSearch(trace)
    if result is not None and result._edge is not None:
        with set_detect_anomaly(False):
            search.run([(result._edge, ones_like(result))])
    study.spoilers = search.spoilers
