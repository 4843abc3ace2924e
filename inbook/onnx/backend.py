"""ONNX's standard backend interface, on NumPy arrays. ONNX's test runner takes this module as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from inbook import cuda
from inbook.autograd.grad_mode import no_grad
from inbook.onnx.arrays import to_array, to_tensor
from inbook.onnx.loading import load

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _refuse(function: str, options: Mapping[str, Any]) -> None:
    # ONNX's runner passes a case's tolerances on to the backend.
    if unknown := options.keys() - {"rtol", "atol"}:
        raise TypeError(f"{function}() got unexpected keyword arguments {sorted(unknown)}")


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: ModelProto, device: str) -> None:
        self._device = device.lower().removesuffix(":0")
        self._model = load(model).to(self._device)
        self._results = base.namedtupledict("Outputs", self._model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take an array, or a list or dict of them. Return the outputs, by position or by name."""
        _refuse("run", kwargs)
        named = inputs if isinstance(inputs, Mapping) else {}
        listed = () if named else inputs if isinstance(inputs, list | tuple) else [inputs]
        with no_grad():
            returned = self._model(
                *map(self._tensor, listed), **{n: self._tensor(x) for n, x in named.items()}
            )
        tensors = returned if isinstance(returned, tuple) else (returned,)
        return self._results(*(to_array(each).copy() for each in tensors))

    def _tensor(self, values: Any) -> Any:
        return to_tensor(np.asarray(values)).to(self._device)


class Backend(base.Backend):
    """Runs models on inbook's ops."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has "CPU" or "CUDA"."""
        kind = device.upper().removesuffix(":0")
        return kind == "CPU" or (kind == "CUDA" and cuda.is_available())

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether inbook has all that the model uses."""
        try:
            return cls.supports_device(device) and bool(cls.prepare(model, device, **kwargs))
        except NotImplementedError:
            return False

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Check and load a model."""
        _refuse("prepare", kwargs)
        return BackendRep(model, device)

    @classmethod
    def run_model(cls, model: ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        """Prepare a model, and run it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in `opset_version` or else the newest. The outputs' types follow from the inputs."""
        opset = helper.make_opsetid("", kwargs.pop("opset_version", defs.onnx_opset_version()))
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(values) for name, values in inputs.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in arrays.items()
        ]
        ends = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = helper.make_model(helper.make_graph([node], "node", ports, ends), opset_imports=[opset])
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible, prepare, supports_device = Backend.is_compatible, Backend.prepare, Backend.supports_device
run_model, run_node = Backend.run_model, Backend.run_node
