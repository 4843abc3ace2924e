import numpy as np
import pytest
import torch

import inbook

CASES = {
    "within float32's tolerance": lambda T: (T.tensor([1.0]), T.tensor([1.00001]), {}),
    "outside it": lambda T: (T.tensor([1.0]), T.tensor([1.00002]), {}),
    "float64 is stricter": lambda T: (T.tensor(1.0).double(), T.tensor(1.00001).double(), {}),
    "bfloat16 is looser": lambda T: (T.tensor(1.0).bfloat16(), T.tensor(1.01).bfloat16(), {}),
    "large integers": lambda T: (T.tensor([2**60]), T.tensor([2**60 + 1]), {}),
    "integers with a tolerance": lambda T: (T.tensor([1]), T.tensor([2]), {"rtol": 0, "atol": 1}),
    "booleans": lambda T: (T.tensor([True, False]), T.tensor([True, True]), {}),
    "relative to expected": lambda T: (T.tensor(1.0), T.tensor(2.0), {"rtol": 0.5, "atol": 0}),
    "not to actual": lambda T: (T.tensor(2.0), T.tensor(1.0), {"rtol": 0.5, "atol": 0}),
    "one tolerance": lambda T: (T.ones(1), T.ones(1), {"rtol": 0.5}),
    "NaN": lambda T: (T.tensor([T.nan]), T.tensor([T.nan]), {}),
    "equal NaN": lambda T: (T.tensor([T.nan, T.inf]), T.tensor([T.nan, T.inf]), {"equal_nan": True}),
    "shapes don't broadcast": lambda T: (T.ones(2), T.ones(1), {}),
    "empty": lambda T: (T.ones(0), T.ones(0), {}),
    "dtypes": lambda T: (T.ones(2), T.ones(2).double(), {}),
    "any dtype": lambda T: (T.ones(2), T.ones(2).long(), {"check_dtype": False}),
    "any strides": lambda T: (T.ones(2, 2), T.ones(2, 2).T, {}),
    "strides": lambda T: (T.ones(2, 2), T.ones(2, 2).T, {"check_stride": True}),
    "a subclass": lambda T: (T.nn.Parameter(T.ones(2)), T.ones(2), {}),
    "no subclass": lambda T: (T.nn.Parameter(T.ones(2)), T.ones(2), {"allow_subclasses": False}),
    "numbers": lambda T: (1.0, 1 + 1e-9, {}),
    "other numbers": lambda T: (1.0, 1.001, {}),
    "an int and a float": lambda T: (1, 1.0, {}),
    "arrays": lambda T: (np.ones(2), np.ones(2), {}),
    "an array and a tensor": lambda T: (np.ones(2), T.ones(2).double(), {}),
    "strings": lambda T: ("a", "a", {}),
    "nests": lambda T: ({"a": [T.ones(1), 2, None]}, {"a": (T.ones(1), 2, None)}, {}),
    "deep inside": lambda T: ({"a": [T.ones(1), 2]}, {"a": [T.ones(1), 3]}, {}),
    "keys": lambda T: ({"a": 1}, {"b": 1}, {}),
    "lengths": lambda T: ([1], [1, 1], {}),
}


def complaint(T, actual, expected, options):
    try:
        T.testing.assert_close(actual, expected, **options)
    except Exception as error:
        return error


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_pytorchs(name):
    ours, theirs = (complaint(T, *CASES[name](T)) for T in (inbook, torch))
    assert type(ours) is type(theirs)


@pytest.mark.parametrize("msg", [None, "replaced", lambda text: f"Before\n{text}"])
def test_the_message_is_pytorchs(msg):
    ours, theirs = (
        complaint(T, [T.tensor([[1.0, 9], [3, 2]])], [T.tensor([[1.0, 4], [3, 0.5]])], {"msg": msg})
        for T in (inbook, torch)
    )
    assert str(ours) == str(theirs)
