"""`export`: PyTorch's arguments, and the file."""

from __future__ import annotations

import enum
import inspect
import io
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import onnx
from onnx import ModelProto, numpy_helper

from inbook import Tensor
from inbook.core.errors import type_name, warn
from inbook.graph.undoing import is_lazy, modules_of, tensors_in
from inbook.nn import Parameter
from inbook.onnx.arrays import to_array
from inbook.onnx.exporting.checking import wrong_sizes
from inbook.onnx.exporting.merging import Step, Value, merge
from inbook.onnx.exporting.probing import Example, Sizes, probe, probe_far
from inbook.onnx.exporting.recording import Recording
from inbook.onnx.exporting.translating import translate
from inbook.onnx.reading import ROLE
from inbook.ops.pooling import REPEAT_PIXELS

OLDEST_OPSET, USUAL_OPSET = 11, 20
MOST_BYTES_INSIDE = 2**31 - 2**27  # a protobuf message stays under 2 GiB

Axes = Mapping[int, str] | Sequence[int]


class TrainingMode(enum.Enum):
    """The mode in which `export` runs the model: `eval()`, as it is, or `train()`."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


def _arguments(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of their parameters."""
    names = getattr(model, "input_names", None)
    if names is None:
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
        names = [
            each.name
            for each in parameters
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
    return {names[at] if at < len(names) else f"input_{at}": x for at, x in enumerate(args)} | dict(kwargs)


def _names(what: str, given: Sequence[str] | None, usual: list[str]) -> list[str]:
    given = [] if given is None else given
    if not isinstance(given, list | tuple) or not all(each and isinstance(each, str) for each in given):
        raise TypeError(f"export: {what}_names must be a list of names, got {given!r}")
    if len(given) > len(usual):
        raise ValueError(f"export: there are {len(given)} {what}_names, but only {len(usual)} {what} tensors")
    return [*given, *usual[len(given) :]]


def _symbols(name: str, axes: Axes | None, ndim: int) -> dict[int, str]:
    axes = {} if axes is None else axes
    if not isinstance(axes, Mapping | list | tuple):
        raise TypeError(f"export: the dynamic axes of {name!r} must be such as {{0: 'batch'}}, got {axes!r}")
    named = axes if isinstance(axes, Mapping) else {axis: f"{name}_{axis}" for axis in axes}
    for axis, symbol in named.items():
        if not isinstance(axis, int) or not -ndim <= axis < ndim or not isinstance(symbol, str):
            raise ValueError(
                f"export: {name!r} has {ndim} axes, so {axis!r} can't be the dynamic axis {symbol!r}"
            )
    return {axis % ndim: symbol for axis, symbol in named.items()}


def _by_input(dynamic_shapes: Any, arguments: Mapping[str, Any], names: Sequence[str]) -> dict[str, Axes]:
    if not isinstance(dynamic_shapes, Mapping):
        dynamic_shapes = dict(zip(arguments, dynamic_shapes, strict=False))
    found, waiting = {}, iter(names)
    for argument, value in arguments.items():
        own, axes = [next(waiting) for _ in tensors_in(value)], dynamic_shapes.get(argument)
        for name, each in zip(own, [axes] if isinstance(value, Tensor) else axes or (), strict=False):
            found[name] = {
                at: x for at, x in (each.items() if isinstance(each, Mapping) else enumerate(each or ())) if x
            }
    if unknown := dynamic_shapes.keys() - arguments.keys():
        raise ValueError(
            f"export: dynamic_shapes names {sorted(unknown)}, but the arguments are {list(arguments)}"
        )
    return dict(found)


def _weights_of(model: Any) -> dict[str, Tensor]:
    members = [x for root in modules_of(model)[:1] for x in (*root.named_parameters(), *root.named_buffers())]
    if any(is_lazy(tensor) for _, tensor in members):
        raise RuntimeError("export: the model has lazy layers; call it once first, to give them their sizes")
    return dict(members)


def _enlargements(recording: Recording) -> tuple[Any, ...]:
    return tuple(each.attributes[1] for each in recording.entries if each.name == REPEAT_PIXELS.name)


def _merged(runs: Sequence[tuple[Sizes, Recording]]) -> tuple[list[Step], list[Value]]:
    tried = "; ".join(f"{x} = {', '.join(map(str, sorted({at[x] for at, _ in runs})))}" for x in runs[0][0])
    return merge([recording for _, recording in runs], tried)


def _written(
    example: Example, near: Sequence[tuple[Sizes, Recording]], outputs: Sequence[str], axes: Mapping[str, Any]
) -> ModelProto:
    """A graph that holds only near the example's sizes may be all that is wanted, so that is a warning."""
    far = probe_far(example, near)
    try:
        written = translate(*_merged([*near, *far]), outputs, axes, example.opset)
    except RuntimeError as error:
        if not far:
            raise
        written = translate(*_merged(near), outputs, axes, example.opset)
        largest = {symbol: max(sizes[symbol] for sizes, _ in near) for symbol in near[0][0]}
        warn(
            f"export: the file may be wrong beyond the sizes {largest}: {str(error).removeprefix('export: ')}"
        )
    if wrong := wrong_sizes(example, written):
        warn(
            f"export: the file differs from the model at the sizes {' and '.join(map(str, wrong))}. "
            "Look for a squeeze() without a dimension, or an `if` or a % on a dynamic size"
        )
    return written


def _store(model: ModelProto, weights: Mapping[str, Tensor], keeps_inputs: bool) -> None:
    for name in [each.name for each in model.graph.input if each.name in weights]:
        stored = model.graph.initializer.add()
        stored.CopyFrom(numpy_helper.from_array(to_array(weights[name].detach().clone()), name))
        stored.metadata_props.add(
            key=ROLE, value="parameter" if isinstance(weights[name], Parameter) else "buffer"
        )
    if not keeps_inputs:
        del model.graph.input[len(model.graph.input) - len(model.graph.initializer) :]


def _save(model: ModelProto, file: str | os.PathLike[str] | IO[bytes], is_external: bool) -> None:
    if not isinstance(file, str | os.PathLike):
        if is_external:
            raise ValueError("export: weights in a file of their own need a path, not an open file")
        file.write(model.SerializeToString())
        return
    path = Path(file).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"export: there is no folder {str(path.parent)!r}")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # so that a failure leaves an old file whole
        draft, data = Path(folder, path.name), f"{path.name}.data"
        if is_external:
            for tensor in model.graph.initializer:
                onnx.external_data_helper.set_external_data(tensor, data)
        onnx.save_model(model, draft, "protobuf")
        for written in sorted(Path(folder).iterdir(), reverse=True):
            written.replace(path.with_name(written.name))


def export(
    model: Callable[..., Any],
    args: Any,
    f: str | os.PathLike[str] | IO[bytes],
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Axes] | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    external_data: bool | None = None,
    verbose: bool | None = False,
    do_constant_folding: bool = True,
    dynamo: bool = True,
) -> None:
    """Write `model(*args, **kwargs)` to an ONNX file. The model is left as it was.

    `dynamic_axes` is such as `{"input": {0: "batch"}}`. The model is run at several sizes of each such axis,
    and whatever changes in a way that can't be explained is refused. Weights go to `f + ".data"` if they are
    too large, or with `external_data`. `do_constant_folding` and `dynamo` choose between methods of PyTorch's
    that give the same results; there is one here.
    """
    if not callable(model):
        raise TypeError(f"export: expected a model or a function to call, got {type_name(model)}")
    if isinstance(f, io.TextIOBase) or not (isinstance(f, str | os.PathLike) or hasattr(f, "write")):
        raise TypeError(f"export: expected a path or a binary file, got {type_name(f)}")
    opset, newest = USUAL_OPSET if opset_version is None else opset_version, onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not OLDEST_OPSET <= opset <= newest:
        raise ValueError(f"export: opset_version must be from {OLDEST_OPSET} to {newest}, got {opset!r}")
    if not isinstance(training, TrainingMode):
        raise TypeError(f"export: training must be one of inbook.onnx.TrainingMode, got {training!r}")
    if dynamic_axes and dynamic_shapes:
        raise ValueError("export: give dynamic_axes or dynamic_shapes, not both")
    args, kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
    arguments, tensors = _arguments(model, args, kwargs), tensors_in(args, kwargs)
    usual = [
        name if isinstance(value, Tensor) else f"{name}_{place}"
        for name, value in arguments.items()
        for place in range(len(tensors_in(value)))
    ]
    inputs, weights = _names("input", input_names, usual), _weights_of(model)
    asked = _by_input(dynamic_shapes, arguments, inputs) if dynamic_shapes else dynamic_axes or {}
    axes = {name: _symbols(name, asked.get(name), x.ndim) for name, x in zip(inputs, tensors, strict=True)}
    mode = None if training is TrainingMode.PRESERVE else training is TrainingMode.TRAINING
    example = Example(model, args, kwargs, inputs, [axes[name] for name in inputs], weights, mode, opset)
    runs = probe(example)
    if len({_enlargements(recording) for _, recording in runs}) > 1:  # as to another tensor's size
        runs = probe(example := example._replace(resizes_freely=True))
    _, results = _merged(runs)

    outputs = _names("output", output_names, ["output", *(f"output_{n}" for n in range(1, len(results)))])
    every = [*inputs, *outputs, *weights]
    if len(set(every)) < len(every):
        twice = next(name for name in every if every.count(name) > 1)
        raise ValueError(f"export: {twice!r} names two of the inputs, outputs and weights; give other names")
    if unknown := asked.keys() - {*inputs, *outputs}:
        raise ValueError(
            f"export: dynamic_axes names {sorted(unknown)}, but the file has {[*inputs, *outputs]}"
        )
    axes |= {name: _symbols(name, asked.get(name), x.ndim) for name, x in zip(outputs, results, strict=True)}
    written = _written(example, runs, outputs, axes)
    if verbose:
        print(onnx.printer.to_text(written))
    if export_params:
        _store(written, weights, bool(keep_initializers_as_inputs))
    size = sum(each.numel() * each.element_size() for each in weights.values()) * export_params
    _save(written, f, bool(external_data) or size > MOST_BYTES_INSIDE)
