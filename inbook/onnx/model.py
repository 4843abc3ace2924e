"""A loaded model: a module for each node, nested by the names in the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from inbook._tensor import Tensor
from inbook.core.dtypes import dtype
from inbook.core.errors import explained, require_tensor, type_name
from inbook.nn import Module, Parameter
from inbook.onnx.calls import Call, nest
from inbook.onnx.frame import Frame, Memo, weight_at
from inbook.onnx.network import Network, Path, Port, Step
from inbook.onnx.operators import OPERATORS
from inbook.onnx.patterns import fused


def _one_or_all(tensors: Sequence[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _run_body(module: Module, body: Sequence[Call], frame: Frame) -> None:
    for call in body:
        child, given = module._modules[call.child], [frame.live[name] for name in call.inputs]
        frame.call = call
        # A layer that the user has put in its place takes just the tensors.
        returned = child(*given, frame=frame) if isinstance(child, Group) else child(*given)
        results = returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) != len(call.outputs) or not all(isinstance(each, Tensor) for each in results):
            got = f"{len(results)} values" if results is returned else f"a {type_name(returned)}"
            raise explained(
                TypeError(f"{call.child!r} must return the tensors {call.outputs}, but gave {got}")
            )
        frame.live.update(zip(call.inputs, given, strict=True))  # a pre-hook changes them for the child alone
        frame.bind(call.outputs, results)
        for name in call.dying:
            frame.live.pop(name, None)


class Group(Module):
    """The nodes and weights whose names begin alike. It takes and returns the tensors that cross its edge."""

    def forward(self, *tensors: Tensor, frame: Frame | None = None) -> Any:
        if frame is None:
            raise TypeError("a part of an ONNX model can't be called alone; use model.cut(outputs, inputs)")
        call: Call = frame.call
        frame.live.update(zip(call.inputs, tensors, strict=True))
        if call.step:
            return _one_or_all(frame.run(call.step, self.training))
        _run_body(self, call.body, frame)
        return _one_or_all([frame.live[name] for name in call.outputs])


class _Node(Group):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step

    def extra_repr(self) -> str:
        settings = [f"{name}={_shown(value)}" for name, value in self._step.attributes.items()]
        return " ".join([", ".join(settings), "->", ", ".join(filter(None, self._step.outputs))]).lstrip()


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(getattr(value, "tolist", lambda: value)())


# The views call a layer by its class, and pickle looks for that here.
_NODES = {name: type(name, (_Node,), {"__module__": __name__}) for name in OPERATORS}
globals().update(_NODES)


def names_in(what: str, names: str | Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not listed or not all(isinstance(x, str) for x in listed):
        raise TypeError(f"{what} must be the name of a value, or a list of names, got {names!r}")
    return list(listed)


class Model(Module):
    """What `load` returns. Call it with tensors, in the order of `input_names` or by those names."""

    def __init__(self, network: Network, weights: Mapping[str, Tensor], stored: dtype | None) -> None:
        super().__init__()
        self._stored = stored  # the dtype of all the file's floating weights, if they have one
        self._as_written, network = network, fused(network)
        self._network, self._calls, self._memo = network, nest(network), Memo()
        nodes = [_NODES[step.operator](step) for step in network.live_steps]
        for node in nodes:
            self._group_at(node._step.path[:-1]).add_module(node._step.path[-1], node)
        for name, path in network.weights.items():
            group, weight = self._group_at(path[:-1]), weights[name]
            if isinstance(weight, Parameter):
                group.register_parameter(path[-1], weight)
            else:
                group.register_buffer(path[-1], weight)
        self.train(any(step.trains for step in network.steps))
        for node in nodes:
            node.training = node._step.trains

    def _group_at(self, path: Path) -> Module:
        group: Module = self
        for part in path:
            if part not in group._modules:
                group.add_module(part, Group())
            group = group._modules[part]
        return group

    @property
    def input_names(self) -> list[str]:
        """The names of the tensors that a call takes."""
        return list(self._network.inputs)

    @property
    def output_names(self) -> list[str]:
        """The names of the tensors that a call returns: one alone, or several as a tuple."""
        return list(self._network.outputs)

    @property
    def value_names(self) -> list[str]:
        """The names of all the tensors in between, in order. The model can be cut at any."""
        return self._as_written.value_names()

    def cut(
        self, outputs: str | Sequence[str] | None = None, inputs: str | Sequence[str] | None = None
    ) -> Model:
        """Return the part that makes `outputs` from `inputs`. It shares this model's weights.

        Either defaults to the model's own. Inputs that are then not needed are dropped.
        """
        ends = self._network.outputs if outputs is None else names_in("outputs", outputs)
        network = self._as_written.between(None if inputs is None else names_in("inputs", inputs), ends)
        mine = dict(self.named_modules(remove_duplicate=False))
        for path in (
            ".".join(step.path[:end]) for step in network.live_steps for end in range(1, len(step.path) + 1)
        ):
            if path in mine and not isinstance(mine[path], Group):
                raise RuntimeError(f"{path!r} has been replaced; cut the model first, and replace it then")
        weights = {name: weight_at(self, path) for name, path in network.weights.items()}
        part = Model(network, weights, self._stored)
        for path, module in part.named_modules():
            module.training = mine.get(path, self).training
        return part

    def forward(self, /, *tensors: Tensor, **named: Tensor) -> Any:
        network = self._network
        given = self._inputs(tensors, named)
        first = next(iter(given.values()), None)
        first = next(self.parameters(), None) if first is None else first
        frame = Frame(
            self, network, self._memo, "cpu" if first is None else first.device, self._conversions()
        )
        frame.bind(list(given), list(given.values()))
        try:
            _run_body(self, self._calls.body, frame)
        except (RuntimeError, ValueError, IndexError) as error:
            for name, port in network.inputs.items():
                if _departs(given[name], port):
                    error.add_note(
                        f"  the file declares {_described(name, port)}, but got {_like(given[name])}"
                    )
            raise
        results = [frame.tensor(name, frame.device) for name in network.outputs]
        return _one_or_all(
            [
                frame.converted(x).clone() if network.is_known(n) else x
                for n, x in zip(network.outputs, results, strict=True)
            ]
        )

    def _conversions(self) -> dict[dtype, dtype]:
        """The file's constants and casts follow its weights to another dtype."""
        first = next((each for each in self.parameters() if each.is_floating_point()), None)
        if first is None or self._stored is None or first.dtype is self._stored:
            return {}
        return {self._stored: first.dtype}

    def _inputs(self, tensors: Sequence[Tensor], named: dict[str, Tensor]) -> dict[str, Tensor]:
        ports = self._network.inputs
        given = dict(zip(ports, tensors, strict=False)) | named
        if len(tensors) + len(named) != len(ports) or given.keys() != ports.keys():
            listed = "".join(f"\n  {_described(name, port)}" for name, port in ports.items())
            got = f"{len(tensors)} by position" + f", and {', '.join(named)}" * bool(named)
            raise TypeError(f"the model takes {len(ports)} inputs, but got {got}:{listed}")
        require_tensor("the model", **given)
        for name, port in ports.items():
            tensor = given[name]
            is_other_kind = port.dtype and port.dtype.category != tensor.dtype.category
            if is_other_kind or (port.shape is not None and len(port.shape) != tensor.ndim):
                message = f"the model takes {_described(name, port)}, but got {_like(tensor)}"
                raise explained(RuntimeError(message), **{name: tensor})
        return given

    def _weights_by_user(self) -> dict[Module, dict[str, Any]]:
        """For `summary`: a parameter is counted at the nodes that read it, wherever its name puts it."""
        paths = self._network.weights
        found: dict[Module, dict[str, Any]] = {}
        for module in self.modules():
            if isinstance(module, _Node):
                used = {name: weight_at(self, paths[name]) for name in module._step.inputs if name in paths}
                found[module] = {name: each for name, each in used.items() if isinstance(each, Parameter)}
        counted = {id(each) for used in found.values() for each in used.values()}
        for module in self.modules():
            if module is self or isinstance(module, Group):
                rest = {name: each for name, each in module._parameters.items() if id(each) not in counted}
                found[module] = found.get(module, {}) | rest
        return found


def _departs(tensor: Tensor, port: Port) -> bool:
    sizes = zip(port.shape or (), tensor.shape, strict=False)
    return port.dtype not in (None, tensor.dtype) or any(isinstance(a, int) and a != b for a, b in sizes)


def _described(name: str, port: Port) -> str:
    shape = "" if port.shape is None else f" ({', '.join(map(str, port.shape))})"
    return f"{name!r}" + f" as {port.dtype and port.dtype.name}{shape}" * bool(port.dtype)


def _like(tensor: Tensor) -> str:
    return f"{tensor.dtype.name} {tuple(tensor.shape)}"
