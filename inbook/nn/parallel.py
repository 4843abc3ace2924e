"""The wrappers that programs written for several GPUs put round a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inbook._tensor import Tensor
from inbook.core.missing import refusing_others
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device
from inbook.nn.utils.rnn import PackedSequence

__all__ = ["DataParallel", "DistributedDataParallel"]
__getattr__ = refusing_others(__name__, __all__)


def _on_gpu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_gpu, value))
    if type(value) is dict:
        return {key: _on_gpu(each) for key, each in value.items()}
    return value.cuda() if isinstance(value, Tensor | PackedSequence) else value


class DataParallel(Module):
    """Calls `module`, with its inputs moved to the GPU if it is there. A batch is never split."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Device | int] | None = None,
        output_device: Device | int | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.add_module("module", module)
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if any(parameter.is_cuda for parameter in self.parameters()):
            inputs, kwargs = _on_gpu((inputs, kwargs))
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """Can't be made. Scripts import this, and test for it with `isinstance`, even when they run alone."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise RuntimeError("DistributedDataParallel: inbook trains in one process; use the model as it is")
