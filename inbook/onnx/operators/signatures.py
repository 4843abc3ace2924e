"""An operator is a function whose signature is ONNX's: its inputs in order, and its attributes by name.

So `axes` needs no second form for the opset that made that attribute an input. A parameter's annotation says
what an input is handed over as, and a `Literal` lists the values that an attribute may have.
"""

from __future__ import annotations

import enum
import inspect
import typing
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from inbook._tensor import Tensor
from inbook.core.layout import Size

Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Operand: TypeAlias = Tensor | float  # a number, if it is known and has no dimensions
AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


class Node(NamedTuple):
    """What an operator with a parameter `node` is told."""

    opset: int
    wanted: tuple[bool, ...]  # for each output
    held: tuple[bool, ...]  # for each input, whether it is one of the model's weights
    training: bool

    def wants(self, output: int) -> bool:
        return any(self.wanted[output:])


class Form(enum.Enum):
    TENSOR = enum.auto()
    OPERAND = enum.auto()
    SHAPE = enum.auto()
    # These read the tensor's values into Python.
    NUMBER = enum.auto()
    LIST = enum.auto()
    ARRAY = enum.auto()


def _alternatives(annotation: Any) -> set[Any]:
    is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
    return set(typing.get_args(annotation)) - {NoneType} if is_union else {annotation}


def _form(annotation: Any) -> Form:
    kinds = _alternatives(annotation)
    if Tensor in kinds:
        return Form.OPERAND if float in kinds else Form.TENSOR
    if kinds <= {int, float, bool}:
        return Form.NUMBER
    return Form.SHAPE if Size in kinds else Form.ARRAY if np.ndarray in kinds else Form.LIST


class Operator:
    __slots__ = ("_forms", "_parameters", "function", "takes_node")

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._parameters = function, inspect.signature(function, eval_str=True).parameters
        self._forms = [_form(x.annotation) for x in self._parameters.values() if x.kind is not x.KEYWORD_ONLY]
        self.takes_node = "node" in self._parameters

    def form(self, position: int) -> Form:
        return self._forms[min(position, len(self._forms) - 1)]

    def reads_values(self, position: int) -> bool:
        return self.form(position) in (Form.NUMBER, Form.LIST, Form.ARRAY)

    def takes(self, attribute: str, value: Any) -> bool:
        if attribute not in self._parameters:
            return attribute == "training_mode"  # which becomes the module's mode
        for kind in _alternatives(self._parameters[attribute].annotation):
            values = value if isinstance(value, list) else [value]
            choices = typing.get_args(kind)[0] if typing.get_origin(kind) is Sequence else kind
            if typing.get_origin(choices) is Literal:
                return all(each in typing.get_args(choices) for each in values)
        return True


def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise IndexError(f"axis {axis} is out of range for {ndim} dimensions")
    return axis % ndim
