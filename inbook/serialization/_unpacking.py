"""Makes the saved object again from a safetensors file's entries and metadata."""

from __future__ import annotations

import json
from collections import defaultdict, deque
from typing import Any

import numpy as np

from inbook._tensor import Tensor
from inbook.core.array import Array
from inbook.core.tensor_base import made_here
from inbook.nn.parameter import Parameter
from inbook.ops.exchange import shared_ndarray
from inbook.serialization import _values as values
from inbook.serialization._safetensors import Reader
from inbook.serialization._source import (
    MAX_DEPTH,
    BadFileError,
    checked_view,
    damaged,
    too_deep,
)

_FORMS = {form.tag: form for form in values.FORMS.values()}


def unpack(reader: Reader) -> Any:
    """What was saved; or, of a file that inbook didn't write, the tensors by name."""
    if values.VERSION_KEY not in reader.metadata:
        return {name: made_here(reader.typed(name), "load") for name in reader.names}
    version = int(reader.metadata[values.VERSION_KEY])
    if version > values.VERSION:
        raise BadFileError(
            f"it has format version {version}, from a newer inbook, and this one reads up to version "
            f"{values.VERSION}. Upgrade with `pip install --upgrade inbook`"
        )
    structure = json.loads(reader.metadata[values.STRUCTURE_KEY])
    return _Unpacker(reader, structure).rebuild(structure["value"], 0)


class _Unpacker:
    def __init__(self, reader: Reader, structure: Any) -> None:
        copies = set(structure["copies"])
        devices = {record["entry"]: str(record.get("device", "cpu")) for record in structure["tensors"]}
        arrays: dict[str, Array] = {}
        self._unused: dict[str, Array] = {}
        for name in reader.names:  # each goes to its device before the next is read
            if name in devices and name not in copies:
                arrays[name] = reader.typed(name, devices[name])
            elif name not in copies:
                self._unused[name] = reader.memory(name)
        self._tensors = dict(enumerate(_tensor(arrays[each["entry"]], each) for each in structure["tensors"]))

    def rebuild(self, description: Any, depth: int) -> Any:
        if not isinstance(description, list | dict):
            return description
        if isinstance(description, dict) and "tensor" in description:
            return self._tensors[description["tensor"]]
        if depth >= MAX_DEPTH:
            raise too_deep()
        if isinstance(description, list):
            return self._items(description, depth)
        ((tag, payload),) = description.items()
        if tag in _FORMS:
            return _FORMS[tag].rebuild(*self._items(payload, depth))
        if kind := values.COLLECTIONS.get(tag):
            items = self._items(payload[0], depth)
            return deque(items, payload[1]) if kind is deque else kind(items)
        if kind := values.MAPPINGS.get(tag):
            pairs = self._pairs(payload[0], depth)
            if kind is defaultdict:
                return defaultdict(None if payload[1] is None else values.FACTORIES[payload[1]], pairs)
            return kind(pairs)
        if kind := values.NAMESPACES.get(tag):
            namespace = kind()
            vars(namespace).update(self._pairs(payload[0], depth))
            return namespace
        if tag == "ndarray":
            return self._row(*payload[:2]).reshape(payload[2])
        if tag == "numbers":
            return self._row(*payload[:2]).tolist()
        if tag in ("bytes", "bytearray"):
            return (bytes if tag == "bytes" else bytearray)(self._row(*payload[:2]).data)
        if tag == "strings":
            return np.array(list(map(str, payload[0])), object).reshape(payload[1])
        if tag == "scalar":
            return values.numpy_scalar(values.numpy_dtype(payload[0]), bytes.fromhex(payload[1]))
        raise damaged(f"it describes a value as {tag[:40]!r}, which is no known kind")

    def _items(self, items: list[Any], depth: int) -> list[Any]:
        return [self.rebuild(item, depth + 1) for item in items]

    def _pairs(self, pairs: list[Any], depth: int) -> dict[Any, Any]:
        return {self.rebuild(key, depth + 1): self.rebuild(item, depth + 1) for key, item in pairs}

    def _row(self, name: str, dtype: str) -> np.ndarray:
        memory = self._unused.pop(name)  # each entry serves once, so a small file can't fill the memory
        return shared_ndarray(memory).view(values.numpy_dtype(dtype))


def _tensor(array: Array, record: dict[str, Any]) -> Tensor:
    offset, shape, strides = record.get("view", (0, array.layout.shape, array.layout.strides))
    tensor = made_here(checked_view(array, array.layout.dtype, offset, shape, strides), "load")
    requires_grad = record.get("requires_grad") is True
    return (
        Parameter(tensor, requires_grad) if record.get("parameter") else tensor.requires_grad_(requires_grad)
    )
