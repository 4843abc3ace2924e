"""Turns a list of samples into one batch."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

import inbook

_NUMERIC_KINDS = "biufc"


def default_collate(batch: Sequence[Any]) -> Any:
    """Merge samples into a batch of the same structure, with a new first dimension on each tensor.

    Tensors, NumPy arrays and numbers become tensors (Python floats become float64), and strings are
    left as they are. Dicts, lists and tuples are merged field by field; a plain tuple becomes a list.
    """
    first = batch[0]
    if isinstance(first, inbook.Tensor):
        return inbook.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic):
        if first.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"default_collate can't make a tensor from NumPy data of dtype {first.dtype}")
        if isinstance(first, np.generic):
            return inbook.from_numpy(np.array(batch))
        return inbook.stack([inbook.as_tensor(array, device="cpu") for array in batch])
    if isinstance(first, int | float):
        return inbook.tensor(batch, dtype=inbook.float64 if isinstance(first, float) else None, device="cpu")
    if isinstance(first, Mapping):
        return _mapping_like(
            first, {key: default_collate([sample[key] for sample in batch]) for key in first}
        )
    if isinstance(first, Sequence):
        lengths = set(map(len, batch))
        if len(lengths) > 1:
            raise RuntimeError(
                f"The samples of a batch should be of equal size, but have lengths {sorted(lengths)}. "
                "Pad them, in the data set or in a collate_fn."
            )
        return _sequence_like(first, [default_collate(field) for field in zip(*batch, strict=True)])
    hint = " Give the data set transform=ToTensor()." if type(first).__module__.startswith("PIL.") else ""
    raise TypeError(
        "default_collate: a batch must contain tensors, NumPy arrays, numbers, strings, dicts or lists, "
        f"but found {type(first)}.{hint}"
    )


def default_convert(sample: Any) -> Any:
    """One sample with its NumPy data made tensors: what a loader that doesn't batch hands out."""
    if isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind in _NUMERIC_KINDS:
        return inbook.as_tensor(np.asarray(sample), device="cpu")
    if isinstance(sample, Mapping):
        return _mapping_like(sample, {key: default_convert(value) for key, value in sample.items()})
    if isinstance(sample, Sequence) and not isinstance(sample, str | bytes):
        return _sequence_like(sample, [default_convert(field) for field in sample])
    return sample


def _mapping_like(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(model, MutableMapping):
        return fields
    # A copy keeps the class and its attributes, whatever its constructor takes.
    result = copy.copy(model)
    result.update(fields)
    return result


def _sequence_like(model: Any, fields: list[Any]) -> Any:
    return type(model)(*fields) if hasattr(model, "_fields") else fields
