"""Works out every gradient of a history on the side: no hook runs, nothing is freed, and no `.grad` moves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.autograd.anomaly_mode import set_detect_anomaly
from inbook.autograd.engine import BackwardPass, fitted
from inbook.autograd.saved import StaleHistoryError
from inbook.core.layout import Layout
from inbook.core.node import Edge, Leaf, Node
from inbook.core.op import Patch
from inbook.graph.builder import GraphBuilder
from inbook.graph.clock import when_done
from inbook.graph.statistics import measure
from inbook.graph.structure import Arrival

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_RUNNING_TOTALS = 16  # of one large tensor
SMALL = 256  # elements
AFTER_BACKWARD = (
    "backward() has already run, so only the gradients that it kept are shown. "
    "To see them all, call {caller} before backward(), or between backward(retain_graph=True) and step()."
)
WRITTEN_OVER = (
    "A tensor that {op} saved for backward has been written over, by step() or an in-place op, so backward() "
    "would fail. Only the gradients already kept are shown. To see them all, call {caller} before that write."
)


class _MeasuringPass(BackwardPass):
    def __init__(self, builder: GraphBuilder) -> None:
        # Not a method: that would make a cycle, which holds the user's tensors until the collector runs.
        def receive(edge: Edge, gradient: Tensor, _: bool) -> None:
            builder.value(edge).grad = measure(gradient)

        super().__init__(receive, retain_graph=True, run_hooks=False)
        self.builder = builder
        self.uses = Counter(node.inputs[position] for node in builder.places for position in node.tracked)
        self.waiting = self.uses.copy()
        self.sender: int | None = None
        self.measuring_seconds = 0.0

    def _step(self, node: Node, gradients: list[Any], wanted: Sequence[int]) -> None:
        self.sender = sender = self.builder.places[node]
        self.measuring_seconds, start = 0.0, when_done()
        super()._step(node, gradients, wanted)
        self.builder.vertices[sender].backward_seconds = when_done() - start - self.measuring_seconds
        # Leaves come last in the queue, and their gradients would all be held until then.
        for position in wanted:
            self.waiting[edge := node.inputs[position]] -= 1
            if not self.waiting[edge] and isinstance(edge[0], Leaf):
                self._collect(edge)

    def _send(self, edge: Edge, gradient: Tensor, layout: Layout, is_ours: bool) -> None:
        share = fitted(gradient, layout)
        super()._send(edge, share, layout, is_ours)
        self._arrived(edge, share)

    def _send_patch(self, edge: Edge, patch: Patch, layout: Layout) -> None:
        super()._send_patch(edge, patch, layout)
        self._arrived(edge, patch.values)

    def _arrived(self, edge: Edge, share: Tensor) -> None:
        if self.uses[edge] < 2 or self.sender is None:
            return
        start, value, total = when_done(), self.builder.value(edge), self.totals[edge][0]
        arrivals = value.arrivals = value.arrivals or []
        is_quick = len(arrivals) < MOST_RUNNING_TOTALS or total.numel() <= SMALL
        arrivals.append(
            Arrival(self.sender, measure(share).figure, measure(total).figure if is_quick else None)
        )
        self.measuring_seconds += when_done() - start


def fill_gradients(builder: GraphBuilder, roots: Sequence[tuple[Edge, Tensor]], caller: str) -> list[str]:
    """Give each value its gradient. Failing that, give those that were kept, and return a note of why."""
    note = AFTER_BACKWARD.format(caller=caller)
    if not any(node.is_spent for node in builder.places):
        backward = _MeasuringPass(builder)
        try:
            with set_detect_anomaly(False):  # a NaN is there to be shown
                backward.run(roots)
            return []
        except StaleHistoryError:
            note = WRITTEN_OVER.format(op=builder.vertices[backward.sender or 0].label, caller=caller)
    for node, place in builder.places.items():
        kept = {0: node._tensor} if isinstance(node, Leaf) else node.retained or {}
        for output, value in enumerate(builder.vertices[place].outputs):
            tensor = kept[output]() if output in kept else None
            value.grad = measure(tensor._grad) if tensor is not None and tensor._grad is not None else None
            value.arrivals = None
    return [note]
