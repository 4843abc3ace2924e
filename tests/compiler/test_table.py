"""Every op of the table gives the same bits replayed, on other values than it was recorded with."""

import warnings

import inbook
from inbook.nn import functional as F
from tests.compiler.twins import values
from tests.ops.oracle import as_tuple, to_inbook
from tests.ops.rows import whole_table


def outcome(row, function, turn):
    inbook.manual_seed(turn)
    inputs = [to_inbook(x) for x in row.draw("int32" if "bitwise" in row.expression else "float32")]
    inputs = [x.flip(-1) if x.ndim and x.is_floating_point() and turn else x for x in inputs]
    leaves = row.track(inputs)
    results = as_tuple(function(*inputs))
    if tracked := [x for x in results if isinstance(x, inbook.Tensor) and x.requires_grad]:
        inbook.autograd.backward(tracked, [inbook.randn_like(x) for x in tracked])
    return values([results, inputs, [x.grad for x in leaves]])


def test_each_row():
    table, replayed = whole_table(), 0
    for row in table:
        names = ", ".join("abcdefgh"[: len(row.inputs)])
        function = eval(f"lambda {names}: ({row.expression})", {"t": inbook, "F": F})
        compiled = inbook.compile(function)
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # some are views of their input, or have shapes that depend on data
            for turn in (0, 0, 1):
                assert outcome(row, compiled, turn) == outcome(row, function, turn), row
        replayed += compiled.replays > 0
    assert replayed > 0.8 * len(table)
