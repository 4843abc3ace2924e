"""The wrappers that programs written for several GPUs put round a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inbook.core.missing import refusing_others
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device

__all__ = ["DataParallel", "DistributedDataParallel"]
__getattr__ = refusing_others(__name__, __all__)


class DataParallel(Module):
    """Calls `module`. As in PyTorch on a machine with no GPU, there are no devices to split a batch over."""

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
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """Can't be made. Scripts import this, and test for it with `isinstance`, even when they run alone."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise RuntimeError("DistributedDataParallel: inbook trains in one process; use the model as it is")
