"""Normalisations with a scale and a shift for each channel."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from inbook.core.apply import apply, apply_all
from inbook.core.clash import with_clash
from inbook.core.dtypes import working_dtype
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, contiguous
from inbook.core.mends import channels_clash
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, integer, real_number
from inbook.ops.autocasting import in_float32_on_gpu
from inbook.ops.images import stored_image
from inbook.ops.layer_norm import layer_norm
from inbook.ops.padding import pad
from inbook.ops.precision import narrowed, widened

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
            message = (
                f"expected an input with {layout.numel} channels in dimension 1, got shape {input.shape}"
            )
            clash = channels_clash(input.shape, layout.numel, "num_features")
            if training and input.numel in (input.shape[1], layout.numel):  # too few values, even if mended
                clash = clash._replace(mends=())
            raise with_clash(RuntimeError(message), clash)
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
    image, channels = stored_image(input), _per_channel(input)
    outputs, results = [image, channels, channels], [image.like(input.dtype), channels, channels]
    kernel, read = f"batch_norm_{image.dtype.name}", [image, *[channels] * 4]
    return Call(kernel, outputs, read, (), _attributes(input, training), results)


def _infer_gradient(incoming: Layout, input: Layout, weight: Layout | None, *others: object) -> Call:
    image, channels = stored_image(input), _per_channel(input)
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


def _scaled_and_shifted(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    shape = input.shape[1:2] + (1,) * (input.ndim - 2)
    out = input if weight is None else input * weight.reshape(shape)
    return out if bias is None else out + bias.reshape(shape)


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
    return _scaled_and_shifted(out, weight, bias)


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


def _check_channels(function: str, input: Tensor, **per_channel: Tensor | None) -> None:
    if input.ndim < 2:
        raise explained(RuntimeError(f"{function}: expected an input (batch, channels, ...)"), input=input)
    for name, values in per_channel.items():
        if values is not None:
            require_tensor(function, **{name: values})
            if values.shape != input.shape[1:2]:
                message = f"{function}: expected an input with {values.numel()} channels in dimension 1"
                # Whether another count of channels would do depends on the groups, so none is suggested.
                clash = channels_clash(tuple(input.shape), values.numel(), "")
                raise explained(RuntimeError(message), clash, input=input, **{name: values})
            if values.dtype not in (input.dtype, working_dtype(input.dtype)):
                message = f"{function}: expected an input of the {name}'s dtype, {values.dtype.name}"
                raise explained(RuntimeError(message), input=input)


def _standardised_in_groups(input: Tensor, groups: int, eps: float) -> Tensor:
    size = math.prod(input.shape[1:]) // max(groups, 1)
    return layer_norm(input.reshape(len(input), groups, size), (size,), eps=eps).view(input.shape)


@in_float32_on_gpu
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Bring each group of each example's channels to mean 0 and variance 1, then scale and shift channels."""
    x, groups = widened("group_norm", input), integer("num_groups", num_groups)
    _check_channels("group_norm", input, weight=weight, bias=bias)
    if groups < 1 or x.shape[1] % groups:
        raise explained(
            RuntimeError(f"group_norm: can't split the channels into {groups} groups"), input=input
        )
    if x.numel() == groups and len(x):
        raise explained(ValueError("group_norm: expected more than 1 value per group"), input=input)
    out = _scaled_and_shifted(_standardised_in_groups(x, groups, eps), weight, bias)
    return narrowed(out, input, "NativeGroupNormBackward0")


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Bring each channel of each example to mean 0 and variance 1, then scale and shift it.

    The running statistics move towards the examples' average. Without `use_input_stats` they are used.
    """
    x = widened("instance_norm", input)
    _check_channels(
        "instance_norm", input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var
    )
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if math.prod(x.shape[2:]) == 1:
        raise explained(ValueError("instance_norm: expected more than 1 spatial element"), input=input)
    if running_mean is not None and x.numel():
        running_mean.lerp_(x.detach().flatten(2).mean((0, 2)).to(running_mean.dtype), momentum)
    if running_var is not None and x.numel():
        running_var.lerp_(x.detach().flatten(2).var(2).mean(0).to(running_var.dtype), momentum)
    out = _scaled_and_shifted(_standardised_in_groups(x, x.shape[1], eps), weight, bias)
    return narrowed(out, input, "ViewBackward0")


@in_float32_on_gpu
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by `(k + alpha * m) ** beta`, where m is the mean square of `size` neighbouring channels."""
    x, size = widened("local_response_norm", input), integer("size", size)
    if x.ndim < 3 or size < 1:
        error = ValueError(
            "local_response_norm: expected an input (batch, channels, ...) and a positive size"
        )
        raise explained(error, input=input)
    squares = pad(x.square(), (0, 0) * (x.ndim - 2) + (size // 2, (size - 1) // 2))
    total = sum(squares.narrow(1, first, x.shape[1]) for first in range(size))
    return narrowed(x / (k + alpha / size * total) ** beta, input, "DivBackward0")
