"""Tensors from Python numbers, nested lists and NumPy arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from inbook.core import dtypes
from inbook.core.dtypes import dtype
from inbook.core.errors import type_name
from inbook.core.layout import MAX_RANK, contiguous
from inbook.core.tensor_base import TensorBase, made_here
from inbook.ops.copying import cast, check_fits, detach, to
from inbook.ops.creation import Device, Options, chosen_dtype, finished
from inbook.ops.exchange import array_from_numpy, from_numpy, is_shareable, to_numpy

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _unwrap(data: Any, found: set[dtype], depth: int = 0) -> Any:
    """Nested data with its tensors as arrays. `found` collects the dtypes of its arrays and tensors."""
    if isinstance(data, list | tuple):
        if depth >= MAX_RANK:
            raise ValueError(f"it is nested more than {MAX_RANK} deep")
        if set(map(type, data)) <= {float, int, bool}:
            return data
        return [_unwrap(item, found, depth + 1) for item in data]
    if isinstance(data, TensorBase):
        own = data._array.layout.dtype
        found.add(own)
        return to_numpy(cast(detach(data), dtypes.float32 if own is dtypes.bfloat16 else own))  # type: ignore[arg-type]
    if hasattr(data, "__array__"):
        data = np.asarray(data)
        found.add(dtypes.BY_NAME.get(data.dtype.name, dtypes.int64))
    return data


def _read(data: Any, wanted: dtype | None) -> tuple[np.ndarray, dtype]:
    found: set[dtype] = set()
    try:
        values = np.asarray(_unwrap(data, found), order="C")
    except ValueError as error:
        raise ValueError(f"tensor: the data must be nested lists of equal lengths, but {error}") from None
    if values.dtype.kind not in "biuf":
        odd = next((each for each in values.flat if not isinstance(each, float)), values.dtype)
        raise TypeError(f"tensor: expected booleans, floats or 64-bit integers, got {type_name(odd)}")
    natural = dtypes.BY_NAME.get(values.dtype.name)
    if natural is not None and natural.is_floating_point and dtypes.float64 not in found:
        floats = [each for each in found if each.is_floating_point]
        natural = floats[0] if len(floats) == 1 else dtypes.get_default_dtype()
    wanted = wanted or natural
    if wanted is None:
        raise TypeError(f"tensor: there is no {values.dtype.name} dtype; pass dtype=, such as inbook.int64")
    if not found and values.size and wanted is not natural:
        check_fits(values.min().item(), wanted)
        check_fits(values.max().item(), wanted)
    if not is_shareable(values):
        values = values.astype(
            np.float64 if wanted.is_floating_point or values.dtype.kind == "f" else np.int64
        )
    return values, wanted


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """Return a new tensor holding a copy of `data`: a number, nested lists, a NumPy array or a tensor."""
    chosen = chosen_dtype("tensor", options)
    wanted = None if options.get("dtype") is None else chosen
    if isinstance(data, TensorBase):
        return finished(to(detach(data), dtype=wanted, copy=True), "tensor", options)  # type: ignore[arg-type]
    values, wanted = _read(data, wanted)
    array = array_from_numpy(values).converted(contiguous(wanted, values.shape))
    return finished(made_here(array, "tensor"), "tensor", options)


def as_tensor(data: Any, dtype: dtype | None = None, device: Device = None) -> Tensor:
    """Return `data` as a tensor, sharing its memory where that is possible."""
    if isinstance(data, np.ndarray) and is_shareable(data):
        data = from_numpy(data)
    if isinstance(data, TensorBase):
        return to(data, dtype=dtype, device=device)  # type: ignore[arg-type]
    return tensor(data, dtype=dtype, device=device)
