import pytest

import inbook
from inbook.autograd import detect_anomaly, set_detect_anomaly


def backward_to_nan():
    x = inbook.zeros(2, requires_grad=True)
    root = x[:1].sqrt()
    (root * 0).sum().backward()
    return x.grad


@pytest.mark.parametrize("block", [detect_anomaly, lambda: set_detect_anomaly(True)])
def test_the_first_nan_names_its_forward_line(block):
    with pytest.raises(RuntimeError, match=r"(?s)'SqrtBackward0' returned nan.*root = x\[:1\]"), block():
        backward_to_nan()
    assert backward_to_nan().isnan().tolist() == [True, False]


def test_a_plain_call_lasts_and_finite_gradients_pass():
    x = inbook.ones(2, requires_grad=True)
    set_detect_anomaly(True)
    try:
        x[1].sqrt().backward()
        with pytest.raises(RuntimeError, match="nan values"):
            backward_to_nan()
        with detect_anomaly(check_nan=False):
            backward_to_nan()
    finally:
        set_detect_anomaly(False)
    assert x.grad.tolist() == [0, 0.5]
