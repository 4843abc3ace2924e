"""The line of figures under a bare tensor in a notebook."""

import math
import subprocess
import sys

import pytest
from IPython.core.formatters import DisplayFormatter

import inbook
from inbook import nn


def displayed(value):
    data, _ = DisplayFormatter().format(value)
    assert list(data) == ["text/plain"]
    return data["text/plain"]


@pytest.mark.parametrize(
    ("tensor", "line"),
    [
        (inbook.arange(2000).reshape(40, 50), "40×50 int64: range 0 to 1999, mean 999.5"),
        (inbook.arange(2000) < 500, "2000 bool: range 0 to 1, mean 0.25"),
        (nn.Parameter(inbook.ones(2000)), "2000 float32: range 1 to 1, mean 1, 0 NaN"),
        (inbook.full((2000,), math.nan).half(), "2000 float16: 2,000 NaN"),
        (
            inbook.tensor([1, 2, math.nan, math.inf]).expand(10**12, 4),
            "1000000000000×4 float32: range 1 to 2, mean 1.5, 1,000,000,000,000 NaN, 1,000,000,000,000 inf",
        ),
        (
            inbook.ones(200_000).as_strided((10**5, 10**5), (1, 1)),
            "100000×100000 float32: range 1 to 1, mean 1, 0 NaN (in a sample of 65,536)",
        ),
    ],
    ids=["integer", "bool", "parameter", "all NaN", "expanded", "huge"],
)
def test_a_shortened_tensor_gets_a_line_of_figures(tensor, line):
    assert displayed(tensor) == f"{tensor!r}\n{line}"
    assert line not in repr(tensor) + str(tensor) + displayed([tensor])


def test_a_tensor_that_prints_whole_displays_as_it_prints():
    lazy = nn.UninitializedParameter()
    for tensor in (inbook.ones(()), inbook.ones(1000), inbook.ones(5000, 0), inbook.ones(6, 6, 6, 6), lazy):
        assert displayed(tensor) == repr(tensor)


def test_it_imports_no_drawing_library():
    code = "import inbook, sys; assert inbook.ones(2000)._repr_mimebundle_(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "anywidget", "IPython"} & set(modules.split())
