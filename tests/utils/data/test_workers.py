import copy
import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import inbook
from inbook.utils.data import DataLoader, TensorDataset, get_worker_info


class Calls:
    """A data set of what `function` returns for each index."""

    def __init__(self, function, length=6):
        self.function = function
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    """With the collector off, so that workers must go as soon as their loader does."""
    before = set(multiprocessing.active_children())
    gc.disable()
    yield
    gc.enable()
    assert set(multiprocessing.active_children()) <= before


def test_workers_draw_pytorchs_random_numbers(same_as_pytorch):
    def program(library, data):
        def draw(index):
            worker = data.get_worker_info()
            return library.rand(2), random.random(), np.random.rand(), worker.id, worker.num_workers

        loader = data.DataLoader(Calls(draw), 2, num_workers=2)
        return list(loader), list(loader)

    same_as_pytorch(program)


def test_kernels_run_in_workers_after_the_parent_used_its_threads():
    square = inbook.ones(300, 300)
    assert (square @ square)[0, 0].item() == 300
    loader = DataLoader(Calls(lambda index: (square @ square)[0, 0] + index, 4), 4, num_workers=1, timeout=30)
    assert [batch.tolist() for batch in loader] == [[300, 301, 302, 303]]


def test_requests_and_batches_larger_than_a_pipe():
    values = inbook.arange(900_000)
    batches = DataLoader(TensorDataset(values), 300_000, num_workers=1, timeout=30)
    assert inbook.equal(inbook.cat([batch for (batch,) in batches]), values)


def test_spawned_workers():
    loader = DataLoader(TensorDataset(inbook.arange(3)), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for (batch,) in loader] == [[0, 1], [2]]


def test_worker_init_fn_changes_the_workers_copy():
    def initialise(number):
        get_worker_info().dataset.function = lambda index: number

    loader = DataLoader(Calls(abs), None, num_workers=2, worker_init_fn=initialise)
    assert list(loader) == [0, 1] * 3
    assert loader.dataset.function is abs
    assert get_worker_info() is None


def test_only_persistent_workers_outlive_an_epoch():
    pids = Calls(lambda index: os.getpid())
    fresh = DataLoader(pids, None, num_workers=2)
    assert not set(fresh) & set(fresh)
    kept = DataLoader(pids, None, num_workers=2, persistent_workers=True)
    assert list(kept) == list(kept)
    assert not set(kept) & set(copy.deepcopy(kept))


def test_out_of_order_batches_overtake_a_slow_one():
    overtaken = multiprocessing.Event()
    dataset = Calls(lambda index: index if index or overtaken.wait(30) else None)
    batches = iter(DataLoader(dataset, None, num_workers=2, in_order=False))
    assert next(batches) == 1
    overtaken.set()
    assert sorted(batches) == [0, 2, 3, 4, 5]


def test_leaving_a_loop_stops_the_workers():
    loader = DataLoader(Calls(lambda index: os.getpid(), 100), None, num_workers=2)
    with pytest.raises(ProcessLookupError):
        os.kill(next(iter(loader)), 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_exception_arrives_in_its_turn_and_the_epoch_goes_on(workers):
    batches = iter(DataLoader(Calls(lambda index: {0: "a", 2: "c"}[index], 3), None, num_workers=workers))
    assert next(batches) == "a"
    with pytest.raises(KeyError, match="1"):
        next(batches)
    assert list(batches) == ["c"]


class FussyError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fussy(index):
    raise FussyError("this", "that")


@pytest.mark.parametrize(
    ("function", "options", "error", "text"),
    [
        (lambda index: 1 / index, {}, ZeroDivisionError, r"(?s)worker process 0.*1 / index"),
        (abs, {"worker_init_fn": lambda number: [][number]}, IndexError, "worker process 0"),
        (fussy, {}, RuntimeError, "FussyError: this and that"),
        (lambda index: threading.Lock(), {}, TypeError, "pickle"),
        (lambda index: os._exit(3), {}, RuntimeError, "exited unexpectedly, with code 3"),
        (lambda index: signal.pause(), {"timeout": 0.05}, RuntimeError, "timed out after 0.05"),
    ],
)
def test_failures_reach_the_main_process(function, options, error, text):
    with pytest.raises(error, match=text):
        list(DataLoader(Calls(function), None, num_workers=2, **options))


def test_a_broken_epoch_does_not_pass_for_a_finished_one():
    batches = iter(DataLoader(Calls(lambda index: index and os._exit(1)), num_workers=1))
    for cause in ("exited unexpectedly", "earlier error"):
        with pytest.raises(RuntimeError, match=cause):
            list(batches)


def test_persistent_workers_sit_out_ctrl_c_and_are_replaced_after_a_death():
    loader = DataLoader(Calls(lambda index: os.getpid()), None, num_workers=1, persistent_workers=True)
    (pid,) = set(loader)
    os.kill(pid, signal.SIGINT)
    assert set(loader) == {pid}
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(loader)
    assert len(list(loader)) == 6


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), signal.SIGKILL)", "pass"])
def test_stuck_workers_end_with_the_main_process(ending):
    script = f"""
import os, signal, time, inbook
class Cell(inbook.utils.data.Dataset):
    def __len__(self): return 9
    def __getitem__(self, index): return index if index < 2 else time.sleep(60)
batches = iter(inbook.utils.data.DataLoader(Cell(), num_workers=2))
print(next(batches), next(batches), flush=True)
{ending}
"""
    # The output ends only when every process that shares it has gone.
    folder = Path(inbook.__file__).parents[1]
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30, cwd=folder)
    assert (result.stdout, result.stderr) == (b"tensor([0]) tensor([1])\n", b"")
