"""Starts real ranks on this machine, with no socket but loopback's."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from inbook.launching.local import find_mpiexec

ROOT = Path(__file__).parents[2]
PRELUDE = """
import os, signal, sys, time
import inbook
from inbook import distributed as dist, nn
from inbook.nn.parallel import DistributedDataParallel as DDP
"""


def start(ranks, *arguments, **environment):
    command = [*([find_mpiexec(), "-n", str(ranks)] if ranks else []), sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "INBOOK_NUM_THREADS": ""} | environment
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.terminate()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def script(folder, text):
    (path := folder / "train.py").write_text(PRELUDE + textwrap.dedent(text))
    return path


def assert_gone(processes):
    def are_alive():
        return [x for x in processes if x.is_running() and x.status() != psutil.STATUS_ZOMBIE]

    for _ in range(300):
        try:
            if not are_alive():
                return
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    assert not are_alive()
