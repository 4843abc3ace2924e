"""The table of ops on the GPU, against PyTorch on the CPU.

Every row is checked in float32. The emulator is slow, so there the other checks are shared out among the
rows, unless INBOOK_WHOLE_TABLE is set.
"""

import os
import re
from functools import partial

import pytest

import inbook
from tests.cuda.traffic import Traffic
from tests.ops.checks import (
    check_dtype,
    check_half_gradients,
    check_layout,
    check_second_derivatives,
    has_gradient,
    is_for_floats,
    layouts_of,
)
from tests.ops.conftest import one_oracle_thread  # noqa: F401
from tests.ops.oracle import DTYPES, FLOATS, for_each
from tests.ops.rows import both_inputs, families

FAMILIES = families()
TABLE = [(family, row) for family, rows in FAMILIES.items() for row in rows]
# No op goes by way of the host, but these read a count or a check into Python. docs/cuda.md lists them.
WAITING = """
argwhere bincount combinations cumprod embedding_bag histc histogram isin masked_scatter masked_select
median nonzero one_hot quantile repeat_interleave unique unique_consecutive
"""


def further_checks(row):
    """By name, in three kinds."""
    dtypes = {dtype: partial(check_dtype, row, dtype) for dtype in DTYPES if dtype != "float32"}
    layouts = {layout: partial(check_layout, row, layout) for layout in layouts_of(row)[1:]}
    if not has_gradient(row):
        return dtypes, layouts
    halves = {f"{dtype} gradients": partial(check_half_gradients, row, dtype) for dtype in FLOATS[:2]}
    return dtypes, layouts, {**halves, "second derivatives": partial(check_second_derivatives, row)}


@pytest.mark.parametrize("turn", range(len(TABLE)), ids=[f"{family}: {row}" for family, row in TABLE])
def test_a_row(turn, is_emulated):
    row = TABLE[turn][1]
    checks = {"float32": partial(check_layout, row, "contiguous")}
    for kind in further_checks(row):
        is_shared_out = is_emulated and not os.environ.get("INBOOK_WHOLE_TABLE")
        checks.update([list(kind.items())[turn % len(kind)]] if is_shared_out else kind)
    for_each(checks, lambda name: checks[name](device="cuda"))


def test_no_op_goes_by_way_of_the_host_and_few_wait():
    waited = set()

    def check(row):
        inputs, _ = both_inputs(row, "float32" if is_for_floats(row) else "int32", device="cuda")
        leaves = row.track(inputs)
        with Traffic() as traffic:
            if tracked := [y for y in row.run(inbook, inputs) if y.requires_grad]:
                inbook.autograd.grad(tracked, leaves, [*map(inbook.ones_like, tracked)], allow_unused=True)
        assert traffic.on_host == set()
        if traffic.waits:
            causes = set(re.findall(r"\w+", row.expression)).intersection(WAITING.split())
            indexes_by_mask = (
                row.expression.startswith(("a[b]", "a.clone().index_put_")) and inputs[1].dtype is inbook.bool
            )
            assert causes or indexes_by_mask, "it waits"
            waited.update(causes)

    for_each((row for _, row in TABLE), check)
    assert sorted(waited) == WAITING.split()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_device_does_not_draw_the_cpus_tensors_away(family):
    with inbook.device("cuda"):
        for_each(FAMILIES[family], lambda row: check_layout(row, "contiguous", "cpu"))
