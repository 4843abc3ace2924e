"""What autocast does to a function's arguments. The decorators at the end put it on one of PyTorch's lists.

The rules belong to functions and not to ops: many functions are several ops, and many ops serve several
functions. So `apply` knows nothing of autocast, and a cast is an ordinary step of a history.
"""

from __future__ import annotations

import enum
import functools
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from inbook.core import dtypes
from inbook.core.autocast import NO_AUTOCAST, Autocast
from inbook.core.errors import explained
from inbook.core.node import Leaf
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase
from inbook.ops.copying import cast

if TYPE_CHECKING:
    from inbook._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_UNSAFE = (
    "is unsafe to autocast, since its gradient may overflow float16. Leave out the sigmoid and use "
    "binary_cross_entropy_with_logits (nn.BCEWithLogitsLoss), or call it under autocast(enabled=False)"
)


class Precision(enum.Enum):
    """The dtype that a function's floating-point arguments are given. Inside it, autocast is then off."""

    LOWER = enum.auto()
    FLOAT32 = enum.auto()
    WIDEST = enum.auto()  # of those that they have
    AS_GIVEN = enum.auto()
    REFUSED = enum.auto()


def is_castable(value: object, on_gpu: bool) -> bool:
    if not isinstance(value, TensorBase):
        return False
    layout = value._array.layout
    return layout.on_gpu is on_gpu and layout.dtype.is_floating_point and layout.dtype is not dtypes.float64


def lower_precision_for(tensor: Tensor) -> dtypes.dtype | None:
    """The dtype that autocast would give this tensor for a product; None if it would leave it alone."""
    settings, on_gpu = current.state.autocast, tensor._array.layout.on_gpu
    return (
        settings.lower_precision(on_gpu)
        if settings is not NO_AUTOCAST and is_castable(tensor, on_gpu)
        else None
    )


def cached_cast(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    """A weight that is used at each step of a sequence is then copied once, and kept once for backward."""
    state, array, edge = current.state, tensor._array, tensor._edge
    memory = array.storage.original or array.storage
    is_weight = edge is not None and type(edge[0]) is Leaf and array.layout.dtype is dtypes.float32
    if not (is_weight and state.autocast.caches_weights) or dtype is dtypes.float32 or memory.is_exported:
        return cast(tensor, dtype)
    key = array, edge, dtype, state.grad_enabled
    known = state.cast_weights.get(key)
    # The copy itself may have been written to, through a result that is a view of it.
    if known is None or known[0] is not memory.last_change or known[1]._array.storage.version:
        known = state.cast_weights[key] = memory.last_change, cast(tensor, dtype)
    return known[1]


def _flattened(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if type(value) in (list, tuple) else (value,)


def _converted(value: Any, dtype: dtypes.dtype, on_gpu: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(cached_cast(x, dtype) if is_castable(x, on_gpu) else x for x in value)
    return cached_cast(value, dtype) if is_castable(value, on_gpu) else value


def call_under(settings: Autocast, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    state = current.state
    outer = state.autocast
    try:
        state.autocast = settings
        return function(*args, **kwargs)
    finally:
        state.autocast = outer


def _call_with_casts(
    function: Callable[..., Any], rules: Sequence[Precision | None], args: Any, kwargs: dict[str, Any]
) -> Any:
    tensors = [x for x in _flattened((*args, *kwargs.values())) if isinstance(x, TensorBase)]
    on_gpu = any(each._array.layout.on_gpu for each in tensors)
    rule, lower = rules[on_gpu], current.state.autocast.lower_precision(on_gpu)
    if rule is None or lower is None:
        return function(*args, **kwargs)
    if rule is Precision.REFUSED:
        raise explained(RuntimeError(f"{function.__name__} {_UNSAFE}"))
    if rule is Precision.WIDEST:
        given = {each._array.layout.dtype for each in tensors if is_castable(each, on_gpu)}
        rule = Precision.FLOAT32 if len(given) > 1 else Precision.AS_GIVEN
    if rule is not Precision.AS_GIVEN:
        # A `dtype=` argument still decides: functions that take one are on no list but float32's.
        dtype = lower if rule is Precision.LOWER else dtypes.float32
        args = [_converted(value, dtype, on_gpu) for value in args]
        kwargs = {name: _converted(value, dtype, on_gpu) for name, value in kwargs.items()}
    return call_under(NO_AUTOCAST, function, *args, **kwargs)


def autocasts(*, cpu: Precision | None = None, gpu: Precision | None = None) -> Callable[[F], F]:
    """Give a function a rule for each device. Where it has none, the functions that it calls decide."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def casting(*args: Any, **kwargs: Any) -> Any:
            if current.state.autocast is NO_AUTOCAST:
                return function(*args, **kwargs)
            return _call_with_casts(function, (cpu, gpu), args, kwargs)

        return typing.cast(F, casting)

    return decorate


def in_lower_precision(function: F) -> F:
    return autocasts(cpu=Precision.LOWER, gpu=Precision.LOWER)(function)


def in_float32(function: F) -> F:
    return autocasts(cpu=Precision.FLOAT32, gpu=Precision.FLOAT32)(function)


def in_float32_on_cpu(function: F) -> F:
    return autocasts(cpu=Precision.FLOAT32, gpu=Precision.AS_GIVEN)(function)


def in_float32_on_gpu(function: F) -> F:
    return autocasts(gpu=Precision.FLOAT32)(function)


def promoted_on_gpu(function: F) -> F:
    return autocasts(gpu=Precision.WIDEST)(function)


def never_autocast(function: F) -> F:
    """For a function that is on none of the lists, but is made here of some that are."""
    return autocasts(cpu=Precision.AS_GIVEN, gpu=Precision.AS_GIVEN)(function)
