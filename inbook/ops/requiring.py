"""Checks of a tensor's values that a compiled step can repeat. See kernels/cpu/require.c."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from inbook.backend import gpu
from inbook.backend.library import CData, KernelPlan, ffi, lib
from inbook.core.array import Array, Storage
from inbook.core.op import Call, Kind, Op
from inbook.core.plan import Plan
from inbook.core.source import calling_source, describe_source
from inbook.core.state import current
from inbook.core.tensor_base import is_a_tensor, wrap
from inbook.core.tracer import Tracer

if TYPE_CHECKING:
    from inbook._tensor import Tensor

REQUIRE = Op("require", Kind.UPDATE, "verdict *evidence", "error", outputs="", infer=lambda *_: Call("", []))
_ALIGNMENT = 8


def _peek(verdict: Tensor) -> bool:
    """Unlike `bool`, this isn't announced as a read."""
    return bool(ffi.cast("uint8_t *", verdict._array.pointer)[0])


def unmet_accuser(error: Callable[..., Exception]) -> gpu.Accuser:
    source = current.state.source or calling_source()

    def accuse(*_: int) -> Exception:
        found = error()
        found.args = (f"{found}\n  the GPU found this after it was called at {describe_source(source)}",)
        return found

    return accuse


def _require_later(verdict: Array, error: Callable[..., Exception]) -> None:
    kernel = gpu.GpuKernel(gpu.machine.runtime(), "require", (), [0], accuse=lambda: unmet_accuser(error))
    plan = Plan(REQUIRE, [verdict.layout], (error,), ())
    (current.state.tracer or Tracer()).launch(kernel, [verdict], (), plan)


def require(is_met: Tensor | bool, error: Callable[..., Exception], *evidence: Tensor) -> None:
    """Raise `error(*evidence)` unless all of `is_met` is true.

    A recording keeps `error`, which must therefore hold no tensor of its own. A GPU is not waited for:
    it raises when it next is, and by then the evidence may be gone, so `error` must also do without.
    """
    verdict: Any = is_met.all() if is_a_tensor(is_met) else is_met
    if is_a_tensor(verdict) and verdict.is_cuda:
        _require_later(verdict._array, error)
        return
    tracer = current.state.tracer
    if not (tracer and tracer.is_recording and is_a_tensor(verdict) and _peek(verdict)):
        if not verdict:
            raise error(*evidence)
        return
    described = [(each._array.layout, each._origin) for each in evidence]

    def from_copies(context: CData) -> Exception:
        memory = ffi.gc(ffi.cast("char *", context.fault_value), lib.ib_release)
        copies, start = [], 0
        for layout, origin in described:
            copies.append(wrap(Array(layout, memory + start, Storage(memory)), origin))
            start += -(-layout.nbytes // _ALIGNMENT) * _ALIGNMENT
        return error(*copies)

    arrays = [each._array for each in (verdict, *evidence)]
    layouts = [array.layout for array in arrays]
    kernel = KernelPlan("require", (), [len(evidence), *(layout.nbytes for layout in layouts[1:])])
    tracer.launch(kernel, arrays, (), Plan(REQUIRE, layouts, (from_copies,), ()))
