"""A thread's settings for mixed precision. ops/autocasting.py acts on them, and inbook.amp changes them."""

from __future__ import annotations

from typing import NamedTuple

from inbook.core import dtypes


class DeviceAutocast(NamedTuple):
    is_enabled: bool
    dtype: dtypes.dtype  # the lower precision


class Autocast(NamedTuple):
    """Immutable, so that a block, a checkpoint or a compiled step's key can just hold one."""

    cpu: DeviceAutocast = DeviceAutocast(False, dtypes.bfloat16)
    cuda: DeviceAutocast = DeviceAutocast(False, dtypes.float16)
    caches_weights: bool = True

    def lower_precision(self, on_gpu: bool) -> dtypes.dtype | None:
        """None if autocast is off on that device."""
        is_enabled, dtype = self.cuda if on_gpu else self.cpu
        return dtype if is_enabled else None


NO_AUTOCAST = Autocast()  # the quick paths know it by its identity
