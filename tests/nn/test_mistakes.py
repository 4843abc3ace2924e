"""Everyday mistakes inside a model, and what their errors say."""

import pytest

import inbook
from inbook import nn

F = nn.functional


class Block(nn.Module):
    def __init__(self, mistake):
        super().__init__()
        self.fc, self.mistake = nn.Linear(4, 4), mistake

    def forward(self, x):
        return self.mistake(self, x)


@pytest.mark.parametrize(
    ("mistake", "error", "message", "layer"),
    [
        (lambda self, x: self.fc(x, x), TypeError, "takes 2 positional", "1.fc"),
        (lambda self, x: x + self.fc, TypeError, "'Tensor' and 'Linear'", "1"),
        (lambda self, x: x[:, : 4 / 2], TypeError, "2.0", "1"),
        (lambda self, x: self.fc(x.max(1)), TypeError, "pick .values", "1.fc"),
        (lambda self, x: F.mse_loss(x, x.T), RuntimeError, "(?s)mse_loss: shapes.*target: ", "1"),
        (lambda self, x: F.cross_entropy(x, inbook.tensor([0, 4])), IndexError, "target 4.*0 to 3", "1"),
    ],
)
def test_the_cause_and_the_layer_are_named_once(mistake, error, message, layer):
    with pytest.raises(error, match=message) as caught:
        nn.Sequential(nn.ReLU(), Block(mistake))(inbook.ones(2, 4))
    assert str(caught.value).count("in layer") == 1
    assert f"in layer {layer} (" in str(caught.value)


def test_a_broadcast_loss_warns_at_the_users_line():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)") as caught:
        nn.MSELoss()(inbook.ones(3, 1), inbook.ones(3))
    assert caught[0].filename == __file__
