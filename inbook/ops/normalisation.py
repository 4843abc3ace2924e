"""Batch normalisation."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from inbook.core.apply import apply, apply_all
from inbook.core.dtypes import working_dtype
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, real_number
from inbook.ops.images import kernel_image

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _per_channel(input: Layout) -> Layout:
    return contiguous(working_dtype(input.dtype), input.shape[1:2])


def _attributes(input: Layout, training: bool) -> list[int]:
    return [input.numel // max(input.shape[1], 1), input.shape[1], training]


def _infer(training: bool, input: Layout, *others: Layout | None) -> Call:
    if input.ndim < 2:
        raise ValueError(f"expected an input of shape (batch, channels, ...), got {input.shape}")
    check_floating("input", input)
    for name, layout in zip(("weight", "bias", "running_mean", "running_var"), others, strict=False):
        if layout is None and not training and name.startswith("running"):
            raise RuntimeError(f"{name} is needed when not training")
        if layout and layout.shape != input.shape[1:2]:
            raise RuntimeError(
                f"expected an input with {layout.numel} channels in dimension 1, got shape {input.shape}"
            )
        if layout and layout.repeats_elements and training and name.startswith("running"):
            raise RuntimeError(f"{name} is updated in place, so it can't be an expanded view")
        if layout and layout.dtype not in (input.dtype, working_dtype(input.dtype)):
            raise RuntimeError(
                f"expected an input of {name}'s dtype, {layout.dtype.name}, got {input.dtype.name}"
            )
    if training and input.numel == input.shape[1] > 0:
        raise ValueError(
            f"expected more than 1 value per channel when training, got shape {input.shape}; "
            "call model.eval() to predict, or pass drop_last=True to the DataLoader"
        )
    image, channels = kernel_image(input), _per_channel(input)
    outputs, results = [image, channels, channels], [image.like(input.dtype), channels, channels]
    kernel, read = f"batch_norm_{image.dtype.name}", [image, *[channels] * 4]
    return Call(kernel, outputs, read, (), _attributes(input, training), results)


def _infer_gradient(incoming: Layout, input: Layout, weight: Layout | None, *others: object) -> Call:
    image, channels = kernel_image(input), _per_channel(input)
    kernel, attributes = f"batch_norm_gradient_{image.dtype.name}", _attributes(input, bool(others[-1]))
    return Call(kernel, [image, channels, channels], [image, image, channels], (), attributes)


BATCH_NORM_GRADIENT = Op(
    "batch_norm_gradient",
    Kind.FUSED,
    "incoming input weight? mean inverse",
    "training",
    outputs="input_gradient weight_gradient bias_gradient",
    infer=_infer_gradient,
)


def _normalised(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    eps: float,
) -> Tensor:
    shape = (-1,) + (1,) * (input.ndim - 2)
    out = (input - running_mean.reshape(shape)) * (running_var.reshape(shape) + eps).rsqrt()
    out = out if weight is None else out * weight.reshape(shape)
    return out if bias is None else out + bias.reshape(shape)


def _normalised_by_batch(input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    others = (0, *range(2, input.ndim))
    return _normalised(input, weight, bias, input.mean(others), input.var(others, correction=0), eps)


def _batch_norm_op(training: bool) -> Op:
    def gradients(grad: Tensor, input: Tensor, weight: Tensor, mean: Tensor, inverse: Tensor) -> list[Tensor]:
        return apply_all(BATCH_NORM_GRADIENT, (grad, input, weight, mean, inverse), (training,))

    return Op(
        "batch_norm",
        Kind.FUSED,
        "input weight? bias? running_mean? running_var? momentum# eps#",
        outputs="out mean inverse",
        infer=functools.partial(_infer, training),
        printed="NativeBatchNormBackward0",
        joint_gradient=gradients,
        decomposition=_normalised_by_batch if training else _normalised,
        writes=lambda place: training and place in (3, 4),
    )


BATCH_NORM_TRAINING, BATCH_NORM_EVALUATING = _batch_norm_op(True), _batch_norm_op(False)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Bring each channel (dimension 1) to mean 0 and variance 1, then scale and shift it.

    In training the statistics are the batch's, and the running ones move towards them by `momentum`.
    """
    settings = real_number("momentum", momentum), real_number("eps", eps)
    op = BATCH_NORM_TRAINING if training else BATCH_NORM_EVALUATING
    return apply(op, (input, weight, bias, running_mean, running_var, *settings))
