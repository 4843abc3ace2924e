"""Each pass alone, on the recording of a small function."""

import itertools

import pytest

import inbook
from inbook import nn
from inbook.compiler import recording
from inbook.compiler.passes.copies import share_copies
from inbook.compiler.passes.dead import drop_dead
from inbook.compiler.passes.folding import fold_batch_norms
from inbook.compiler.passes.fusion import fuse
from inbook.compiler.passes.in_place import write_in_place
from inbook.compiler.passes.memory import ALIGNMENT, plan_memory, room_for
from inbook.compiler.passes.packing import keep_packed_weights
from inbook.compiler.program import Role
from inbook.nn import functional as F
from inbook.testing import assert_close
from tests.compiler.twins import program_of, values


@pytest.fixture
def after(monkeypatch):
    """Gives a function's program after one pass, having checked that its replay gives eager's results."""

    def rewritten(rewrite, function, *shapes, is_exact=True):
        def optimised(program):
            if rewrite is not plan_memory:
                rewrite(program)
            plan_memory(program)  # without which nothing can run
            return program

        monkeypatch.setattr(recording, "optimised", optimised)
        compiled = inbook.compile(function)
        for _ in range(2):
            inputs = [inbook.randn(shape) for shape in shapes]
            copies = [each.clone() for each in inputs]
            replayed, eager = (compiled(*inputs), inputs), (function(*copies), copies)
        if is_exact:
            assert values(replayed) == values(eager)
        assert_close(replayed, eager)
        assert compiled.replays == 1
        return program_of(compiled)

    inbook.manual_seed(0)
    return rewritten


def names(program):
    return ["+".join(member.op.name for member in each.members) for each in program.instructions]


def buffers(program, role):
    return [buffer for buffer in program.uses() if buffer.role is role]


def test_dead_ops_go_with_all_that_only_they_needed(after):
    program = after(drop_dead, lambda x: [x.sin().exp().sum(), x.cos()][1], (4,))
    assert names(program) == ["cos"] and program.dropped == 3


def test_writes_to_arguments_and_through_views_are_not_dead(after):
    def function(x):
        y = x.sin()
        y[1:].neg_()
        x.abs_()
        return y.cos()

    assert names(after(drop_dead, function, (4,))) == ["sin", "neg", "abs", "cos"]


def test_an_unused_draw_still_moves_the_generator(after):
    assert "uniform" in names(after(drop_dead, lambda x: [inbook.rand(3), x.sin()][1], (4,)))


def copy_count(program):
    return sum(each.kernel == "copy" for each in program.instructions)


def test_equal_copies_are_shared(after):
    program = after(share_copies, lambda x: x.T.contiguous() * x.T.contiguous() + x.double(), (3, 3))
    assert (program.dropped, copy_count(program)) == (1, 2)


@pytest.mark.parametrize("written", ["source", "copy"])
def test_copies_are_not_shared_across_a_write(after, written):
    def function(x):
        first = x.T.contiguous()
        (x[0] if written == "source" else first).add_(1)
        return first * x.T.contiguous()

    assert after(share_copies, function, (3, 3)).dropped == 0


def normalised(layer, norm):
    for each in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        if each is not None:
            each.data.uniform_(0.5, 2)
    return nn.Sequential(layer, norm).eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: normalised(nn.Linear(4, 3), nn.BatchNorm1d(3)), (5, 4)),
        (lambda: normalised(nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3)), (2, 2, 5, 5)),
        (lambda: normalised(nn.Conv2d(4, 4, 1, groups=2), nn.BatchNorm2d(4, affine=False)), (2, 4, 3, 3)),
    ],
    ids=["linear", "convolution", "grouped"],
)
def test_a_norm_is_folded_into_the_layer_before_it(after, make, shape):
    program = after(fold_batch_norms, make(), shape, is_exact=False)
    assert [len(each.folded) for each in program.instructions if each.kernel != "copy"] == [1]


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda model, x: model[1](y := model[0](x)) + y, (5, 3)),
        (lambda model, x: model[1](model[0](x).relu_()), (5, 3)),
        (lambda model, x: model(x), (2, 3, 3)),
        (lambda model, x: model[1](F.linear(x, x[:3])), (5, 3)),
        (lambda model, x: model[1].train()(model[0](x)), (5, 3)),
    ],
    ids=["used twice", "written between", "other dimension", "varying weight", "training"],
)
def test_a_norm_that_must_stay(after, function, shape):
    model = normalised(nn.Linear(3, 3), nn.BatchNorm1d(3))
    function(model, inbook.randn(shape))
    assert not after(fold_batch_norms, lambda x: function(model, x), shape).derivations


def test_only_steady_weights_stay_packed_and_each_once(after):
    steady, trained, written = inbook.randn(8, 8), inbook.randn(8, 8).requires_grad_(), inbook.randn(8, 8)

    def function(x, given):
        written.abs_()
        return x @ steady @ steady @ given @ written @ trained

    program = after(keep_packed_weights, function, (4, 8), (8, 8))
    assert [each.keeps_packed for each in program.instructions[1:]] == [True, False, False, False, False]
    assert program.relied_on == [steady._array]


def test_a_chain_keeps_its_inner_values_in_registers(after):
    program = after(fuse, lambda x, y: (x.sin() * y + 1).tanh(), (5, 7), (7,))
    assert names(program) == ["sin+mul+add+tanh"]
    assert (len(buffers(program, Role.REGISTER)), program.arena_bytes) == (3, 0)


def test_a_chain_becomes_a_product_s_epilogue(after):
    assert names(after(fuse, lambda x: (x @ x).relu() + x, (6, 6))) == ["matmul+relu+add"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (y := x.sin()) + y.T, ["sin", "add"]),
        (lambda x: (y := x.sin()) - y.sum(), ["sin", "sum", "sub"]),
        (lambda x: x[0].sin() * x, ["sin", "mul"]),
        (lambda x: x.add_(x @ x), ["matmul", "add"]),
        (lambda x: (y := x.sin(), y.sum(), y.cos()), ["sin+cos", "sum"]),
    ],
    ids=["other order", "reduction", "other size", "writes an operand", "moved up"],
)
def test_what_may_be_fused(after, function, expected):
    assert names(after(fuse, function, (6, 6))) == expected


def test_a_long_chain_is_cut_where_registers_run_out(after):
    def function(x):
        for _ in range(40):
            x = x.sin()
        return x

    assert [len(each.members) for each in after(fuse, function, (9,)).instructions] == [23, 17]


def test_results_are_written_over_spent_inputs(after):
    program = after(write_in_place, lambda x: x.sin().exp().clone().cos(), (100,))
    assert names(program) == ["sin", "exp", "cos"] and not buffers(program, Role.TEMPORARY)


@pytest.mark.parametrize(
    "function",
    [lambda x: ((y := x.sin()).cos(), y.sum()), lambda x: (y := x.sin()) + y.T, lambda x: x[0].sin() * x],
    ids=["needed later", "other order", "other size"],
)
def test_an_input_that_is_not_written_over(after, function):
    assert len(buffers(after(write_in_place, function, (6, 6)), Role.TEMPORARY)) == 1


def test_a_line_of_ops_needs_room_for_two_values(after):
    program = after(plan_memory, lambda x: x.sin().cos().exp().tanh().neg().sum(), (1000,))
    assert program.arena_bytes == 2 * room_for(buffers(program, Role.TEMPORARY)[0])


def test_values_that_are_alive_together_never_overlap(after):
    def function(x):
        alive = [x]
        for number in range(30):
            alive.append(alive[-1].repeat(3)[: 7 + number * 37 % 90] + alive.pop(number % len(alive)).sum())
            alive += [alive[0].sin()] * (number % 3 == 0)
        return inbook.cat(alive)

    program = after(plan_memory, function, (50,))
    uses, temporaries = program.uses(), buffers(program, Role.TEMPORARY)
    assert all(x.start % ALIGNMENT == 0 and x.start + x.nbytes <= program.arena_bytes for x in temporaries)
    for a, b in itertools.combinations(temporaries, 2):
        if uses[a][0] <= uses[b][-1] and uses[b][0] <= uses[a][-1]:
            assert a.start + a.nbytes <= b.start or b.start + b.nbytes <= a.start
    assert program.arena_bytes < sum(map(room_for, temporaries)) / 4
