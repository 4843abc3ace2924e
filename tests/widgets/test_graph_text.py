import pytest

from inbook.graph.gradients import read_gradients
from inbook.widgets.graph import text
from tests.widgets.graphs import Builder, chain, dense, recurrent, troubled


def describe(graph):
    return text.describe(graph, read_gradients(graph))


def figures(graph):
    return [row.split()[0] for row in describe(graph).splitlines()[2:]]


def test_table_lists_the_forward_pass():
    assert describe(dense()).splitlines() == [
        "Graph of 3 ops, 2 parameters",
        "mean |grad|  shape   layer  value",
        "-            8×4            x",
        "3.1e-02      3×4            head.weight",
        "2.5e-01      3              head.bias",
        "2.0e-02      8×3     head   %1 = linear(x, head.weight, head.bias)",
        "1.0e+00      8×3            %2 = mul(%1, 0.02)",
        "1.0e+00      scalar         %3 = sum(%2)",
    ]


def test_broken_zero_and_absent_gradients_are_told_apart():
    assert figures(troubled())[:3] == ["NaN", "inf", "≈0"]
    assert figures(troubled())[-2] == "-"


@pytest.mark.parametrize("noise", [1e-12, 3.7e-9, 2e-8])
def test_rounding_noise_reads_like_an_exact_zero(noise):
    assert describe(dense(bias_gradient=noise)) == describe(dense(bias_gradient=0.0))


@pytest.mark.parametrize(("bias", "figure"), [(4e-7, "≈0"), (2e-4, "2.0e-04")])
def test_after_backward_a_bias_is_judged_by_its_weight(bias, figure):
    b = Builder()
    b.op("linear", b.parameter("weight", (3, 4), 0.02), b.parameter("bias", (3,), bias), gradient=None)
    assert figures(b.graph(has_all_gradients=False))[:2] == ["2.0e-02", figure]


def test_what_flows_from_noise_is_noise():
    b = Builder()
    bias = b.op("view", b.parameter("bias", (3,), 2e-9), shape=(1, 3), gradient=2e-9)
    b.op("add", b.data("x", (8, 3)), bias, shape=(8, 3))
    assert figures(b.graph()) == ["≈0", "≈0", "-", "1.0e+00"]


def test_a_vanishing_gradient_is_not_noise():
    b = Builder()
    x = b.parameter("x", (4,), 1e-30)
    b.op("sum", b.op("sigmoid", b.op("sigmoid", x, shape=(4,), gradient=1e-15), shape=(4,)))
    assert figures(b.graph())[:2] == ["1.0e-30", "1.0e-15"]


def test_float64_has_a_lower_noise_floor():
    b = Builder()
    b.op("expand", b.parameter("x", (), 1e-9, dtype="float64"), shape=(8,))
    assert figures(b.graph())[0] == "1.0e-09"


def test_a_tie_does_not_hang_on_the_last_bit():
    assert len({describe(dense(bias_gradient=0.125 * (1 + error))) for error in (-2e-7, 0, 2e-7)}) == 1


def test_an_empty_tensor_has_no_mean_gradient():
    b = Builder()
    b.op("sum", b.parameter("x", (0, 3), float("nan")))
    assert figures(b.graph()) == ["-", "1.0e+00"]


def test_outputs_are_numbered_and_long_lists_abridged():
    table = describe(recurrent(10))
    assert "%5 = add(%4, %1[1])" in table
    assert "stack(%3, %5, %7, %9, %11, … 5 more)" in table


def test_a_long_table_keeps_both_ends():
    lines = describe(chain(15_000)).splitlines()
    assert len(lines) == 203
    assert lines[102].strip() == "… 14,801 more rows"
    assert lines[-1].endswith("%15000 = tanh(%14999)")


def test_control_characters_in_a_name_are_spelled_out():
    assert r"a\nb\x1b.weight" in describe(dense("a\nb\x1b"))
