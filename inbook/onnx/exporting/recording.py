"""Records one run of a model as a list of ops that write over nothing."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import inbook
from inbook import Tensor
from inbook.core.apply import apply
from inbook.core.array import Array
from inbook.core.layout import Layout
from inbook.core.op import Op
from inbook.core.source import LayerNames, Source, calling_source, describe_source
from inbook.core.state import current, observed_by
from inbook.core.tensor_base import TensorBase, made_here
from inbook.core.tracer import Tracer
from inbook.onnx.arrays import to_array
from inbook.onnx.exporting.formulas import plain_form
from inbook.ops.pooling import REPEAT_PIXELS
from inbook.ops.resizing import nearest_pixels
from inbook.ops.views import DROP, NEW_AXIS, SLICE, VIEW

MOST_OPS = 200_000


class Ref(NamedTuple):
    """One result of an entry."""

    place: int
    output: int = 0


class Entry(NamedTuple):
    """An op, or else an "input", a "weight" or a "constant", whose one attribute says which."""

    name: str
    operands: tuple[Any, ...]  # a Ref, a number or None
    attributes: tuple[Any, ...]
    results: tuple[tuple[inbook.dtype, tuple[int, ...]], ...]
    layer: str
    source: Source


@dataclass(eq=False)
class _Slot:
    """What an array holds now. A view is made again after a write to the memory that it shares."""

    ref: Ref
    writes: list[int]  # one counter for a whole family of views
    seen: int = 0
    view: tuple[Op, Tensor, Sequence[Any], tuple[Any, ...]] | None = None


def refusal(what: str, source: Source) -> RuntimeError:
    return RuntimeError(f"export: {what}\n  at {describe_source(source)}")


class Recording(Tracer):
    """It is the thread's observer, tracer and listener."""

    is_recording = True

    def __init__(self, opset: int, resizes_freely: bool) -> None:
        self.opset, self.resizes_freely = opset, resizes_freely
        self.entries: list[Entry] = []
        self.outputs: list[Ref] = []
        self.refused: RuntimeError | None = None  # kept, in case the model catches it
        self._slots: weakref.WeakKeyDictionary[Array, _Slot] = weakref.WeakKeyDictionary()
        self._unwritten: weakref.WeakSet[Array] = weakref.WeakSet()  # as `empty` gives
        self._from_inputs: set[int] = set()
        self._layers: dict[int, tuple[Any, str]] = {}
        self._layer_names = LayerNames()

    def _refuse(self, what: str) -> RuntimeError:
        self.refused = refusal(what, calling_source())
        return self.refused

    def _add(
        self, name: str, operands: Sequence[Any], attributes: tuple[Any, ...], *results: TensorBase
    ) -> Ref:
        if (place := len(self.entries)) >= MOST_OPS:
            raise self._refuse(f"the model runs more than {MOST_OPS:,} ops")
        scope = current.state.scope
        if id(scope) not in self._layers:
            self._layers[id(scope)] = scope, self._layer_names(scope)[-1][0] if scope else ""
        if name == "input" or any(type(x) is Ref and x.place in self._from_inputs for x in operands):
            self._from_inputs.add(place)
        kept = tuple(None if isinstance(each, Layout) else each for each in attributes)
        described = tuple((each._array.layout.dtype, each._array.layout.shape) for each in results)
        self.entries.append(
            Entry(name, tuple(operands), kept, described, self._layers[id(scope)][1], calling_source())
        )
        return Ref(place)

    def start(self, kind: str, name: str, tensor: TensorBase) -> None:
        if tensor._array not in self._slots:
            self._slots[tensor._array] = _Slot(self._add(kind, (), (name,), tensor), [0])

    def _slot(self, tensor: Any) -> _Slot:
        if tensor._array not in self._slots:
            if tensor._array in self._unwritten:
                ref = self._add("full", (0,), (None,), tensor)
            else:
                with observed_by(None):
                    ref = self._add("constant", (), (np.array(to_array(tensor.detach().clone())),), tensor)
            self._slots[tensor._array] = _Slot(ref, [0])
        return self._slots[tensor._array]

    def read(self, operand: Any) -> Any:
        if not isinstance(operand, TensorBase):
            return operand.item() if isinstance(operand, np.generic) else operand
        slot = self._slot(operand)
        if slot.view and slot.seen != slot.writes[0]:
            op, whole, numbers, attributes = slot.view
            slot.ref, slot.seen = self.read(apply(op, (whole, *numbers), attributes)), slot.writes[0]
        return slot.ref

    def before_write(self, array: Array) -> None:
        """A tensor from outside must be copied while it has its old values."""
        self._slot(made_here(array, "constant"))

    def __call__(
        self, op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], results: Sequence[Tensor]
    ) -> None:
        if not results:
            return
        first = results[0]
        is_written = not op.is_view and any(getattr(x, "_array", None) is first._array for x in inputs)
        if op.name == "to" or (op.name == "copy" and first.dtype is inputs[0].dtype):
            ref = self.read(inputs[0])
        elif op is REPEAT_PIXELS and self.resizes_freely:
            ref = self.read(nearest_pixels(inputs[0], first))
        elif (plain := plain_form(op, inputs, attributes, first, self.opset)) is not None:
            ref = self.read(plain)
        else:
            unread = 1 if op.name == "copy_" else 0  # its old values don't matter
            operands = [None] * unread + [self.read(each) for each in inputs[unread:]]
            ref = self._add(op.name, operands, attributes, *results)
        if is_written:
            self._write(first, ref)
        elif op.is_view:
            writes, whole = self._slot(inputs[0]).writes, made_here(inputs[0]._array, "view")
            self._slots[first._array] = _Slot(ref, writes, writes[0], (op, whole, inputs[1:], attributes))
        else:
            for output, result in enumerate(results):
                self._slots[result._array] = _Slot(Ref(ref.place, output) if output else ref, [0])

    def _write(self, target: Tensor, ref: Ref) -> None:
        """Follow the views up to the tensor that owns the memory, making each anew."""
        if self.entries[ref.place].results[ref.output][0] is not target.dtype:
            ref = self._add("copy", (ref,), (None,), target)
        slot = self._slot(target)
        while slot.view:
            op, whole, numbers, attributes = slot.view
            if op is VIEW:
                ref = self._add("view", (ref,), (tuple(whole.shape),), whole)
            elif op is SLICE and all(cut in (DROP, NEW_AXIS) or cut[1] == 1 for cut in attributes[0]):
                ref = self._add("paste", (self.read(whole), ref, *numbers), attributes, whole)
            else:
                every = inbook.arange(whole.numel(), device=whole.device).view(whole.shape)
                places = apply(op, (every, *numbers), attributes)
                flat = whole.reshape(-1)
                ref = self._add(
                    "index_put", (self.read(flat), ref, self.read(places)), ((0,), False, False), flat
                )
                ref = self._add("view", (ref,), (tuple(whole.shape),), whole)
            slot = self._slot(whole)
        slot.ref = ref
        slot.writes[0] += 1

    # As the tracer

    def on_new(self, array: Array) -> None:
        if not isinstance(array.storage.owner, np.ndarray):
            self._unwritten.add(array)

    def launch(self, kernel: Any, inputs: Sequence[Any], outputs: Sequence[Array], plan: Any) -> int:
        self._unwritten.difference_update(outputs)
        return super().launch(kernel, inputs, outputs, plan)

    def on_view(self, view: Array, whole: Array) -> None:
        if view.storage is not whole.storage:  # `.data`
            self._slots[view] = self._slot(made_here(whole, "constant"))

    # As the listener

    def on_call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], hooked: Any) -> Any:
        return hooked() if hooked else module.forward(*args, **kwargs)

    def on_read(self, tensor: TensorBase) -> None:
        if tensor._array in self._slots and self.read(tensor).place in self._from_inputs:
            raise self._refuse(
                "the model reads values that depend on its input into Python, so a file would keep this "
                "example's. Use torch.where or a mask instead of `if`, `item()` or `x[mask]`"
            )

    def on_backward(self, outputs: Any, *_: Any) -> None:
        raise self._refuse("the model calls backward(); export its forward pass alone")

    def _ignore(self, *_: Any) -> None:
        pass

    on_alias = on_loss = on_grad = on_gradient_read = on_gradient_set = on_batch = _ignore

    @contextmanager
    def listening(self) -> Iterator[None]:
        state = current.state
        outer: tuple[Any, Callable[[Array], None] | None, Any] = state.tracer, state.before_write, state.scope

        def before_write(array: Array) -> None:
            self.before_write(array)
            if outer[1]:
                outer[1](array)

        try:
            state.tracer, state.before_write, state.scope = self, before_write, None
            with observed_by(self, self), inbook.no_grad():  # type: ignore[arg-type]
                yield
        finally:
            state.tracer, state.before_write, state.scope = outer
        if self.refused:
            raise self.refused


def is_in_onnx_export() -> bool:
    """Return whether `export` is running the model, so that it can leave out a check of values."""
    return isinstance(current.state.tracer, Recording)
