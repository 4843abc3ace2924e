"""A private ipyparallel cluster on this machine, which lasts for one job."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ipyparallel
import psutil

from inbook.distributed.joining import LOOPBACK
from inbook.distributed.world import DistError
from inbook.launching.rank import Home, kill_trees

START_SECONDS = 120
# An engine joins at a heartbeat, so those are quick. They are no sign of life: the processes are looked at.
_CONTROLLER = ["--nodb", "--HeartMonitor.period=200", f"--HeartMonitor.max_heartmonitor_misses={2**30}"]
_CONTROLLER += [f"--IPController.registration_timeout={START_SECONDS}"]
_ENGINE = ["--IPEngine.max_heartbeat_misses=0", "--IPEngine.enable_nanny=False"]


def find_mpiexec() -> str:
    """MPICH's gforker starts local ranks with no socket. Its usual launcher listens on every address."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if not (usual := shutil.which("mpiexec", path=folders)):
        raise FileNotFoundError("launch: there is no mpiexec; pip install mpich")
    return shutil.which("mpiexec.gforker", path=os.path.dirname(usual)) or usual


class LocalCluster:
    def __init__(self, size: int, folder: str) -> None:
        self.size, self.folder = size, folder
        self.cluster = ipyparallel.Cluster(
            engines="mpi",
            n=size,
            profile_dir=folder,
            cluster_file="",
            controller_ip="127.0.0.1",
            controller_location="127.0.0.1",
            controller_args=_CONTROLLER,
            log_level=logging.CRITICAL,
            delay=0,
            shutdown_atexit=False,
        )
        self.cluster.config.MPILauncher.mpi_cmd = [find_mpiexec()]
        self.cluster.config.EngineLauncher.environment = LOOPBACK | {"IPYTHONDIR": folder}
        self.cluster.config.EngineLauncher.engine_args = _ENGINE
        self.client: Any = None

    def start(self) -> None:
        self.cluster.start_cluster_sync()
        self.client, end = self.cluster.connect_client_sync(), time.monotonic() + START_SECONDS
        while len(self.client) < self.size:
            if not self.is_running() or time.monotonic() > end:
                raise DistError(f"launch: the ranks did not start:\n{self.log()}")
            time.sleep(0.05)

    def helpers(self) -> list[int]:
        launchers = (self.cluster.controller, *self.cluster.engines.values())
        return [each.pid for each in launchers if each and each.pid > 0]

    def is_running(self) -> bool:
        try:
            return all(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE for pid in self.helpers())
        except psutil.NoSuchProcess:
            return False

    def home(self) -> Home:
        return Home(os.getcwd(), sys.path, os.getpid(), self.helpers(), self.folder)

    def crash_log(self, rank: int) -> str:
        path = Path(self.folder, str(rank))
        return path.read_text(errors="replace").rstrip() if path.exists() else ""

    def log(self) -> str:
        return "".join(each.get_output() for each in self.cluster.engines.values())[-3000:]

    def stop(self, strays: list[int]) -> None:
        """`strays` are the ranks, which have no parent among the helpers once mpiexec has gone."""
        doomed = kill_trees([*self.helpers(), *strays])
        if self.client:
            self.client.close(linger=0)
        psutil.wait_procs(doomed, timeout=0.5)


@contextlib.contextmanager
def local_cluster(size: int, processes: list[int]) -> Iterator[LocalCluster]:
    with tempfile.TemporaryDirectory(prefix="inbook-", ignore_cleanup_errors=True) as folder:
        cluster = LocalCluster(size, folder)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop(processes)
