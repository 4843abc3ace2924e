import json

import pytest

import inbook
from inbook.vision import transforms
from tests.vision.transform_cases import CASES, RECORD, summary

RECORDED = json.loads(RECORD.read_text())
# Arithmetic on bytes may round a pixel the other way; Pillow's images are the same to the bit.
TOLERANCES = {"pil": 1e-7, "bytes": 1 / 255, "floats": 1e-5}


@pytest.mark.parametrize("case", CASES)
def test_pixels_and_random_numbers_are_torchvisions(case):
    assert len(RECORDED[case]) >= 4
    for setting, (next_number, forms, projection) in RECORDED[case].items():
        version, kind = setting.split()
        ours = summary(inbook, transforms if version == "v1" else transforms.v2, case, kind)
        assert ours == [next_number, forms, pytest.approx(projection, abs=TOLERANCES[kind])], setting
