"""`launch`, on this machine and on a cluster that is already running."""

import re
import signal
import threading
import time

import psutil
import pytest

import inbook
from inbook import distributed as dist
from inbook import nn
from inbook.launching import local
from tests.distributed.jobs import assert_gone, finish, script, start


@pytest.fixture(scope="module")
def cluster():
    """As a user's, its engines have nannies, through which they can be interrupted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "_ENGINE", local._ENGINE[:1])
        with local.local_cluster(3, []) as running:
            yield running


def test_a_model_comes_back_with_one_run_of_all_the_ranks(cluster, capsys, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 1)

        def forward(self, x):
            return self.layer(x)

    def train(steps, *, spread):
        dist.init_process_group()
        inbook.manual_seed(dist.get_rank())  # where drifting ranks settle depends on where they start
        rank, model = dist.get_rank(), nn.parallel.DistributedDataParallel(Net())
        optimizer = inbook.optim.SGD(model.parameters(), 0.1 + spread * rank)
        print(f"hello from {rank} of {dist.get_world_size()}")
        with inbook.watch(model) as run:
            for _ in range(steps):
                x = inbook.randn(16, 2)
                optimizer.zero_grad()
                nn.functional.mse_loss(model(x), x.sum(1, keepdim=True)).backward()
                optimizer.step()
                time.sleep(0.005)
        dist.destroy_process_group()
        return model, run

    forward = Net.forward
    model, run = dist.launch(train, 100, spread=0.05, ranks=2, cluster=cluster.client)
    assert type(model) is Net and Net.forward is forward
    assert model.layer.weight.min() > 0.7 and run.history["loss"][-1] < run.history["loss"][0] / 5
    assert sorted(capsys.readouterr().out.splitlines()) == ["[rank 1] hello from 1 of 2", "hello from 0 of 2"]
    assert (run.steps, run.ranks["rank"], run.ranks["steps"]) == (100, [0, 1], [100, 100])
    assert [len(run.history[name]) for name in ("loss", "loss, rank 1")] == [100, 100]
    assert [each.code for each in run.findings] == ["replica-drift"] and run.layer_history["layer"]
    run.save(tmp_path / "run")
    assert inbook.load_run(tmp_path / "run").ranks == run.ranks


@pytest.mark.parametrize(
    "fault, told",
    [
        (lambda: 1 / 0, r"(?s)rank 2 has failed.*1 / 0.*ZeroDivision"),
        (lambda: time.sleep(600), r"(?s)rank 2 is still at.*sleep\(600\)"),
    ],
)
def test_a_fault_ends_the_job_and_leaves_the_cluster_ready(cluster, fault, told):
    def train():
        if dist.get_rank() == 2:
            fault()
        dist.barrier()

    def count():
        dist.all_reduce(total := inbook.ones(()))
        return total.item()

    with pytest.raises(dist.DistError, match=told):
        dist.launch(train, cluster=cluster.client, timeout=2)
    assert dist.launch(count, cluster=cluster.client) == 3


def test_some_of_a_clusters_ranks_may_join_again(cluster):
    def rejoin():
        dist.destroy_process_group()
        dist.init_process_group()
        return dist.get_world_size()

    assert dist.launch(rejoin, ranks=2, cluster=cluster.client) == 2
    with pytest.raises(dist.DistError, match="result can't be sent back"):
        dist.launch(lambda: threading.Lock(), ranks=1, cluster=cluster.client)


def test_local_ranks_listen_on_loopback_only(cluster):
    helpers = [psutil.Process(pid) for pid in cluster.helpers()]
    every = [each for helper in helpers for each in (helper, *helper.children(recursive=True))]
    assert {x.laddr.ip for each in every for x in each.net_connections() if x.status == "LISTEN"} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda client: dist.launch(print), "give ranks="),
        (lambda client: dist.launch(print, ranks=10**6), "from 1 to 256"),
        (lambda client: dist.launch(None, ranks=2), "expected a function"),
        (lambda client: dist.launch(print, cluster="slurm"), "ipyparallel Cluster"),
        (lambda client: dist.launch(print, ranks=4, cluster=client), "3 engines"),
        (lambda client: dist.launch(print, threading.Lock(), ranks=2), "Make this inside it"),
    ],
)
def test_mistakes(cluster, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(cluster.client)


WAITING = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits SIG_IGN

def train():
    if dist.get_rank() == 0:
        print("running", flush=True)
    else:
        time.sleep(1)
        {fault}
    time.sleep(90)

try:
    dist.launch(train, ranks=2)
except BaseException as error:
    print(repr(error), flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize(
    "fault, sent, told",
    [
        ("pass", signal.SIGINT, "KeyboardInterrupt"),
        ("pass", signal.SIGKILL, ""),
        ("import ctypes; ctypes.string_at(0)", None, "rank 1 has crashed.*train.py"),
    ],
    ids=["interrupted", "kernel killed", "rank crashed"],
)
def test_no_process_is_left_behind(tmp_path, fault, sent, told):
    notebook = start(0, script(tmp_path, WAITING.format(fault=fault)), TMPDIR=str(tmp_path))
    try:
        assert notebook.stdout.readline() == "running\n", finish(notebook).stderr
        started = psutil.Process(notebook.pid).children(recursive=True)
        if sent:
            notebook.send_signal(sent)
        assert re.search(told, notebook.stdout.readline())
        assert len(started) >= 4
        assert_gone(started)
    finally:
        notebook.kill()
        notebook.communicate()
