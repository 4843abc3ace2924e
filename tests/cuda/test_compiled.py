"""A compiled step on the GPU replays as CUDA graphs, and gives what the eager one gives."""

import pytest

import inbook
import inbook.nn.functional as F
from benchmarks.workloads import WORKLOADS
from inbook import nn
from inbook.compiler.gpu_graphs import _Segment
from tests.compiler.twins import both_ways, program_of

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly")


@pytest.fixture
def captures(monkeypatch):
    """The number of kernels in each graph that is captured."""
    sizes, capture = [], _Segment.capture

    def counted(segment, *arguments):
        sizes.append(len(segment.launches))
        capture(segment, *arguments)

    monkeypatch.setattr(_Segment, "capture", counted)
    return sizes


def training(compile, model, optimizer, loss_of=F.cross_entropy):
    @compile
    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model(x.to("cuda")), y.to("cuda"))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return step


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_is_one_graph(name, captures):
    def scenario(compile):
        sizes = {"length": 3} if name in ("gpt", "lstm") else {}
        model, x, y, loss_of, optimizer = WORKLOADS[name](
            inbook, width=4 - 3 * (name == "resnet"), batch=2, **sizes
        )
        step = training(compile, model.cuda(), optimizer, loss_of)
        x = x[..., :4, :4] if name == "resnet" else x
        for _ in range(4):
            yield step(x.cuda(), y.cuda())
        yield model.state_dict()

    (step,) = both_ways(scenario)
    assert step.replays == 2
    assert captures == [len(program_of(step).instructions)]


@pytest.mark.parametrize("batches_on", ["cpu", "cuda"])
def test_a_schedule_dropout_and_new_batches_need_no_new_graph(batches_on, captures):
    def scenario(compile):
        model = nn.Sequential(nn.Linear(5, 8), nn.Dropout(0.3), nn.Tanh(), nn.Linear(8, 3)).cuda()
        optimizer = inbook.optim.AdamW(model.parameters(), 0.1)
        scheduler = inbook.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        step, losses = training(compile, model, optimizer), []
        batches = [
            (inbook.randn(4, 5).to(batches_on), inbook.randint(3, (4,)).to(batches_on)) for _ in range(20)
        ]
        for number, batch in enumerate(batches):
            if number == 15:
                captures.clear()
            losses.append(step(*batch))
            scheduler.step()
        yield losses, [(each, each.grad) for each in model.parameters()]

    assert both_ways(scenario)[0].replays >= 17
    assert not captures


def test_a_replay_never_waits(is_emulated):
    if not is_emulated:
        pytest.skip("only the emulator counts waits")
    from cupy.cuda import emulator

    model = nn.Linear(5, 3).cuda()
    step = training(inbook.compile, model, inbook.optim.Adam(model.parameters()))
    before = emulator.emulated_waits()
    losses = [step(inbook.randn(4, 5), inbook.randint(3, (4,))) for _ in range(12)]
    assert (step.replays, emulator.emulated_waits()) == (10, before)
    assert losses[-1].item() > 0 and emulator.emulated_waits() == before + 1


def test_a_change_of_precision_is_captured_again(captures, monkeypatch):
    square, x = inbook.compile(lambda x: x @ x), inbook.randn(3, 3, device="cuda")
    for number in range(7):
        if number == 5:
            captures.clear()
            monkeypatch.setattr(inbook.backends.cuda.matmul, "allow_tf32", True)
        square(x)
    assert captures == [1]


def test_arguments_that_move_are_written_back():
    def scenario(compile):
        scale = compile(lambda x, y: (x.mul_(2) + y).sum())
        for rows in [inbook.randn(3, 4, device="cuda") for _ in range(6)]:
            yield scale(rows[:, 1], inbook.randn(3, device="cuda")), rows
        for rows in [inbook.randn(3, 4, device="cuda") for _ in range(6)]:
            yield scale(rows[:, 1], rows[1, :3]), rows

    assert both_ways(scenario)[0].replays >= 8


def test_work_on_the_host_comes_between_graphs(captures):
    def scenario(compile):
        @compile
        def step(x):
            total = (x * 2).sum().cpu().sqrt()
            return (x / total).exp(), total, inbook.randn_like(x)

        for _ in range(6):
            yield step(inbook.rand(5, device="cuda"))

    assert both_ways(scenario)[0].replays == 5
    assert captures


def test_programs_of_different_sizes_share_an_arena():
    def scenario(compile):
        step = compile(lambda x: (x @ x.T).softmax(1) @ x)
        for rows in (2, 2, 2, 2, 9, 9, 9, 9, 2, 2, 9):
            yield step(inbook.rand(rows, 3, device="cuda"))

    assert both_ways(scenario)[0].replays == 9


def test_a_compiled_module_is_differentiable():
    def scenario(compile):
        model = compile(nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3)).cuda())
        for _ in range(5):
            model(inbook.randn(4, 5, device="cuda")).square().sum().backward()
            yield [each.grad for each in model.parameters()]

    assert both_ways(scenario)[0].replays == 3


def test_a_folded_batch_norm_follows_its_weights():
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()).cuda().eval()
    compiled = inbook.compile(model)
    with inbook.no_grad():
        for number in range(8):
            if number == 5:
                model[1].running_mean.sub_(1)
            x = inbook.randn(1, 2, 4, 4, device="cuda")
            inbook.testing.assert_close(compiled(x), model(x))
    assert any(each.folded for each in program_of(compiled).instructions)


def test_a_bad_index_in_a_graph_names_its_line():
    table = inbook.randn(5, 2, device="cuda")
    step = inbook.compile(lambda at: table[at].sum())
    for _ in range(4):
        step(inbook.tensor([1, 2], device="cuda")).item()
    with pytest.raises(IndexError, match=r"(?s)index 7 .*table\[at\]"):
        step(inbook.tensor([1, 7], device="cuda")).item()
    assert step(inbook.tensor([0, 0], device="cuda")).item() == 2 * table[0].sum().item()


def test_a_check_of_values_is_replayed():
    step = inbook.compile(lambda x: F.binary_cross_entropy(x, x))
    for _ in range(4):
        step(inbook.rand(2, device="cuda")).item()
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        step(inbook.full((2,), 9.0, device="cuda")).item()
    assert step.replays == 4


def test_profiling_and_checking_a_replay():
    step = inbook.compile(lambda x: (x @ x).relu().sum(), check=True)
    for _ in range(4):
        step(inbook.randn(3, 3, device="cuda"))
    step = inbook.compile(step)
    step(x := inbook.randn(3, 3, device="cuda"))
    with inbook.profile() as profile:
        step(x)
    assert step.replays == 1 and "matmul" in profile.table()["op"]


def test_a_chain_of_operands_with_many_dimensions():
    def scenario(compile):
        shapes = [[1 + (axis + place) % 2 for axis in range(11)] for place in range(2)]
        x, parts = inbook.randn([2] * 11).cuda(), [inbook.randn(shapes[n % 2]).cuda() for n in range(11)]
        function = compile(lambda x, parts: sum(parts, x))
        for _ in range(3):
            yield function(x, parts)

    (function,) = both_ways(scenario)
    assert function.replays
