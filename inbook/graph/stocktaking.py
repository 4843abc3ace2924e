"""Fills in an `Inventory`, by following one run of a model. It keeps no tensor, module or traceback."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from inbook.core.op import Op
from inbook.core.source import calling_source, place_and_text
from inbook.core.state import current, observed_by
from inbook.graph.inventory import Entry, Failure, Held, Inventory, Shapes
from inbook.graph.recording import Recorder, recording
from inbook.graph.structure import Line
from inbook.graph.undoing import is_lazy, ready_to_run, tensors_in

NO_INPUTS = "For shapes, FLOPs and activation memory, give example inputs: summary(model, x)."
NO_TENSORS = "summary calls the model on what you give it. For a shape, give inbook.zeros(shape)."
STILL_LAZY = "Lazy parameters have no size until their layer has run, so they are not counted."
UNREGISTERED = (
    "{kind} ran but is no part of the model, so this table and parameters() miss its parameters. "
    "Keep layers in an nn.ModuleList, not a plain list."
)
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _shapes(*values: Any) -> Shapes:
    opened = [vars(x) if dataclasses.is_dataclass(x) and hasattr(x, "__dict__") else x for x in values]
    return tuple(tuple(tensor.shape) for tensor in tensors_in(opened) if not is_lazy(tensor))


def _failure(error: Exception) -> Failure:
    """At the innermost line that is the user's: in their forward(), or else their call of summary."""
    source, step = calling_source(), error.__traceback__
    while step:
        if not step.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            source = step.tb_frame.f_code, step.tb_lasti
        step = step.tb_next
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Failure(message, Line(*place_and_text(source, os.path.basename)))


class _Stocktaker:
    """The tree is that of the model's attributes, so it has the layers that never run too."""

    def __init__(self, model: Any) -> None:
        self.modules: dict[Entry, Any] = {}
        self.places: dict[int, list[Entry]] = {}  # a module may be registered at several
        self.listed: dict[
            int, dict[str, Any]
        ] = {}  # by the module's id, where that is not its own parameters
        self.root = self._enter_module(model, "", "", ())
        self.running: list[Entry] = []
        self.ops: dict[tuple[Entry, str], Entry] = {}
        self.first_seen: dict[Entry, int] = {}
        self.read: set[int] = set()  # ids of the tensors that ops took
        self.strangers: dict[str, None] = {}
        self.is_initialising = False
        self.raised: list[tuple[BaseException | None, Entry]] = []

    def _enter_module(self, module: Any, path: str, name: str, outer: tuple[int, ...]) -> Entry:
        entry = Entry(path, name, type(module).__name__)
        self.modules[entry] = module
        self.places.setdefault(id(module), []).append(entry)
        if hasattr(type(module), "_weights_by_user"):  # a loaded ONNX model
            self.listed |= {id(user): weights for user, weights in module._weights_by_user().items()}
        outer = (*outer, id(module))
        entry.children = [
            self._enter_module(child, f"{path}.{key}" if path else key, key, outer)
            for key, child in module._modules.items()
            if child is not None and id(child) not in outer
        ]
        return entry

    def add_hooks(self) -> None:
        for first, *_ in self.places.values():
            module = self.modules[first]
            module.register_forward_pre_hook(self._start, prepend=True, with_kwargs=True)
            module.register_forward_pre_hook(self._stop_initialising)
            module.register_forward_hook(self._finish)
            module.register_forward_hook(self._leave, always_call=True)

    def _place_of(self, module: Any) -> Entry:
        """The nearest under the caller. Sequential(a, b, a) then gives one call to each place of `a`."""
        places = self.places[id(module)]
        if len(places) == 1:
            return places[0]
        caller = self.running[-1].path
        prefix = f"{caller}." if caller else ""
        return min(places, key=lambda x: (not x.path.startswith(prefix), x.path.count("."), x.calls))

    def _start(self, module: Any, args: Any, kwargs: Any) -> None:
        entry = self._place_of(module)
        self.running.append(entry)
        self.first_seen.setdefault(entry, len(self.first_seen))
        entry.calls += 1
        entry.state = "unfinished"
        entry.inputs[_shapes(*args, *kwargs.values())] = None
        self.is_initialising = getattr(module, "has_uninitialized_params", bool)()

    def _stop_initialising(self, *_: Any) -> None:
        self.is_initialising = False

    def _finish(self, module: Any, args: Any, output: Any) -> None:
        self.running[-1].outputs[_shapes(output)] = None
        self.running[-1].state = "ran"

    def _leave(self, *_: Any) -> None:
        entry, self.is_initialising = self.running.pop(), False
        if entry.state == "unfinished":
            self.raised.append((sys.exception(), entry))

    def observe(
        self, recorder: Recorder, op: Op, inputs: Sequence[Any], attributes: Any, results: Sequence[Any]
    ) -> None:
        recorder(op, inputs, attributes, results)
        if not results or not self.running or self.is_initialising:
            return
        operands = tensors_in(inputs)
        self.read.update(map(id, operands))
        vertex, entry = recorder.builder.vertices[-1], self.running[-1]
        # A view, or an op in place, gives back memory that it took.
        taken = {id(operand._array.storage) for operand in operands}
        made = sum(x.numel() * x.element_size() for x in results if id(x._array.storage) not in taken)
        self._look_for_stranger()
        is_bookkeeping = results[0].ndim == 0 and not results[0].is_floating_point()  # such as dropout's key
        if entry.children and (made or vertex.multiply_adds) and not is_bookkeeping:
            entry = self._op_entry(entry, vertex.label)
            entry.calls += 1
            entry.inputs[_shapes(*operands)] = None
            entry.outputs[_shapes(results[0])] = None
        entry.flops += 2 * vertex.multiply_adds
        entry.activation_bytes += made

    def _look_for_stranger(self) -> None:
        scope = current.state.scope
        module = scope[0]() if scope else None
        if module is not None and id(module) not in self.places and module._parameters:
            self.strangers[type(module).__name__] = None

    def _op_entry(self, parent: Entry, label: str) -> Entry:
        if (parent, label) not in self.ops:
            entry = self.ops[parent, label] = Entry(parent.path, label, "", state="ran")
            self.first_seen[entry] = len(self.first_seen)
            parent.children.append(entry)
        return self.ops[parent, label]

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Failure | None:
        try:
            self.modules[self.root](*args, **kwargs)
        except Exception as error:
            # An error that forward() caught belongs to another layer than this one does.
            next((entry for raised, entry in self.raised if raised is error), self.root).state = "failed"
            return _failure(error)
        finally:
            self.raised.clear()
        return None

    def _is_borrowed(self, module: Any) -> bool:
        was_called = any(place.calls for place in self.places[id(module)])
        return not was_called and any(id(parameter) in self.read for parameter in module.parameters())

    def _settle(self, entry: Entry) -> float:
        """Put the children in the order that they ran, and return when the first of them did."""
        starts = {child: self._settle(child) for child in entry.children}
        entry.children.sort(key=starts.__getitem__)
        start = self.first_seen.get(entry, min(starts.values(), default=math.inf))
        if entry.state == "idle" and start < math.inf:
            entry.state = "group"
        elif entry.state == "idle" and self._is_borrowed(self.modules[entry]):
            entry.state = "borrowed"
        return start

    def finish(self) -> None:
        self._settle(self.root)
        first_names: dict[int, str] = {}
        for _, entry in self.root.walk():
            if (module := self.modules.get(entry)) is None:
                continue
            entry.settings = module.extra_repr()
            for name, parameter in self.listed.get(id(module), module._parameters).items():
                if parameter is None:
                    continue
                is_repeat = id(parameter) in first_names
                first = first_names.setdefault(id(parameter), f"{entry.path}.{name}" if entry.path else name)
                shape = None if is_lazy(parameter) else tuple(parameter.shape)
                elements = 0 if shape is None else math.prod(shape)
                size = elements * parameter.dtype.itemsize
                entry.held.append(
                    Held(name, shape, elements, size, parameter.requires_grad, first, is_repeat)
                )


def take_stock(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inventory:
    """Run the model if there are inputs, and leave it as it was."""
    has_run, failure = bool(args or kwargs), None
    stand_in = ready_to_run(model) if has_run else model
    taker = _Stocktaker(stand_in)
    if has_run:
        with recording("summary", stand_in, (args, kwargs), with_values=False) as recorder:
            taker.add_hooks()
            with observed_by(functools.partial(taker.observe, recorder)):
                failure = taker.run(args, kwargs)
    taker.finish()
    notes = [UNREGISTERED.format(kind=kind) for kind in taker.strangers]
    if any(held.shape is None for _, entry in taker.root.walk() for held in entry.held):
        notes.append(STILL_LAZY)
    if not has_run:
        notes.append(NO_INPUTS)
    elif failure and not tensors_in(args, kwargs):
        notes.append(NO_TENSORS)
    return Inventory(taker.root, has_run, failure, notes)
