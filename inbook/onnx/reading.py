"""Reads and checks a model with the `onnx` package, and refuses at once whatever could not run."""

from __future__ import annotations

import collections
import copy
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from inbook.core.errors import type_name
from inbook.onnx.arrays import DTYPES
from inbook.onnx.network import Network, Port, Step
from inbook.onnx.operators import OPERATORS

File: TypeAlias = "str | os.PathLike[str] | IO[bytes] | ModelProto"

ROLE = "inbook.role"  # the key under which `export` marks an initializer as "parameter" or "buffer"
_STANDARD = ("", "ai.onnx")
_UNCHECKED = "inbook.unchecked"
_FIRST_MODERN_OPSET = 7
# Other old forms differ by attributes, which are refused one by one.
_CHANGED_UNSEEN = ("BatchNormalization", "Dropout", "PRelu", "Tile")
_ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError)


class Contents(NamedTuple):
    network: Network  # in which all of the file's tensors are constants
    roles: dict[str, str]  # of the initializers; empty where the file doesn't say


def _parse(file: File) -> tuple[ModelProto, str | None]:
    """The model, and the folder of its external data."""
    if isinstance(file, ModelProto):
        return file, None
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "read"):
        raise TypeError(f"expected a path, a binary file or a ModelProto, got {type_name(file)}")
    try:
        model = onnx.load_model(file, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"this is no ONNX file, or it is cut short ({error})") from None
    return model, os.path.dirname(os.path.abspath(file)) if isinstance(file, str | os.PathLike) else None


def _values(tensor: TensorProto, folder: str | None) -> np.ndarray:
    is_external = tensor.data_location == TensorProto.EXTERNAL
    if is_external and folder is None:
        raise ValueError(f"{tensor.name!r} is in another file, so the model must be loaded by its path")
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"its shape is {tuple(tensor.dims)}")
        values = numpy_helper.to_array(tensor, folder or "")
    except (*_ONNX_ERRORS, ValueError, TypeError, OSError) as error:
        advice = "; external data must be in a plain file, within the model's folder" * is_external
        raise ValueError(f"the values of {tensor.name!r} can't be read ({error}){advice}") from None
    values.flags.writeable = False
    return values


def _skeleton(model: ModelProto) -> ModelProto:
    """The model with inputs in place of its initializers, since the checker copies what it is given."""
    graph, stored = model.graph, {each.name for each in model.graph.initializer}
    inputs = [each for each in graph.input if each.name not in stored]
    inputs += [helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in graph.initializer]
    bare = GraphProto(name="model", node=graph.node, input=inputs, output=graph.output)
    for value in (*bare.input, *bare.output):
        # The checker insists on types and shapes that no runtime needs.
        if not value.type.WhichOneof("value"):
            value.type.tensor_type.elem_type = TensorProto.FLOAT
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.shape.SetInParent()
    version = min(max(model.ir_version, 4), onnx.IR_VERSION)
    return ModelProto(
        ir_version=version, opset_import=model.opset_import, graph=bare, functions=model.functions
    )


def _is_native(node: NodeProto) -> bool:
    return node.domain in _STANDARD and (node.op_type in OPERATORS or node.op_type == "Constant")


def _expanded(model: ModelProto) -> ModelProto:
    """Local functions give way to their bodies, and so do operators that ONNX defines by others."""
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    for name in {node.op_type for node in model.graph.node if not _is_native(node) and not node.domain}:
        try:
            tried = onnx.inliner.inline_selected_functions(model, [("", name)], inline_schema_functions=True)
        except _ONNX_ERRORS:
            continue
        strangers = {node.op_type for node in model.graph.node} - {name}
        if all(_is_native(node) or node.op_type in strangers for node in tried.graph.node):
            model = tried
    return model


def _attribute(attribute: AttributeProto, folder: str | None) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return _values(attribute.t, folder)
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [each.decode(errors="replace") for each in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _lacking_type(code: int) -> Iterator[str]:
    if code not in DTYPES:
        is_named = code in TensorProto.DataType.values()
        yield f"the element type {TensorProto.DataType.Name(code).lower() if is_named else code}"


def _lacking_in(node: NodeProto, opset: int) -> Iterator[str]:
    if not _is_native(node):
        yield ".".join(filter(None, (node.domain, node.op_type)))
        return
    if not onnx.defs.has(node.op_type, opset) or (
        opset < _FIRST_MODERN_OPSET and node.op_type in _CHANGED_UNSEEN
    ):
        yield f"{node.op_type} in opset {opset}"
        return
    for each in node.attribute:
        if each.type == AttributeProto.TENSOR:
            yield from _lacking_type(each.t.data_type)
        elif each.name == "to":
            yield from _lacking_type(each.i)
        elif node.op_type == "Constant":
            if each.name.startswith(("sparse", "value_string")):
                yield f"Constant with {each.name}"
        elif not OPERATORS[node.op_type].takes(each.name, value := _attribute(each, None)):
            yield f"{node.op_type} with {each.name}={value!r}"


def _refuse_what_is_lacking(graph: GraphProto, opset: int) -> None:
    lacking = collections.Counter(each for node in graph.node for each in _lacking_in(node, opset))
    for value in graph.input:
        if value.type.HasField("tensor_type"):
            lacking.update(_lacking_type(value.type.tensor_type.elem_type))
        else:
            lacking[f"an input of {value.type.WhichOneof('value')}".replace("_", " ")] += 1
    if lacking:
        listed = "".join(f"\n  {what}{f' ({n} times)' * (n > 1)}" for what, n in sorted(lacking.items()))
        advice = "To load the part before them, name its last values with outputs=[...]."
        raise NotImplementedError(f"the model uses what inbook lacks:{listed}\n{advice}")


def _keep_what_leads_to(graph: GraphProto, outputs: Sequence[str]) -> None:
    steps = [Step(x.name, x.op_type, 0, tuple(x.input), tuple(x.output), {"node": x}) for x in graph.node]
    part = Network(steps, {each.name: Port() for each in graph.input}, (), {}, {}).between(None, outputs)
    nodes, inputs = (
        [x.attributes["node"] for x in part.steps],
        [x for x in graph.input if x.name in part.inputs],
    )
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ()) for name in outputs]
    graph.CopyFrom(GraphProto(name=graph.name, node=nodes, input=inputs, output=ends))


def _constant(attributes: dict[str, Any]) -> np.ndarray:
    if len(attributes) != 1:
        raise ValueError(f"a Constant needs one value, but has {len(attributes)}")
    ((name, value),) = attributes.items()
    values = value if name == "value" else np.array(value, np.int64 if "int" in name else np.float32)
    values.flags.writeable = False
    return values


def _port(value: onnx.ValueInfoProto) -> Port:
    declared = value.type.tensor_type
    sizes = tuple(x.dim_value if x.dim_value > 0 else x.dim_param or "?" for x in declared.shape.dim)
    return Port(DTYPES.get(declared.elem_type), sizes if declared.HasField("shape") else None)


def _step(node: NodeProto, opset: int, attributes: dict[str, Any], constants: dict[str, np.ndarray]) -> Step:
    """A fixed training mode becomes the module's own, so that `train()` and `eval()` can change it."""
    inputs, trains = tuple(node.input), bool(attributes.pop("training_mode", False))
    if node.op_type == "Dropout" and len(inputs) == 3 and node.input[2] in constants:
        inputs, trains = inputs[:2], bool(constants[node.input[2]].any())
    return Step(node.name, node.op_type, opset, inputs, tuple(node.output), attributes, trains)


def _check(model: ModelProto, opset: int) -> None:
    """The checker stops at an operator that is unknown or deprecated, so those are hidden from it."""
    shown, functions = copy.deepcopy(model), {(each.domain, each.name) for each in model.functions}
    shown.opset_import.add(domain=_UNCHECKED, version=1)
    for node in shown.graph.node:
        is_standard = node.domain in _STANDARD and (node.domain, node.op_type) not in functions
        if is_standard and (
            not onnx.defs.has(node.op_type, opset) or onnx.defs.get_schema(node.op_type, opset).deprecated
        ):
            node.domain = _UNCHECKED
    onnx.checker.check_model(shown)


def _has_bad_text(message: Any) -> bool:
    """Protobuf gives bytes for a name that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            value = getattr(message, field.name)
            parts = value if field.is_repeated else [value] * message.HasField(field.name)
            if any(isinstance(x, bytes) or (field.message_type and _has_bad_text(x)) for x in parts):
                return True
    return False


def _checked(model: ModelProto, folder: str | None, outputs: Sequence[str] | None) -> tuple[GraphProto, int]:
    if not model.graph.output or not model.opset_import:
        raise ValueError("this is no ONNX model: it has no graph with outputs, or names no opset")
    if _has_bad_text(model):
        raise ValueError("the file is damaged: a name in it is not text")
    opset = next((each.version for each in model.opset_import if each.domain in _STANDARD), 1)
    if opset > (newest := onnx.defs.onnx_opset_version()):
        raise NotImplementedError(
            f"the model has opset {opset}, but the onnx package knows only up to {newest}"
        )
    if model.graph.sparse_initializer:
        raise NotImplementedError("the model has sparse initializers, which inbook lacks")
    skeleton = _skeleton(model)
    for node in skeleton.graph.node:
        for tensor in (each.t for each in node.attribute if each.t.data_location == TensorProto.EXTERNAL):
            tensor.CopyFrom(numpy_helper.from_array(_values(tensor, folder)))
    try:
        _check(skeleton, opset)
        graph = _expanded(skeleton).graph
    except _ONNX_ERRORS as error:
        raise ValueError(f"the model is not valid ONNX: {error}") from None
    if outputs is not None:
        _keep_what_leads_to(graph, outputs)
    _refuse_what_is_lacking(graph, opset)
    return graph, opset


def read(file: File, outputs: Sequence[str] | None = None) -> Contents:
    model, folder = _parse(file)
    graph, opset = _checked(model, folder, outputs)
    needed = {each.name for each in graph.input}
    stored = [each for each in model.graph.initializer if each.name in needed]
    constants = {each.name: _values(each, folder) for each in stored}
    roles = {x.name: next((p.value for p in x.metadata_props if p.key == ROLE), "") for x in stored}
    inputs = {x.name: _port(x) for x in model.graph.input if x.name in needed and x.name not in constants}
    steps = []
    for node in graph.node:
        attributes = {each.name: _attribute(each, folder) for each in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = _constant(attributes)
        elif node.op_type == "Identity" and node.input[0] in roles and model.producer_name == "pytorch":
            # It stores weights with equal values once, though they are trained apart.
            constants[node.output[0]], roles[node.output[0]] = constants[node.input[0]], ""
        else:
            steps.append(_step(node, opset, attributes, constants))
    return Contents(Network(steps, inputs, tuple(each.name for each in graph.output), constants, {}), roles)
