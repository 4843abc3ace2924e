"""Losses that compare probability distributions."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.listener import announce_loss
from inbook.core.mends import alike_clash
from inbook.ops.arguments import check_expands, real_number
from inbook.ops.autocasting import Precision, autocasts, in_float32
from inbook.ops.comparison import where
from inbook.ops.elementwise import Operand, Types, elementwise
from inbook.ops.losses import chosen_reduction, finished_loss, older_reduction, reduced
from inbook.ops.precision import require_floating, widened
from inbook.ops.rectifiers import logsigmoid
from inbook.ops.requiring import require

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# PyTorch's limits, which keep the loss and its gradient finite at a probability of exactly 0 or 1.
_LOWEST_LOG, _LEAST_VARIANCE = -100, 9.999999960041972e-13


def _check_binary(function: str, input: Tensor, target: Tensor, **weights: Tensor | None) -> None:
    require_tensor(function, input=input, target=target)
    if input.shape != target.shape:
        message = (
            f"{function}: the target's size {tuple(target.shape)} must be the same as the input's "
            f"{tuple(input.shape)}"
        )
        clash = alike_clash({"input": tuple(input.shape), "target": tuple(target.shape)})
        raise explained(ValueError(message), clash, input=input, target=target)
    require_floating(function, input)
    if not target.dtype.is_floating_point:
        message = f"{function}: expected a floating-point target; convert it with .float()"
        raise explained(RuntimeError(message), target=target)
    announce_loss(function, input, target)
    for name, weight in weights.items():
        if weight is not None:
            require_tensor(function, **{name: weight})
            try:
                check_expands(tuple(weight.shape), tuple(input.shape))
            except RuntimeError as error:
                raise explained(RuntimeError(f"{function}: {name}: {error}"), **{name: weight}) from None


BINARY_CROSS_ENTROPY = elementwise(
    "binary_cross_entropy",
    "input target",
    Types.FLOATING,
    lambda grad, input, target: grad * (input - target) / ((1 - input) * input).clamp(min=_LEAST_VARIANCE),
    lambda grad, input: grad * ((-input).log1p().clamp(min=_LOWEST_LOG) - input.log().clamp(min=_LOWEST_LOG)),
)


def _not_probabilities(name: str, values: Tensor | None = None) -> Exception:
    message = f"binary_cross_entropy: all elements of {name} should be between 0 and 1"
    if values is not None:
        message += f", but they span {float(values.detach().min()):g} to {float(values.detach().max()):g}"
    if name == "input":
        message += "; for raw scores use binary_cross_entropy_with_logits (nn.BCEWithLogitsLoss)"
    return RuntimeError(message) if values is None else explained(RuntimeError(message), **{name: values})


@autocasts(cpu=Precision.FLOAT32, gpu=Precision.REFUSED)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the mean of `-(target * log(input) + (1 - target) * log(1 - input))`, for probabilities."""
    function, reduction = "binary_cross_entropy", chosen_reduction(reduction, size_average, reduce)
    _check_binary(function, input, target, weight=weight)
    for name, values in (("input", input), ("target", target)):
        plain = values.detach()
        require(plain.clamp(0, 1) == plain, functools.partial(_not_probabilities, name), values)
    losses = apply(BINARY_CROSS_ENTROPY, (widened(function, input), widened(function, target)))
    return finished_loss(losses, weight, reduction, input, "BinaryCrossEntropyBackward0")


def _plain_logistic_loss(input: Tensor, target: Tensor, pos_weight: Operand) -> Tensor:
    return -(target * pos_weight * logsigmoid(input) + (1 - target) * logsigmoid(-input))


LOGISTIC_GRADIENT = elementwise("logistic_loss_gradient", "incoming input target pos_weight#", Types.FLOATING)
LOGISTIC_LOSS = elementwise(
    "logistic_loss",
    "input target pos_weight#",
    Types.FLOATING,
    lambda grad, input, target, pos_weight: apply(LOGISTIC_GRADIENT, (grad, input, target, pos_weight)),
    lambda grad, input, pos_weight: grad * (logsigmoid(-input) - logsigmoid(input) * pos_weight),
    lambda grad, input, target: -grad * target * logsigmoid(input),
)
LOGISTIC_LOSS.decomposition = _plain_logistic_loss


@in_float32
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return `binary_cross_entropy` of `sigmoid(input)`, accurately for scores of any size.

    `pos_weight` scales the loss of the positive examples.
    """
    function = "binary_cross_entropy_with_logits"
    reduction = chosen_reduction(reduction, size_average, reduce)
    _check_binary(function, input, target, weight=weight, pos_weight=pos_weight)
    operands = widened(function, input), target, 1.0 if pos_weight is None else pos_weight
    losses = apply(LOGISTIC_LOSS, operands)
    return finished_loss(losses, weight, reduction, target, "BinaryCrossEntropyWithLogitsBackward0")


@autocasts(cpu=Precision.WIDEST, gpu=Precision.FLOAT32)
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `binary_cross_entropy_with_logits`, averaged over each example's classes first."""
    require_tensor("multilabel_soft_margin_loss", input=input, target=target)
    announce_loss("multilabel_soft_margin_loss", input, target)
    losses = apply(LOGISTIC_LOSS, (widened("multilabel_soft_margin_loss", input), target, 1.0))
    losses = (losses if weight is None else losses * weight).mean(-1)
    return finished_loss(losses, None, chosen_reduction(reduction, size_average, reduce), input)


@in_float32
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return `target * (log(target) - input)`, for an input of log-probabilities.

    `reduction="batchmean"` gives the mean Kullback-Leibler divergence of the batch's examples.
    """
    require_tensor("kl_div", input=input, target=target)
    announce_loss("kl_div", input, target)
    reduction = older_reduction(size_average, reduce) or reduction
    is_per_example = reduction == "batchmean"
    if reduction == "mean":
        warn("kl_div: reduction='mean' also divides by the number of classes; the divergence is 'batchmean'")
    reduction = "sum" if is_per_example else chosen_reduction(reduction)
    predicted, given = widened("kl_div", input), widened("kl_div", target)
    shares = given.exp() if log_target else given
    # A class with no share adds nothing, to the loss or to a gradient, whatever its logarithms are.
    is_absent = shares == 0
    logs = where(is_absent, 0, given) if log_target else where(is_absent, 1, given).log()
    total = reduced(shares * (logs - where(is_absent, 0, predicted)), reduction)
    total = total / input.shape[0] if is_per_example and input.ndim else total
    return total.to(input.dtype) if input.dtype is target.dtype else total


@in_float32
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-likelihood of counts, given Poisson rates or (by default) their logarithms.

    `full` adds Stirling's estimate of `log(target!)`, which doesn't depend on the input.
    """
    require_tensor("poisson_nll_loss", input=input, target=target)
    x = widened("poisson_nll_loss", input)
    losses = x.exp() - target * x if log_input else x - target * (x + real_number("eps", eps)).log()
    if full:
        counts = target.to(x.dtype).clamp(min=1)
        stirling = counts * counts.log() - counts + (2 * math.pi * counts).log() / 2
        losses = losses + where(target > 1, stirling, 0)
    return finished_loss(losses, None, chosen_reduction(reduction, size_average, reduce), input)


def _not_variances(var: Tensor | None = None) -> Exception:
    error = ValueError("gaussian_nll_loss: var has negative entries")
    return error if var is None else explained(error, var=var)


@autocasts(cpu=Precision.WIDEST, gpu=Precision.FLOAT32)
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-likelihood of the target, under normal distributions of means `input`.

    `var` may lack the last dimension, or have size 1 in one. `full` adds the constant term.
    """
    function = "gaussian_nll_loss"
    require_tensor(function, input=input, target=target)
    x = widened(function, input)
    var = x.new_full(x.shape, var) if isinstance(var, int | float) else widened(function, var)
    if var.shape == x.shape[:-1]:
        var = var.unsqueeze(-1)
    differing = [own for own, size in zip(var.shape, x.shape, strict=False) if own != size]
    if var.ndim != x.ndim or differing not in ([], [1]):
        raise explained(ValueError(f"{function}: var doesn't fit the input's shape"), input=input, var=var)
    require(~(var < 0), _not_variances, var)
    # The floor changes the value but not the gradient, so that a collapsed variance can recover.
    var = where(var < eps, var - var.detach() + eps, var)
    losses = (var.log() + (x - target).square() / var + (math.log(2 * math.pi) if full else 0)) / 2
    return finished_loss(losses, None, chosen_reduction(reduction), input)
