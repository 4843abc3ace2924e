"""Collects ONNX nodes, with the constants and the sizes that they need."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

import inbook
from inbook.onnx.arrays import ELEMENT_TYPES, to_array
from inbook.onnx.exporting.merging import Step, Unexplained, Value
from inbook.onnx.exporting.sizes import Formula, Varying, explain


class Writer:
    def __init__(self, opset: int, taken: Iterable[str]) -> None:
        self.opset = opset
        self.nodes: list[NodeProto] = []
        self.step: Step  # the one that is being written
        self._taken, self._counts = set(taken), collections.Counter[str]()
        self._made: dict[object, str] = {}
        self._input_sizes: dict[Varying, tuple[Value, int]] = {}
        self._later_sizes: dict[Varying, tuple[Value, int]] = {}

    def _free(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def several(self, count: int, operator: str, *inputs: str | Value, **attributes: Any) -> list[str]:
        """Add a node under the running layer's path, and return its outputs' names."""
        if changing := [name for name, value in attributes.items() if _varies(value)]:
            raise Unexplained(
                f"has a {changing[0]} that changes with a dynamic size, which ONNX can't express"
            )
        name = self._free("/".join(["", *filter(None, self.step.layer.split(".")), operator]))
        outputs = [self._free(f"{name}_output_{place}") for place in range(count)]
        names = [each.name if isinstance(each, Value) else each for each in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def node(self, operator: str, *inputs: str | Value, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def once(self, operator: str, *inputs: str, **attributes: Any) -> str:
        if (key := (operator, inputs, repr(attributes))) not in self._made:
            self._made[key] = self.node(operator, *inputs, **attributes)
        return self._made[key]

    def needs(self, opset: int) -> None:
        if self.opset < opset:
            raise Unexplained(f"needs an opset_version of at least {opset}")

    def array(self, values: np.ndarray) -> str:
        key = (values.dtype, values.shape, values.tobytes()) if values.size < 64 else object()
        if key not in self._made:
            self._made[key] = self.node("Constant", value=numpy_helper.from_array(values))
        return self._made[key]

    def cast(self, name: str, dtype: inbook.dtype) -> str:
        return self.once("Cast", name, to=ELEMENT_TYPES[dtype])

    def typed(self, operand: Any, dtype: inbook.dtype) -> str:
        """A tensor or a number, as a tensor of a dtype."""
        if isinstance(operand, Value):
            return operand.name if operand.dtype is dtype else self.cast(operand.name, dtype)
        if isinstance(operand, Varying):
            name, own = self._number(operand)
            return name if own is dtype else self.cast(name, dtype)
        exact = inbook.float64 if isinstance(operand, float) else inbook.int64
        return self.array(to_array(inbook.tensor(operand, dtype=exact, device="cpu").to(dtype)))

    def ints(self, numbers: Sequence[Any], dtype: inbook.dtype = inbook.int64) -> str:
        if not _varies(numbers) and dtype is inbook.int64:
            return self.array(np.array(numbers, np.int64))
        parts = [
            self.once("Reshape", self.typed(x, dtype), self.ints([1]))
            if _varies(x) or dtype is not inbook.int64
            else self.ints([x])
            for x in numbers
        ]
        return self.once("Concat", *parts, axis=0)

    def reshape(self, input: str | Value, shape: Sequence[Any]) -> str:
        if 0 in shape:
            self.needs(14)
            return self.node("Reshape", input, self.ints(shape), allowzero=1)
        varying = [at for at, size in enumerate(shape) if isinstance(size, Varying)]
        unknown = varying if len(varying) == 1 else [at for at in varying if not self._formula(shape[at])]
        if unknown and -1 not in shape:
            shape = [-1 if at == unknown[0] else size for at, size in enumerate(shape)]
        return self.node("Reshape", input, self.ints(shape))

    def expand(self, operand: Any, dtype: inbook.dtype, shape: Sequence[Any]) -> str:
        own = operand.shape if isinstance(operand, Value) else ()
        name = self.typed(operand, dtype)
        if own == tuple(shape):
            return name
        own = (None,) * (len(shape) - len(own)) + own
        return self.node(
            "Expand", name, self.ints([1 if a == b else b for a, b in zip(own, shape, strict=True)])
        )

    def transpose(self, input: str | Value, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return input.name if isinstance(input, Value) else input
        return self.node("Transpose", input, perm=list(order))

    def with_axes(
        self, operator: str, input: str | Value, axes: Sequence[int], since: int = 13, **others: Any
    ) -> str:
        """From the opset `since`, the axes are an input."""
        if self.opset < since:
            return self.node(operator, input, axes=list(axes), **others)
        return self.node(operator, input, self.ints(axes), **others)

    # Sizes

    def offer_sizes(self, value: Value) -> None:
        sizes = self._input_sizes if value.maker.name == "input" else self._later_sizes
        for axis, size in enumerate(value.shape):
            if isinstance(size, Varying):
                sizes[size] = value, axis

    def _sizes(self) -> dict[Varying, tuple[Value, int]]:
        """Sizes that agree in every recording may yet differ, so the op's own operands are asked first."""
        operands = [each for each in self.step.operands if isinstance(each, Value)]
        own = {n: (x, axis) for x in operands for axis, n in enumerate(x.shape) if isinstance(n, Varying)}
        found = dict(self._input_sizes)
        for size, place in (*own.items(), *reversed(self._later_sizes.items())):
            found.setdefault(size, place)
        return found

    def _formula(self, number: Varying) -> Formula | None:
        return explain(number, list(self._sizes()))

    def _number(self, number: Varying) -> tuple[str, inbook.dtype]:
        if (formula := self._formula(number)) is None:
            raise Unexplained(
                f"uses a number ({number}) that follows from the dynamic sizes by no known rule"
            )
        name = self._whole(formula)
        if (formula.power, formula.scale, formula.over) == (1, 1, None):
            return name, inbook.int64
        exact = inbook.float64
        if formula.over:
            return self.once(
                "Div", self.cast(name, exact), self.cast(self._whole(formula.over), exact)
            ), exact
        raised = self.once("Pow", self.cast(name, exact), self.typed(formula.power, exact))
        return self.once("Mul", raised, self.typed(formula.scale, exact)), exact

    def _whole(self, formula: Formula) -> str:
        whole, sizes = functools.partial(self.typed, dtype=inbook.int64), self._sizes()
        terms = []
        for factor, factors in formula.terms:
            places = [sizes[each] for each in factors]
            names = [
                self.once("Gather", self.once("Shape", value.name), whole(axis)) for value, axis in places
            ]
            names += [whole(factor)] if factor != 1 else []
            terms.append(functools.reduce(functools.partial(self.once, "Mul"), names))
        terms += [whole(formula.offset)] if formula.offset or not terms else []
        name = functools.reduce(functools.partial(self.once, "Add"), terms)
        name = name if formula.divisor == 1 else self.once("Div", name, whole(formula.divisor))
        name = name if formula.multiple == 1 else self.once("Mul", name, whole(formula.multiple))
        for is_beyond, bound in (("Less", formula.least), ("Greater", formula.most)):
            if bound:  # opset 11 has no Min or Max of integers
                limit = self._whole(bound)
                name = self.once("Where", self.once(is_beyond, name, limit), limit, name)
        return name


def _varies(value: Any) -> bool:
    return isinstance(value, Varying) or (isinstance(value, list | tuple) and any(map(_varies, value)))
