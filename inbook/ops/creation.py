"""New tensors: filled with one value, or counting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

import numpy as np

from inbook.core import devices, dtypes
from inbook.core.apply import apply
from inbook.core.array import new_array
from inbook.core.devices import device, memory_format, wants_gpu
from inbook.core.dtypes import as_dtype, dtype
from inbook.core.errors import require_tensor
from inbook.core.layout import Layout, contiguous, walk
from inbook.core.op import Call, Kind, Op
from inbook.core.tensor_base import TensorBase, made_here
from inbook.ops.arguments import integer, integers, real_number, spread
from inbook.ops.copying import cast, check_fits, filled, formatted

if TYPE_CHECKING:
    from inbook._tensor import Tensor

Device: TypeAlias = str | device | None
_PRESERVE = devices.preserve_format


class Options(TypedDict, total=False):
    """The keyword arguments that every creation function takes."""

    dtype: dtype | None
    device: Device
    requires_grad: bool
    layout: devices.layout | None  # there is only one
    pin_memory: bool  # which changes nothing without a GPU


def chosen_dtype(function: str, options: Options, default: dtype | None = None) -> dtype:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")
    if options.get("layout") not in (None, devices.strided):
        raise TypeError(f"{function}: the only layout is inbook.strided, got {options['layout']!r}")
    return as_dtype(options.get("dtype"), default)


def placed(layout: Layout, options: Options) -> Layout:
    return layout.on(wants_gpu(options.get("device")))


def sized_layout(function: str, sizes: tuple[Any, ...], size: Any, options: Options) -> Layout:
    """Read `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    if bool(sizes) == (size is not None):
        raise TypeError(f"{function}() takes one size, such as {function}(2, 3)")
    return placed(contiguous(chosen_dtype(function, options), spread("size", sizes or (size,))), options)


def layout_like(function: str, input: Tensor, wanted: memory_format, options: Options) -> Layout:
    require_tensor(function, input=input)
    layout = input._array.layout
    made = formatted(layout, chosen_dtype(function, options, layout.dtype), wanted)
    return made.on(wants_gpu(options.get("device"), layout.on_gpu))


def finished(made: Tensor, function: str, options: Options) -> Tensor:
    made._origin = (function, made._origin[1])
    return made.requires_grad_() if options.get("requires_grad") else made


def _plain_number(value: Any) -> Any:
    return value.item() if isinstance(value, (TensorBase, np.generic)) else value  # type: ignore[union-attr]


def _made(function: str, layout: Layout, value: Any, options: Options) -> Tensor:
    check_fits(value, layout.dtype)
    return finished(filled(layout, value), function, options)


def empty(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor whose elements are whatever the memory held."""
    return finished(
        made_here(new_array(sized_layout("empty", sizes, size, options)), "empty"), "empty", options
    )


def zeros(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of zeros."""
    return _made("zeros", sized_layout("zeros", sizes, size, options), 0, options)


def ones(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of ones."""
    return _made("ones", sized_layout("ones", sizes, size, options), 1, options)


def full(size: Any, fill_value: Tensor | float, **options: Unpack[Options]) -> Tensor:
    """Return a tensor with one value throughout. Its dtype follows that value's type."""
    value = _plain_number(fill_value)
    natural = as_dtype(type(value)) if type(value) in (bool, int) else None
    layout = contiguous(chosen_dtype("full", options, natural), integers("size", size))
    return _made("full", placed(layout, options), value, options)


def empty_like(
    input: Tensor, *, memory_format: memory_format = _PRESERVE, **options: Unpack[Options]
) -> Tensor:
    """Return an uninitialised tensor with the shape and dtype of another."""
    array = new_array(layout_like("empty_like", input, memory_format, options))
    return finished(made_here(array, "empty_like"), "empty_like", options)


def full_like(
    input: Tensor,
    fill_value: Tensor | float,
    *,
    memory_format: memory_format = _PRESERVE,
    **options: Unpack[Options],
) -> Tensor:
    """Return a tensor with one value throughout, and the shape and dtype of another."""
    layout = layout_like("full_like", input, memory_format, options)
    return _made("full_like", layout, _plain_number(fill_value), options)


def zeros_like(
    input: Tensor, *, memory_format: memory_format = _PRESERVE, **options: Unpack[Options]
) -> Tensor:
    """Return zeros with the shape and dtype of another tensor."""
    return _made("zeros_like", layout_like("zeros_like", input, memory_format, options), 0, options)


def ones_like(
    input: Tensor, *, memory_format: memory_format = _PRESERVE, **options: Unpack[Options]
) -> Tensor:
    """Return ones with the shape and dtype of another tensor."""
    return _made("ones_like", layout_like("ones_like", input, memory_format, options), 1, options)


ARANGE = Op(
    "arange",
    Kind.CREATION,
    "start# step#",
    "layout",
    infer=lambda start, step, out: Call("arange", [out], layouts=[start, step, walk(out)]),
)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """Return the numbers from `start` up to, but not including, `end`. `arange(n)` starts at 0."""
    start, end, step = map(_plain_number, (0, start, step) if end is None else (start, end, step))
    whole = all(isinstance(bound, int) for bound in (start, end, step))
    start, end, step = (int(x) if whole else real_number("arange's bound", x) for x in (start, end, step))
    if not (step and math.isfinite(end - start) and (end - start) * step >= 0):
        raise RuntimeError(f"arange: steps of {step} don't lead from {start} to {end}")
    count = -((start - end) // step) if whole else math.ceil((end - start) / step)
    layout = contiguous(chosen_dtype("arange", options, dtypes.int64 if whole else None), (count,))
    return finished(apply(ARANGE, (start, step), (placed(layout, options),)), "arange", options)


def inclusive_range(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """Like `arange`, but including `end`, and floating-point by default. PyTorch has deprecated it."""
    start, end, step = (real_number("range's bound", bound) for bound in (start, end, step))
    count = math.floor((end - start) / step) + 1 if step else 0
    return arange(start, start + (count - 0.5) * step, step, **options)


def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, count = real_number("start", start), real_number("end", end), integer("steps", steps)
    shares = arange(count, dtype=dtypes.float64, device=options.get("device")) / max(count - 1, 1)
    values = full_like(shares, start).lerp(full_like(shares, end), shares)
    return finished(cast(values, chosen_dtype("linspace", options)), "linspace", options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    """Return `base` to the power of `steps` evenly spaced numbers from `start` to `end`."""
    exponents = linspace(start, end, steps, dtype=dtypes.float64, device=options.get("device"))
    values = real_number("base", base) ** exponents
    return finished(cast(values, chosen_dtype("logspace", options)), "logspace", options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a matrix with ones on its diagonal and zeros elsewhere."""
    sizes = integer("n", n), integer("m", n if m is None else m)
    rows, columns = (arange(size, device=options.get("device")) for size in sizes)
    diagonal = rows[:, None] == columns
    return finished(cast(diagonal, chosen_dtype("eye", options)), "eye", options)
