"""The values of one run of a loaded model, and how each is handed to an operator."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from inbook._tensor import Tensor
from inbook.core.autocast import NO_AUTOCAST
from inbook.core.dtypes import dtype
from inbook.core.errors import explained
from inbook.core.explanation import explanation_of
from inbook.core.state import current
from inbook.nn import Module
from inbook.onnx.arrays import DTYPES, ELEMENT_TYPES, to_array, to_tensor
from inbook.onnx.exporting.recording import is_in_onnx_export
from inbook.onnx.network import SHAPE_READERS, Network, Step
from inbook.onnx.operators import OPERATORS
from inbook.onnx.operators.signatures import Form, Node


class Memo:
    """Each known step's last inputs and results. It has slots, so a compiled step sees no change of state."""

    __slots__ = ("last",)

    def __init__(self) -> None:
        self.last: dict[Step, tuple[list[Any], list[Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@contextmanager
def _aside() -> Iterator[None]:
    """No tool hears what runs meanwhile, and no mode of the caller's changes it."""
    state = current.state
    outer = state.tracer, state.observer, state.listener, state.creates_on_gpu, state.autocast
    try:
        state.tracer = state.observer = state.listener = None
        state.creates_on_gpu, state.autocast = False, NO_AUTOCAST
        yield
    finally:
        state.tracer, state.observer, state.listener, state.creates_on_gpu, state.autocast = outer


def _setting(values: np.ndarray, form: Form) -> Any:
    if form is Form.NUMBER and values.size != 1:
        raise ValueError(f"expected a single number as a setting, got shape {values.shape}")
    return values if form is Form.ARRAY else values.item() if form is Form.NUMBER else values.ravel().tolist()


class Frame:
    __slots__ = (
        "call",
        "conversions",
        "device",
        "heard",
        "known",
        "live",
        "memo",
        "model",
        "network",
        "shapes",
    )

    def __init__(
        self, model: Module, network: Network, memo: Memo, device: Any, conversions: dict[dtype, dtype]
    ) -> None:
        self.conversions = conversions  # from the file's dtype to the weights', as after `double()`
        self.model, self.network, self.memo, self.device = model, network, memo, device
        self.live: dict[str, Tensor] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}  # which outlast the tensors
        self.known: dict[str, np.ndarray] = dict(network.constants)
        self.heard: dict[str, Tensor] = {}  # known values as `export` recorded them
        self.call: Any = None  # the one that is being entered

    def bind(self, names: Sequence[str], tensors: Sequence[Tensor]) -> None:
        for name, tensor in zip(names, tensors, strict=True):
            self.live[name], self.shapes[name] = tensor, tensor._array.layout.shape

    def tensor(self, name: str, device: Any = "cpu") -> Tensor:
        """A known value is copied to `device`."""
        if name in self.live:
            return self.live[name]
        if name in self.network.weights:
            return weight_at(self.model, self.network.weights[name])
        values = self._known(name)
        return self.heard.get(name, to_tensor(values, name)).to(device)

    def converted(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.conversions[tensor.dtype]) if tensor.dtype in self.conversions else tensor

    def _known(self, name: str) -> np.ndarray:
        """A loop and not a recursion, since a chain of steps may have any length."""
        waiting = [name]
        while waiting:
            if waiting[-1] in self.known:
                waiting.pop()
                continue
            if (step := self.network.known_makers.get(waiting[-1])) is None:
                raise _lost(waiting[-1])
            needed = () if step.operator in SHAPE_READERS else step.inputs
            if lacking := [each for each in needed if each and each not in self.known]:
                waiting += lacking
            else:
                self.known.update(zip(step.outputs, self._work_out(step), strict=False))
        return self.known[name]

    def _work_out(self, step: Step) -> list[Any]:
        if is_in_onnx_export():  # which must hear how a tensor follows from a dynamic size
            tensors = self._run(step, False, "cpu")
            self.heard.update(zip(step.outputs, tensors, strict=False))
            return list(map(_frozen, tensors))
        if step.operator in SHAPE_READERS:
            given, is_same = [self._argument(step.inputs[0], Form.SHAPE)], operator.eq
        else:
            given, is_same = [name and self.known[name] for name in step.inputs], operator.is_
        last = self.memo.last.get(step)
        if last is None or not all(map(is_same, given, last[0])):
            with _aside():
                results = self._run(step, False, "cpu")
                last = self.memo.last[step] = given, list(map(_frozen, results))
        return last[1]

    def _argument(self, name: str, form: Form, device: Any = None) -> Any:
        is_known = self.network.is_known(name)
        if form is Form.SHAPE:
            return self.shapes[name] if name in self.shapes else tuple(self.tensor(name).shape)
        if form is Form.OPERAND and is_known and self._known(name).ndim == 0:
            return self._known(name).item()
        if form in (Form.TENSOR, Form.OPERAND):
            return self.tensor(name, device)
        return _setting(self._known(name) if is_known else to_array(self.tensor(name)), form)

    def run(self, step: Step, training: bool) -> list[Tensor]:
        """The outputs that have names."""
        results = self._run(step, training, self.device)
        return [each.to(self.device) for name, each in zip(step.outputs, results, strict=False) if name]

    def _run(self, step: Step, training: bool, device: Any) -> Sequence[Any]:
        record = OPERATORS[step.operator]
        try:
            arguments = [
                self._argument(name, record.form(position), device) if name else None
                for position, name in enumerate(step.inputs)
            ]
            while arguments and arguments[-1] is None:
                arguments.pop()
            settings = step.attributes
            if self.conversions and not any(map(self.network.is_known, step.outputs)):
                arguments = [
                    self.converted(each) if isinstance(each, Tensor) and self.network.is_known(name) else each
                    for name, each in zip(step.inputs, arguments, strict=False)
                ]
                if step.operator == "Cast" and (to := self.conversions.get(DTYPES[settings["to"]])):
                    settings = settings | {"to": ELEMENT_TYPES[to]}
            if record.takes_node:
                held = tuple(name in self.network.weights for name in step.inputs)
                settings = settings | {
                    "node": Node(step.opset, tuple(map(bool, step.outputs)), held, training)
                }
            results = record.function(*arguments, **settings)
            results = results if isinstance(results, tuple | list) else (results,)
            if any(step.outputs[len(results) :]):
                raise ValueError(f"expected {len(step.outputs)} outputs, but there are {len(results)}")
            return results
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
            if explanation_of(error) is None and not hasattr(error, "__notes__"):
                explained(error)
            error.add_note(f"  in the ONNX node {step.name or step.outputs[0]!r} ({step.operator})")
            raise


def _frozen(tensor: Tensor) -> np.ndarray:
    values = to_array(tensor.contiguous())
    values.flags.writeable = False
    return values


def _lost(name: str) -> RuntimeError:
    return RuntimeError(f"the value {name!r} is needed later, but the layer that made it has been replaced")


def weight_at(model: Module, path: Sequence[str]) -> Tensor:
    found: Any = model
    for part in path:
        found = vars(found).get(part)
        if found is None:
            raise RuntimeError(f"the weight {'.'.join(path)!r} has been removed, but a node still uses it")
    return found  # type: ignore[no-any-return]
