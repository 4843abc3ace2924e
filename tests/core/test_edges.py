"""The edges at which tensor libraries go wrong, each tried on every function that could go wrong there."""

import math

import numpy as np
import pytest
import torch

import inbook
from tests.core.twins import assert_agree, assert_same, backward_unevenly, eighths, leaf


def each(name, lines):
    return pytest.mark.parametrize(name, lines.split(";"), ids=str.strip)


def run(expression, t, x):
    return eval(expression.strip(), {"t": t, "F": t.nn.functional, "x": x})


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32"])
@each(
    "call",
    "x.sum(); x.sum(1); x.nansum(0); x.cumsum(1); x.count_nonzero(1); x[:, :9].prod(1); x[:, :9].cumprod(1)",
)
def test_totals_of_small_integers_widen(call, dtype):
    value = {"bool": 1, "int16": 2**14, "int32": 2**30}.get(dtype, 101) if "prod" not in call else 101
    assert_agree(lambda t: run(call, t, t.full((2, 350), value).to(getattr(t, dtype))))


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
@each(
    "call",
    "x // x.T; x % x.T; x.fmod(x.T); x.div(x.T, rounding_mode='trunc'); -7 // x; -7 % x; x // -4; x % -4",
)
def test_division_rounds_each_way_for_each_sign(call, dtype):
    assert_agree(lambda t: run(call, t, t.tensor([[-12, -11, -4, -1, 1, 4, 11, 12]]).to(getattr(t, dtype))))


@each(
    "call",
    "x * 0.75; 1.5 - x; x / 4; x // 1.5; x % 1.5; x**0.5; 0.5**x; x < 1.5; x == 2.5; x * 3;"
    "x.clamp(0.5, 2.5); t.where(x > 1, x, 0.5); x.xlogy(2.5); t.trapezoid(x, dx=0.5); t.isin(x, 2.5);"
    "t.bucketize(1.5, x)",
)
def test_a_fraction_is_not_truncated_to_meet_integers(call):
    assert_agree(lambda t: run(call, t, t.tensor([0, 1, 2, 9], dtype=t.int32)), tolerance=1e-6)


ACCUMULATIONS = (
    "x.sum(0); x.T.sum(1); x.mean(); x.mean(0); x.nansum(0); x.nanmean(0); x.cumsum(0)[-1]; x.var(0);"
    "x.std(); x.norm(); x.norm(1, 0); x.T.norm(3, 1); t.linalg.norm(x); x.dist(x * 0); x.logsumexp(0);"
    "t.trapezoid(x, dim=0)"
)


@pytest.mark.parametrize(
    ("dtype", "rows", "error"),
    [("float32", 400_000, 1e-6), ("float16", 6000, 2e-3), ("bfloat16", 6000, 1e-2)],
)
@each("call", ACCUMULATIONS)
def test_a_long_total_does_not_stall(call, dtype, rows, error):
    """Against float64, since PyTorch's own float32 norms stall."""
    x = inbook.tensor([[0.1, 0.7], [0.45, 0.2]]).to(getattr(inbook, dtype)).repeat(rows // 2, 1)
    got, wanted = run(call, inbook, x), run(call, torch, torch.from_numpy(x.double().numpy()))
    assert got.dtype is x.dtype
    np.testing.assert_allclose(got.tolist(), wanted, rtol=error)


def test_the_norm_of_four_million_tenths_is_200():
    tenths = inbook.full((4_000_000,), 0.1)
    assert [tenths.norm().item(), inbook.linalg.norm(tenths).item()] == pytest.approx([200, 200], rel=2e-7)


@each(
    "call",
    "x.var(1); x.std(1, correction=0); t.var_mean(x, 1)[0]; x.cov(); x.corrcoef(); t.cdist(x, x.flip(1));"
    "t.cdist(x, x.flip(1), compute_mode='use_mm_for_euclid_dist'); x.softmax(1); x.log_softmax(1);"
    "F.layer_norm(x, (16,)); F.group_norm(x[None], 3); F.instance_norm(x[None]);"
    "F.batch_norm(x.T, None, None, training=True)",
)
def test_a_large_offset_changes_nothing(call):
    ours, theirs = (t.cat([eighths(t, 5, 3, 8), -eighths(t, 5, 3, 8)], 1) for t in (inbook, torch))
    assert_same(run(call, inbook, ours.float() + 8192), run(call, torch, theirs).float(), tolerance=1e-5)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@each(
    "call",
    "x.logsumexp(1); x.T.logsumexp(0); t.logaddexp(x, x.flip(0)); x.max(); x.min(1); x.aminmax(dim=1);"
    "t.maximum(x, x.flip(1)); t.minimum(x.flip(1), x); x.clamp(min=x.flip(1)); x.clamp_max(1); x.cummax(1);"
    "x.cummin(1); x.cumsum(1); x.cumprod(1); x.sort(stable=True); x.topk(2).values; x.median(1).values;"
    "x.kthvalue(37).values; x.nansum(1); x.nanmean(1); x.nan_to_num(); x.norm(dim=1); x.norm(t.inf, 1);"
    "x.var(1); x.tril(); x.diag_embed(); x.masked_fill(~x.isfinite(), 0); x.relu(); F.leaky_relu(x);"
    "F.hardtanh(x); x[:1].scatter_reduce(0, t.zeros(4, 37).long(), x, 'amax');"
    "x[:1].scatter_reduce(0, t.zeros(4, 37).long(), x, 'amin')",
)
def test_special_values_come_out_wherever_they_sit(call, value):
    def program(t):
        x = eighths(t, 7, 4, 37).float()
        x[0, 0] = x[1, 36] = x[2] = value
        return run(call, t, x)

    assert_agree(program, tolerance=1e-5)


@each(
    "call",
    "x.max(); x.min(); x.amax(1); x.amin(0); x.max(1).values; x.min(0).values; x.median(); x.norm(t.inf, 1);"
    "x.cummax(1).values; x.cummin(0).values; x.sort(stable=True).values; t.maximum(x, x.flip(1));"
    "x.minimum(x[0]); x.scatter_reduce(0, t.zeros(3, 4).long(), x.flip(1), 'amax');"
    "F.max_pool2d(x[None], 2); x.clamp(0, 2); x.clamp(min=0); x.clamp(max=2); x.clamp_min(0);"
    "x.clamp_max(2); x.clone().clamp_(0, 2); x.clamp(x.flip(1), x[0]); x.relu(); x.abs(); F.leaky_relu(x);"
    "F.hardtanh(x, 0, 2); F.relu6(x + 4); x**0; x**2; x.norm(1); (x * 0).norm(); (x * 0).std();"
    "t.cdist(x, x); x.prod(1); x.cumprod(1); x.masked_fill(x == 4, -t.inf).logsumexp(1);"
    "x.masked_fill(x == 4, -t.inf).softmax(1)",
)
def test_gradients_at_ties_bounds_and_zeros(call):
    def program(t):
        x = t.tensor([[4.0, 1, 4, 4], [0, 2, 2, -1], [4, -1, 0, 0]], dtype=t.float64, requires_grad=True)
        backward_unevenly(t, run(call, t, x))
        return x.grad

    assert_agree(program, tolerance=1e-12)


@pytest.mark.parametrize("was_training", [False, True])
@pytest.mark.parametrize("layer", ["BatchNorm1d", "InstanceNorm1d"])
def test_backward_follows_the_mode_of_its_forward_pass(layer, was_training):
    def program(t):
        norm, x = (
            getattr(t.nn, layer)(2, affine=True, track_running_stats=True).double(),
            leaf(t, 15, 3, 2, 5),
        )
        norm(eighths(t, 1, 4, 2, 5))
        y = norm.train(was_training)(x)
        norm.train(not was_training)
        backward_unevenly(t, y)
        return x.grad, norm.weight.grad, norm.bias.grad, norm.running_var

    assert_agree(program, tolerance=1e-12)


@each(
    "call",
    "x @ x.mT; x.mT @ x; t.einsum('bij,bkj->bik', x, x); t.tensordot(x, x, ([2], [2])); t.inner(x, x);"
    "t.baddbmm(t.ones(3), x, x.mT); t.addmm(t.ones(3), x[0], x[1].T); t.cdist(x, x); x.norm(dim=2);"
    "x.logsumexp(2).exp()",
)
def test_an_empty_dimension_adds_up_to_zero(call):
    def program(t):
        t.full((2, 3, 3), 7.0)  # leaves memory that is not zero, for the allocator to hand out again
        x = t.ones(2, 3, 0, requires_grad=True)
        y = run(call, t, x)
        y.sum().backward()
        return y, x.grad

    assert_agree(program)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (RuntimeError, "needs 28 bytes, and the storage has 24", "x.as_strided((7,), (1,))"),
        (RuntimeError, "needs 28 bytes", "x[1].as_strided((4,), (1,))"),
        (RuntimeError, "none negative", "x.as_strided((2,), (-1,), 3)"),
        (RuntimeError, "none negative", "x.as_strided((2,), (1,), -1)"),
        (RuntimeError, "a stride for each size", "x.as_strided((2, 2), (1,))"),
        (RuntimeError, "stays within it", "x.requires_grad_()[0].as_strided((4,), (1,))"),
        (RuntimeError, "whole float64", "x.view(t.float64)"),
        (RuntimeError, "whole uint8", "x.T.view(t.uint8)"),
        (RuntimeError, "whole float64", "x[0, 1:].view(t.float64)"),
        (TypeError, "go in one tuple", "x.sum(0, 1)"),
        (TypeError, "keepdim must be True or False", "x.var(0, keepdim=1)"),
        (TypeError, "not both", "x.view(t.int32, 6)"),
        (IndexError, "out of bounds", "x.storage()[6]"),
        (ValueError, "without a copy", "t.asarray(x, dtype=t.int8, copy=False)"),
        (RuntimeError, "'amax' or 'amin'", "x.scatter_reduce(0, x.long(), x, 'max')"),
        (RuntimeError, "2 equal pieces", "x.hsplit(2)"),
        (RuntimeError, "an x for each y", "t.trapezoid(x, x[:, 0])"),
        (RuntimeError, "all equal", "x[None].fill_diagonal_(0)"),
        (RuntimeError, "at least 2 dimensions", "x[0].renorm(2, 0, 1)"),
        (RuntimeError, "1-D tensor", "t.combinations(x)"),
        (ValueError, "expected integers", "t.unravel_index(x, (2, 3))"),
        (RuntimeError, "doesn't support gradients", "t.exp(x.requires_grad_(), out=t.empty(2, 3))"),
        (RuntimeError, "float32 result can't be written into int64", "t.exp(x, out=x.long())"),
    ],
)
def test_bad_input_is_explained(error, message, call):
    with pytest.raises(error, match=message):
        run(call, inbook, inbook.ones(2, 3))


@each(
    "call",
    "t.ones(2) + x; x * t.ones(2); t.ones(2) @ x; t.ones(2) == x; t.exp(x); t.cat([t.ones(2), x]);"
    "t.stack([x, x]); t.zeros_like(x); t.ones(2)[x.long()]; t.ones(2).copy_(x); t.ones(2).to(x);"
    "t.ones(2, dtype=x.dtype); t.where(x > 0, 1, 0); t.einsum('i', x); t.linalg.norm(x);"
    "t.nn.Linear(2, 2)(x); F.mse_loss(t.ones(2), x); t.nn.Parameter(x); t.optim.SGD([x], 0.1);"
    "t.ones(2, requires_grad=True).backward(x)",
)
def test_a_tensor_of_pytorchs_is_refused_with_the_mend(call):
    with pytest.raises(TypeError, match=r"PyTorch's.*alias_torch"):
        run(call, inbook, torch.ones(2))
