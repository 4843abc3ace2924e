"""DLPack's structures, as they lie inside a capsule."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

CPU, CUDA = 1, 2  # kinds of device
INTEGER, UNSIGNED, FLOAT, BFLOAT, BOOLEAN = 0, 1, 2, 4, 6  # kinds of element
READ_ONLY, IS_COPIED = 1, 2  # flags
VERSION = 1, 0


class Description(ctypes.Structure):
    """`DLTensor`. Strides count elements, and are absent if it is contiguous."""

    _fields_ = (
        ("data", c_void_p),
        ("device_kind", c_int32),
        ("device_index", c_int32),
        ("ndim", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Header(ctypes.Structure):
    """What comes before the description, from version 1 on."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def opened(capsule: object) -> tuple[Header, Description]:
    """Writing to these changes the capsule. One from before version 1 is given a blank header."""
    name = _name_of(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise RuntimeError("from_dlpack: this capsule is not a DLPack tensor, or was already used")
    address = _address_in(capsule, name)
    if name == b"dltensor":
        return Header(), Description.from_address(address)
    header = Header.from_address(address)
    if header.major > VERSION[0]:
        raise BufferError(f"from_dlpack: this capsule has version {header.major}, and inbook reads version 1")
    return header, Description.from_address(address + ctypes.sizeof(Header))
