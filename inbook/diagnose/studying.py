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
from inbook.core.op import Kind
from inbook.diagnose.evidence import LossUse, Study
from inbook.diagnose.layers import LayerFinder
from inbook.diagnose.probes import find_leak, find_mixing, find_shift
from inbook.diagnose.tracing import Trace
from inbook.diagnose.transcript import BY_CLASSES, LossCall, Reading
from inbook.graph.statistics import distances, measure
from inbook.graph.tape import Operand, place_of
from inbook.ops.creation import ones_like
from inbook.ops.cross_entropy import cross_entropy

_TAME = {
    *("add", "sub", "copy", "cat", "mean", "sum", "relu", "gelu", "tanh", "sigmoid", "dropout", "embedding"),
    *("batch_norm", "layer_norm", "max_pool2d", "avg_pool2d", "attention", "cross_entropy", "mse_loss"),
}
MOST_LOSSES = 8  # of one pass; a loop over time steps calls the same one again and again


def fill_forward(study: Study, trace: Trace, reading: Reading, is_first: bool) -> None:
    """Give the study its graph and its layers. The first of a loss gets exact figures of its operands too."""
    calls = reading.used_losses()[:MOST_LOSSES] if is_first else []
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
    place, vertices = trace.names.place(call.source), (trace.vertex_of(call.input), trace.find(call.target))
    use = LossUse(
        call.function,
        place,
        *vertices,
        measure(input),
        measure(target),
        tuple(input.shape),
        tuple(target.shape),
    )
    if call.classes is None or input.ndim < 2:
        return use
    classes = input.shape[call.classes]
    if call.function in BY_CLASSES and not target.is_floating_point():
        per_example = cross_entropy(input, target.where((target >= 0) & (target < classes), -100))
    else:  # what it would be for targets that have nothing to do with the scores
        per_example = -input.log_softmax(call.classes).mean()
    return use._replace(per_example=float(per_example), classes=classes)


def is_trained_already(study: Study) -> bool:
    """Whether the first loss is far below that of guessing, whatever was last written to the weights."""
    return any(
        loss.function in BY_CLASSES
        and loss.input_shape[0] > 7
        and loss.per_example is not None
        and loss.per_example < 0.5 * math.log(loss.classes)
        and loss.target_figures.deviation > 0
        for loss in study.losses
    )


def find_alike(study: Study, trace: Trace) -> None:
    """Weights whose rows are all equal. Only those that started so are ever compared."""
    for key, index in trace.by_id.items():
        account, vertex = trace.ledger.accounts.get(key), trace.vertices[index]
        if not (account and vertex.is_tracked and vertex.data and len(vertex.shape) > 1):
            continue
        if account.is_constant is None:
            is_large = vertex.shape[0] > 1 and vertex.data.elements > 3
            account.is_constant = is_large and vertex.data.minimum == vertex.data.maximum
        if account.is_constant:
            rows = account.tensor.detach().flatten(1)
            are_columns_equal = account.facts.is_bare and rows.shape[1] > 1 and (rows == rows[:, :1]).all()
            if are_columns_equal or (rows == rows[:1]).all():
                study.alike.append(account.facts)


def measuring(trace: Trace, receive: Receiver, scale: Tensor | None = None) -> Receiver:
    """A receiver that also notes each gradient in the trace, as it would be with no loss scale."""

    def measure_and_receive(edge: Edge, gradient: Tensor, is_ours: bool) -> None:
        if (index := trace.by_node.get(edge[0].sequence)) is not None and not edge[1]:
            true = gradient if scale is None else gradient.float() / float(scale)
            trace.vertices[index].outputs[0].grad = measure(true, not trace.is_exact)
        receive(edge, gradient, is_ours)

    return measure_and_receive


def _first_input(trace: Trace) -> list[Operand]:
    """With no module to be called, the data that first meets a weight."""
    for place in trace.places:
        if trace.vertices[trace.by_place[place]].is_tracked:
            found = ((each, trace.find(each)) for each in trace.flow.entries[place].operands)
            if data := [
                each for each, index in found if index is not None and trace.vertices[index].has_data
            ]:
                return data[:1]
    return []


def run_probes(study: Study, trace: Trace, reading: Reading) -> None:
    flow, losses = trace.flow, reading.used_losses()
    calls = [call for call in reading.calls if call.arguments and reading.feeds_loss(call)]
    given = [argument for call in calls[:3] for argument in call.arguments] or _first_input(trace)
    if not (arguments := [argument for argument in given if trace.find(argument) is not None]):
        return
    # Lengths or routes that went through Python would not follow a changed input.
    reached = flow.following(arguments)
    routes = (
        read.operand for read in reading.reads if read.is_in_forward and place_of(read.operand) in reached
    )
    if not all(reading.layout_of(each).dtype.is_floating_point for each in routes):
        return
    if shift := find_shift(flow, arguments, losses[0].target) if losses else None:
        study.leak = find_leak(trace, shift, losses[0].input, losses[0].classes)
    outputs = [loss.input for loss in losses] + [result for call in calls[:1] for result in call.results]
    if losses and "softmax" in losses[0].function:  # which may itself be over the batch
        outputs[0] = next(
            (p, 0) for p in reversed(trace.places) if flow.entries[p].name == losses[0].function
        )
    reached = flow.following(arguments[:1], trace.places)
    output = next((x for x in outputs if place_of(x) in reached and reading.layout_of(x).ndim), None)
    if output is not None:
        time_axis = shift.axis if shift and shift.input is arguments[0] else None
        study.mixing = find_mixing(trace, arguments[0], output, time_axis)


def is_finite(tensor: Tensor) -> bool:
    return math.isfinite(distances([tensor._array])[0])


class _SpoilerSearch(BackwardPass):
    """Notes each op that is given a finite gradient, and sends on one that is not."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(measuring(trace, lambda *_: None), run_hooks=False)
        self.by_node = trace.by_node
        self.spoilers: list[tuple[int, int]] = []
        self._sender: int | None = None

    def _step(self, node: Node, gradients: list[Any], wanted: Sequence[int]) -> None:
        self._sender = self.by_node.get(node.sequence) if is_finite(gradients[0]) else None
        super()._step(node, gradients, wanted)

    def _send(self, edge: Edge, gradient: Tensor, layout: Layout, is_ours: bool) -> None:
        if self._sender is not None and edge[0].sequence in self.by_node and not is_finite(gradient):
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


def covered_parameters(trace: Trace) -> set[int]:
    """Parameters whose gradient need not be checked at each step.

    A NaN that reaches a layer goes on to the layers before it, and in the first it shows in the bias.
    """
    covered, exposed = set[int](), set[int]()
    for vertex in trace.vertices:
        sources = [edge.vertex for edge in vertex.inputs]
        given = trace.vertices[sources[0]] if sources else vertex
        is_layer = vertex.name in ("linear", "conv2d", "batch_norm", "layer_norm")
        passes_on = is_layer and given.is_tracked and given.is_learned and given.has_data
        has_bias = is_layer and len(sources) == 3 and trace.vertices[sources[2]].kind == "parameter"
        for position, source in enumerate(sources):
            is_covered = (passes_on and position > 0) or (has_bias and position == 1)
            (covered if is_covered else exposed).add(source)
    return covered - exposed


def is_tame(trace: Trace) -> bool:
    """Whether all its ops have bounded slopes, so that only an overflow could spoil a gradient."""
    ops = (vertex for vertex in trace.vertices if vertex.kind == "op" and vertex.is_tracked)
    return all(vertex.family in (Kind.VIEW, Kind.PRODUCT) or vertex.name in _TAME for vertex in ops)
