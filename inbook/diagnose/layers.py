"""The figures of each layer: its activations as a trace goes by, then its gradient, then its update."""

from __future__ import annotations

import math
from collections import defaultdict

from inbook._tensor import Tensor
from inbook.core.array import Array
from inbook.core.layout import contiguous
from inbook.core.op import Kind
from inbook.diagnose.evidence import Study, Traced
from inbook.diagnose.ledger import Account, last_change
from inbook.diagnose.record import LayerFigures
from inbook.graph.statistics import Statistics, distances

NONLINEARITIES = {
    *("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "elu", "silu", "softplus"),
    *("hardtanh", "hardswish", "sin"),
}
_ON_THE_WAY = {"add", "mul", "div", "sub", "copy", "dropout", "max_pool2d", "avg_pool2d"}
_FLAT_BEYOND = {"tanh": (-0.97, 0.97), "sigmoid": (0.015, 0.985)}  # where the slope is a 17th of its most
MOST_COMPARED = 1 << 14  # elements of a weight, before and after an update


def _rectifies(vertex: Traced, vertices: list[Traced]) -> bool:
    if vertex.name in ("clamp", "maximum", "hardtanh"):
        return any(vertices[edge.vertex].label == "0" for edge in vertex.inputs)
    return vertex.name == "relu"


class LayerFinder:
    """Told of each op in order, it works out which layer's output that op is, if any's."""

    def __init__(self, study: Study, vertices: list[Traced]) -> None:
        self.study, self.vertices = study, vertices
        self._layers: dict[str, LayerFigures] = {}
        self._trails: dict[
            int, tuple[LayerFigures, bool]
        ] = {}  # the layer, and whether its units are channels

    def see(self, index: int, value: Tensor) -> None:
        vertex = self.vertices[index]
        if vertex.parameter is not None:
            return
        sources = [edge.vertex for edge in vertex.inputs]
        weights = [found for source in sources if (found := self.vertices[source].parameter)]
        trail = next((self._trails[s] for s in sorted(sources, reverse=True) if s in self._trails), None)
        if weights and not (trail and vertex.name == "add"):  # a bias belongs to the layer before
            first = weights[0]
            if first.layer not in self._layers:
                self._layers[first.layer] = LayerFigures(first.layer, first.kind, first.built, index)
                self.study.layers.append(self._layers[first.layer])
            layer = self._layers[first.layer]
            layer.vertex, layer.activation, layer.nonlinearity = index, vertex.data, ""
            self.study.examples = max(self.study.examples, math.prod(vertex.shape[:-1]))
            self._trails[index] = layer, vertex.name.startswith(("conv", "batch_norm"))
        elif trail and (vertex.name in NONLINEARITIES or _rectifies(vertex, self.vertices)):
            self._activate(index, value, *trail)
        elif trail and (vertex.name in _ON_THE_WAY or vertex.family is Kind.VIEW):
            self._trails[index] = trail

    def _activate(self, index: int, value: Tensor, layer: LayerFigures, has_channels: bool) -> None:
        vertex = self.vertices[index]
        layer.nonlinearity, layer.activation = vertex.name, vertex.data
        self.study.nonlinearities[layer.name] = index
        if vertex.name in _FLAT_BEYOND and value.numel():
            low, high = _FLAT_BEYOND[vertex.name]
            figures: Statistics | None = vertex.data
            is_clear = figures is not None and low < figures.minimum <= figures.maximum < high
            layer.saturated = 0.0 if is_clear else float(((value < low) | (value > high)).float().mean())
        elif _rectifies(vertex, self.vertices) and value.ndim and value.numel():
            units = 1 if has_channels and value.ndim > 2 else value.ndim - 1
            others = [dim for dim in range(value.ndim) if dim != units]
            fired = ((value.amax(others) if others else value) != 0).numpy(force=True)
            rows = value.shape[0] if others else 1
            earlier, before = self.study.fired.get(layer.name, (fired, 0))  # in a recurrent net's last turn
            if earlier.shape == fired.shape:
                fired, rows = fired | earlier, rows + before
            self.study.fired[layer.name], layer.dead = (fired, rows), 1 - float(fired.mean())


def _leading(account: Account) -> Array:
    """Enough of a weight to judge an update by. A batch touches only some rows of a table."""
    array, most = (
        account.tensor._array,
        MOST_COMPARED << (6 * ("Embedding" in account.facts.kind or account.facts.is_bare)),
    )
    if array.layout.numel <= most or not array.layout.is_dense or array.layout.hidden:
        return array
    return array.view(contiguous(array.layout.dtype, (most,)).on(array.layout.on_gpu), 0)


class Snapshot:
    """The weights just after a sampled backward pass, kept until an update changes them."""

    def __init__(self, study: Study, accounts: list[Account], loss_scale: float) -> None:
        self.study, self.accounts = study, accounts
        self.changes = [last_change(account.tensor) for account in accounts]
        by_layer: dict[str, list[Account]] = defaultdict(list)
        for account in accounts:
            by_layer[account.facts.layer].append(account)
        # A layer is judged by its matrices, since biases often start at zero.
        self.judged = [
            (layer, account)
            for layer in study.layers
            for account in [each for each in by_layer[layer.name] if len(each.facts.shape) > 1]
            or by_layer[layer.name][:1]
        ]
        arrays = [_leading(account) for _, account in self.judged]
        self.before = [array.converted(array.layout.like()) for array in arrays]
        gradients = [account.tensor._grad._array for _, account in self.judged]  # type: ignore[union-attr]
        sizes = [loss_scale * math.sqrt(math.prod(account.facts.shape)) for _, account in self.judged]
        for layer, ratio in self._ratios(distances(gradients), sizes):
            layer.gradient = ratio

    def _ratios(self, tops: list[float], bottoms: list[float]) -> list[tuple[LayerFigures, float | None]]:
        totals: dict[str, tuple[LayerFigures, float, float]] = {}
        for (layer, _), top, bottom in zip(self.judged, tops, bottoms, strict=True):
            _, tops_so_far, bottoms_so_far = totals.get(layer.name, (layer, 0.0, 0.0))
            totals[layer.name] = layer, math.hypot(tops_so_far, top), math.hypot(bottoms_so_far, bottom)
        return [(layer, top / bottom if bottom else None) for layer, top, bottom in totals.values()]

    def is_settled(self) -> bool:
        """Whether its gradients have been used, or else cleared. If used, it fills in the update's sizes."""
        pairs = zip(self.accounts, self.changes, strict=True)
        updated = {
            account.facts.name for account, change in pairs if last_change(account.tensor) is not change
        }
        if not updated:
            return not any(account.is_pending for account in self.accounts)
        self.study.updated = updated
        after = [_leading(account) for _, account in self.judged]
        if [array.layout.shape for array in after] == [array.layout.shape for array in self.before]:
            moved = {account.facts.layer for account in self.accounts if account.facts.name in updated}
            sizes, roots = distances(self.before), [math.sqrt(array.layout.numel) for array in after]
            self.study.weight_sizes = {layer.name: size or 0 for layer, size in self._ratios(sizes, roots)}
            for layer, ratio in self._ratios(distances(self.before, after), sizes):
                layer.update_ratio = ratio if layer.name in moved else None
        return True
