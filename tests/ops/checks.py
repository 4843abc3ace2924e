"""The checks that each row of the table goes through, on either device."""

import pytest
import torch

import inbook
from tests.ops.oracle import FLOATS, LAYOUTS, REFUSALS, assert_same, gradients
from tests.ops.rows import assert_all_same, both_inputs, check_against_pytorch, check_finite_differences


def is_for_floats(row):
    return "bitwise" not in row.expression


def has_gradient(row):
    inputs = row.draw("float64")
    return is_for_floats(row) and row.track(inputs) and any(x.requires_grad for x in row.run(torch, inputs))


def _check_refusal(row, ours, theirs, refusal):
    """Where PyTorch refuses a dtype, refuse it too, or give the answer that PyTorch gives in float64."""
    kind = next(kind for kind in REFUSALS if isinstance(refusal, kind))
    try:
        got = [x.cpu() for x in row.run(inbook, ours)]  # a GPU may refuse only when it is waited for
    except kind:
        return
    wide = torch.float64 if is_for_floats(row) else torch.int64
    widened = [x if spec.dtype else x.to(wide) for x, spec in zip(theirs, row.inputs, strict=True)]
    for mine, other in zip(got, row.run(torch, widened), strict=True):
        assert_same(mine, other.to(getattr(torch, mine.dtype.name)))


def check_dtype(row, dtype, device="cpu"):
    ours, theirs = both_inputs(row, dtype, device=device)
    if row.floats_only and dtype not in FLOATS:
        with pytest.raises(RuntimeError, match="expected a floating-point input"):
            row.run(inbook, ours)
        return
    if dtype not in FLOATS and any(0 in x.shape for x in ours) and dtype != "int64":
        return  # PyTorch skips its own dtype checks on empty tensors
    if dtype == "bool" and any(x.has_gradient and not x.may_repeat for x in row.inputs):
        return  # two values can't be distinct for long
    try:
        wanted = row.run(torch, theirs)
    except REFUSALS as refusal:
        assert dtype != "float64" or not is_for_floats(row), f"the row is wrong: {refusal}"
        _check_refusal(row, *both_inputs(row, dtype, device=device), refusal)
    else:
        assert_all_same(row.run(inbook, ours), wanted)


def _strides(tensor):
    """Those that say where an element is."""
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def layouts_of(row):
    has_channels = any(len(x.shape) > 2 for x in row.inputs)
    return list(LAYOUTS)[: None if has_channels else -2]


def check_layout(row, layout, device="cpu"):
    """Values, gradients and strides."""
    got, wanted = check_against_pytorch(row, "float32" if is_for_floats(row) else "int32", layout, device)
    for mine, other in zip(got, wanted, strict=True):
        other = other.contiguous() if row.always_contiguous else other
        assert not other.numel() or _strides(mine) == _strides(other), f"{mine.stride()} {other.stride()}"


def check_half_gradients(row, dtype, device="cpu"):
    """Against float64 from the same inputs, since PyTorch's own halves round at every step."""
    ours, theirs = both_inputs(row, dtype, device=device)
    theirs = [x.double() if x.is_floating_point() else x for x in theirs]
    our_leaves, their_leaves = row.track(ours), row.track(theirs)
    got = gradients(inbook, row.run(inbook, ours), our_leaves)
    wanted = gradients(torch, row.run(torch, theirs), their_leaves)
    assert_all_same(got, [x.to(getattr(torch, dtype)) for x in wanted])


def _first_derivative(row, framework, inputs):
    leaves = [x for x in inputs if x.requires_grad]
    # Squared, so that the gradient arriving at the op depends on the inputs too.
    outputs = [x * x for x in row.run(framework, inputs)]
    return gradients(framework, outputs, leaves, create_graph=True)


def check_second_derivatives(row, device="cpu"):
    both = both_inputs(row, "float64", device=device)
    if not row.has_second_oracle:
        row.track(both[0])
        check_finite_differences(lambda *inputs: _first_derivative(row, inbook, inputs), both[0])
        return
    found = []
    for framework, inputs in zip((inbook, torch), both, strict=True):
        leaves = row.track(inputs)
        first = _first_derivative(row, framework, inputs)
        found.append([*first, *gradients(framework, first, leaves)])
    assert_all_same(*found)
