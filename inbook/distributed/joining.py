"""Joining the other ranks and leaving them."""

from __future__ import annotations

import atexit
import datetime
import faulthandler
import importlib.util
import math
import os
import sys
import time
import traceback
from dataclasses import dataclass, field
from typing import Any, NoReturn

import inbook
from inbook.backend.threads import STARTING_THREADS
from inbook.distributed import nccl
from inbook.distributed.world import ENDING, DistError, Header, World, present, the_world

USUAL_TIMEOUT = 300.0  # seconds
LEAST_START_SECONDS = 60.0  # ranks may be slow to start, however short the timeout
FLUSH_SECONDS = 0.3  # for the launcher to pass a traceback on
# Where MPICH, Open MPI and srun put the number of ranks, and of those on this host.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_LOCAL_RANKS = ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")
_LOCAL_SIZES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
# For UCX, libfabric, Open MPI and NCCL.
LOOPBACK = dict.fromkeys(
    [
        "UCX_NET_DEVICES",
        "FI_TCP_IFACE",
        "FI_SOCKETS_IFACE",
        "OMPI_MCA_btl_tcp_if_include",
        "NCCL_SOCKET_IFNAME",
    ],
    "lo0" if sys.platform == "darwin" else "lo",
)


@dataclass
class _Membership:
    """What leaving must put back."""

    threads: int = 0
    was_launched: bool = False  # so that the function's own `init_process_group()` only changes settings
    job: Any = None  # under `launch`, the communicator of its ranks, which may be some of a cluster's
    abandoned: list[World] = field(default_factory=list)  # MPI may yet write to their tensors


_membership = _Membership()


def _count_in(names: tuple[str, ...]) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)


def _is_forked() -> bool:
    """Whether MPICH's gforker started this process."""
    names = os.environ.keys()
    return {"PMI_SIZE", "MPI_UNIVERSE_SIZE"} <= names and "HYDI_CONTROL_FD" not in names


def _keep_to_loopback(size: int) -> None:
    if _is_forked() or _count_in(_LOCAL_SIZES) == size:
        for name, value in LOOPBACK.items():
            os.environ.setdefault(name, value)


def _export(rank: int, local_rank: int, size: int) -> None:
    """As torchrun does. Scripts tell by these that they are one of several, and pick their GPU."""
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(local_rank), WORLD_SIZE=str(size))


def _prepare_to_join() -> None:
    """For what a rank does between importing this and `init_process_group`."""
    rank, size = _count_in(_RANKS), _count_in(_SIZES)
    if rank is None or size is None or size == 1:
        return
    local_rank = None if _is_forked() else _count_in(_LOCAL_RANKS)
    is_a_ranks_child = (_count_in(("RANK",)), _count_in(("WORLD_SIZE",))) == (rank, size)
    _export(rank, rank if local_rank is None else local_rank, size)
    outer, process = sys.excepthook, os.getpid()

    def on_error(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        """Only MPI can end the job, so this rank must join the others first."""
        outer(kind, error, trace)
        if os.getpid() == process:
            sys.stdout.flush()
            _communicator(0).Abort(1)

    # MPICH's launchers ignore an exit before MPI has started, and the other ranks would wait for this one.
    if (_is_forked() or "MPI_LOCALNRANKS" in os.environ) and is_available() and not is_a_ranks_child:
        sys.excepthook = on_error


def _start_mpi(timeout: float) -> None:
    """This waits for all the ranks, in C. Should one never come, the process shows its stack and exits."""
    if "mpi4py.MPI" not in sys.modules:
        faulthandler.dump_traceback_later(min(max(timeout, LEAST_START_SECONDS), 1e6), exit=True, file=2)
        try:
            importlib.import_module("mpi4py.MPI")
        finally:
            faulthandler.cancel_dump_traceback_later()


def _communicator(timeout: float) -> Any:
    """None for a process that no launcher started."""
    size = _count_in(_SIZES)
    if size is None and not any(name in os.environ for name in ("PMIX_RANK", "PMI_PORT")):
        if (_count_in(("WORLD_SIZE",)) or 1) > 1:
            raise RuntimeError(
                "init_process_group: start the ranks with `mpiexec -n N python ...`, not torchrun"
            )
        return None
    if not is_available():
        raise ModuleNotFoundError(
            "several ranks need mpi4py and an MPI: pip install mpi4py mpich", name="mpi4py"
        )
    _keep_to_loopback(size or 0)
    _start_mpi(timeout)
    from mpi4py import MPI

    if size not in (None, MPI.COMM_WORLD.size):
        raise RuntimeError(
            f"init_process_group: {size} ranks were started, but MPI sees {MPI.COMM_WORLD.size}. "
            f"Use the mpiexec of the MPI that mpi4py loads ({MPI.get_vendor()[0]}), or srun's --mpi option"
        )
    return MPI.COMM_WORLD


def _share_the_cores(comm: Any) -> int:
    """Returns the rank among those on this host."""
    from mpi4py import MPI

    local = comm.Split_type(MPI.COMM_TYPE_SHARED)
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    rivals, local_rank = sum(not own.isdisjoint(each) for each in local.allgather(own)), local.rank
    local.Free()
    if not os.environ.get("INBOOK_NUM_THREADS"):
        _membership.threads = inbook.get_num_threads()
        inbook.set_num_threads(min(_membership.threads, max(STARTING_THREADS // rivals, 1)))
    return int(local_rank)


def seconds_of(timeout: datetime.timedelta | float | None) -> float:
    seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds <= math.inf):
        raise ValueError(f"timeout must be a positive timedelta or number of seconds, got {timeout!r}")
    return USUAL_TIMEOUT if seconds is None else seconds


def _backend(asked: str | None) -> str:
    if asked is not None and str(asked).lower() not in ("mpi", "gloo", "nccl"):
        raise ValueError(f"init_process_group: backend must be 'mpi', 'gloo' or 'nccl', got {asked!r}")
    asked = asked and asked.lower()
    has_nccl = asked in (None, "nccl") and inbook.cuda.is_available() and nccl.library()
    if asked == "nccl" and not has_nccl:
        raise RuntimeError(
            "init_process_group: 'nccl' needs a GPU, and CuPy with NCCL; or leave out the backend"
        )
    return "nccl" if has_nccl else "mpi"


def enter(comm: Any, backend: str | None, timeout: float, is_launched: bool = False) -> World:
    _membership.job = comm if is_launched else None
    comm = comm if comm and comm.size > 1 else None
    present.world = World(comm, _backend(backend), timeout, _share_the_cores(comm) if comm else 0)
    _membership.was_launched = is_launched
    world = present.world
    _export(world.rank, world.local_rank, world.size)
    return world


def forget_the_job() -> None:
    _membership.job = None


def leave(world: World) -> None:
    present.world = None
    world.close()
    _membership.abandoned += [world] * bool(world.under_way)
    if _membership.threads:
        inbook.set_num_threads(_membership.threads)
        _membership.threads = 0


def _abort(rank: int, error: BaseException) -> NoReturn:
    from mpi4py import MPI

    sys.stdout.flush()
    print(
        f"rank {rank} has failed:\n{''.join(traceback.format_exception(error))}",
        end="",
        file=sys.stderr,
        flush=True,
    )
    time.sleep(FLUSH_SECONDS)
    MPI.COMM_WORLD.Abort(1)


def _end_the_job_on_errors(world: World) -> None:
    """Or this rank would wait in MPI's finalisation, and the others for it."""
    outer, process = sys.excepthook, os.getpid()

    def on_error(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        _abort(world.rank, error) if os.getpid() == process else outer(kind, error, trace)

    def on_exit() -> None:
        try:
            if os.getpid() == process and world.failure:
                raise DistError(f"it is ending after an exchange {world.failure}")
            if os.getpid() == process and present.world is world:
                destroy_process_group()
        except BaseException as error:
            _abort(world.rank, error.with_traceback(None))

    sys.excepthook = on_error
    atexit.register(on_exit)


def is_available() -> bool:
    """Return whether mpi4py is installed, as several ranks need."""
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    """Return whether `init_process_group` has been called, and the group not yet destroyed."""
    return present.world is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Join the ranks that mpiexec or srun started. A process that was started alone is a group of one.

    "gloo" means MPI. With no `backend`, a GPU's tensors go through any NCCL. A rank waits `timeout`
    for the others, five minutes by default. `world_size` and `rank` are only checked against MPI's.
    """
    if init_method not in (None, "env://"):
        raise ValueError(f"init_process_group: MPI finds the ranks, so leave out init_method={init_method!r}")
    seconds, world = seconds_of(timeout), present.world
    if world and not _membership.was_launched:
        raise ValueError(
            "init_process_group: there is a process group already; destroy_process_group() ends it"
        )
    comm = None if world else _membership.job or _communicator(seconds)
    own = (world.rank, world.size) if world else (comm.rank, comm.size) if comm else (0, 1)
    if rank not in (-1, own[0]) or world_size not in (-1, own[1]):
        raise ValueError(
            f"init_process_group: this is rank {own[0]} of {own[1]}, not {rank} of {world_size}. Start the "
            "ranks with `mpiexec -n N` or inbook.distributed.launch"
        )
    if world:
        world.backend, _membership.was_launched = _backend(backend), False
        world.timeout = world.timeout if timeout is None else seconds
    elif _membership.job:
        enter(comm, backend, seconds, is_launched=True)
        _membership.was_launched = False
    elif (world := enter(comm, backend, seconds)).size > 1:
        _end_the_job_on_errors(world)


def destroy_process_group(group: None = None) -> None:
    """Wait until every rank has finished, and leave. A script that ends does this anyway."""
    world = the_world("destroy_process_group", group)
    try:
        if world.size > 1 and not world.failure:
            # In a `finally`, waiting would hide this rank's error until the others had one too.
            if (error := sys.exception()) and not isinstance(error, SystemExit):
                world.failure = f"was cut short by {type(error).__name__}"
                return
            with world.communicating():
                world.announce(Header(ENDING))()
    finally:
        leave(world)


def get_rank(group: None = None) -> int:
    """Return this process's number, from 0."""
    return the_world("get_rank", group).rank


def get_world_size(group: None = None) -> int:
    """Return the number of ranks."""
    return the_world("get_world_size", group).size


def get_node_local_rank() -> int:
    """Return this process's number among the ranks on its host, by which it may pick a GPU."""
    return the_world("get_node_local_rank").local_rank


def get_backend(group: None = None) -> str:
    """Return "nccl" if a GPU's tensors go through that, and otherwise "mpi"."""
    return the_world("get_backend", group).backend


_prepare_to_join()
