"""The wrappers that programs written for several GPUs or processes put round a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inbook.core.missing import refusing_others
from inbook.nn._distributed import DistributedDataParallel, on_gpu
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device

__all__ = ["DataParallel", "DistributedDataParallel"]
__getattr__ = refusing_others(__name__, __all__)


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
            inputs, kwargs = on_gpu((inputs, kwargs))
        return self.module(*inputs, **kwargs)
