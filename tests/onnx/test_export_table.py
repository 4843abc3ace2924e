"""Each row of the table of ops is exported, and gives its values in onnxruntime on other inputs."""

import re
import warnings

import pytest

import inbook
from inbook.nn import functional as F
from tests.onnx.models import assert_close, exported, runtime
from tests.ops.oracle import for_each, to_inbook
from tests.ops.rows import families

# What may be refused, by a pattern of the row and one of the message.
REFUSALS = {
    r"unique|nonzero|median|isin|masked_s|bincount|hist|argwhere": "reads values",
    r"one_hot\(a\)|embedding_bag.*padding_idx|repeat_interleave\([ab]": "reads values",
    r"^a\[b\]$|index_put_\(\(b,\), c\)": "reads values",  # by a mask
    "adaptive_max": "is adaptive",
    "divisor_override": "ceil_mode and divisor_override",
    "as_strided|<<|>>|_shift|cum(max|min|prod)|mode|erfinv|gamma": "can't be written in ONNX",
    "": "needs an opset_version",
}


@pytest.mark.parametrize("family", families())
@pytest.mark.parametrize("opset", [11, 20])
def test_each_row(family, opset):
    def check(row):
        names = ", ".join("abcdefgh"[: len(row.inputs)])
        function = eval(f"lambda {names}: ({row.expression})", {"t": inbook, "F": F})
        inputs = [to_inbook(x) for x in row.draw("int32" if "bitwise" in row.expression else "float32")]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model = exported(function, tuple(inputs), opset_version=opset)
        except RuntimeError as error:
            if any(re.search(rows, row.expression) and why in str(error) for rows, why in REFUSALS.items()):
                return
            raise
        inputs = [x.flip(-1) if x.ndim and x.is_floating_point() else x for x in inputs]
        got = runtime(model, *inputs)
        assert_close(got, inbook.graph.undoing.tensors_in(function(*inputs)))

    for_each(families()[family], check)
