"""ONNX's own tests of single operators, with their own tolerances."""

import warnings

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

from inbook.onnx import backend
from inbook.onnx.arrays import DTYPES
from inbook.onnx.operators import OPERATORS
from tests.ops.oracle import for_each

EXPECTED_FAILURES = {
    "test_attention_4d_causal_fp16_expanded": "Its answer has NumPy's rounding to float16 inside Softmax. "
    "Ours rounds once, and is nearer the exact one",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "Its answer counts what "
    "ceil_mode adds as padding. onnxruntime and PyTorch don't, and files are checked against them",
}


@pytest.fixture(scope="module")
def plain_cases():
    """Those on tensors of inbook's dtypes, whose answers don't depend on NumPy's random numbers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    return {
        case.name: case
        for case in cases
        if all(
            x.type.tensor_type.elem_type in DTYPES
            for x in (*case.model.graph.input, *case.model.graph.output)
        )
        and not (case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name)
    }


def is_native(case):
    return all(not x.domain and x.op_type in (*OPERATORS, "Constant") for x in case.model.graph.node)


def array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def check(case):
    prepared = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        for got, wanted in zip(prepared.run(list(map(array, inputs))), map(array, outputs), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
            else:
                rtol = (
                    max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
                )  # as ONNX's runner
                np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, case.atol)


def test_the_cases_of_our_operators_pass(plain_cases):
    names = [name for name, case in plain_cases.items() if is_native(case) and name not in EXPECTED_FAILURES]
    for_each(names, lambda name: check(plain_cases[name]))
    assert len(names) >= 1312
    assert {node.op_type for name in names for node in plain_cases[name].model.graph.node} >= {*OPERATORS}


@pytest.mark.parametrize("name", EXPECTED_FAILURES)
def test_an_expected_failure_still_fails(plain_cases, name):
    with pytest.raises((AssertionError, NotImplementedError)):
        check(plain_cases[name])


@pytest.mark.parametrize(
    "name", ["mish", "celu", "mvn", "reduce_log_sum_default", "thresholdedrelu", "attention_4d"]
)
def test_an_operator_that_onnx_defines_by_others_is_expanded(plain_cases, name):
    case = plain_cases[f"test_{name}"]
    assert not is_native(case)
    check(case)
