"""Two ranks train on GPUs as they do on the CPU: through NCCL, and by way of the host."""

import os

import inbook
from tests.distributed.jobs import finish, script, start

PROGRAM = """
if os.environ["IS_EMULATED"]:
    import nccl_over_mpi
    sys.modules["cupy.cuda.nccl"] = nccl_over_mpi

def trained(device, strategy):
    inbook.manual_seed(dist.get_rank())
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2)).to(device), inbook.randn(4, 3).to(device)
    wrapped, optimizer = DDP(model, strategy=strategy()), inbook.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        wrapped(x).square().mean().backward()
        optimizer.step()
    return {name: each.cpu() for name, each in model.state_dict().items()}

for backend in sys.argv[1:]:
    dist.init_process_group(backend, timeout=60)
    inbook.cuda.set_device(dist.get_node_local_rank() % inbook.cuda.device_count())
    reduced = lambda: dist.Sparse(threshold=0.1), lambda: dist.HalfPrecision(inbook.bfloat16)
    for strategy in (dist.Strategy, *reduced):
        inbook.testing.assert_close(trained("cuda", strategy), trained("cpu", strategy))
    print(dist.get_backend())
    dist.destroy_process_group()
"""


def test_gpus_give_the_cpus_weights(tmp_path, is_emulated):
    backends = ["mpi", "nccl"] if is_emulated or inbook.cuda.device_count() > 1 else ["mpi"]
    variables = {"IS_EMULATED": "1" * is_emulated, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    done = finish(start(2, script(tmp_path, PROGRAM), *backends, **variables))
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(each) for each in backends] == [2] * len(backends)
