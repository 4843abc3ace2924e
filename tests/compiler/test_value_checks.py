"""Functions that check their operands' values are replayed, and fail as they do eagerly."""

import pytest

import inbook
from inbook import distributions as D
from inbook import nn
from inbook.nn import functional as F
from tests.compiler.twins import both_ways, values

# Each accepts a 2 by 3 tensor of values between 0 and 1.
CHECKED = {
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(x, x.round().clamp(0, 1)),
    "its target": lambda x: F.binary_cross_entropy(x.sigmoid(), x.T.T),
    "gaussian_nll_loss": lambda x: F.gaussian_nll_loss(x, x * 2, x * 3),
    "normal": lambda x: inbook.normal(x, x),
    "bernoulli": inbook.bernoulli,
    "one_hot": lambda x: F.one_hot((x * 4).long(), 4),
    "multinomial": lambda x: x.multinomial(2),
    "with replacement": lambda x: x.multinomial(5, replacement=True),
    "Normal": lambda x: D.kl_divergence(q := D.Normal(x, x / 2), D.Normal(0, 1)) + q.rsample(),
    "Categorical": lambda x: (choice := D.Categorical(x)).log_prob(choice.sample()),
    "Bernoulli": lambda x: D.Bernoulli(logits=x).log_prob(x.round()),
    "Uniform": lambda x: D.Uniform(x * 0, x * 0 + 1).log_prob(x),
    "unused": lambda x: [D.Exponential(x), x + 1][1],
}


@pytest.mark.parametrize("name", CHECKED)
def test_a_check_is_replayed(name):
    def scenario(compile):
        function = compile(lambda x: CHECKED[name](x * 1))
        for _ in range(3):
            yield function(inbook.rand(2, 3))
        with pytest.raises((RuntimeError, ValueError)) as caught:
            function(inbook.tensor([[0.5, 0.25, 0.5], [0.5, -0.75, 0.5]]))
        yield caught.type, str(caught.value), function(inbook.rand(2, 3))

    assert both_ways(scenario)[0].replays == 3


def test_a_failed_check_names_its_layer_and_line_and_updates_nothing():
    layer, loss_of = nn.Linear(2, 1), nn.BCELoss()
    optimizer = inbook.optim.SGD(layer.parameters(), lr=0.1)

    @inbook.compile
    def step(x, y):
        optimizer.zero_grad()
        loss_of(layer(x).sigmoid(), y).backward()
        optimizer.step()

    for _ in range(4):
        step(inbook.randn(3, 2), inbook.ones(3, 1))
    before = values(layer.state_dict())
    with pytest.raises(RuntimeError, match=r"(?s)target .* span 2 to 2.*BCELoss.*replayed from .*loss_of"):
        step(inbook.randn(3, 2), inbook.full((3, 1), 2.0))
    assert values(layer.state_dict()) == before and step.replays == 2


def test_a_single_bound_may_differ_at_each_call():
    function = inbook.compile(lambda high: D.Uniform(0.0, high).log_prob(inbook.tensor(1.5)))
    assert [function(inbook.tensor(x)).exp().item() for x in (2.0, 4.0)] == [0.5, 0.25]
    with pytest.raises(ValueError, match=r"value must be from its bound to its bound, but found 1\.5"):
        function(inbook.tensor(1.0))
