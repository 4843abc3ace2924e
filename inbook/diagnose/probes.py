"""Experiments on a tape: change part of the input, compute again, and see which outputs move.

They run none of the user's code. Dropout keeps its masks. Batch norm mixes by design, and is left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.op import Kind
from inbook.diagnose.evidence import SEQUENCE_LAYERS, Dependence
from inbook.diagnose.tracing import Trace
from inbook.graph.tape import Dataflow, Entry, Operand, place_of

_ROW_BY_ROW = {
    *("linear", "conv2d", "embedding", "layer_norm", "batch_norm", "max_pool2d", "avg_pool2d", "dropout"),
    *("attention", "softmax", "log_softmax", "view", "slice", "transpose", "permute", "copy"),
}
_RESHAPES = {"view", "permute", "transpose", "copy"}


def _moved(before: Tensor, after: Tensor) -> np.ndarray:
    """Which elements differ by more than rounding could explain."""
    if not before.is_floating_point():
        return (before != after).numpy(force=True)
    gap = (before - after).abs().nan_to_num(0.0, 0.0, 0.0)
    return (gap > gap.max() * 1e-4).numpy(force=True) if gap.numel() else np.zeros(gap.shape, bool)


class Experiment:
    """The ops from an input to an output, and the output as it was."""

    def __init__(self, flow: Dataflow, input: Operand, output: Operand) -> None:
        self.flow, self.input, self.output = flow, input, output[0]
        self.places = flow.leading_to([output])
        self.key = input[0] if type(input) is tuple else id(input)
        self.value = flow.value(input).detach().clone()
        self._baseline: Tensor | None = None

    def _run(self, changed: Tensor | None) -> Iterator[tuple[int, Tensor]]:
        return self.flow.replay(self.places, {} if changed is None else {self.key: changed}, "batch_norm")

    def _result(self, changed: Tensor | None) -> Tensor:
        return next(value for place, value in self._run(changed) if place == self.output)

    def changed_at(self, axis: int, index: int) -> Tensor:
        """The input with one slice changed throughout, within the range of its values."""
        changed = self.value.clone()
        ours = changed.select(axis, index)
        if not changed.is_floating_point():
            ours.copy_(ours.long().add(1).where(ours < changed.max(), changed.min().long()))
            return changed
        borrowed = self.value.select(axis, index - 1)
        if ours.ndim:  # one-hot rows are often the same
            borrowed = borrowed.where((borrowed != ours).any(-1, keepdim=True), ours.roll(1, -1))
        ours.copy_(borrowed)
        return changed

    def moved_by(self, changed: Tensor) -> np.ndarray:
        if self._baseline is None:
            self._baseline = self._result(None)
        return _moved(self._baseline, self._result(changed))

    def op_by_op(self, changed: Tensor) -> Iterator[tuple[int, np.ndarray]]:
        affected = self.flow.following([self.input], self.places)
        for (place, before), (_, after) in zip(self._run(None), self._run(changed), strict=True):
            if place in affected:
                yield place, _moved(before, after)


def _is_confined(moved: np.ndarray, index: int, size: int) -> bool:
    """Whether all that moved lies at one index of an axis of this size, or of one merged with others."""
    for axis, length in enumerate(moved.shape):
        if length % size == 0:
            along = np.flatnonzero(moved.any(tuple(d for d in range(moved.ndim) if d != axis)))
            inners = (inner for inner in range(1, length // size + 1) if length // size % inner == 0)
            if any(((along // inner) % size == index).all() for inner in inners):
                return True
    return False


def _before_reshaping(flow: Dataflow, operand: Operand) -> Operand:
    while (place := place_of(operand)) is not None and flow.entries[place].name in _RESHAPES:
        earlier = flow.entries[place].operands[0]
        if sorted(_sizes(flow.tape.layout_of(earlier).shape)) != sorted(
            _sizes(flow.entries[place].layout.shape)
        ):
            break  # a run of tokens is being cut into a batch, say
        operand = earlier
    return operand


def _sizes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _stands_for_permute(flow: Dataflow, entry: Entry) -> bool:
    before, after = _sizes(flow.tape.layout_of(entry.operands[0]).shape), _sizes(entry.layout.shape)
    return entry.name == "view" and before != after and sorted(before) == sorted(after)


def _in_sequence_layer(entry: Entry) -> bool:
    scope = entry.scope
    while scope and not any(kind.__name__ in SEQUENCE_LAYERS for kind in scope[1].__mro__):
        scope = scope[2]
    return scope is not None


def _mixer(experiment: Experiment, axis: int, index: int) -> int | None:
    """The op that first lets one example reach another, unless it is of a kind that is meant to."""
    flow, size, suspect = experiment.flow, experiment.value.shape[axis], None
    spread: dict[int, int] = {}  # the ops whose results are mixed, and the op that did it
    for place, moved in experiment.op_by_op(experiment.changed_at(axis, index)):
        entry = flow.entries[place]
        if (
            suspect is None
            and entry.name == "view"
            and _stands_for_permute(flow, entry)
            and entry.layout.shape[axis] != size
        ):
            suspect = place
        if moved.any() and not _is_confined(moved, index, size):
            spread[place] = min((spread[p] for p in flow.parents[place] if p in spread), default=place)
    if (culprit := spread.get(experiment.output)) is None:
        return None
    entry = flow.entries[culprit]
    if suspect is not None and suspect <= culprit:
        return suspect
    if entry.name in ("softmax", "log_softmax", "view") or _in_sequence_layer(entry):
        return culprit
    is_sum = entry.op is not None and entry.op.kind is Kind.REDUCTION and entry.name == "sum"
    return culprit if is_sum and any(flow.entries[p].name == "exp" for p in flow.parents[culprit]) else None


def _keeps_rows(flow: Dataflow, input: Operand, output: Operand) -> bool:
    """Whether no op could carry one row of the input to another, which spares the experiment."""
    size = flow.tape.layout_of(input).shape[0]
    for place in flow.following([input], flow.leading_to([output])) - {place_of(input)}:
        entry = flow.entries[place]
        settings = dict(zip(entry.op.attributes, entry.attributes, strict=True)) if entry.op else {}
        rows, rank = entry.layout.shape[0] if entry.layout.ndim else 0, max(entry.layout.ndim, 1)
        dims = [settings[name] for name in ("dim", "dim0", "dim1") if name in settings]
        if entry.name == "permute":
            dims = [0] * (settings["dims"][0] % rank != 0)
        is_plain = entry.op is not None and (entry.op.kind is Kind.ELEMENTWISE or entry.name in _ROW_BY_ROW)
        is_merged = entry.name == "view" and place == output[0] and rows and not rows % size
        if not is_plain or (rows != size and not is_merged) or any(dim % rank == 0 for dim in dims):
            return False
    return True


def find_mixing(trace: Trace, argument: Operand, output: Operand, time_axis: int | None) -> Dependence | None:
    """A model is sound if, along some axis of its input, each slice reaches one slice of the output alone."""
    flow = trace.flow
    input = _before_reshaping(flow, argument)
    layout, made = flow.tape.layout_of(input), place_of(input)
    result_shape = flow.tape.layout_of(output).shape
    axes = [axis for axis, size in enumerate(layout.shape[:2]) if size > 2]
    if layout.dtype.is_floating_point and layout.ndim != 3:
        axes = [axis for axis in axes if axis == 0]
    # Rows that were picked by a tensor of indices are examples. Nothing else says which axis is the batch.
    is_picked = (
        made is not None and flow.entries[made].name == "index" and flow.entries[made].attributes[0] == (0,)
    )
    if time_axis is not None and input is argument:
        axes, is_picked = [axis for axis in axes if axis != time_axis], True
    elif is_picked:
        axes = [axis for axis in axes if axis == 0]
    is_one_sequence = len(axes) == 1 and not is_picked
    if axes == [0, 1] and layout.shape[0] == result_shape[0] and layout.shape[1] not in result_shape[:2]:
        axes = [0]
    if not axes or (0 in axes and _keeps_rows(flow, input, output)):
        return None
    experiment, mixed = Experiment(flow, input, output), []
    for axis in axes:
        size = layout.shape[axis]
        moved = experiment.moved_by(experiment.changed_at(axis, size // 3))
        if moved.any() and _is_confined(moved, size // 3, size):
            return None
        if moved.any():
            mixed.append(axis)
        elif axis == 0:  # an example that a mask leaves out of the loss
            return None
    # Along the batch's own axis, rows may be mixed on purpose or picked by a mask. Then nothing is wrong.
    culprits = {axis: _mixer(experiment, axis, layout.shape[axis] // 3) for axis in mixed}
    fitting = [axis for axis in mixed if any(length % layout.shape[axis] == 0 for length in result_shape[:2])]
    if not fitting or None in culprits.values():
        return None
    culprit = culprits[min(fitting, key=lambda axis: layout.shape[axis] != result_shape[0])]
    assert culprit is not None
    entry = flow.entries[culprit]
    if is_one_sequence and _in_sequence_layer(entry):
        return None
    # A softmax may be choosing among the words of one sentence, or a column of candidates.
    is_column = len(_sizes(entry.layout.shape)) < 2 and entry.name != "sum"
    is_choice = entry.name != "view" and (
        is_column or (not layout.dtype.is_floating_point and layout.ndim == 1)
    )
    return Dependence(trace.by_place[culprit], not (is_choice and is_one_sequence), layout.shape)


class Shift(NamedTuple):
    """The targets are an input, moved one place along an axis."""

    input: Operand
    axis: int
    shape: tuple[int, ...]  # of the targets, laid out like the input


def _shift_between(inputs: np.ndarray, targets: np.ndarray) -> tuple[int, tuple[int, ...]] | None:
    for axis in reversed(range(min(inputs.ndim, 2))):
        length = inputs.shape[axis]
        for kept in (length, length - 1) if length > 3 else ():
            shape = (*inputs.shape[:axis], kept, *inputs.shape[axis + 1 :])
            if math.prod(shape) != targets.size:
                continue
            ours = np.moveaxis(targets.reshape(shape), axis, 0)[: length - 1]
            theirs = np.moveaxis(inputs, axis, 0)
            counted = ours != -100
            if (
                counted.any()
                and (ours == theirs[1:])[counted].mean() > 0.9 > (ours == theirs[:-1])[counted].mean()
            ):
                return axis, shape
    return None


def _numbers(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to(dtypes.float64, copy=True).numpy(force=True)


def find_shift(flow: Dataflow, arguments: Sequence[Operand], target: Operand) -> Shift | None:
    """Tokens may have been made one-hot before the call, so what led to each argument is tried too."""
    wanted, targets = flow.tape.layout_of(target), None
    candidates = list(arguments)
    for candidate in candidates:
        layout, made = flow.tape.layout_of(candidate), place_of(candidate)
        if layout.dtype is wanted.dtype and 3 < wanted.numel <= layout.numel < 1.5 * wanted.numel:
            targets = _numbers(flow.value(target)) if targets is None else targets
            if found := _shift_between(_numbers(flow.value(candidate)), targets):
                return Shift(candidate, *found)
        elif made is not None and len(candidates) < 16 and flow.entries[made].node is None:
            candidates += [x for x in flow.entries[made].operands if isinstance(x, tuple | Tensor)]
    return None


def find_leak(trace: Trace, shift: Shift, output: Operand, classes: int | None) -> Dependence | None:
    """Change the last token, and see whether the prediction of it moves."""
    flow, experiment = trace.flow, Experiment(trace.flow, shift.input, output)
    length = experiment.value.shape[shift.axis]
    changed = experiment.changed_at(shift.axis, length - 1)
    moved = experiment.moved_by(changed)
    moved = np.asarray(moved.any(classes)) if classes is not None and moved.ndim > 1 else moved
    if (
        moved.size != math.prod(shift.shape)
        or not moved.reshape(shift.shape).take(length - 2, shift.axis).any()
    ):
        return None
    # In a causal model one position moves, or a row and a column of the attention's scores.
    most = (2 - 0.5 / length) / length
    shares = {place: moved.mean() for place, moved in experiment.op_by_op(changed) if moved.size}
    is_trimmed = {
        parent
        for place in shares
        if flow.entries[place].name == "slice" and shares[place] <= most
        for parent in flow.parents[place]
    }
    for place in sorted(shares, reverse=True):
        if place in is_trimmed and flow.entries[place].name in ("view", "slice", "relu"):
            is_trimmed.update(flow.parents[place])
    leaks = [
        place
        for place, share in shares.items()
        if share > most and place not in is_trimmed and flow.entries[place].node is not None
    ]
    return Dependence(trace.by_place[leaks[0] if leaks else output[0]], True, tuple(experiment.value.shape))
