"""Real MPI jobs: the scenarios, and jobs that go wrong."""

from pathlib import Path

import pytest

from tests.distributed.jobs import finish, script, start
from tests.distributed.scenarios import SCENARIOS


@pytest.mark.parametrize("ranks", [0, 2, 4], ids=["alone", "2", "4"])
def test_the_scenarios(ranks):
    names = [
        each.__name__
        for each in SCENARIOS
        if ranks or ("sparse" not in each.__name__ and "partial" not in each.__name__)
    ]
    done = finish(start(ranks, Path(__file__).with_name("scenarios.py"), *names))
    assert (done.returncode, done.stdout.split()) == (0, names), done.stderr


LOOP = """
dist.init_process_group(timeout={timeout})
rank, model = dist.get_rank(), DDP(nn.Linear(2, 1))
step = inbook.compile(lambda: model(inbook.ones(2)).backward())
try:
    for turn in range(9):
        if rank == 1 and turn == 5:
            {fault}
        step()
finally:
    dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    "fault, timeout, told",
    [
        ("1 / 0", 600, ["rank 1 has failed", "line 13", "ZeroDivisionError"]),
        ("os.kill(os.getpid(), signal.SIGKILL)", 600, []),
        ("time.sleep(600)", 2, ["has waited 2 s", "rank 1 is still at", "time.sleep(600)"]),
        ("break", 600, ["rank 0 averages the gradients", "rank 1 has ended", "model.join()"]),
        ("dist.all_reduce(inbook.ones(3))", 600, ["out of step", "rank 1 calls all_reduce on float32 (3,)"]),
        ("DDP(nn.Linear(3, 1))", 600, ["rank 1 wraps a model of 4 elements"]),
    ],
    ids=["raises", "dies", "stalls", "ends early", "calls another collective", "wraps another model"],
)
def test_one_ranks_fault_ends_the_job(tmp_path, fault, timeout, told):
    done = finish(start(2, script(tmp_path, LOOP.format(fault=fault, timeout=timeout))))
    assert done.returncode and [each for each in told if each not in done.stderr] == [], done.stderr


def test_an_error_before_joining_ends_the_job(tmp_path):
    done = finish(start(2, script(tmp_path, "1 / int(os.environ['RANK'])\ndist.init_process_group()")))
    assert done.returncode and "ZeroDivisionError" in done.stderr and "Timeout" not in done.stderr


RESUMABLE = """
from inbook.utils.data import DataLoader, DistributedSampler, TensorDataset
path, dies_at = sys.argv[1], int(sys.argv[2])
dist.init_process_group()
inbook.manual_seed(0)
data = TensorDataset(inbook.randn(30, 3), inbook.randn(30, 1))
model, sampler, first = DDP(nn.Linear(3, 1)), DistributedSampler(data), 0
optimizer = inbook.optim.Adam(model.parameters(), 0.1)
if os.path.exists(path):
    saved = inbook.load(path)
    model.module.load_state_dict(saved["model"]), optimizer.load_state_dict(saved["optimizer"])
    first = saved["epoch"] + 1
for epoch in range(first, 4):
    sampler.set_epoch(epoch)
    for x, y in DataLoader(data, 4, sampler=sampler):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        if epoch == dies_at and dist.get_rank() == 1:
            os._exit(1)
    if dist.get_rank() == 0:
        states = {"model": model.module.state_dict(), "optimizer": optimizer.state_dict()}
        inbook.save(states | {"epoch": epoch}, path)
if dist.get_rank() == 0:
    print(first, model.module.weight.tolist())
"""


def test_training_resumes_from_its_checkpoint(tmp_path):
    runs = [("whole", -1), ("broken", 2), ("broken", -1)]
    whole, broken, resumed = (
        finish(start(2, script(tmp_path, RESUMABLE), tmp_path / name, at)) for name, at in runs
    )
    assert (whole.returncode, bool(broken.returncode), resumed.returncode) == (0, True, 0), whole.stderr
    assert (whole.stdout[0], resumed.stdout[0], resumed.stdout[1:]) == ("0", "2", whole.stdout[1:])
