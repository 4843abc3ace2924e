"""Under the CPU's autocast, every function and layer gives PyTorch's dtypes."""

import pytest
import torch

import inbook
from tests.amp.programs import LAYERS, dtypes_of, flattened
from tests.core.calls import CALLS, operands
from tests.ops.oracle import REFUSALS, assert_same, dtype_name, for_each, to_inbook
from tests.ops.rows import both_inputs, families

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# As docs/mixed-precision.md says.
DIFFERENT = (
    "cov(",
    "corrcoef(",
    "affine_grid(",
    "F.bilinear(",
    "ceil_mode=True, return_indices=True",
    "mse_loss(a, b, weight",
)


@pytest.mark.parametrize("family", families())
def test_the_table_of_ops(family):
    def check(case):
        row, halves = case
        ours, theirs = both_inputs(row, "float32")
        for inputs, T in ((ours, inbook), (theirs, torch)):
            inputs[:halves] = [x.to(T.bfloat16) if x.is_floating_point() else x for x in inputs[:halves]]
        try:
            with torch.autocast("cpu"):
                wanted = row.run(torch, theirs)
        except REFUSALS:
            return
        with inbook.autocast("cpu"):
            got = row.run(inbook, ours)
        assert dtypes_of(got) == dtypes_of(wanted)
        if not halves:  # to float32's precision, where that is the dtype
            for pair in zip(got, wanted, strict=True):
                assert_same(*pair)

    rows = [row for row in families()[family] if not any(name in row.expression for name in DIFFERENT)]
    for_each([(row, halves) for row in rows for halves in {0, 1, len(row.inputs)}], check)


def test_the_other_calls():
    def check(call):
        found = []
        for T in (torch, inbook):
            names = operands(T)[1]
            with T.autocast("cpu"):
                found.append(dtypes_of(eval(call, names)))
        assert found[1] == found[0]

    for_each([call for call in CALLS if any(x in call for x in ("linalg", "mm_", "mv_", "out="))], check)


@pytest.mark.parametrize(
    "call",
    [
        "inv(a)",
        "cholesky(a)",
        "qr(a)",
        "svd(a)",
        "svdvals(a)",
        "eigh(a)",
        "eigvalsh(a)",
        "solve(a,a)",
        "multi_dot([a,a])",
        "multi_dot([b,b,b])",
        "matrix_power(b,3)",
        "det(b)",
        "lstsq(a,a).solution",
    ],
)
def test_linalg(call):
    found = []
    for T in (torch, inbook):
        with T.autocast("cpu"):
            found.append(
                dtypes_of(eval(f"t.linalg.{call}", {"t": T, "a": T.eye(2).bfloat16(), "b": T.eye(2)}))
            )
    assert found[1] == found[0]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer(layer, dtype, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    torch.manual_seed(0)
    x, found = torch.randn(3, 2, 4).to(getattr(torch, dtype)), []
    for T, given in ((inbook, to_inbook(x)), (torch, x)):
        T.manual_seed(0)
        with T.autocast("cpu"):
            found.append(flattened(eval(layer, {"nn": T.nn, "x": given})))
    for ours, theirs in zip(*found, strict=True):
        # PyTorch lowers a whole LSTM through oneDNN, which can't do so on every processor.
        assert dtype_name(ours) == ("bfloat16" if layer == "nn.LSTM(4, 3)(x)" else dtype_name(theirs))
        assert_same(ours.bfloat16(), theirs.bfloat16())
