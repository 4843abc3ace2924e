"""Every row of the table of ops, through every check."""

import pytest

import inbook
from inbook.core.op import ALL_OPS, Kind
from inbook.core.state import current
from tests.ops.checks import (
    check_dtype,
    check_half_gradients,
    check_layout,
    check_second_derivatives,
    has_gradient,
    is_for_floats,
    layouts_of,
)
from tests.ops.oracle import DTYPES, FLOATS, for_each, gradients, to_inbook
from tests.ops.rows import both_inputs, check_finite_differences, whole_table

TABLE = whole_table()
each_row = pytest.mark.parametrize("row", TABLE, ids=str)
each_differentiable_row = pytest.mark.parametrize("row", list(filter(has_gradient, TABLE)), ids=str)


@each_row
def test_dtypes(row):
    for_each(DTYPES, lambda dtype: check_dtype(row, dtype))


@each_row
def test_layouts_and_gradients(row):
    for_each(layouts_of(row), lambda layout: check_layout(row, layout))


@each_differentiable_row
def test_half_precision_gradients(row):
    for_each(FLOATS[:2], lambda dtype: check_half_gradients(row, dtype))


@each_differentiable_row
def test_finite_differences(row):
    inputs = [to_inbook(x) for x in row.draw("float64")]
    row.track(inputs)
    check_finite_differences(lambda *inputs: row.run(inbook, inputs), inputs)


@each_differentiable_row
def test_second_derivatives(row):
    check_second_derivatives(row)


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
    # A transfer needs a GPU.
    assert sorted(missed) == ["dropout", "gru", "gru_gradient", "lstm", "lstm_gradient", "to", "write_view"]
