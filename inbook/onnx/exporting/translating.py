"""Turns the merged steps into a checked ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

import inbook
from inbook.core.source import describe_source
from inbook.onnx.arrays import ELEMENT_TYPES
from inbook.onnx.exporting import arithmetic, layers, movement
from inbook.onnx.exporting.merging import Step, Unexplained, Value
from inbook.onnx.exporting.recording import refusal
from inbook.onnx.exporting.sizes import Varying
from inbook.onnx.exporting.writer import Writer

RULES = {**arithmetic.RULES, **movement.RULES, **layers.RULES}
_STARTS = ("input", "weight")
_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4


def _needed(steps: Sequence[Step], outputs: Sequence[Value]) -> list[Step]:
    """Without the states and keys of random ops, which ONNX doesn't take."""
    needed = {value.maker for value in outputs}
    for step in reversed(steps):
        if step in needed:
            operands = {"dropout": step.operands[:1], "normal": [], "uniform": []}.get(
                step.name, step.operands
            )
            needed.update(each.maker for each in operands if isinstance(each, Value))
    return [step for step in steps if step in needed or step.name == "input"]


def _refuse_what_has_no_rule(steps: Sequence[Step]) -> None:
    lacking = {
        step.name: step for step in reversed(steps) if step.name not in RULES and step.name not in _STARTS
    }
    if lacking:
        listed = "".join(
            f"\n  {name}, at {describe_source(lacking[name].source)}" for name in sorted(lacking)
        )
        raise NotImplementedError(f"export: these ops can't be written in ONNX:{listed}")


def _write(writer: Writer, step: Step) -> None:
    writer.step = step
    try:
        if step.name in _STARTS:
            names = step.attributes[0]
        else:
            names = RULES[step.name](writer, step.results[0], *step.operands, *step.attributes)
    except Unexplained as error:
        raise refusal(f"{step.name} {error}", step.source) from None
    for value, name in zip(step.results, [names] if isinstance(names, str) else names, strict=False):
        value.name = name
        writer.offer_sizes(value)


def _name_outputs(writer: Writer, outputs: Sequence[Value], names: Sequence[str]) -> list[NodeProto]:
    """The nodes that the outputs need."""
    made, renamed = {name for node in writer.nodes for name in node.output}, dict[str, str]()
    for value, name in zip(outputs, names, strict=True):
        is_free = value.name in made and value.name not in renamed
        renamed[value.name if is_free else writer.node("Identity", value)] = name
    needed, nodes = set(names), []
    for node in reversed(writer.nodes):
        for field in (node.input, node.output):
            field[:] = [renamed.get(name, name) for name in field]
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _declared(
    name: str, value: Value, given: Mapping[int, str], symbols: dict[Varying, str]
) -> ValueInfoProto:
    sizes: list[Any] = []
    for axis, size in enumerate(value.shape):
        if isinstance(size, Varying):
            size = symbols.setdefault(size, given.get(axis, f"{name}_{axis}"))
        sizes.append(given.get(axis, size))
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[value.dtype], sizes)


def translate(
    steps: Sequence[Step],
    outputs: Sequence[Value],
    output_names: Sequence[str],
    axes: Mapping[str, Mapping[int, str]],
    opset: int,
) -> ModelProto:
    """The model has the weights that it uses as its last inputs."""
    steps = _needed(steps, outputs)
    _refuse_what_has_no_rule(steps)
    starts = {step.attributes[0]: step.results[0] for step in steps if step.name in _STARTS}
    writer = Writer(opset, [*starts, *output_names])
    for step in steps:
        _write(writer, step)
    symbols: dict[Varying, str] = {}
    inputs = [_declared(name, value, axes.get(name, {}), symbols) for name, value in starts.items()]
    ends = [
        _declared(name, x, axes.get(name, {}), symbols) for name, x in zip(output_names, outputs, strict=True)
    ]
    graph = helper.make_graph(_name_outputs(writer, outputs, output_names), "main", inputs, ends)
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        graph, opset_imports=opsets, producer_name="inbook", producer_version=inbook.__version__
    )
    model.ir_version = max(helper.find_min_ir_version_for(opsets), _FIRST_IR_WITH_PLAIN_INITIALIZERS)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        advice = "A later opset_version may have it, or the same ops in float32"
        raise NotImplementedError(
            f"export: opset {opset} can't express this model. {advice}:\n{error}"
        ) from None
    return model
