"""Programs in the styles of the well-known tutorials print the same on PyTorch and, unedited, on inbook."""

import json
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HELPERS = ("corridor", "textbook")
PROGRAMS = [path for path in sorted(HERE.glob("programs/*.py")) if path.stem not in HELPERS]
FRACTION = re.compile(r" *(-?\d+\.\d+(?:e[-+]\d+)?) *")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    running = [
        subprocess.Popen(
            [sys.executable, *start, HERE / "run_programs.py", *PROGRAMS],
            cwd=tmp_path_factory.mktemp("programs"),
            stdout=subprocess.PIPE,
        )
        for start in ([], ["-m", "inbook"])
    ]
    reports = [json.loads(process.communicate(timeout=300)[0]) for process in running]
    return {report["library"]: report["printed"] for report in reports}


def is_close(ours, theirs):
    """Within float32's drift over a few training steps, and one unit of the last digit that is printed."""
    ours, theirs = Decimal(ours), Decimal(theirs)
    last_digit = Decimal(1).scaleb(min(ours.as_tuple().exponent, theirs.as_tuple().exponent))
    return abs(ours - theirs) <= last_digit + Decimal("1e-5") * abs(theirs) + Decimal("1e-6")


def says_the_same(ours, theirs):
    """All but the fractions must be equal, integers included."""
    ours, theirs = FRACTION.split(ours), FRACTION.split(theirs)
    return ours[::2] == theirs[::2] and all(map(is_close, ours[1::2], theirs[1::2]))


@pytest.mark.parametrize("name", [path.stem for path in PROGRAMS])
def test_a_program_prints_the_same(printed, name):
    ours, theirs = printed["inbook"][name], printed["torch"][name]
    assert FRACTION.search(theirs) and "Traceback" not in theirs, theirs
    assert "Traceback" not in ours, ours
    lines = zip(ours.splitlines(), theirs.splitlines(), strict=True)
    assert [pair for pair in lines if not says_the_same(*pair)] == []


def test_the_comparison_forgives_rounding_alone():
    assert says_the_same("loss 0.1235, 2.0000002", "loss 0.1234, 2.0")
    for other in ("step 2: 0.1236", "step 3: 0.1234", "step 2: -0.1234", "step 2: nan", "Step 2: 0.1234"):
        assert not says_the_same(other, "step 2: 0.1234")
