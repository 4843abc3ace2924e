import ctypes
import itertools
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
    ("is_on_device", c_int, c_void_p),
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


def _properties(device):
    return {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": 2**30,
        "multiProcessorCount": 1,
        "maxThreadsPerMultiProcessor": 2048,
        "warpSize": 32,
        "l2CacheSize": 2**20,
    }


def _synchronize(stream=0):
    if error := emulator.emulated_wait():
        raise CUDARuntimeError(f"error {error}")


def _wait_for_event(stream, event):
    _streams[stream].follows_the_default = bool(event)


def _attributes(pointer):
    is_on_device = emulator.emulated_is_on_device(pointer)
    return SimpleNamespace(type=2 if is_on_device else 0, device=0 if is_on_device else -2)


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=lambda: 1,
    getDeviceProperties=_properties,
    deviceSynchronize=_synchronize,
    streamSynchronize=_synchronize,
    streamWaitEvent=_wait_for_event,
    pointerGetAttributes=_attributes,
    memoryTypeUnregistered=0,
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

    __enter__ = use

    def __exit__(self, *_):
        pass


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.owner = ptr, size, owner


def _rounded(size):
    return -(-size // 512) * 512


class MemoryPool:
    def __init__(self):
        self._used = self._total = 0

    def malloc(self, size):
        if not size:
            return MemoryPointer(UnownedMemory(0, 0, None), 0)
        if not (address := emulator.emulated_allocate(size)):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        block = UnownedMemory(address, size, None)
        self._used += _rounded(size)
        self._total = max(self._total, self._used)
        weakref.finalize(block, self._free, address, size).atexit = False
        return MemoryPointer(block, 0)

    def _free(self, address, size):
        self._used -= _rounded(size)
        emulator.emulated_free(address, size)

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._total

    def free_all_blocks(self):
        self._total = self._used


_pinned_slots = itertools.count()


def alloc_pinned_memory(size):
    start = 64 * next(_pinned_slots)
    assert size <= 64 and start < 4096
    return SimpleNamespace(ptr=emulator.emulated_pinned() + start)


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        assert stream is Stream.null, "with none, it would go to whichever stream the user has made current"
        emulator.emulated_launch_graph(self._work)


_streams = weakref.WeakValueDictionary()
_current_streams = []


def get_current_stream():
    return _current_streams[-1] if _current_streams else Stream.null


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else emulator.emulated_new_stream()
        self.follows_the_default, _streams[self.ptr] = not non_blocking, self
        self._is_capturing = False

    def __enter__(self):
        _current_streams.append(self)
        return self

    def __exit__(self, *_):
        _current_streams.pop()

    def record(self, event):
        event.record(self)
        return event

    def wait_event(self, event):
        _wait_for_event(self.ptr, event.ptr)

    def begin_capture(self, mode=None):
        assert self.ptr, "cannot capture on the default (legacy) stream"
        self._is_capturing = True
        emulator.emulated_begin_capture(self.ptr)

    def is_capturing(self):
        return self._is_capturing

    def end_capture(self):
        self._is_capturing = False
        return Graph(emulator.emulated_end_capture(self.ptr))

    def synchronize(self):
        _synchronize()


Stream.null = Stream(null=True)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._time, self._is_timed, self.ptr, self.done = None, not disable_timing, id(self), True

    def record(self, stream=None):
        assert stream is Stream.null or stream.follows_the_default
        Stream.null.synchronize()
        self._time = time.perf_counter()

    def synchronize(self):
        assert self._time is not None


def get_elapsed_time(start_event, end_event):
    assert start_event._is_timed and end_event._is_timed
    return 1e3 * (end_event._time - start_event._time)
