"""The CUDA library, and the one GPU that this process uses. CuPy supplies its memory, streams and graphs.

All work goes to the default stream, as CuPy's and PyTorch's does, so memory can be shared with them and
reused without waiting.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

from inbook.backend.library import FOLDER, CData, KernelPlan, ffi, lib

# Makes the exception for a fault, from its status, value and limit.
Accuser: TypeAlias = Callable[[int, int, int], Exception]

OLDEST = 7, 5  # compute capability
MOST_ACCUSERS = 4096  # of the latest launches that may yet fault
DEFAULT_STREAM = 1  # as DLPack and the CUDA array interface number it
_BYTES, _POINTER = ffi.typeof("char[]"), ffi.typeof("char *")
allows_tf32 = ffi.new("int *")  # the library reads it at each matrix product


class OutOfMemoryError(MemoryError, RuntimeError):
    """The GPU has no room for a tensor."""

    __module__ = "inbook"


class Machine:
    """What GPUs there are. Nothing is loaded until somebody asks."""

    def __init__(self) -> None:
        self.index = 0  # of the GPU to use; it can change until that has started
        self.started: Runtime | None = None
        self.is_forked = False  # from a process that had started the driver
        self._lock = threading.Lock()

    @property
    def path(self) -> str:
        return os.environ.get("INBOOK_CUDA_KERNELS") or os.path.join(FOLDER, "libinbook_cuda.so")

    @functools.cached_property
    def _found(self) -> tuple[int, str]:
        """How many GPUs can be used, and why not, if none can."""
        if not os.path.exists(self.path):
            return 0, "inbook was built with no nvcc on the PATH; install it again where there is one"
        try:
            cupy = importlib.import_module("cupy")
        except Exception as error:  # a broken installation can fail in any way
            return 0, f"CuPy can't be imported ({error}); install inbook's `cuda` extra"
        try:
            count = cupy.cuda.runtime.getDeviceCount()
            kinds = [cupy.cuda.runtime.getDeviceProperties(index) for index in range(count)]
            if kinds and all((each["major"], each["minor"]) < OLDEST for each in kinds):
                return 0, f"the {kinds[0]['name'].decode()} is older than Turing, which CUDA 13 needs"
            return count, "the driver finds no GPU"
        except RuntimeError as error:
            return 0, f"the driver finds no GPU ({error})"

    def count(self) -> int:
        return self._found[0]

    @property
    def cupy(self) -> Any:
        self.require(None)
        return importlib.import_module("cupy")

    def require(self, index: int | None) -> None:
        count, why_not = self._found
        name = "cuda" if index is None else f"cuda:{index}"
        if not count:
            raise RuntimeError(f"there is no {name} device, only the CPU: {why_not}")
        if index is not None and not 0 <= index < count:
            raise RuntimeError(f"there is no {name} device: the GPUs are numbered 0 to {count - 1}")

    def choose(self, index: int | None) -> None:
        """Check that a GPU can be used. The first that is used is the only one."""
        self.require(index)
        if index is None or index == self.index:
            return
        if self.started:
            raise RuntimeError(
                f"can't use cuda:{index}: a process uses one GPU, and this one has cuda:{self.index}"
            )
        self.index = index

    def wait(self) -> None:
        if self.started is not None:
            self.started.wait()

    def runtime(self) -> Runtime:
        if self.started is None:
            self.choose(None)
            if self.is_forked:
                _refuse_after_fork()
            with self._lock:
                self.started = self.started or Runtime(self.path, self.index)
        return self.started

    def note_fork(self) -> None:
        self.is_forked = "_found" in vars(self)
        if self.started is not None:
            self.started.note_fork()


def _refuse_after_fork(*_: object) -> NoReturn:
    raise RuntimeError(
        "a forked process, such as a DataLoader's worker, can't use the GPU; "
        "keep the data set on the CPU and move each batch in the loop, or use num_workers=0"
    )


machine = Machine()
os.register_at_fork(after_in_child=lambda: machine.note_fork())


def _cublas_path() -> Any:
    finder = importlib.import_module("cuda.pathfinder")
    try:
        path = finder.load_nvidia_dynamic_lib("cublas").abs_path
    except finder.DynamicLibNotFoundError:
        path = None  # products then run on our own kernel
    return os.fsencode(path) if path else ffi.NULL


class _PerThread(threading.local):
    def __init__(self, device: Any) -> None:
        device.use()
        self.scratch: CData = None
        self.outgrown: list[CData] = []  # while a graph was being captured, which may point to them


class Runtime:
    def __init__(self, path: str, index: int) -> None:
        self.cupy, self.index = importlib.import_module("cupy"), index
        self.thread = _PerThread(self.cupy.cuda.Device(index))
        # A pool of our own, since CuPy's hands a freed block to whichever stream it was made under.
        self.lib, self.pool = ffi.dlopen(path), self.cupy.cuda.MemoryPool()
        self.peak_bytes = self.peak_reserved = 0
        # For captures. They are kept, since the handles of cuBLAS and cuDNN hold their last stream.
        self.idle_streams: list[Any] = []
        # The finaliser only drops CuPy's pointer. One written in Python could swallow a Ctrl-C.
        self._blocks: dict[CData, Any] = {}
        self._allocator = ffi.new_allocator(self._take_block, self._blocks.pop, False)
        # The device writes here directly, so that looking for a fault takes no copy.
        self._pinned = self.cupy.cuda.alloc_pinned_memory(ffi.sizeof("ib_fault"))
        self._fault = ffi.cast("ib_fault *", self._pinned.ptr)
        self._fault.status = 0
        self.accusers: weakref.WeakValueDictionary[int, Accuser] = weakref.WeakValueDictionary()
        self.recent: deque[Accuser] = deque(maxlen=MOST_ACCUSERS)
        self.lib.ib_start_gpu(index, self._fault, _cublas_path())
        self._waiting = GpuKernel(self, "download", (), [0])
        following = GpuKernel(self, "follow_tf32_setting", (), ())
        following.function(ffi.new("ib_context *"), following.pointer, [allows_tf32])

    def allocate(self, size: int) -> CData:
        _ = self.thread.scratch  # a thread's first look makes our GPU its current one
        try:
            return self._allocator(_BYTES, size)
        except (MemoryError, OverflowError):
            return self._allocate_after_tidying(size)

    def _take_block(self, size: int) -> CData:
        memory = self.pool.malloc(size or 1)  # an empty block would be NULL, which means an absent operand
        if (used := self.pool.used_bytes()) > self.peak_bytes:
            self.peak_bytes = used
            self.note_reserved()
        self._blocks[pointer := ffi.cast(_POINTER, memory.ptr)] = memory
        return pointer

    def note_reserved(self) -> int:
        self.peak_reserved = max(self.peak_reserved, self.pool.total_bytes())
        return self.peak_reserved

    def _allocate_after_tidying(self, size: int) -> CData:
        gc.collect()
        self.cupy.get_default_memory_pool().free_all_blocks()
        try:
            return self._allocator(_BYTES, size)
        except (MemoryError, OverflowError):
            raise OutOfMemoryError(
                f"CUDA out of memory: could not allocate {size / 2**30:,.1f} GiB ({size:,} bytes), with "
                f"{self.pool.used_bytes() / 2**30:,.1f} GiB held by other tensors; try a smaller batch"
            ) from None

    def grow_scratch(self, context: CData, size: int) -> None:
        if context.stream:
            self.thread.outgrown.append(self.thread.scratch)
        context.gpu_scratch, context.gpu_scratch_bytes, self.thread.scratch = ffi.NULL, 0, None
        context.gpu_scratch = self.thread.scratch = self.allocate(size)
        context.gpu_scratch_bytes = size

    def note_fork(self) -> None:
        self._allocator = _refuse_after_fork

    def take_stream(self) -> Any:
        try:
            return self.idle_streams.pop()
        except IndexError:
            return self.cupy.cuda.Stream(non_blocking=True)

    def raise_any_fault(self) -> None:
        fault = self._fault
        if status := fault.status:
            accuser, value, limit, fault.status = self.accusers.get(fault.ticket), fault.value, fault.limit, 0
            if accuser is None:
                raise RuntimeError(
                    f"an earlier kernel on the GPU met a bad index or a zero divisor ({value})"
                )
            raise accuser(status, value, limit)

    def wait(self) -> None:
        """Until the GPU has done all that it was given."""
        self._waiting.function(ffi.new("ib_context *"), self._waiting.pointer, [ffi.NULL] * 2)

    @contextlib.contextmanager
    def faults_apart(self) -> Iterator[None]:
        """For a tool's own work. An earlier fault is kept for the user's next read, and its own are not."""
        record, stream = ffi.buffer(self._fault), self.cupy.cuda.Stream.null
        stream.synchronize()
        earlier, self._fault.status = record[:], 0
        _kept = self.accusers.get(self._fault.ticket)  # the tool's launches may push it out of `recent`
        try:
            yield
        finally:
            stream.synchronize()
            record[:] = earlier

    def has_kernel(self, name: str) -> bool:
        return bool(self.lib.ib_find_kernel(name.encode()))


class GpuKernel(KernelPlan):
    """`on_host` lists the operands that lie on the host, each one value.

    A kernel that may find a fault later calls `accuse`, which should note where the op was called from.
    """

    __slots__ = ("accuse", "on_host")

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        layouts: Sequence[Any],
        attributes: Sequence[int],
        on_host: Sequence[int] = (),
        accuse: Callable[[], Accuser] | None = None,
    ) -> None:
        super().__init__("", layouts, attributes)
        if (rank := max((len(each.shape) for each in layouts), default=0)) > lib.IB_MAX_GPU_RANK:
            raise RuntimeError(f"a GPU takes up to {lib.IB_MAX_GPU_RANK} separate dimensions, got {rank}")
        self.name, self.on_host, self.accuse = name, on_host, accuse
        self.pointer.on_host = sum(1 << operand for operand in on_host)
        if name:
            self.function = _launcher(runtime, name, accuse)
        if name.startswith(("convolution", "attention")):
            from inbook.backend.cudnn import preferring_cudnn  # which launches kernels of its own

            self.function = preferring_cudnn(self)


def _launcher(runtime: Runtime, name: str, accuse: Callable[[], Accuser] | None) -> Callable[..., int]:
    if not (kernel := runtime.lib.ib_find_kernel(name.encode())):
        raise RuntimeError(f"the CUDA library has no kernel {name!r}: rebuild it with `make -C kernels`")

    def launch(context: CData, plan: CData, operands: Any) -> int:
        while status := kernel(context, plan, operands):
            if status == lib.IB_OUT_OF_MEMORY:
                runtime.grow_scratch(context, context.fault_value)
            elif status == lib.IB_GPU_ERROR:
                raise RuntimeError(f"CUDA error, seen at {name}: {ffi.string(context.error_text).decode()}")
            elif status == lib.IB_MAY_FAULT:
                if accuse is not None:
                    runtime.accusers[context.ticket] = accuser = accuse()
                    runtime.recent.append(accuser)
                break
            else:
                return int(status)
        return 0

    def launch_and_look(context: CData, plan: CData, operands: Any) -> int:
        if machine.is_forked:
            _refuse_after_fork()
        status = launch(context, plan, operands)
        runtime.raise_any_fault()
        return status

    return launch_and_look if name == "download" else launch
