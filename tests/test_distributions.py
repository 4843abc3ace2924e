import copy
import importlib
import math
import pickle

import pytest
import torch
from scipy import stats

import inbook
from inbook import distributions
from tests.nn.oracle import compare, same_as_pytorch


def covariance(a):
    return a.mT @ a + a.new_ones(3).diag()


# Each takes two tensors, of shapes (2, 3) and (3,).
FAMILIES = {
    "normal": lambda D, a, b: D.Normal(a, b.exp()),
    "scalar normal": lambda D, a, b: D.Normal(a.sum() + b.sum(), 2),
    "laplace": lambda D, a, b: D.Laplace(b, a.exp()),
    "exponential": lambda D, a, b: D.Exponential((a + b).exp()),
    "uniform": lambda D, a, b: D.Uniform(-a.exp(), b.exp()),
    "bernoulli probs": lambda D, a, b: D.Bernoulli((a + b).sigmoid()),
    "bernoulli logits": lambda D, a, b: D.Bernoulli(logits=a + b),
    "categorical probs": lambda D, a, b: D.Categorical((a + b).exp()),
    "categorical logits": lambda D, a, b: D.Categorical(logits=a.sum(0) + b),
    "one-hot": lambda D, a, b: D.OneHotCategorical(logits=a + b),
    "multinomial": lambda D, a, b: D.Multinomial(7, (a + b).exp()),
    "independent": lambda D, a, b: D.Independent(D.Normal(a, b.exp()), 1),
    "independent coins": lambda D, a, b: D.Independent(D.Bernoulli(logits=a + b), 2),
    "covariance": lambda D, a, b: D.MultivariateNormal(a + b, covariance(a)),
    "precision": lambda D, a, b: D.MultivariateNormal(b, precision_matrix=covariance(a)),
    "factors": lambda D, a, b: D.MultivariateNormal(b, scale_tril=(a[:, None] + b[:, None]).exp().tril()),
}


def build(T, name, dtype="float64"):
    leaves = [T.randn(shape, dtype=getattr(T, dtype), requires_grad=True) for shape in ((2, 3), (3,))]
    return FAMILIES[name](T.distributions, *leaves), leaves


def offered(compute):
    try:
        return compute()
    except NotImplementedError:
        return "none"


def with_gradients(T, value, leaves):
    if isinstance(value, str) or not value.requires_grad:
        return value
    loss = (value * T.randn(value.shape, dtype=value.dtype)).sum()
    return value, T.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FAMILIES)
def test_seeded_samples_match_pytorch(name, dtype):
    def program(T, nn):
        made, _ = build(T, name, dtype)
        described = (
            repr(made),
            made.batch_shape,
            made.event_shape,
            made.has_rsample,
            made.has_enumerate_support,
        )
        samples = [made.sample(shape) for shape in ((), (1,), [5, 4])]
        larger = made.expand((4, *made.batch_shape))
        return described, samples, made.log_prob(samples[2]), larger.log_prob(larger.sample()), T.rand(1)

    compare(program)


@pytest.mark.parametrize("name", FAMILIES)
def test_values_and_gradients_match_pytorch(name):
    def program(T, nn):
        made, leaves = build(T, name)
        value = made.sample((4,))
        results = [
            *(
                offered(lambda each=each: getattr(made, each))
                for each in ("mean", "mode", "variance", "stddev")
            ),
            *(
                getattr(made, each, "none")
                for each in ("probs", "logits", "scale_tril", "precision_matrix", "covariance_matrix")
            ),
            made.log_prob(value),
            made.entropy(),
            offered(lambda: made.rsample((2,))),
            offered(lambda: made.cdf(value)),
            offered(lambda: made.icdf(T.tensor([0.1, 0.4, 0.95], dtype=T.float64))),
            *(offered(lambda each=each: made.enumerate_support(each)) for each in (True, False)),
        ]
        return [with_gradients(T, result, leaves) for result in results]

    compare(program)


@pytest.mark.parametrize(
    "names",
    [
        *((name, name) for name in FAMILIES if name != "multinomial"),
        *((name, "normal") for name in ("uniform", "laplace", "exponential")),
        ("bernoulli probs", "bernoulli logits"),
        ("categorical probs", "categorical logits"),
        ("precision", "factors"),
    ],
    ids=str,
)
def test_divergences_match_pytorch(names):
    def program(T, nn):
        (p, firsts), (q, seconds) = (build(T, name) for name in names)
        divergence = T.distributions.kl_divergence(p, q)
        return divergence, with_gradients(T, divergence[divergence.isfinite()], firsts + seconds)

    compare(program)


@same_as_pytorch
def test_numbers_and_impossible_outcomes(T, nn):
    D, certain = T.distributions, T.tensor([0.0, 1.0, 0.3])
    masked, even = D.Categorical(logits=T.tensor([0.5, -math.inf, 1.0])), D.Categorical(T.tensor([1, 1, 1]))
    loose = D.Uniform(0, 2, validate_args=False)
    return [
        [
            (repr(each), each.sample(), each.entropy())
            for each in (D.Normal(0, 1), D.Bernoulli(0.25), loose, masked)
        ],
        [D.kl_divergence(p, q) for p in (masked, even) for q in (masked, even)],
        D.kl_divergence(D.Bernoulli(certain.repeat_interleave(3)), D.Bernoulli(certain.repeat(3))),
        D.kl_divergence(loose, D.Uniform(T.tensor([-1.0, 1.0]), 3)),
        D.Bernoulli(certain).log_prob(T.tensor([[0.0], [1.0]])),
        D.Multinomial(3, logits=masked.logits).log_prob(T.tensor([[2.0, 0, 1], [2, 1, 0]])),
        loose.log_prob(T.tensor([-1.0, 0, 2])),
        masked.log_prob(T.tensor([1.0, 2.0])),
        even.perplexity(),
    ]


def test_the_divergence_of_certain_coins_broadcasts():
    certain = inbook.tensor([0.0, 1.0])  # PyTorch raises an IndexError here
    p, q = distributions.Bernoulli(certain[:, None]), distributions.Bernoulli(certain)
    assert distributions.kl_divergence(p, q).tolist() == [[0, math.inf], [math.inf, 0]]


def test_a_masked_category_leaves_the_gradients_finite():
    logits = inbook.tensor([0.5, -math.inf, 1.0], requires_grad=True)
    masked = distributions.Categorical(logits=logits)
    (
        masked.entropy() + distributions.kl_divergence(masked, distributions.Categorical(inbook.ones(3)))
    ).backward()
    assert logits.grad.tolist() == pytest.approx([0, 0, 0], abs=1e-6)  # their sum is always log(3)


def test_the_normals_lower_tail_keeps_its_precision():
    found = distributions.Normal(0, 1).cdf(inbook.tensor(-8.0)).item()
    assert found == pytest.approx(math.erfc(8 / math.sqrt(2)) / 2, rel=1e-4, abs=0)


@same_as_pytorch
def test_a_subclass_is_validated_and_has_divergences(T, nn):
    D = T.distributions

    class Point(D.Distribution):
        arg_constraints = {"at": D.constraints.positive}  # noqa: RUF012

        def __init__(self, at):
            (self.at,) = D.utils.broadcast_all(at)
            super().__init__(self.at.shape)

    class Standard(D.Normal):
        pass

    D.register_kl(Point, D.Normal)(lambda p, q: -q.log_prob(p.at))
    with pytest.raises(ValueError):
        Point(-1)
    return (
        repr(Point(2)),
        D.kl_divergence(Point(2), Standard(0, 1)),
        D.kl_divergence(Standard(0, 1), D.Normal(1, 2)),
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_a_distribution_can_be_copied_and_pickled(name):
    with inbook.no_grad():
        made = FAMILIES[name](distributions, inbook.rand(2, 3), inbook.rand(3))
    value = made.sample()
    for twin in (copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert inbook.equal(twin.log_prob(value), made.log_prob(value))


@pytest.mark.parametrize("name", [name for name in distributions.__all__ if name != "constraints"])
def test_each_name_is_at_pytorchs_path(name):
    path = getattr(torch.distributions, name).__module__.replace("torch", "inbook")
    assert getattr(importlib.import_module(path), name) is getattr(distributions, name)


def test_validation_can_be_turned_off_for_all(monkeypatch):
    monkeypatch.setattr(distributions.Distribution, "_validate_args", True)
    distributions.Distribution.set_default_validate_args(False)
    assert distributions.Normal(0, -1).log_prob(0.5).isnan()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda T, D: D.Normal(0, T.tensor([1.0, -2.0])), "scale must be greater than 0, but found -2"),
        (lambda T, D: D.Normal(math.nan, 1), "loc must be a number, not NaN"),
        (lambda T, D: D.Normal([0, 1], 1), "inbook.tensor"),
        (lambda T, D: D.Normal(0, 1).sample(5), r"\(5,\)"),
        (lambda T, D: D.Normal(0, 1).log_prob(0.5), "must be a Tensor"),
        (lambda T, D: D.Normal(T.ones(3), 1).log_prob(T.ones(2)), r"which is \(3,\)"),
        (lambda T, D: D.Uniform(1, 1), "low must be less than 1"),
        (lambda T, D: D.Uniform(0, T.tensor([3.0, 1.0])).log_prob(T.tensor(2.0)), "found 2"),
        (lambda T, D: D.Bernoulli(), "exactly one of probs and logits"),
        (lambda T, D: D.Bernoulli(1.5), "from 0 to 1"),
        (lambda T, D: D.Bernoulli(0.5).log_prob(T.tensor(0.5)), "0 or 1"),
        (lambda T, D: D.Bernoulli(0.5).rsample(), "no rsample"),
        (lambda T, D: D.Categorical(T.tensor(1.0)), "needs a dimension"),
        (lambda T, D: D.Categorical(T.tensor([2.0, -1.0])), "none negative"),
        (lambda T, D: D.Categorical(logits=T.tensor([math.nan, 0])), "not NaN"),
        (lambda T, D: D.Categorical(T.ones(3)).log_prob(T.tensor(3)), "whole number from 0 to 2"),
        (lambda T, D: D.OneHotCategorical(T.ones(3)).log_prob(T.ones(3)), "a single one"),
        (lambda T, D: D.Multinomial(2, T.ones(3)).log_prob(T.ones(3)), "at most 2"),
        (lambda T, D: D.Multinomial(2, T.ones(3)).log_prob(T.ones(1)), "event_shape"),
        (lambda T, D: D.Independent(D.Normal(0, 1), 1), "can't take 1"),
        (lambda T, D: D.MultivariateNormal(T.ones(2), -T.eye(2)), "positive definite"),
        (lambda T, D: D.MultivariateNormal(T.ones(2), T.ones(2)), r"\(..., n, n\)"),
        (lambda T, D: D.MultivariateNormal(T.ones(2), scale_tril=T.ones(2, 2)), "lower triangular"),
        (lambda T, D: D.kl_divergence(D.Normal(0, 1), D.Bernoulli(0.5)), "no formula"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(mistake, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError)) as theirs:
        mistake(torch, torch.distributions)
    with pytest.raises(theirs.type, match=message):
        mistake(inbook, distributions)


BOUNDS = {"greater_than": "(0)", "less_than": "(1)", "interval": "(0, 2)", "integer_interval": "(0, 2)"}
BOUNDS["independent"] = "(constraints.positive, 2)"


@pytest.mark.parametrize("name", [name for name in distributions.constraints.__all__ if name.islower()])
def test_a_constraint_takes_what_pytorchs_takes(name):
    def program(T, nn):
        constraints = T.distributions.constraints
        made = eval(f"constraints.{name}{BOUNDS.get(name, '')}")
        values = T.tensor([[[0, 1], [0.25, 0.75]], [[-1, 2], [3, math.nan]], [[0.5, 2], [math.inf, 1]]])
        return made.check(values), made.event_dim, isinstance(made, constraints.Constraint)

    compare(program)


# These draw by rejection, in another order than PyTorch's, so their samples are checked against the law.
REJECTING = {
    "gamma": (lambda D, a, b: D.Gamma(a.exp(), b.exp()), [0.1, 1.0, 6.0]),
    "beta": (lambda D, a, b: D.Beta(a.exp(), b.exp()), [0.1, 0.5, 0.99]),
    "poisson": (lambda D, a, b: D.Poisson((a + b).exp()), [0.0, 1.0, 6.0]),
}


@pytest.mark.parametrize("name", REJECTING)
def test_densities_of_rejection_samplers_match_pytorch(name):
    def program(T, nn):
        leaves = [T.randn(shape, dtype=T.float64, requires_grad=True) for shape in ((2, 3), (3,))]
        make, values = REJECTING[name]
        made = make(T.distributions, *leaves)
        results = [made.mean, made.variance, made.log_prob(T.tensor(values).double()), offered(made.entropy)]
        results += [] if name == "beta" else [made.mode]
        results = [with_gradients(T, result, leaves) for result in results]
        sample = made.expand((4, 2, 3)).sample((5,))
        return results, sample.shape, str(sample.dtype), sample.requires_grad, made.sample((0,)).shape

    compare(program)


@pytest.mark.parametrize("first", [0.05, 0.4, 1.0, 3.0, 500.0])
def test_gamma_and_beta_samples_follow_their_laws(first):
    inbook.manual_seed(0)
    parameters = inbook.tensor([first, 2.0], dtype=inbook.float64)
    for made, law in (
        (distributions.Gamma(*parameters), stats.gamma(first, scale=0.5)),
        (distributions.Beta(*parameters), stats.beta(first, 2)),
    ):
        assert stats.kstest(made.sample((40_000,)).numpy(), law.cdf).pvalue > 0.001


def test_poisson_samples_follow_their_law():
    inbook.manual_seed(0)
    rates = [0.0, 0.3, 4.0, 9.9, 10.0, 37.0, 1e6]
    samples = distributions.Poisson(inbook.tensor(rates)).sample((40_000,))
    for rate, column in zip(rates, samples.T, strict=True):
        values, counts = column.unique(return_counts=True)
        gaps = counts.cumsum(0).numpy() / len(column) - stats.poisson(rate).cdf(values.numpy())
        assert abs(gaps).max() < 1.95 / len(column) ** 0.5  # Kolmogorov's bound at 0.001


@pytest.mark.parametrize("value", [1e-30, 1e-3, 1e30, math.inf, math.nan, -1.0])
def test_rejection_ends_whatever_the_parameter(value):
    for made in (
        distributions.Gamma(value, 1.0, validate_args=False),
        distributions.Beta(value, value, validate_args=False),
        distributions.Poisson(value, validate_args=False),
    ):
        sample = made.sample((50,))
        assert not 0 < value < math.inf or made.support.check(sample).all()
