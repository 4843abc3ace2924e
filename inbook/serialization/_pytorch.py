"""Reads what `torch.save` writes: a pickle whose tensors refer to blocks of bytes stored beside it."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.array import Array, new_array
from inbook.core.devices import device
from inbook.core.layout import Size
from inbook.core.tensor_base import made_here
from inbook.nn.parameter import Parameter
from inbook.serialization._constructors import STANDARD, Name, Placeholder, checked
from inbook.serialization._pickles import read_pickle
from inbook.serialization._source import (
    BadFileError,
    Source,
    bytes_of,
    check_booleans,
    checked_view,
    counts,
    damaged,
    fill,
    missing_dtype,
    new_bytes,
)

LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # the first of that format's pickles

# PyTorch doesn't compress, but people repack its archives. Weights shrink by far less than this.
_MAX_EXPANSION, _FREE_EXPANSION = 50, 16 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of a name and of padding

_STORAGE_TYPES = {
    "Bool": dtypes.bool,
    "Byte": dtypes.uint8,
    "Char": dtypes.int8,
    "Short": dtypes.int16,
    "Int": dtypes.int32,
    "Long": dtypes.int64,
    "Half": dtypes.float16,
    "BFloat16": dtypes.bfloat16,
    "Float": dtypes.float32,
    "Double": dtypes.float64,
}


@dataclass
class _Stored(Placeholder):
    row: Array

    def __str__(self) -> str:
        return "a bare storage"


def _tensor(
    stored: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    _: Any = None,
    flags: Any = None,
) -> Tensor:
    row = checked(stored, _Stored).row
    if flags:
        raise BadFileError("it holds a lazily negated tensor; save its .resolve_neg() in PyTorch")
    view = checked_view(row, row.layout.dtype, offset, shape, strides)
    return made_here(view, "load").requires_grad_(requires_grad is True)


def _parameter(data: Any, requires_grad: Any, *_: Any) -> Parameter:
    return Parameter(checked(data, Tensor), requires_grad is True)


def _tensor_with_attributes(rebuild: Any, _kind: Any, arguments: Any, _attributes: Any) -> Tensor:
    if checked(rebuild, Name).call is not _tensor:
        raise damaged("a tensor is made by something else than a tensor's constructor")
    tensor: Tensor = _tensor(*checked(arguments, tuple))
    return tensor


class _Names(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        if name.startswith("torch.") and name.endswith("Storage") and "Untyped" not in name:
            raise missing_dtype(name.removeprefix("torch.").removesuffix("Storage")[:40])
        if name == "torch._utils._rebuild_tensor_v3":
            raise missing_dtype("uint16, uint32, uint64 or float8")
        if name == "torch._utils._rebuild_sparse_tensor":
            raise missing_dtype("sparse")
        raise KeyError(name)


_NAMES = _Names(
    {
        **STANDARD,
        **{f"torch.{name}": dtype for name, dtype in dtypes.BY_NAME.items()},
        **{
            f"{module}.{name}Storage": Name(meaning=dtype)
            for module in ("torch", "torch.cuda")
            for name, dtype in _STORAGE_TYPES.items()
        },
        "torch.Tensor": Name(),
        "torch.Size": Name(lambda sizes: Size(checked(sizes, tuple))),
        "torch.device": Name(
            lambda kind, index=None: device(checked(kind, str), index and checked(index, int))
        ),
        "torch.torch_version.TorchVersion": Name(lambda text: checked(text, str)),
        "torch._utils._rebuild_tensor": Name(_tensor),
        "torch._utils._rebuild_tensor_v2": Name(_tensor),
        "torch._utils._rebuild_parameter": Name(_parameter),
        "torch._utils._rebuild_parameter_with_state": Name(_parameter),
        "torch._tensor._rebuild_from_type_v2": Name(_tensor_with_attributes),
    }
)


class _Storages:
    """Answers a pickle's references to stored bytes. Tensors that name one key share its memory."""

    def __init__(
        self, source: Source, memory_for: Callable[[str, int, int], Array], fills: bool = True
    ) -> None:
        self.rows: dict[str, Array] = {}
        self._source = source
        self._memory_for, self._fills = memory_for, fills

    def __call__(self, reference: Any) -> _Stored:
        if checked(reference, tuple)[0] != "storage":
            raise BadFileError("it holds a whole model; load it in PyTorch, and save its state_dict()")
        _, kind, key, location, count, *window = reference
        dtype = checked(checked(kind, Name).meaning, dtypes.dtype)
        if checked(key, str) not in self.rows:
            size = counts([count], "a storage's length")[0] * dtype.itemsize
            memory = self._memory_for(key, size, dtype.itemsize)
            self.rows[key] = self._source.storage(memory, dtype, checked(location, str), self._fills)
        row = self.rows[key]
        if row.layout.dtype is not dtype:
            if row.layout.numel:
                raise damaged(f"storage {key[:40]!r} is given two dtypes")
            row = checked_view(row, dtype, 0, (0,), (1,))
        if window and window[0] is not None:  # before PyTorch 0.4, a storage could be part of another
            _, offset, length = checked(window[0], tuple)
            row = checked_view(row, dtype, offset, (length,), (1,))
        return _Stored(row)


def _other_byte_order() -> BadFileError:
    return BadFileError("it was saved on a big-endian machine; load and save it again in PyTorch")


def read_archive(source: Source) -> Any:
    """The zip format, of PyTorch 1.6 and later."""
    try:
        archive = zipfile.ZipFile(source.file)
    except zipfile.BadZipFile as error:
        raise BadFileError(f"it is a truncated or damaged zip archive ({error})") from None
    with archive:
        folder = _folder_of(archive)
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > _FREE_EXPANSION + _MAX_EXPANSION * source.size:
            raise BadFileError(f"it is oversized: its {source.size:,} bytes claim to unpack to {unpacked:,}")

        def content(name: str) -> bytes:
            with archive.open(folder + name) as stream:  # never more than the size that was declared
                return stream.read(archive.getinfo(folder + name).file_size)

        def memory_for(key: str, size: int, alignment: int) -> Array:
            member = archive.getinfo(f"{folder}data/{key}")
            if member.file_size != size:
                raise damaged(f"{member.filename} has {member.file_size:,} bytes, and should have {size:,}")
            return _member_memory(source, archive, member, alignment)

        if f"{folder}byteorder" in archive.namelist() and content("byteorder") == b"big":
            raise _other_byte_order()
        return read_pickle(Source(io.BytesIO(content("data.pkl"))), _NAMES, _Storages(source, memory_for))


def _folder_of(archive: zipfile.ZipFile) -> str:
    """The folder that PyTorch put everything in."""
    names = archive.namelist()
    if any(name.endswith("/constants.pkl") for name in names):
        raise BadFileError(
            "it is a TorchScript program; open it with torch.jit.load, and save its state_dict()"
        )
    if any(name.endswith("/archive_format") for name in names):
        raise BadFileError("it is a torch.export program; open it in PyTorch, and save its state_dict")
    for name in names:
        if name.endswith("/data.pkl") and name.count("/") == 1:
            return name.removesuffix("data.pkl")
    if names and all(name.endswith(".npy") for name in names):
        raise BadFileError("it is a NumPy .npz archive; read it with numpy.load")
    raise BadFileError(
        f"it is a zip archive, of {names[:3]} and so on, but not a checkpoint; unpack it first"
    )


def _member_memory(
    source: Source, archive: zipfile.ZipFile, member: zipfile.ZipInfo, alignment: int
) -> Array:
    if member.compress_type != zipfile.ZIP_STORED:
        if member.compress_type != zipfile.ZIP_DEFLATED:
            raise BadFileError("it is compressed by a method that PyTorch's archives don't use")
        with archive.open(member) as stream:
            return fill(new_bytes(member.file_size), stream)
    source.file.seek(member.header_offset)
    padding = sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size)))
    memory = source.memory(source.tell() + padding, member.file_size, alignment)
    # PyTorch can be told to write 0 for every checksum. Checking a mapping would read all of it.
    if member.CRC and not source.is_mapped and zlib.crc32(bytes_of(memory)) != member.CRC:
        raise damaged(f"{member.filename} fails its checksum")
    return memory


def read_legacy(source: Source) -> Any:
    """The older format: five pickles in a row, and then each storage's length and bytes."""
    promised = 0

    def memory_for(key: str, size: int, alignment: int) -> Array:
        nonlocal promised
        promised += size
        source.require(promised)
        return new_bytes(size)

    _magic, _version, machine = read_pickle(source), read_pickle(source), read_pickle(source)
    if not checked(machine, dict)["little_endian"]:
        raise _other_byte_order()
    storages = _Storages(source, memory_for, fills=False)
    value = read_pickle(source, _NAMES, storages)
    for key in checked(read_pickle(source), list):
        row = storages.rows.pop(checked(key, str))
        if int.from_bytes(source.read(8), "little") != row.layout.numel:
            raise damaged(f"storage {key[:40]!r} has the wrong length")
        on_host = new_array(row.layout.on(False)) if row.layout.on_gpu else row
        check_booleans(fill(on_host, source.file))
        if on_host is not row:
            row.assign(on_host)
    if storages.rows:
        raise damaged("some tensors have no data")
    return value
