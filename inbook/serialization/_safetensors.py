"""The safetensors container: a header's length, a JSON header, and then each entry's bytes.

The safetensors package is not used. Without PyTorch it gives bfloat16 only from a file held whole in
memory, and file objects go the same way, so either would double a checkpoint's memory.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

from inbook.core import dtypes
from inbook.core.array import Array
from inbook.core.layout import Shape, contiguous
from inbook.serialization._source import BadFileError, Source, bytes_of, counts, damaged, missing_dtype

MAX_HEADER = 100_000_000  # the format's own limit
METADATA = "__metadata__"
PIECE = 16 << 20  # bytes of a GPU's tensor that are on the host at once

CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
}
_ITEM_SIZES = {code: 1 if code == "BOOL" else int(code.lstrip("BFIU")) // 8 for code in CODES.values()}
_DTYPES = {CODES[name]: dtype for name, dtype in dtypes.BY_NAME.items()}


class Entry(NamedTuple):
    """An array to write. Its content is asked for only then, so that at most one copy exists at a time."""

    code: str
    shape: Shape
    content: Callable[[], Array | memoryview]


def _size(code: str, shape: Shape) -> int:
    return math.prod(shape) * _ITEM_SIZES[code]


def writer(entries: Mapping[str, Entry], metadata: dict[str, str]) -> Callable[[IO[bytes]], None]:
    """Lay a file out, and return the function that writes it."""
    # With the widest elements first, every entry is aligned, though the format allows no padding.
    ordered = sorted(entries.items(), key=lambda item: -_ITEM_SIZES[item[1].code])
    fields: dict[str, Any] = {METADATA: metadata}
    end = 0
    for name, (code, shape, _) in ordered:
        start, end = end, end + _size(code, shape)
        fields[name] = {"dtype": code, "shape": shape, "data_offsets": (start, end)}
    header = json.dumps(fields, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > MAX_HEADER:
        raise ValueError(
            f"save: the names and plain values take {len(header):,} bytes, and the format allows "
            f"{MAX_HEADER:,}. Keep bulk data in tensors, NumPy arrays or bytes"
        )

    def write(file: IO[bytes]) -> None:
        _write_all(file, memoryview(len(header).to_bytes(8, "little") + header))
        for _, entry in ordered:
            _write_entry(file, entry.content())

    return write


def _write_entry(file: IO[bytes], content: Array | memoryview) -> None:
    if not (isinstance(content, Array) and content.layout.on_gpu):
        _write_all(file, content)
        return
    whole = content.view(contiguous(dtypes.uint8, (content.layout.nbytes,)).on(True), 0)
    for start in range(0, whole.layout.nbytes, PIECE):
        piece = contiguous(dtypes.uint8, (min(PIECE, whole.layout.nbytes - start),))
        _write_all(file, whole.view(piece.on(True), start).converted(piece))


def _write_all(file: IO[bytes], content: Array | memoryview) -> None:
    rest = bytes_of(content) if isinstance(content, Array) else content
    while len(rest):
        count: int | None = file.write(rest)  # an unbuffered file may take only a part
        rest = rest[len(rest) if count is None else count :]


class _Place(NamedTuple):
    start: int
    end: int
    code: str
    shape: Shape


def _place(name: str, field: Any) -> _Place:
    code, shape = field["dtype"], counts(field["shape"], f"the shape of {name!r}")
    start, end = counts(field["data_offsets"], f"the offsets of {name!r}")
    if code not in _ITEM_SIZES:
        raise missing_dtype(code)
    if end - start != _size(code, shape):
        raise damaged(f"{name!r} has {end - start:,} bytes, which is wrong for {code} of shape {shape}")
    return _Place(start, end, code, shape)


class Reader:
    """A file whose header has been read and checked."""

    def __init__(self, source: Source) -> None:
        self._source = source
        length = int.from_bytes(source.read(8), "little")
        if length > MAX_HEADER:
            raise BadFileError(f"it is oversized: its header claims {length:,} bytes, over {MAX_HEADER:,}")
        fields = json.loads(source.read(length))
        self.metadata: dict[str, str] = fields.pop(METADATA, None) or {}
        self._places = {name: _place(name, field) for name, field in fields.items()}
        self.names = sorted(self._places, key=self._places.__getitem__)  # in the file's order
        self._data_start = self.end = 8 + length
        for name in self.names:
            place = self._places[name]
            if self._data_start + place.start != self.end:
                raise damaged(f"{name!r} overlaps another tensor, or follows a gap")
            self.end = self._data_start + place.end
        source.require(self.end)

    def memory(self, name: str) -> Array:
        start, end, code, _ = self._places[name]
        return self._source.memory(self._data_start + start, end - start, _ITEM_SIZES[code])

    def typed(self, name: str, saved_on: str = "cpu") -> Array:
        """An entry's memory with its dtype and shape, on the device that it is to be on."""
        _, _, code, shape = self._places[name]
        if code not in _DTYPES:
            raise missing_dtype(code)
        row = self._source.storage(self.memory(name), _DTYPES[code], saved_on)
        return row.view(contiguous(_DTYPES[code], shape).on(row.layout.on_gpu), 0)
