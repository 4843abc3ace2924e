"""Losses on the difference of input and target, and the reduction that every loss ends in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.layout import Layout, contiguous
from inbook.core.listener import announce_loss
from inbook.core.mends import alike_clash
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import broadcast_shapes, check_floating, real_number
from inbook.ops.autocasting import in_float32
from inbook.ops.copying import cast, named
from inbook.ops.elementwise import Types, elementwise
from inbook.ops.precision import widened

if TYPE_CHECKING:
    from inbook._tensor import Tensor

REDUCTIONS = ("none", "mean", "sum")  # in the order of the kernel's enum


def older_reduction(size_average: bool | None, reduce: bool | None) -> str | None:
    """The reduction that the two arguments which `reduction` replaced ask for, if either is given."""
    if size_average is None and reduce is None:
        return None
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warn(f"size_average and reduce are outdated: write {reduction=}")
    return reduction


def chosen_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    reduction = older_reduction(size_average, reduce) or reduction
    if reduction not in REDUCTIONS:
        raise explained(ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}"))
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def finished_loss(
    losses: Tensor, weight: Tensor | None, reduction: str, like: Tensor, printed: str | None = None
) -> Tensor:
    """Weigh and reduce the losses of single elements, and give the result the dtype of `like`."""
    total = cast(reduced(losses if weight is None else losses * weight, reduction), like.dtype)
    return named(total, printed) if printed else total


def _weighted(function: str, losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    """Reduce losses with a weight each. Their mean divides by the sum of the weights."""
    require_tensor(function, weight=weight)
    if weight.shape != losses.shape:
        raise explained(ValueError(f"{function}: expected a weight of the input's shape"), weight=weight)
    weighted = losses * weight
    return weighted.sum() / weight.sum() if reduction == "mean" else reduced(weighted, reduction)


def _difference(function: str, input: Tensor, target: Tensor) -> Tensor:
    require_tensor(function, input=input, target=target)
    if input._array.layout.shape != target._array.layout.shape:
        try:
            shape = broadcast_shapes(input._array.layout.shape, target._array.layout.shape)
        except RuntimeError as error:
            clash = alike_clash({"input": tuple(input.shape), "target": tuple(target.shape)})
            raise explained(RuntimeError(f"{function}: {error}"), clash, input=input, target=target) from None
        warn(
            f"{function}: the target's shape {tuple(target.shape)} differs from the input's "
            f"{tuple(input.shape)}, so they broadcast to {shape}, "
            "which is rarely what is meant"
        )
    announce_loss(function, input, target)
    return input - target


def _infer_mse(input: Layout, target: Layout, scale: Layout) -> Call:
    check_floating("input", input)
    flat = input.like(dtypes.working_dtype(input.dtype))
    out, kernel = contiguous(flat.dtype, ()), f"squared_error_{flat.dtype.name}"
    return Call(kernel, [out], [flat, flat], (), [input.numel], [out.like(input.dtype)])


MSE_GRADIENT = elementwise("squared_error_gradient", "incoming input target scale#", Types.FLOATING)
MSE_LOSS = Op(
    "mse_loss",
    Kind.FUSED,
    "input target scale#",
    infer=_infer_mse,
    gradients=[
        lambda grad, input, target, scale: apply(MSE_GRADIENT, (grad, input, target, scale)),
        lambda grad, input, target, scale: apply(MSE_GRADIENT, (grad, target, input, scale)),
    ],
    decomposition=lambda input, target, scale: (input - target).square().sum() * scale,
)


@in_float32
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the mean of the squared differences."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    if weight is not None:
        return _weighted("mse_loss", mse_loss(input, target, reduction="none"), weight, reduction)
    require_tensor("mse_loss", input=input, target=target)
    ours, theirs = input._array.layout, target._array.layout
    if reduction != "none" and ours.shape == theirs.shape and ours.dtype is theirs.dtype and ours.numel:
        announce_loss("mse_loss", input, target)
        return apply(MSE_LOSS, (input, target, 1 / ours.numel if reduction == "mean" else 1.0))
    errors = _difference("mse_loss", input, target)
    if not errors._array.layout.dtype.is_floating_point:  # integer squares would wrap round
        error = RuntimeError("mse_loss: expected a floating-point input; convert it with .float()")
        raise explained(error, input=input, target=target)
    return named(reduced(errors.square(), reduction), "MseLossBackward0")


@in_float32
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the mean of the absolute differences."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    errors = _difference("l1_loss", input, target).abs()
    return reduced(errors, reduction) if weight is None else _weighted("l1_loss", errors, weight, reduction)


def _huber(function: str, input: Tensor, target: Tensor, delta: float) -> Tensor:
    errors = _difference(function, widened(function, input), target)
    near = errors.clamp(-delta, delta)
    return near * (errors - near / 2)


@in_float32
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return `l1_loss`, with its corner rounded into a parabola for differences below `beta`."""
    reduction, beta = chosen_reduction(reduction, size_average, reduce), real_number("beta", beta)
    if beta < 0:
        raise explained(RuntimeError(f"smooth_l1_loss: beta can't be negative, got {beta}"))
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    require_tensor("smooth_l1_loss", input=input, target=target)
    input = cast(input, dtypes.promote_types(input.dtype, target.dtype))
    losses = _huber("smooth_l1_loss", input, target, beta) / beta
    return finished_loss(losses, None, reduction, input, "SmoothL1LossBackward0")


@in_float32
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Return half the squared difference up to `delta`, and beyond it a line of slope `delta`."""
    if not real_number("delta", delta) > 0:
        raise explained(RuntimeError(f"huber_loss: delta must be positive, got {delta}"))
    losses = _huber("huber_loss", input, target, float(delta))
    if weight is not None:
        losses = _weighted("huber_loss", losses, weight, "none")
    return finished_loss(losses, None, chosen_reduction(reduction), input, "HuberLossBackward0")
