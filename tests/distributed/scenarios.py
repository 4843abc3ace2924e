"""Run by each rank of a real job. A scenario that passes on all of them prints its name."""

import contextlib
import copy
import itertools
import os
import sys
import warnings

import pytest

import inbook
from benchmarks.workloads import WORKLOADS
from inbook import distributed as dist
from inbook import nn
from inbook.distributed.world import present
from inbook.nn import functional as F
from inbook.nn.parallel import DistributedDataParallel as DDP
from inbook.testing import assert_close

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def place():
    return dist.get_rank(), dist.get_world_size()


def small(seed=None):
    inbook.manual_seed(dist.get_rank() if seed is None else seed)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))


def data(count, seed=0):
    x = inbook.randn(count, 4, generator=inbook.Generator().manual_seed(seed))
    return x, x[:, :1] * x[:, 1:2]


def mine(*tensors):
    rank, size = place()
    return [each[rank::size] for each in tensors]


def stepper(model, optimizer=None, loss_of=F.mse_loss):
    optimizer = optimizer or inbook.optim.AdamW(model.parameters(), 0.01)

    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return step


def weights(model):
    return inbook.cat([each.detach().flatten() for each in model.parameters()])


def assert_alike(values):
    everyones = [inbook.empty_like(values) for _ in range(dist.get_world_size())]
    dist.all_gather(everyones, values)
    assert all(inbook.equal(each, values) for each in everyones)


def assert_trained_as(model, alone, tolerance=1e-4):
    assert_close(weights(model), weights(alone), rtol=0, atol=tolerance)
    assert_alike(weights(model))


@scenario
def collectives():
    rank, size = place()
    for dtype in (inbook.bool, inbook.int8, inbook.int64, inbook.float16, inbook.bfloat16, inbook.float64):
        every = ((inbook.arange(15 * size) * 7) % 3).view(size, 3, 5).to(dtype)
        wanted = {"SUM": every.sum(0), "PRODUCT": every.prod(0), "MIN": every.amin(0), "MAX": every.amax(0)}
        for name, result in (wanted | ({"AVG": every.mean(0)} if dtype.is_floating_point else {})).items():
            own = every[rank].T.contiguous().T
            assert dist.all_reduce(own, dist.ReduceOp[name], async_op=True).wait()
            assert inbook.equal(own, result.to(dtype)), (dtype, name)
        own, rows = every[rank].clone(), list(inbook.empty_like(every))
        dist.all_gather(rows, own)
        dist.broadcast(own, size - 1)
        assert inbook.equal(inbook.stack(rows), every) and inbook.equal(own, every[-1])
    dist.all_reduce(inbook.empty(0))
    dist.all_reduce(total := inbook.tensor(2**60 + 1 if rank == 0 else 1))
    assert total.item() == 2**60 + size
    dist.all_gather_object(gathered := [None] * size, "x" * rank)
    dist.broadcast_object_list(objects := [rank, {"a": rank}], size - 1)
    assert (gathered, objects) == (["x" * n for n in range(size)], [size - 1, {"a": size - 1}])
    dist.barrier()


@scenario
def ranks_share_the_cores():
    assert inbook.get_num_threads() == max(
        inbook.backend.threads.STARTING_THREADS // dist.get_world_size(), 1
    )
    assert dist.get_node_local_rank() == int(os.environ["LOCAL_RANK"]) == dist.get_rank()


@scenario
def workloads_end_as_on_one_process():
    for name in ("cnn", "gpt", "lstm"):
        pair = []
        for seed in (dist.get_rank(), 0):
            inbook.manual_seed(seed)
            model, x, y, loss_of, _ = WORKLOADS[name](inbook, width=4, batch=8)
            model = model if pair else DDP(model, bucket_cap_mb=0.001)
            step = stepper(model, inbook.optim.SGD(model.parameters(), 0.1, 0.9), loss_of)
            for _ in range(3):
                step(*((x, y) if pair else mine(x, y)))
            pair.append(model)
        assert_trained_as(*pair)


@scenario
def compiled_steps_replay_beside_eager_ones():
    for compiled in ("step", "wrapper", "module"):
        model, alone = (
            DDP(inbook.compile(small(), disable=compiled != "module"), bucket_cap_mb=0.0005),
            small(0),
        )
        is_eager = dist.get_rank() == 1
        step = stepper(inbook.compile(model, disable=compiled != "wrapper" or is_eager))
        step, whole = inbook.compile(step, disable=compiled != "step" or is_eager), stepper(alone)
        for turn in range(30):
            batch = data(8 if turn % 10 == 9 else 16, turn)
            step(*mine(*batch)), whole(*batch)
        assert_trained_as(model, alone)
        assert compiled != "step" or is_eager or step.replays > 20


@scenario
def a_collective_is_replayed():
    @inbook.compile
    def total(x):
        doubled = x * 2
        dist.all_reduce(doubled)
        return doubled + 1

    assert [total(inbook.full((2,), n / 2))[0].item() for n in range(5)] == [
        n * place()[1] + 1 for n in range(5)
    ]
    assert total.replays


@scenario
def buckets_leave_before_backward_ends():
    events = []

    class Noting(dist.Strategy):
        def start(self, bucket):
            events.append(len(bucket.values))
            return super().start(bucket)

    x, y = data(4)
    x.requires_grad_().register_hook(lambda _: events.append("input"))
    model = DDP(small(), strategy=Noting(), bucket_cap_mb=64 / 2**20)
    F.mse_loss(model(x * 1), y).backward()
    assert events == [17, 16, 256, 16, 64] * (place()[1] > 1) + ["input"], events


class Branches(nn.Module):
    def __init__(self, seed=None):
        super().__init__()
        self.left, self.right, self.spare = small(seed), nn.Linear(4, 1), nn.Linear(4, 1)

    def forward(self, x, goes_left):
        return self.left(x) if goes_left else self.right(x)


@scenario
def unused_parameters():
    (rank, size), model, alone = place(), DDP(Branches(), bucket_cap_mb=0.0005), Branches(0)
    optimizers = [inbook.optim.AdamW(each.parameters(), 0.01, weight_decay=0.5) for each in (model, alone)]
    for turn in range(6):
        x, y = data(4 * size, turn)
        losses = [F.mse_loss(alone(x[n::size], n < turn % 3), y[n::size]) for n in range(size)]
        F.mse_loss(model(x[rank::size], rank < turn % 3), y[rank::size]).backward()
        (sum(losses) / size).backward()
        assert [x.grad is None for x in model.parameters()] == [x.grad is None for x in alone.parameters()]
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_trained_as(model, alone)


@scenario
def accumulation():
    sent = []
    for waits, compiles in ((False, False), (True, False), (True, True)):
        model, alone = DDP(small()), small(0)
        optimizer, whole = (
            inbook.optim.SGD(model.parameters(), 0.1),
            stepper(alone, inbook.optim.SGD(alone.parameters(), 0.1)),
        )

        def step(x, y, model=model, optimizer=optimizer, waits=waits):
            optimizer.zero_grad()
            for part in range(3):
                with model.no_sync() if waits and part < 2 else contextlib.nullcontext():
                    (F.mse_loss(model(x[part::3]), y[part::3]) / 3).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()

        step, before = inbook.compile(step, disable=not compiles), present.world.bytes_sent
        for turn in range(6):
            step(*mine(*data(24, turn))), whole(*data(24, turn))
        sent.append(present.world.bytes_sent - before)
        assert_trained_as(model, alone)
    assert sent[0] == 3 * sent[1] == 3 * sent[2] and step.replays


@scenario
def uneven_last_batches():
    model, alone = DDP(small(), weigh_batches=True), small(0)
    step, whole = inbook.compile(stepper(model)), stepper(alone)
    for turn, count in enumerate([16, 16, 7] * 3 + [1]):  # which leaves all but one rank an empty batch
        step(*mine(*data(count, turn))), whole(*data(count, turn))
    assert_trained_as(model, alone)


@scenario
def uneven_numbers_of_batches():
    (rank, size), model, alone = place(), DDP(small()), small(0)
    optimizer = inbook.optim.Adam(model.parameters(), 0.01)
    step, whole = (
        inbook.compile(stepper(model, optimizer)),
        stepper(alone, inbook.optim.Adam(alone.parameters(), 0.01)),
    )
    for _epoch in range(2):
        with model.join(divide_by_initial_world_size=False, states=[optimizer]):
            for turn in range(2 + rank):
                step(*data(4, 10 * turn + rank))
        for turn in range(1 + size):
            whole(
                *map(
                    inbook.cat,
                    zip(*(data(4, 10 * turn + n) for n in range(size) if turn < 2 + n), strict=True),
                )
            )
    assert_trained_as(model, alone)


@scenario
def buffers_are_rank_zeros_and_one_rank_may_evaluate():
    model, alone = DDP(nn.Sequential(nn.BatchNorm1d(4), small())), nn.BatchNorm1d(4)
    model.module.register_buffer("places", inbook.full((3,), dist.get_rank()).expand(2, 3))
    step = inbook.compile(stepper(model))
    for turn in range(5):
        step(*data(8, turn + dist.get_rank())), alone(data(8, turn)[0])
    assert_close(model.module[0].running_var, alone.running_var)
    assert not model.module.places.any()
    if dist.get_rank() == 0:
        model.eval()(data(3)[0])
        inbook.show_graph(model, data(3)[0])
    assert_alike(weights(model))


@scenario
def two_models_and_a_layer_frozen_later():
    first, second = DDP(small()), DDP(nn.Linear(1, 1))
    alone = nn.Sequential(copy.deepcopy(first.module), copy.deepcopy(second.module))
    both = nn.Sequential(first, second)
    step, whole = stepper(both), stepper(alone)
    for turn in range(4):
        first.module[0].requires_grad_(turn < 2), alone[0][0].requires_grad_(turn < 2)
        step(*mine(*data(8, turn))), whole(*data(8, turn))
    assert_trained_as(both, alone)


def assert_gradients_as(model, alone):
    for own, whole in zip(model.parameters(), alone.parameters(), strict=True):
        assert_close(own.grad, whole.grad)


@scenario
def each_backward_is_averaged_as_its_forward_asked():
    for weighs, retains in itertools.product((False, True), repeat=2):
        model, alone = DDP(small(), weigh_batches=weighs), small(0)
        if dist.get_rank() == 0:
            model(data(50)[0])  # which has no backward
        for net, share in ((model, mine), (alone, lambda *batch: batch)):
            real, fake = (F.mse_loss(net(x), y) for x, y in (share(*data(12, seed)) for seed in (1, 2)))
            for loss in (real, fake, real)[: 2 + retains]:
                loss.backward(retain_graph=retains)
        assert_gradients_as(model, alone)
        if dist.get_rank() == 0:
            model.module(data(3)[0]).sum().backward()  # which sends nothing


class Again(inbook.autograd.Function):
    """A checkpoint that runs a backward pass of its own."""

    @staticmethod
    def forward(context, x, layer):
        context.layer, context.x = layer, x.detach().requires_grad_()
        return layer(x)

    @staticmethod
    def backward(context, gradient):
        with inbook.enable_grad():
            context.layer(context.x).backward(gradient)
        return context.x.grad, None


class Withheld(inbook.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient if dist.get_rank() == 0 else None


@scenario
def custom_functions_that_nest_backward_or_give_none():
    class Nesting(nn.Sequential):
        def forward(self, x):
            return self[2](Again.apply(self[0](x), self[1]))

    inbook.manual_seed(0)
    alone = Nesting(nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 1))
    model = DDP(copy.deepcopy(alone), bucket_cap_mb=1e-6)
    for net, (x, y) in ((model, mine(*data(12))), (alone, data(12))):
        F.mse_loss(net(x), y).backward()
    assert_gradients_as(model, alone)
    model = DDP(nn.Linear(4, 1, bias=False))
    Withheld.apply(model(inbook.ones(4))).backward()
    assert_close(model.module.weight.grad, inbook.ones(1, 4) / place()[1])


def trained(strategy, turns=150):
    model = DDP(small(), strategy=strategy)
    step, before = inbook.compile(stepper(model)), present.world.bytes_sent
    for turn in range(turns):
        step(*mine(*data(64, turn)))
    sent = present.world.bytes_sent - before
    assert step.replays > turns - 4
    if strategy and strategy.averages_weights:
        model.average_weights()
    assert_alike(weights(model))
    return F.mse_loss(model(data(500)[0]), data(500)[1]).item(), sent


@scenario
def strategies_send_less_and_still_learn():
    _, plain = trained(None)
    for strategy in (
        dist.HalfPrecision(),
        dist.HalfPrecision(inbook.bfloat16),
        dist.PartialUpdates(),
        dist.Sparse(top=0.15),
        dist.Sparse(threshold=0.2),
    ):
        loss, sent = trained(strategy)
        assert loss < 0.35 and sent <= 0.7 * plain, (strategy, loss, sent / plain)


@scenario
def a_sparse_remainder_is_carried_forward():
    for strategy in (dist.Sparse(top=0.25), dist.Sparse(threshold=2.5)):
        model, total, (rank, size) = DDP(nn.Linear(8, 1, bias=False), strategy=strategy), 0, place()
        slopes = inbook.arange(1.0, 9).roll(rank) / 4
        for _ in range(200):
            model.zero_grad()
            model(slopes).backward()
            total += model.module.weight.grad[0]
        assert_close(total / 200, sum(slopes.roll(n - rank) for n in range(size)) / size, rtol=0, atol=0.03)


@scenario
def partial_updates_average_each_share_in_turn():
    (rank, size), model = place(), DDP(nn.Linear(5, 1, bias=False), strategy=dist.PartialUpdates(3))
    model.module.weight.data.fill_(rank)
    for averaged in (2, 4, 5):
        model(inbook.full((5,), rank * 1.0)).backward()
        assert model.module.weight[0].tolist() == [(size - 1) / 2] * averaged + [rank] * (5 - averaged)
    assert model.module.weight.grad[0, 0] == 3 * rank


@scenario
def an_overflow_on_one_rank_skips_the_step_on_all():
    for strategy in (None, dist.Sparse(top=0.1), dist.Sparse(threshold=1.0)):
        model, scaler = DDP(small(), strategy=strategy), inbook.GradScaler("cpu", 4.0)
        optimizer = inbook.optim.SGD(model.parameters(), 0.1)
        for spoils in (True, False):
            before = weights(model)
            optimizer.zero_grad()
            scaler.scale(
                model(data(4)[0]).sum() * (1e38 if spoils and dist.get_rank() == 0 else 1)
            ).backward()
            scaler.step(optimizer), scaler.update()
            assert inbook.equal(weights(model), before) is spoils


@scenario
def watch_counts_the_time_and_finds_drift():
    rank, size = place()
    for spread in (0, 0.5):
        model = DDP(small())
        step = inbook.compile(
            stepper(model, inbook.optim.Adam(model.parameters(), 0.01 * (1 + spread * rank)))
        )
        with inbook.watch(model, display=False) as run:
            for turn in range(40):
                step(*mine(*data(64, turn)))
        assert [each.code for each in run.findings] == ["replica-drift"] * (spread > 0 and size > 1), run
        assert run.ranks["rank"] == [rank] * (size > 1) and all(run.ranks["communication_seconds"])
    present.world.drift.clear()
    with (
        pytest.warns(UserWarning, match="drifted apart") if rank == 0 < size - 1 else contextlib.nullcontext()
    ):
        for turn in range(25):
            step(*mine(*data(64, turn)))
    present.world.drift.clear()


@scenario
def watch_allows_that_a_nan_came_from_another_rank():
    rank, size = place()
    model = DDP(small())
    optimizer = inbook.optim.SGD(model.parameters(), 0.01)
    with inbook.watch(model, display=False) as run:
        for turn in range(3):
            optimizer.zero_grad()
            output = model(data(8, turn)[0])
            (output * 0 + (rank < size - 1)).sqrt().mean().backward()
            optimizer.step()
    (found,) = (each for each in run.findings if each.code == "nan-backward")
    assert ("another rank" in found.message) is (rank < size - 1), found


@scenario
def a_backward_that_is_cut_short_stops_the_exchanges():
    if place()[1] == 1:
        return
    world, model = present.world, DDP(small())
    (result := model(data(4)[0])).register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        result.sum().backward()
    with pytest.raises(dist.DistError, match="cut short by ZeroDivisionError"):
        dist.barrier()
    model._averaging._headers()  # all failed alike, so the job can go on
    world.failure = ""


if __name__ == "__main__":
    warnings.simplefilter("error")
    told = [os.environ.get(name) for name in ("RANK", "WORLD_SIZE")]
    dist.init_process_group(timeout=60)
    assert place()[1] == 1 or told == list(map(str, place()))
    for each in SCENARIOS:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            each()
            dist.barrier()
            if dist.get_rank() == 0:
                print(each.__name__, flush=True)
