"""Directions of vectors, distances between them, and the losses that rank by a margin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from inbook.core.dtypes import promote_types
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import broadcast_shapes, real_number
from inbook.ops.autocasting import Precision, autocasts, in_float32, in_float32_on_gpu
from inbook.ops.comparison import minimum, where
from inbook.ops.copying import cast
from inbook.ops.losses import chosen_reduction, finished_loss, reduced
from inbook.ops.matmul import linear
from inbook.ops.norms import norm
from inbook.ops.precision import narrowed, require_floating, widened

if TYPE_CHECKING:
    from inbook._tensor import Tensor


@in_float32_on_gpu
def normalize(input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12) -> Tensor:
    """Return the vectors along `dim` divided by their p-norms, or by `eps` if that is larger."""
    x = widened("normalize", input)
    return narrowed(
        x / norm(x, p, dim, keepdim=True).clamp(min=real_number("eps", eps)), input, "DivBackward0"
    )


@in_float32_on_gpu
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between the vectors along `dim`. The two tensors broadcast."""
    require_tensor("cosine_similarity", x1=x1, x2=x2)
    common = promote_types(x1.dtype, x2.dtype)
    try:
        shape = broadcast_shapes(tuple(x1.shape), tuple(x2.shape))
    except RuntimeError as error:
        raise explained(RuntimeError(f"cosine_similarity: {error}"), x1=x1, x2=x2) from None

    def directions(x: Tensor) -> Tensor:
        # Stretched along `dim` alone, so that comparing all pairs measures each vector only once.
        sizes = [size if d in (dim, dim + len(shape)) else -1 for d, size in enumerate(shape)]
        x = widened("cosine_similarity", cast(x, common))[(None,) * (len(shape) - x.ndim)]
        return normalize(x.expand(sizes), 2, dim, eps)

    return cast((directions(x1) * directions(x2)).sum(dim), common)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Return the p-norm of `x1 - x2 + eps` along the last dimension."""
    require_tensor("pairwise_distance", x1=x1, x2=x2)
    return norm(x1 - x2 + real_number("eps", eps), p, -1, keepdim)


@autocasts(cpu=Precision.AS_GIVEN, gpu=Precision.WIDEST)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each k, over the inputs' last dimensions."""
    require_tensor("bilinear", input1=input1, input2=input2, weight=weight)
    if weight.ndim != 3 or (input1.shape, input2.shape) != tuple(
        (*input1.shape[:-1], n) for n in weight.shape[1:]
    ):
        error = RuntimeError("bilinear: expected inputs (..., m) and (..., n), and a weight (outputs, m, n)")
        raise explained(error, input1=input1, input2=input2, weight=weight)
    halfway = linear(widened("bilinear", input2), widened("bilinear", weight).flatten(0, 1))
    out = (halfway.unflatten(-1, weight.shape[:2]) * input1.unsqueeze(-2)).sum(-1)
    return narrowed(out if bias is None else out + bias, input1, "ViewBackward0")


def _check_ranks(function: str, **operands: Tensor) -> None:
    require_tensor(function, **operands)
    if len({operand.ndim for operand in operands.values()}) > 1:
        message = f"{function}: {', '.join(operands)} must have the same number of dimensions"
        raise explained(RuntimeError(message), **operands)


@in_float32
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return how far `input1` falls short of leading by `margin`, or of trailing where the target is -1."""
    _check_ranks("margin_ranking_loss", input1=input1, input2=input2, target=target)
    losses = (margin - target * (widened("margin_ranking_loss", input1) - input2)).clamp(min=0)
    return finished_loss(losses, None, chosen_reduction(reduction, size_average, reduce), input1)


@in_float32
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return a distance where the target is 1, and how far it falls short of `margin` where it is -1."""
    require_tensor("hinge_embedding_loss", input=input, target=target)
    x = widened("hinge_embedding_loss", input)
    losses = where(target != 1, (margin - x).clamp(min=0), 0) + where(target != -1, x, 0)
    return finished_loss(losses, None, chosen_reduction(reduction, size_average, reduce), input)


@in_float32
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `1 - cosine` where the target is 1, and how far the cosine exceeds `margin` where it is -1."""
    function = "cosine_embedding_loss"
    require_tensor(function, input1=input1, input2=input2, target=target)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        error = RuntimeError(f"{function}: expected two (N, D) inputs and N targets, or two vectors and one")
        raise explained(error, input1=input1, input2=input2, target=target)
    a, b = widened(function, input1), widened(function, input2)
    cosines = (a * b).sum(-1) / ((a.square().sum(-1) + 1e-12) * (b.square().sum(-1) + 1e-12)).sqrt()
    losses = where(target == 1, 1 - cosines, 0) + where(target == -1, (cosines - margin).clamp(min=0), 0)
    return finished_loss(losses, None, chosen_reduction(reduction, size_average, reduce), input1)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss`, with any function for the distance."""
    _check_ranks("triplet_margin_loss", anchor=anchor, positive=positive, negative=negative)
    require_floating("triplet_margin_loss", anchor)
    if not real_number("margin", margin) > 0:
        raise explained(ValueError(f"triplet_margin_loss: margin must be positive, got {margin}"))
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = minimum(far, distance(positive, negative)) if swap else far
    losses = (margin + near - far).clamp(min=0)
    return reduced(losses, chosen_reduction(reduction))


@in_float32
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return how far the negative falls short of being `margin` further from the anchor than the positive.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    loss = triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(widened("triplet_margin_loss", a), b, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(reduction, size_average, reduce),
    )
    return cast(loss, anchor.dtype)
