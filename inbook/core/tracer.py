"""What happens beneath the ops. The compiler and the profiler listen here, as a thread's `State.tracer`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core.state import current

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.backend.library import KernelPlan
    from inbook.core.array import Array
    from inbook.core.plan import Plan


class Tracer:
    """Hears of every kernel call, including the copies that are no op's. The base only does the work."""

    is_recording = False  # if so, it must hear of every call, and compiled functions run eagerly

    def launch(
        self, kernel: KernelPlan, inputs: Sequence[Any], outputs: Sequence[Array], plan: Plan | None
    ) -> int:
        """Run a kernel, and return its status. `plan` is None for a copy between layouts."""
        pointers = [array.pointer for array in (*inputs, *outputs)]
        return kernel.function(current.state.context, kernel.pointer, pointers) if kernel.function else 0

    def on_replay(self, instructions: Sequence[Any], times: Sequence[int]) -> None:
        """A compiled program has run. `times` has the clock before each instruction, and after the last."""

    def on_new(self, array: Array) -> None:
        """No kernel has written this array: it is empty, or NumPy's."""

    def on_view(self, view: Array, whole: Array) -> None:
        """`view` lies in the memory of `whole`."""

    def on_reveal(self, hidden: Array, plain: Array) -> None:
        """`hidden` is about to take the memory of its copy."""

    def on_backward(self, outputs: Sequence[Tensor], are_filled: bool) -> None:
        """Backward has run from these, and has filled `.grad` or else returned the gradients."""

    def on_step(self, optimizer: Any) -> None:
        """An optimiser is about to step."""

    def on_escape(self, what: str) -> None:
        """Python learns something that no layout tells, such as a tensor's values."""


def announce_escape(what: str) -> None:
    if (tracer := current.state.tracer) is not None:
        tracer.on_escape(what)
