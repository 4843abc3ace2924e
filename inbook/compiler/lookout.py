"""The point between backward and the update, where a replay can show `watch` its loss. See cpu/lookout.c."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.backend.library import KernelPlan, ffi
from inbook.compiler.program import Buffer, Operand, Role
from inbook.compiler.recorder import Recorder
from inbook.core import dtypes
from inbook.core.array import Array, Storage
from inbook.core.layout import contiguous, walk
from inbook.core.op import Call, Kind, Op
from inbook.core.source import calling_source

if TYPE_CHECKING:
    from inbook._tensor import Tensor

LOOKOUT = Op(
    "lookout", Kind.UPDATE, "orders loss *gradients", outputs="", infer=lambda *_: Call("lookout", [])
)
_ORDERS = contiguous(dtypes.float64, (3,))


class Lookout:
    def __init__(self, recorder: Recorder, outputs: Sequence[Tensor], gradients: Sequence[Any]) -> None:
        loss = outputs[0]._array
        self.source, self.made = calling_source(), outputs[0]._origin[1]
        arrays = [loss, *(gradient._array for gradient in gradients if gradient is not None)]
        # A graph on the GPU can't stop half way.
        self.can_look = len(outputs) == 1 == loss.layout.numel and not any(x.layout.on_gpu for x in arrays)
        self._orders = orders = ffi.new("double[3]")
        # The given arrays that a replay has written to by now, and must put back if it stops here.
        written = (operand.buffer for each in recorder.instructions for operand in each.writes())
        self.written = [buffer for buffer in dict.fromkeys(written) if buffer.role is Role.GIVEN]
        if self.can_look:
            walks = [walk(array.layout, order=array.layout.order) for array in arrays]
            recorder.note(KernelPlan("lookout", walks, ()), arrays, (), None)
            buffer = Buffer(Role.CONSTANT, _ORDERS.nbytes, array=Array(_ORDERS, orders, Storage(orders)))
            instruction = recorder.instructions[-1]
            instruction.op, instruction.updated = LOOKOUT, (0,)
            instruction.inputs.insert(0, Operand(buffer, 0, _ORDERS))

    def order(self, highest: float, checks_gradients: bool) -> None:
        self._orders[0:3] = math.inf if checks_gradients else 1, highest, math.nan

    def stand_down(self) -> float:
        """Returns the loss that it saw, or NaN if the replay never came this far."""
        self._orders[0] = 0
        return float(self._orders[2])
