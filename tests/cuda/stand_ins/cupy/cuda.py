import ctypes
import os
import time
import weakref
from ctypes import c_int, c_int64, c_size_t, c_void_p
from types import SimpleNamespace

emulator = ctypes.CDLL(os.environ["INBOOK_CUDA_KERNELS"])
for name, result, *parameters in (
    ("allocate", c_void_p, c_size_t),
    ("free", None, c_void_p, c_size_t),
    ("pinned", c_void_p),
    ("launches", c_int64),
    ("waits", c_int64),
    ("wait", c_int),
    ("copy", c_int, c_void_p, c_void_p, c_size_t),
    ("new_stream", c_void_p),
    ("begin_capture", None, c_void_p),
    ("end_capture", c_void_p, c_void_p),
    ("launch_graph", None, c_void_p),
):
    function = getattr(emulator, f"emulated_{name}")
    function.restype, function.argtypes = result, parameters


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=lambda: 1,
    getDeviceProperties=lambda device: {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": 2**30,
        "multiProcessorCount": 1,
    },
    memGetInfo=lambda: (2**30, 2**30),
    runtimeGetVersion=lambda: 13000,
    streamCaptureModeThreadLocal=1,
)
memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)


class Device:
    def __init__(self, device=0):
        self.id = device

    def use(self):
        assert self.id == 0
        return self


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.owner = ptr, size, owner


class MemoryPool:
    def __init__(self):
        self._used = 0

    def malloc(self, size):
        if not size:
            return MemoryPointer(UnownedMemory(0, 0, None), 0)
        if not (address := emulator.emulated_allocate(size)):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        block = UnownedMemory(address, size, None)
        self._used += size
        weakref.finalize(block, self._free, address, size).atexit = False
        return MemoryPointer(block, 0)

    def _free(self, address, size):
        self._used -= size
        emulator.emulated_free(address, size)

    def used_bytes(self):
        return self._used

    total_bytes = used_bytes

    def free_all_blocks(self):
        pass


def alloc_pinned_memory(size):
    return SimpleNamespace(ptr=emulator.emulated_pinned())


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        assert stream is Stream.null, "with none, it would go to whichever stream the user has made current"
        emulator.emulated_launch_graph(self._work)


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else emulator.emulated_new_stream()

    def begin_capture(self, mode=None):
        assert self.ptr, "cannot capture on the default (legacy) stream"
        emulator.emulated_begin_capture(self.ptr)

    def end_capture(self):
        return Graph(emulator.emulated_end_capture(self.ptr))

    def synchronize(self):
        if error := emulator.emulated_wait():
            raise CUDARuntimeError(f"error {error}")


Stream.null = Stream(null=True)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._time = None

    def record(self, stream=None):
        Stream.null.synchronize()
        self._time = time.perf_counter()

    def synchronize(self):
        assert self._time is not None


def get_elapsed_time(start_event, end_event):
    return 1e3 * (end_event._time - start_event._time)
