"""Turns inbook.h into a module for cffi, so that importing inbook needs no C parser."""

import sys
from pathlib import Path

import cffi

header, module = sys.argv[1:]
ffi = cffi.FFI()
ffi.cdef("\n".join(line for line in Path(header).read_text().splitlines() if not line.startswith("#")))
ffi.set_source("declarations", None)
ffi.emit_python_code(module)
