"""Tensors from Python numbers, nested lists, and NumPy's or CuPy's arrays."""

from __future__ import annotations

import functools
from collections import deque
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from inbook.core import dtypes
from inbook.core.devices import wants_gpu
from inbook.core.dtypes import dtype
from inbook.core.errors import type_name
from inbook.core.layout import MAX_RANK, contiguous
from inbook.core.tensor_base import TensorBase, is_a_tensor, made_here
from inbook.core.traced import Traced
from inbook.ops.borrowing import loan_of
from inbook.ops.copying import check_fits, detach, filled, to
from inbook.ops.creation import Device, Options, chosen_dtype, finished, placed
from inbook.ops.exchange import array_from_numpy, from_numpy, is_shareable, to_numpy

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_PYTHON_NUMBERS = {bool, int, float}
_NEVER_BORROWED = list, tuple, float, int, np.ndarray, np.generic, TensorBase


def _borrowed(data: Any) -> Any:
    """Another library's array on the GPU as a tensor, which shares its memory if it can; or else `data`."""
    if isinstance(data, _NEVER_BORROWED) or (loan := loan_of(data)) is None:
        return data
    shared = loan.tensor("as_tensor")
    return shared.flip(loan.reversed_dims) if loan.reversed_dims else shared


def _unwrap(data: Any, kinds: set[Any], depth: int = 0) -> Any:
    """Nested data with its tensors as arrays. `kinds` collects Python types, and the names of dtypes."""
    if isinstance(data, list | tuple | range | deque):
        if depth >= MAX_RANK:
            raise ValueError(f"it is nested more than {MAX_RANK} deep")
        if (types := set(map(type, data))) <= _PYTHON_NUMBERS:
            kinds |= types
            return data
        return [_unwrap(item, kinds, depth + 1) for item in data]
    if is_a_tensor(data := _borrowed(data)):
        kinds.add(data.dtype.name)
        readable = dtypes.float32 if data.dtype is dtypes.bfloat16 else data.dtype
        held = to_numpy(to(detach(data), dtype=readable, device="cpu"))
        return held.reshape(()) if held.size == 1 else held  # in PyTorch, one element counts as a number
    if isinstance(data, int | float) and not isinstance(data, np.generic):
        kinds.add(next(kind for kind in (bool, int, float) if isinstance(data, kind)))
        return data
    values = np.asarray(data)
    if values.dtype.kind not in "biuf":
        inside = f" of {values.dtype}" if hasattr(data, "__array__") else ""
        raise TypeError(f"tensor: expected booleans, integers or floats, got {type_name(data)}{inside}")
    kinds.add(values.dtype.name)
    return values


def _natural_dtype(kinds: set[Any]) -> dtype:
    known: dict[Any, dtype] = {bool: dtypes.bool, int: dtypes.int64, float: dtypes.get_default_dtype()}
    known |= dtypes.BY_NAME
    if unknown := kinds - known.keys():
        raise TypeError(f"tensor: there is no {min(unknown)} dtype; pass dtype=, such as inbook.int64")
    return functools.reduce(dtypes.promote_types, (known[kind] for kind in kinds or {float}))


def _read(data: Any, wanted: dtype | None) -> tuple[np.ndarray, dtype]:
    kinds: set[Any] = set()
    try:
        data = _unwrap(data, kinds)
        values = np.asarray(data, order="C")
    except ValueError as error:
        raise ValueError(f"tensor: the data must be nested lists of equal lengths, but {error}") from None
    wanted = wanted or _natural_dtype(kinds)
    if kinds <= _PYTHON_NUMBERS and values.size and wanted.category == dtypes.INTEGER:
        # NumPy has then read them as unsigned, as floats or as objects.
        if values.dtype not in (np.int64, np.bool_) and float not in kinds:
            raise ValueError("tensor: an integer does not fit in 64 bits; write it as a float")
        if values.dtype.name != wanted.name:
            check_fits(float(values.min()), wanted)
            check_fits(float(values.max()), wanted)
        if float in kinds and int in kinds:  # read again, since float64 may have rounded the integers
            values = np.asarray(data, dtype=np.int64, order="C")
    if not is_shareable(values):
        is_whole = values.dtype.kind in "iu" and not wanted.is_floating_point
        values = values.astype(np.int64 if is_whole else np.float64)
    return values, wanted


def _destination(device: Device) -> Device:
    """With no `device=`, a tensor stays where it is, unless the GPU has been made the default."""
    return "cuda" if device is None and wants_gpu(None) else device


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """Return a new tensor holding a copy of `data`: a number, nested lists, a NumPy array or a tensor."""
    chosen = chosen_dtype("tensor", options)
    wanted = None if options.get("dtype") is None else chosen
    if is_a_tensor(data := _borrowed(data)):
        copy = to(detach(data), dtype=wanted, device=_destination(options.get("device")), copy=True)
        return finished(copy, "tensor", options)
    if type(data) is Traced and type(data.value) is float and chosen.is_floating_point:
        return finished(filled(placed(contiguous(chosen, ()), options), data), "tensor", options)  # type: ignore[arg-type]
    values, wanted = _read(data, wanted)
    layout = placed(contiguous(wanted, values.shape), options)
    if layout.on_gpu and not values.ndim:  # a number travels with a launch, which spares a transfer
        return finished(filled(layout, values.item()), "tensor", options)
    return finished(made_here(array_from_numpy(values).converted(layout), "tensor"), "tensor", options)


def as_tensor(data: Any, dtype: dtype | None = None, device: Device = None) -> Tensor:
    """Return `data` as a tensor, sharing its memory where that is possible."""
    if isinstance(data, np.ndarray) and is_shareable(data):
        data = from_numpy(data)
    if is_a_tensor(data := _borrowed(data)):
        return to(data, dtype=dtype, device=_destination(device))
    return tensor(data, dtype=dtype, device=device)


def asarray(
    obj: Any, *, dtype: dtype | None = None, device: Device = None, copy: bool | None = None
) -> Tensor:
    """`as_tensor`, which always copies if `copy` is true, and raises rather than copy if it is false."""
    source = from_numpy(obj) if isinstance(obj, np.ndarray) and is_shareable(obj) else _borrowed(obj)
    result = as_tensor(source, dtype, device)
    was_flipped = source is not obj and source.numel() and not source._array.storage.is_exported
    if copy is False and (result is not source or was_flipped):
        raise ValueError(f"asarray: this {type_name(obj)} can't become that tensor without a copy")
    return result.clone() if copy and result is source else result
