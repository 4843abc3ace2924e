"""Loss functions."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op
from inbook.ops.activations import log_softmax
from inbook.ops.arguments import broadcast_shapes, check_floating, check_same_dtype, integer, real_number
from inbook.ops.comparison import where
from inbook.ops.copying import cast, named
from inbook.ops.elementwise import Types, elementwise
from inbook.ops.precision import widened

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_REDUCTIONS = ("none", "mean", "sum")  # in the order of the kernel's enum


def chosen_reduction(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """Read `reduction`, or the two older arguments that it replaced."""
    if size_average is not None or reduce is not None:
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in _REDUCTIONS:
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


def difference(function: str, input: Tensor, target: Tensor) -> Tensor:
    require_tensor(function, input=input, target=target)
    if input._array.layout.shape != target._array.layout.shape:
        try:
            shape = broadcast_shapes(input._array.layout.shape, target._array.layout.shape)
        except RuntimeError as error:
            raise explained(RuntimeError(f"{function}: {error}"), input=input, target=target) from None
        warn(
            f"{function}: the target's shape {tuple(target.shape)} differs from the input's "
            f"{tuple(input.shape)}, so they broadcast to {shape}, "
            "which is rarely what is meant"
        )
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
        return apply(MSE_LOSS, (input, target, 1 / ours.numel if reduction == "mean" else 1.0))
    errors = difference("mse_loss", input, target)
    if not errors._array.layout.dtype.is_floating_point:  # integer squares would wrap round
        error = RuntimeError("mse_loss: expected a floating-point input; convert it with .float()")
        raise explained(error, input=input, target=target)
    return named(reduced(errors.square(), reduction), "MseLossBackward0")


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
    errors = difference("l1_loss", input, target).abs()
    return reduced(errors, reduction) if weight is None else _weighted("l1_loss", errors, weight, reduction)


def _huber(function: str, input: Tensor, target: Tensor, delta: float) -> Tensor:
    errors = difference(function, widened(function, input), target)
    near = errors.clamp(-delta, delta)
    return near * (errors - near / 2)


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
    losses = _huber("smooth_l1_loss", input, target, beta) / beta
    return finished_loss(losses, None, reduction, input, "SmoothL1LossBackward0")


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Return half the squared difference up to `delta`, and beyond it a line of slope `delta`."""
    if not real_number("delta", delta) > 0:
        raise explained(RuntimeError(f"huber_loss: delta must be positive, got {delta}"))
    losses = _huber("huber_loss", input, target, float(delta))
    if weight is not None:
        losses = _weighted("huber_loss", losses, weight, "none")
    return finished_loss(losses, None, chosen_reduction(reduction, None, None), input, "HuberLossBackward0")


def _check_classes(input: Layout, target: Layout, weight: Layout | None) -> None:
    if input.ndim == 0 or input.shape[min(1, input.ndim - 1)] == 0:
        raise RuntimeError(f"expected an input of shape (batch, classes, ...), got {input.shape}")
    classes, wanted = (
        (input.shape[0], ()) if input.ndim == 1 else (input.shape[1], input.shape[:1] + input.shape[2:])
    )
    if target.shape != wanted:
        kind = ValueError if target.shape[:1] != wanted[:1] else RuntimeError
        raise kind(
            f"expected a target of shape {wanted} for an input of shape {input.shape}, got {target.shape}"
        )
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(
            f"expected class indices of dtype int64, got {target.dtype.name}; convert them with .long()"
        )
    if weight and weight.shape != (classes,):
        raise RuntimeError(f"expected a weight for each of {classes} classes, got shape {weight.shape}")
    check_floating("input", input)
    check_same_dtype(weight=weight, input=input)


def _checked_rows(
    function: str, input: Tensor, target: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Scores of any rank as (rows, classes), and their targets as (rows)."""
    require_tensor(function, input=input, target=target, **({} if weight is None else {"weight": weight}))
    try:
        _check_classes(
            input._array.layout, target._array.layout, None if weight is None else weight._array.layout
        )
    except (RuntimeError, ValueError) as error:
        raise explained(type(error)(f"{function}: {error}"), input=input, target=target) from None
    if input.ndim == 2:
        return input, target
    rows = input.movedim(min(1, input.ndim - 1), -1)
    return rows.reshape(target.numel(), rows.shape[-1]), target.reshape(target.numel())


def _negative_log_likelihood(
    logs: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, ignored: int, reduction: str
) -> Tensor:
    target = target.long()
    kept = target != ignored
    classes = where(kept, target, 0)
    weighted = logs if weight is None else logs * weight
    losses = -weighted.gather(1, classes[:, None])[:, 0]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * weighted.mean(1)
    losses = where(kept, losses, 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    return losses.sum() / (kept if weight is None else weight[classes] * kept).sum()


def _decomposed(
    input: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, ignored: int, reduction: str
) -> Tensor:
    return _negative_log_likelihood(log_softmax(input, 1), target, weight, smoothing, ignored, reduction)


def _gradient(
    grad: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    smoothing: float,
    ignored: int,
    reduction: str,
) -> Tensor:
    return apply(CROSS_ENTROPY_GRADIENT, (input, target, weight, smoothing, grad), (ignored, reduction))


def _infer_cross_entropy(
    kernel: str, input: Layout, target: Layout, weight: Layout | None, *others: Any
) -> Call:
    _check_classes(input, target, weight)
    *_, ignored, reduction = others
    working = dtypes.working_dtype(input.dtype)
    rows = contiguous(working, input.shape)
    losses = contiguous(working, target.shape if reduction == "none" else ())
    read = [rows, contiguous(dtypes.int64, target.shape), contiguous(working, input.shape[1:]), None, losses]
    out = losses if kernel == "cross_entropy" else rows
    attributes = [*input.shape, ignored, _REDUCTIONS.index(reduction)]
    return Call(f"{kernel}_{working.name}", [out], read, (), attributes, [out.like(input.dtype)])


CROSS_ENTROPY = Op(
    "cross_entropy",
    Kind.FUSED,
    "input target weight? smoothing#",
    "ignored reduction",
    infer=functools.partial(_infer_cross_entropy, "cross_entropy"),
    printed="NllLossBackward0",
    gradients=[_gradient],
    decomposition=_decomposed,
    bad_index="target {index} is out of bounds: the input has scores for classes 0 to {last}",
)
CROSS_ENTROPY_GRADIENT = Op(
    "cross_entropy_gradient",
    Kind.FUSED,
    "input target weight? smoothing# incoming",
    "ignored reduction",
    infer=functools.partial(_infer_cross_entropy, "cross_entropy_gradient"),
)


def _soft_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    dim = min(1, input.ndim - 1)
    shares = target * (1 - smoothing) + smoothing / input.shape[dim] if smoothing else target
    if weight is not None:
        require_tensor("cross_entropy", weight=weight)
        if weight.shape != (input.shape[dim],):
            message = f"cross_entropy: expected a weight for each of {input.shape[dim]} classes"
            raise explained(RuntimeError(message), weight=weight)
        shares = shares * weight.reshape((input.shape[dim],) + (1,) * (input.ndim - dim - 1))
    logs = log_softmax(input, dim)
    # A class with no share costs nothing, even at a logit of -inf, where 0 * -inf would be NaN.
    return -(shares * where((shares == 0) & logs.isinf(), 0, logs)).sum(dim)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross-entropy of logits (batch, classes, ...) against class indices or probabilities."""
    require_tensor("cross_entropy", input=input, target=target)
    reduction = chosen_reduction(reduction, size_average, reduce)
    smoothing = real_number("label_smoothing", label_smoothing)
    ignored = integer("ignore_index", ignore_index)
    if not 0 <= smoothing <= 1:
        raise explained(
            RuntimeError(f"cross_entropy: label_smoothing must be between 0 and 1, got {smoothing}")
        )
    scores, labels = input._array.layout, target._array.layout
    if scores.shape == labels.shape and scores.ndim and labels.dtype.is_floating_point:
        if ignored >= 0:
            raise explained(
                RuntimeError("cross_entropy: ignore_index needs class indices, not probabilities")
            )
        return reduced(_soft_cross_entropy(input, target, weight, smoothing), reduction)
    rows, classes = (
        (input, target) if scores.ndim == 2 else _checked_rows("cross_entropy", input, target, weight)
    )
    losses = apply(CROSS_ENTROPY, (rows, classes, weight, smoothing), (ignored, reduction))
    return losses.view(labels.shape) if reduction == "none" and scores.ndim != 2 else losses


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the mean of `-input[target]`, for an input of log-probabilities (batch, classes, ...)."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    rows, classes = _checked_rows("nll_loss", input, target, weight)
    losses = _negative_log_likelihood(
        rows, classes, weight, 0, integer("ignore_index", ignore_index), reduction
    )
    return named(losses.view(target.shape) if reduction == "none" else losses, "NllLossBackward0")
