import types

import pytest

import inbook
from inbook import nn
from inbook.backend.library import lib
from inbook.core.state import observed_by
from inbook.graph.statistics import distances, measure
from inbook.graph.tape import Dataflow, Tape, can_be_added
from inbook.nn import functional as F


def through_a_view(x):
    out = inbook.zeros(4, 6)
    out[1:3] += x[:2].exp()
    return out.t() @ x


def masked(x):
    scores = x * 2
    return scores.masked_fill_(x > 0, -1.0).relu_() + scores[x[:, 0] > 0].sum()


PROGRAMS = [through_a_view, masked, lambda x: F.dropout(x + inbook.randn_like(x)), nn.BatchNorm1d(6)]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_replay_gives_the_same_bits_and_changes_nothing(program):
    inbook.manual_seed(0)
    x, tape = inbook.randn(4, 6), Tape(pytest.fail)
    with observed_by(tape.note):
        result = program(x)
    state = [x, inbook.get_rng_state(), *getattr(program, "buffers", list)()]
    before = [each.clone() for each in state]
    again = Dataflow(tape).value(tape.refer(result))
    assert again is not result and again.equal(result)
    assert all(map(inbook.equal, before, [x, inbook.get_rng_state(), *state[2:]]))


def added_into_zeros(x):
    return inbook.zeros(2, 6).index_add_(0, inbook.tensor([0, 1, 1, 0]), x).relu_() / x.detach().std()


@pytest.mark.parametrize("program", [added_into_zeros, *PROGRAMS[1:3]])
def test_a_history_fills_in_what_was_not_noted(program):
    inbook.manual_seed(0)
    x, tape = inbook.randn(4, 6, requires_grad=True), Tape(pytest.fail)
    with observed_by(None, types.SimpleNamespace(tape=tape, on_alias=tape.note_alias, on_read=id)):
        result = program(x * 1)
    assert can_be_added(result) and not can_be_added(through_a_view(x))
    operand = tape.add_history(result)
    assert Dataflow(tape).value(operand).equal(result.detach())


def test_a_tape_keeps_nothing_that_its_ops_made():
    x, tape = inbook.ones(1000, 100), Tape(pytest.fail)
    before = lib.ib_live_bytes()
    with observed_by(tape.note):
        total = (x * 2).exp().sum()
    assert lib.ib_live_bytes() - before < 1000 and Dataflow(tape).value(tape.refer(total)) == total


@pytest.mark.parametrize("dtype", [inbook.float64, inbook.float32, inbook.bfloat16])
def test_distances_are_norms_of_differences(dtype):
    inbook.manual_seed(0)
    ours = [inbook.randn(shape).to(dtype) for shape in [(), (0, 3), (700, 130), (3, 5)]]
    theirs = [inbook.randn(each.shape[::-1]).to(dtype).permute(*reversed(range(each.ndim))) for each in ours]
    arrays = [[each._array for each in group] for group in (ours, theirs)]
    gaps = [(a.double() - b.double()).norm().item() for a, b in zip(ours, theirs, strict=True)]
    assert distances(*arrays) == pytest.approx(gaps, rel=1e-12)
    assert distances(arrays[0]) == pytest.approx([each.double().norm().item() for each in ours], rel=1e-12)


def test_rough_figures_are_near_the_exact_ones():
    inbook.manual_seed(0)
    x = inbook.randn(300, 200).relu().t()[::2]
    rough, exact = measure(x, roughly=True), measure(x)
    assert rough.elements == exact.elements and rough.zeros == pytest.approx(exact.zeros, rel=0.15)
    assert (rough.mean, rough.deviation) == pytest.approx((exact.mean, exact.deviation), rel=0.15)
