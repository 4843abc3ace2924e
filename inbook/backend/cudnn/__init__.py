"""cuDNN, for the convolutions and attention that it serves. Our own kernels take the rest."""

from __future__ import annotations

import importlib
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from inbook import _settings
from inbook.backend.cudnn import attention, convolution
from inbook.backend.cudnn.graphs import Choices, Run, View, frontend
from inbook.backend.library import CData, KernelPlan

_PREPARERS = {**convolution.PREPARERS, **attention.PREPARERS}


class _Preferring:
    """A kernel's function. It tries cuDNN, as the settings now are, and otherwise calls our own."""

    def __init__(self, kernel: KernelPlan, views: Sequence[View]) -> None:
        self._own: Callable[..., int] = kernel.function
        self._prepare, self._views, self._attributes = _PREPARERS[kernel.name], views, kernel.attributes
        self._runs: dict[Choices, Run | None] = {}
        self._settings = importlib.import_module("inbook.backends.cudnn")  # where programs assign them

    def _prepared(self, choices: Choices) -> Run | None:
        try:
            return self._prepare(self._views, self._attributes, choices)
        except (ImportError, OSError, RuntimeError, ValueError) as error:  # as from a partial installation
            warnings.warn(f"cuDNN failed, so a slower kernel runs instead: {error}", stacklevel=1)
            return None

    def __call__(self, context: CData, plan: CData, operands: Any) -> int:
        if (settings := self._settings).enabled:
            is_deterministic = settings.deterministic or _settings.are_deterministic_algorithms_enabled()
            choices = Choices(bool(is_deterministic), bool(settings.allow_tf32))
            if choices not in self._runs:
                self._runs[choices] = self._prepared(choices)
            if (run := self._runs[choices]) and run(context, operands):
                return 0
        return self._own(context, plan, operands)


# Building a graph takes milliseconds, so equal kernels share theirs, as a replay does with its eager call.
_functions: weakref.WeakValueDictionary[object, _Preferring] = weakref.WeakValueDictionary()


def preferring_cudnn(kernel: KernelPlan) -> Callable[..., int]:
    """The function to call in place of the kernel's."""
    if kernel.name not in _PREPARERS or frontend() is None:
        own: Callable[..., int] = kernel.function
        return own
    views = tuple(View(each.dtype, tuple(each.shape), tuple(each.strides)) for each in kernel.layouts)
    key = kernel.name, views, tuple(kernel.attributes)
    return _functions.get(key) or _functions.setdefault(key, _Preferring(kernel, views))
