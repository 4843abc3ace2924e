"""Every row of the table of ops, through every check."""

import pytest
import torch

import inbook
from inbook.core.op import ALL_OPS, Kind
from inbook.core.state import current
from tests.ops.oracle import DTYPES, FLOATS, LAYOUTS, REFUSALS, assert_same, for_each, gradients, to_inbook
from tests.ops.rows import (
    assert_all_same,
    both_inputs,
    check_against_pytorch,
    check_finite_differences,
    whole_table,
)

TABLE = whole_table()
each_row = pytest.mark.parametrize("row", TABLE, ids=str)


def check_refusal(row, dtype, refusal):
    """Where PyTorch refuses a dtype, refuse it too, or give the answer that PyTorch gives in float64."""
    ours, theirs = both_inputs(row, dtype)
    kind = next(kind for kind in REFUSALS if isinstance(refusal, kind))
    try:
        got = row.run(inbook, ours)
    except kind:
        return
    wide = torch.float64 if is_for_floats(row) else torch.int64
    widened = [x if spec.dtype else x.to(wide) for x, spec in zip(theirs, row.inputs, strict=True)]
    for mine, other in zip(got, row.run(torch, widened), strict=True):
        assert_same(mine, other.to(getattr(torch, mine.dtype.name)))


@each_row
def test_dtypes(row):
    def check(dtype):
        ours, theirs = both_inputs(row, dtype)
        if row.floats_only and dtype not in FLOATS:
            with pytest.raises(RuntimeError, match="expected a floating-point input"):
                row.run(inbook, ours)
            return
        if dtype not in FLOATS and any(0 in x.shape for x in ours) and dtype != "int64":
            return  # PyTorch skips its own dtype checks on empty tensors
        if dtype == "bool" and any(x.has_gradient and not x.may_repeat for x in row.inputs):
            return  # two values can't be distinct for long
        try:
            wanted = row.run(torch, theirs)
        except REFUSALS as refusal:
            assert dtype != "float64" or not is_for_floats(row), f"the row is wrong: {refusal}"
            check_refusal(row, dtype, refusal)
        else:
            assert_all_same(row.run(inbook, ours), wanted)

    for_each(DTYPES, check)


def is_for_floats(row):
    return "bitwise" not in row.expression


def strides(tensor):
    """Those that say where an element is."""
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


@each_row
def test_layouts_and_gradients(row):
    def check(layout):
        got, wanted = check_against_pytorch(row, "float32" if is_for_floats(row) else "int32", layout)
        for mine, other in zip(got, wanted, strict=True):
            other = other.contiguous() if row.always_contiguous else other
            assert not other.numel() or strides(mine) == strides(other), f"{mine.stride()} {other.stride()}"

    has_channels = any(len(x.shape) > 2 for x in row.inputs)
    for_each(list(LAYOUTS)[: None if has_channels else -2], check)


def has_gradient(row):
    inputs = row.draw("float64")
    return is_for_floats(row) and row.track(inputs) and any(x.requires_grad for x in row.run(torch, inputs))


DIFFERENTIABLE = list(filter(has_gradient, TABLE))
each_differentiable_row = pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)


@each_differentiable_row
def test_half_precision_gradients(row):
    """Against float64 from the same inputs, since PyTorch's own halves round at every step."""

    def check(dtype):
        ours, theirs = both_inputs(row, dtype)
        theirs = [x.double() if x.is_floating_point() else x for x in theirs]
        our_leaves, their_leaves = row.track(ours), row.track(theirs)
        got = gradients(inbook, row.run(inbook, ours), our_leaves)
        wanted = gradients(torch, row.run(torch, theirs), their_leaves)
        assert_all_same(got, [x.to(getattr(torch, dtype)) for x in wanted])

    for_each(FLOATS[:2], check)


def first_derivative(row, framework, inputs):
    leaves = [x for x in inputs if x.requires_grad]
    # Squared, so that the gradient arriving at the op depends on the inputs too.
    outputs = [x * x for x in row.run(framework, inputs)]
    return gradients(framework, outputs, leaves, create_graph=True)


@each_differentiable_row
def test_finite_differences(row):
    inputs = [to_inbook(x) for x in row.draw("float64")]
    row.track(inputs)
    check_finite_differences(lambda *inputs: row.run(inbook, inputs), inputs)


@each_differentiable_row
def test_second_derivatives(row):
    if not row.has_second_oracle:
        inputs, _ = both_inputs(row, "float64")
        row.track(inputs)
        check_finite_differences(lambda *inputs: first_derivative(row, inbook, inputs), inputs)
        return
    found = []
    for framework, inputs in zip((inbook, torch), both_inputs(row, "float64"), strict=True):
        leaves = row.track(inputs)
        first = first_derivative(row, framework, inputs)
        found.append([*first, *gradients(framework, first, leaves)])
    assert_all_same(*found)


@pytest.mark.parametrize("error", [2, 1.0001, -1, 0])
def test_finite_differences_notice_a_wrong_gradient(error):
    x = inbook.tensor([0.3, -1.2, 2.0], dtype=inbook.float64, requires_grad=True)
    check_finite_differences(lambda x: [x.sin()], [x])
    with pytest.raises(AssertionError):
        check_finite_differences(lambda x: [x.sin() * error + x.sin().detach() * (1 - error)], [x])


# Tests of their own cover what makes tensors, draws random numbers or updates parameters.
KINDS_TESTED_ELSEWHERE = (Kind.CREATION, Kind.UPDATE)


def test_the_table_reaches_every_op(monkeypatch):
    reached = set()
    monkeypatch.setattr(current.state, "observer", lambda op, *_: reached.add(op))
    for row in TABLE:
        inputs, _ = both_inputs(row, "float64" if is_for_floats(row) else "int64")
        leaves = row.track(inputs)
        gradients(inbook, row.run(inbook, inputs), leaves)
    missed = [op.name for op in ALL_OPS if op not in reached and op.kind not in KINDS_TESTED_ELSEWHERE]
    # A write through a view is recorded, but never run, as an op. Dropout's masks are not PyTorch's.
    # The recurrent kernels have no function in PyTorch; test_sequences.py and the layers' tests cover them.
    assert sorted(missed) == ["dropout", "gru", "gru_gradient", "lstm", "lstm_gradient", "write_view"]
