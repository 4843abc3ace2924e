"""Python that a compiled step runs again at each replay, such as an exchange with other processes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from inbook.backend.library import CData, KernelPlan, ffi, lib
from inbook.core.array import Array, Storage
from inbook.core.autocast import NO_AUTOCAST
from inbook.core.op import Call, Kind, Op
from inbook.core.plan import Plan
from inbook.core.state import current
from inbook.core.tensor_base import made_here

if TYPE_CHECKING:
    from inbook._tensor import Tensor

CALL_BACK = Op(
    "communicate",
    Kind.UPDATE,
    "*tensors",
    "error",
    outputs="",
    infer=lambda *_: Call("", []),
    writes=lambda _: True,
)


def _unheard(function: Callable[..., object], *tensors: Tensor) -> None:
    state, follower = current.state, sys.gettrace()
    outer = (
        state.tracer,
        state.observer,
        state.listener,
        state.grad_enabled,
        state.creates_on_gpu,
        state.autocast,
    )
    is_recorded = bool(state.tracer and state.tracer.is_recording)
    try:
        sys.settrace(None) if is_recorded else None
        state.tracer = state.observer = state.listener = None
        state.grad_enabled, state.creates_on_gpu, state.autocast = False, False, NO_AUTOCAST
        function(*tensors)
    finally:
        (
            state.tracer,
            state.observer,
            state.listener,
            state.grad_enabled,
            state.creates_on_gpu,
            state.autocast,
        ) = outer
        sys.settrace(follower) if is_recorded else None


def call_back(function: Callable[..., object], *tensors: Tensor) -> None:
    """Call `function(*tensors)`, with no tool listening and no gradients.

    The tensors must be the caller's own fresh ones. The function may write to them, but must not keep them.
    """
    tracer = current.state.tracer
    if tracer is not None and any(each.is_cuda for each in tensors):
        tracer.on_escape("sends a GPU's tensors to other processes")
        tracer = None
    if tracer is None:
        _unheard(function, *tensors)
        return
    layouts, errors = [each._array.layout for each in tensors], list[BaseException]()

    def run(context: CData, plan: CData, operands: CData) -> int:
        arrays = [Array(x, ffi.cast("char *", operands[at]), Storage(None)) for at, x in enumerate(layouts)]
        _unheard(function, *(made_here(each, CALL_BACK.name) for each in arrays))
        return 0

    pointer = ffi.callback("ib_kernel", run, lib.IB_UNMET, lambda _, error, __: errors.append(error))

    def caught(context: CData, _kept_alive: CData = pointer) -> Any:
        return errors.pop()

    kernel = KernelPlan("call_back", (), [int(ffi.cast("intptr_t", pointer))])
    if tracer.launch(kernel, [each._array for each in tensors], (), Plan(CALL_BACK, layouts, (caught,), ())):
        raise errors.pop()
