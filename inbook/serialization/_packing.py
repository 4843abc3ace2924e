"""Takes an object apart into named arrays, and a JSON description of what holds them."""

from __future__ import annotations

import functools
import json
import math
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from inbook._tensor import Tensor
from inbook.core.array import Array
from inbook.core.errors import type_name
from inbook.core.layout import contiguous
from inbook.core.traced import plain
from inbook.nn.parameter import Parameter
from inbook.serialization import _values as values
from inbook.serialization._safetensors import CODES, METADATA, Entry
from inbook.serialization._source import MAX_DEPTH

Place = tuple[Any, ...]  # the keys and indices that lead to a value

_LONG_LIST = 1000  # from here on, a list of numbers goes among the arrays, and not into the header
_NUMBER_DTYPES = {float: "float64", int: "int64"}


def pack(obj: object) -> tuple[dict[str, Entry], dict[str, str]]:
    """The entries and the metadata of a safetensors file."""
    packer = _Packer(obj)
    value = packer.describe(obj, ())
    structure = {"value": value, "tensors": packer.tensor_records(), "copies": packer.copies}
    return packer.entries, {
        "format": "pt",  # Hugging Face's loaders ask for this
        values.VERSION_KEY: str(values.VERSION),
        values.STRUCTURE_KEY: json.dumps(structure, separators=(",", ":")),
    }


class _Packer:
    def __init__(self, root: object) -> None:
        self.entries: dict[str, Entry] = {}
        self.copies: list[str] = []  # entries that only other readers need
        self._top_keys = {key for key in root if type(key) is str} if isinstance(root, dict) else set()
        self._numbers: dict[int, int] = {}  # of the tensors, by id
        self._tensors: list[tuple[Tensor, list[Place]]] = []
        self._open: set[int] = set()  # the ids of the containers that are being described

    def describe(self, value: Any, place: Place) -> Any:
        kind = type(value := plain(value))  # a compiled step may be being recorded
        if value is None or kind in (bool, str):
            return value
        if isinstance(value, str) and kind.__module__.startswith("inbook."):  # `__version__` under the alias
            return str(value)
        if (kind is int and abs(value) < 2**63) or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, Tensor):
            number = self._numbers.setdefault(id(value), len(self._tensors))
            if number == len(self._tensors):
                self._tensors.append((value, []))
            self._tensors[number][1].append(place)
            return {"tensor": number}
        if id(value) in self._open:
            raise ValueError(f"save: {_spelled(place)} contains itself")
        if len(self._open) >= MAX_DEPTH:
            raise ValueError(f"save: {_spelled(place[:3])}... is nested more than {MAX_DEPTH} deep")
        self._open.add(id(value))
        description = self._compound(value, place)
        self._open.remove(id(value))
        return description

    def _compound(self, value: Any, place: Place) -> Any:
        kind, tag = type(value), type(value).__name__
        if kind is list:
            if (numbers := _as_numbers(value)) is not None:
                return {"numbers": self._array(numbers, place)}
            return self._items(value, place)
        if values.COLLECTIONS.get(tag) is kind:
            return {tag: [self._items(value, place), *([value.maxlen] if kind is deque else [])]}
        if values.MAPPINGS.get(tag) is kind:
            return {
                tag: [self._pairs(value, place), *(_factory(value, place) if kind is defaultdict else [])]
            }
        if values.NAMESPACES.get(tag) is kind:
            return {tag: [self._pairs(vars(value), place)]}
        if form := values.FORMS.get(kind):
            return {form.tag: self._items(form.parts(value), place)}
        if kind in (bytes, bytearray):
            return {tag: self._array(np.frombuffer(value, np.uint8), place)}
        if kind in (np.ndarray, np.memmap) and values.is_plain(value.dtype.str):
            return {"ndarray": self._array(value, place)}
        if kind is np.ndarray and value.dtype == object and all(type(item) is str for item in value.flat):
            return {"strings": [list(value.flat), value.shape]}  # as pandas and scikit-learn keep labels
        if isinstance(value, np.generic) and values.is_plain(value.dtype.str):
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        raise _unsaveable(value, place)

    def _items(self, items: Any, place: Place) -> list[Any]:
        return [self.describe(item, (*place, index)) for index, item in enumerate(items)]

    def _pairs(self, mapping: Mapping[Any, Any], place: Place) -> list[Any]:
        return [
            [self.describe(key, (*place, _AS_KEY)), self.describe(item, (*place, key))]
            for key, item in mapping.items()
        ]

    def _add(self, entry: Entry, place: Place) -> str:
        """Name an entry by its place. The outermost dict's keys have the first claim on a name."""
        name = ".".join(map(str, place)).encode(errors="replace").decode() if place else "value"
        while name == METADATA or name in self.entries or (name in self._top_keys and place != (name,)):
            name += f"#{len(self.entries)}"
        self.entries[name] = entry
        return name

    def _array(self, array: np.ndarray, place: Place) -> list[Any]:
        code = CODES.get(array.dtype.name) if array.dtype.isnative else None
        entry = Entry(
            code or "U8",
            array.shape if code else (array.nbytes,),
            lambda: np.ascontiguousarray(array).reshape(-1).view(np.uint8).data,
        )
        return [self._add(entry, place), array.dtype.str, array.shape]

    def _add_tensor(self, array: Array, place: Place) -> str:
        layout = array.layout
        return self._add(
            Entry(CODES[layout.dtype.name], layout.shape, functools.partial(_plain, array)), place
        )

    def tensor_records(self) -> list[dict[str, Any]]:
        """Give the tensors their entries. One whose memory is another's, or part of it, refers to that."""
        owners = _owners([tensor._array for tensor, _ in self._tensors])
        names = {
            number: self._add_tensor(tensor._array, places[0])
            for number, (tensor, places) in enumerate(self._tensors)
            if owners[number] == number
        }
        records = []
        for number, (tensor, places) in enumerate(self._tensors):
            array, whole = tensor._array, self._tensors[owners[number]][0]._array
            record: dict[str, Any] = {"entry": names[owners[number]]}
            if (array.address, array.layout) != (whole.address, whole.layout):
                offset = (array.address - whole.address) // array.layout.dtype.itemsize
                record["view"] = [offset, array.layout.shape, array.layout.strides]
            if tensor.is_cuda:
                record["device"] = str(tensor.device)
            if isinstance(tensor, Parameter):
                record["parameter"] = True
            if tensor.requires_grad:
                record["requires_grad"] = True
            records.append(record)
            # The format has no links, and other readers must find each key of a flat state dict.
            for place in places[1:] if number in names else places:
                if len(place) == 1 and place[0] in self._top_keys:
                    self.copies.append(self._add_tensor(array, place))
        return records


def _owners(arrays: list[Array]) -> list[int]:
    """For each array, which one's entry will hold its elements: its twin's, its whole's, or its own."""
    twins: dict[object, int] = {}
    largest: dict[object, int] = {}  # the largest contiguous array over each storage
    for number, array in enumerate(arrays):
        if array.layout.is_contiguous:
            rival = arrays[largest.setdefault(array.storage, number)]
            if array.layout.nbytes > rival.layout.nbytes:
                largest[array.storage] = number
    return [
        largest[array.storage]
        if array.storage in largest and _lies_within(array, arrays[largest[array.storage]])
        else twins.setdefault((array.storage, array.address, array.layout), number)
        for number, array in enumerate(arrays)
    ]


def _lies_within(part: Array, whole: Array) -> bool:
    start = part.address - whole.address
    is_alike = part.layout.dtype is whole.layout.dtype and start % part.layout.dtype.itemsize == 0
    return is_alike and 0 <= start <= whole.layout.nbytes - part.layout.nbytes


def _plain(array: Array) -> Array:
    layout = array.layout
    plain = contiguous(layout.dtype, layout.shape).on(layout.on_gpu)
    return array if layout.is_contiguous else array.converted(plain)


def _as_numbers(items: list[Any]) -> np.ndarray | None:
    if len(items) < _LONG_LIST or len(kinds := set(map(type, items))) > 1:
        return None
    (kind,) = kinds
    if kind not in _NUMBER_DTYPES or (kind is int and max(map(abs, items)) >= 2**63):
        return None
    return np.array(items, _NUMBER_DTYPES[kind])


def _factory(mapping: defaultdict[Any, Any], place: Place) -> list[str | None]:
    factory = mapping.default_factory
    if factory is not None and factory not in values.FACTORIES.values():
        raise _unsaveable(mapping, place)
    return [None if factory is None else factory.__name__]


_AS_KEY = "<key>"


def _spelled(place: Place) -> str:
    return "obj" + "".join("'s key" if step is _AS_KEY else f"[{step!r}]" for step in place)


def _unsaveable(value: Any, place: Place) -> TypeError:
    plain = next(
        (kind for kind in (dict, list, tuple, set, str, int, float) if isinstance(value, kind)), None
    )
    if hasattr(value, "state_dict"):
        mend = "Save its .state_dict(); to load, make the object again and call its load_state_dict"
    elif hasattr(value, "get_state"):
        mend = "Save its .get_state(); to load, give that to set_state"
    elif hasattr(value, "__torch_function__"):
        mend = "Convert PyTorch's tensor with inbook.from_dlpack(tensor.detach())"
    elif plain is not None:
        mend = f"Convert it with {plain.__name__}(...)"
    elif callable(value):
        mend = "Leave it out, or save its name; of a method such as state_dict, save the result of calling it"
    else:
        mend = "Save its contents as dicts, lists, numbers, strings, tensors or NumPy arrays of numbers"
    return TypeError(
        f"save: {_spelled(place)} is a {type_name(value)}, but a checkpoint holds only data, so that "
        f"loading one never runs code. {mend}"
    )
