"""Times training on one and two one-thread ranks, beside PyTorch's DDP on gloo. Each has a whole batch.

    python benchmarks/ranks.py resnet
    python benchmarks/ranks.py resnet 2    with a batch of 2, where the exchange's own cost stands out

The jobs take turns, and are stopped in between. A figure is the median of the turns' median steps. "in step"
is two processes that only wait for each other at each step: the best that this machine allows two ranks.
"""

import importlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time

import psutil
from workloads import WORKLOADS

from inbook.launching.local import find_mpiexec

ROUNDS, STEPS = 21, 5
# The framework, whether the step is compiled, the processes, and whether they exchange gradients.
JOBS = {
    "inbook, 1 rank": ("inbook", False, 1, False),
    "inbook, 2 in step": ("inbook", False, 2, False),
    "inbook, 2 ranks": ("inbook", False, 2, True),
    "compiled, 1 rank": ("inbook", True, 1, False),
    "compiled, 2 in step": ("inbook", True, 2, False),
    "compiled, 2 ranks": ("inbook", True, 2, True),
    "PyTorch, 1 rank": ("torch", False, 1, False),
    "PyTorch, 2 ranks": ("torch", False, 2, True),
}


def serve(job, meeting_place, workload, batch=None):
    from mpi4py import MPI

    (framework, compiles, size, exchanges), comm = JOBS[job], MPI.COMM_WORLD
    T = importlib.import_module(framework)
    T.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[workload](T, **({"batch": int(batch)} if batch else {}))
    if exchanges:
        where = {"init_method": f"file://{meeting_place}"} if framework == "torch" else {}
        T.distributed.init_process_group("gloo", rank=comm.rank, world_size=size, **where)
        model = T.nn.parallel.DistributedDataParallel(model)
    T.set_num_threads(1)

    def step(x, y):
        optimiser.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimiser.step()
        return loss

    step = T.compile(step) if compiles else step
    while True:
        times = []
        for _ in range(STEPS):
            start = time.perf_counter()
            step(x, y).item()
            if not exchanges:
                comm.Barrier()
            times.append(time.perf_counter() - start)
        if comm.rank == 0:
            print(statistics.median(times[2:]), flush=True)
        comm.Barrier()


def take_turn(process):
    family = psutil.Process(process.pid).children(recursive=True)
    for each in family:
        each.resume()
    seconds = float(process.stdout.readline() or sys.exit("a job has failed"))
    for each in psutil.Process(process.pid).children(recursive=True):
        each.suspend()
    return seconds


def main(workload="resnet", *batch):
    started = {}
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "UCX_NET_DEVICES": "lo", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for job, (*_, size, _) in JOBS.items():
                launcher = [find_mpiexec(), "-n", str(size), sys.executable, __file__]
                command = [*launcher, job, f"{folder}/ranks", workload, *batch]
                started[job] = subprocess.Popen(
                    command, stdout=subprocess.PIPE, env=environment, start_new_session=True
                )
                take_turn(started[job])
            turns = [[take_turn(process) for process in started.values()] for _ in range(ROUNDS)]
        finally:
            for process in started.values():
                os.killpg(process.pid, signal.SIGKILL)
    times = dict(zip(JOBS, map(statistics.median, zip(*turns, strict=True)), strict=True))
    for job, seconds in times.items():
        alone = times[f"{job.partition(',')[0]}, 1 rank"]
        print(f"{job:20}{1e3 * seconds:8.1f} ms a step{alone / seconds:8.1%} of one rank's throughput each")


if __name__ == "__main__":
    serve(*sys.argv[1:]) if sys.argv[3:] else main(*sys.argv[1:])
