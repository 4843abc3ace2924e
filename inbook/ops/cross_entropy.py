"""Losses for classification: cross-entropy, and the negative log-likelihood that it ends in."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.clash import clash_of, with_clash
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, contiguous
from inbook.core.listener import announce_loss
from inbook.core.mends import classes_clash
from inbook.core.op import Call, Kind, Op
from inbook.ops.activations import log_softmax
from inbook.ops.arguments import check_floating, check_same_dtype, integer, real_number
from inbook.ops.autocasting import in_float32
from inbook.ops.comparison import where
from inbook.ops.copying import named
from inbook.ops.losses import REDUCTIONS, chosen_reduction, reduced

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _check_classes(input: Layout, target: Layout, weight: Layout | None) -> None:
    if input.ndim == 0 or input.shape[min(1, input.ndim - 1)] == 0:
        raise RuntimeError(f"expected an input of shape (batch, classes, ...), got {input.shape}")
    classes, wanted = (
        (input.shape[0], ()) if input.ndim == 1 else (input.shape[1], input.shape[:1] + input.shape[2:])
    )
    if target.shape != wanted:
        kind = ValueError if target.shape[:1] != wanted[:1] else RuntimeError
        message = (
            f"expected a target of shape {wanted} for an input of shape {input.shape}, got {target.shape}"
        )
        raise with_clash(kind(message), classes_clash(input.shape, target.shape))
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
        raise explained(
            type(error)(f"{function}: {error}"), clash_of(error), input=input, target=target
        ) from None
    if input.is_cuda is not target.is_cuda:  # or the error would name an op that the user never called
        message = (
            f"{function}: expected all tensors to be on the same device, but input is on {input.device} and "
            f"target is on {target.device}; move one with .to()"
        )
        raise explained(RuntimeError(message), input=input, target=target)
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
    attributes = [*input.shape, ignored, REDUCTIONS.index(reduction)]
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


@in_float32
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
    announce_loss("cross_entropy", input, target)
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


@in_float32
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
    announce_loss("nll_loss", input, target)
    losses = _negative_log_likelihood(
        rows, classes, weight, 0, integer("ignore_index", ignore_index), reduction
    )
    return named(losses.view(target.shape) if reduction == "none" else losses, "NllLossBackward0")
