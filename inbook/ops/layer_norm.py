"""Layer and RMS normalisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.apply import apply, apply_all
from inbook.core.clash import with_clash
from inbook.core.errors import require_tensor
from inbook.core.layout import Layout, Shape, contiguous
from inbook.core.lineups import ANY_DIMS, Dim
from inbook.core.mends import layer_clash
from inbook.core.op import Call, Kind, Op
from inbook.core.rearrangements import second_to_last, transposed
from inbook.ops.arguments import check_floating, integers, real_number
from inbook.ops.autocasting import in_float32_on_gpu

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _attributes(input: Layout, shape: Shape, centres: bool) -> list[int]:
    return [math.prod(input.shape[: -len(shape)]), math.prod(shape), centres]


def _infer(
    input: Layout, weight: Layout | None, bias: Layout | None, eps: Layout, shape: Shape, centres: bool
) -> Call:
    if not shape or input.shape[-len(shape) :] != shape:
        message = f"expected an input whose shape ends in {shape}, got shape {input.shape}"
        form = [ANY_DIMS, *(Dim("normalized", size) for size in shape)]
        clash = layer_clash(
            "input", input.shape, [form], second_to_last, transposed, setting="normalized_shape"
        )
        raise with_clash(RuntimeError(message), clash)
    check_floating("input", input)
    working = dtypes.working_dtype(input.dtype)
    for name, layout in (("weight", weight), ("bias", bias)):
        if layout and layout.shape != shape:
            raise RuntimeError(f"expected a {name} of shape {shape}, got {layout.shape}")
        if layout and layout.dtype not in (input.dtype, working):
            raise RuntimeError(
                f"expected an input of the {name}'s dtype, {layout.dtype.name}, got {input.dtype.name}"
            )
    rows, row = contiguous(working, input.shape), contiguous(working, shape)
    return Call(
        f"layer_norm_{working.name}",
        [rows],
        [rows, row, row],
        (),
        _attributes(input, shape, centres),
        [rows.like(input.dtype)],
    )


def _infer_gradient(
    input: Layout, weight: Layout | None, incoming: Layout, eps: Layout, shape: Shape, centres: bool
) -> Call:
    working = dtypes.working_dtype(input.dtype)
    rows, row = contiguous(working, input.shape), contiguous(working, shape)
    return Call(
        f"layer_norm_gradient_{working.name}",
        [rows, row, row],
        [rows, row, rows],
        (),
        _attributes(input, shape, centres),
    )


def _gradients(
    grad: Tensor, input: Tensor, weight: Tensor | None, eps: float, shape: Shape, centres: bool
) -> list[Tensor]:
    return apply_all(LAYER_NORM_GRADIENT, (input, weight, grad, eps), (shape, centres))


def _plain(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, shape: Shape, centres: bool
) -> Tensor:
    dims = range(-len(shape), 0)
    centred = input - input.mean(dims, keepdim=True) if centres else input
    out = centred * (centred.square().mean(dims, keepdim=True) + eps).rsqrt()
    out = out if weight is None else out * weight
    return out if bias is None else out + bias


LAYER_NORM, RMS_NORM = (
    Op(
        name,
        Kind.FUSED,
        "input weight? bias? eps#",
        "shape centres",
        infer=_infer,
        joint_gradient=_gradients,
        decomposition=_plain,
        printed=printed,
    )
    for name, printed in (("layer_norm", "NativeLayerNormBackward0"), ("rms_norm", "MulBackward0"))
)
LAYER_NORM_GRADIENT = Op(
    "layer_norm_gradient",
    Kind.FUSED,
    "input weight? incoming eps#",
    "shape centres",
    outputs="input_gradient weight_gradient bias_gradient",
    infer=_infer_gradient,
)


@in_float32_on_gpu
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Bring the last dimensions to mean 0 and variance 1, then scale and shift them."""
    return apply(
        LAYER_NORM,
        (input, weight, bias, real_number("eps", eps)),
        (integers("normalized_shape", normalized_shape), True),
    )


@in_float32_on_gpu
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Bring the last dimensions to a root mean square of 1, then scale them."""
    require_tensor("rms_norm", input=input)
    precision = 2.0**-52 if input.dtype is dtypes.float64 else 2.0**-23
    operands = (input, weight, None, precision if eps is None else real_number("eps", eps))
    return apply(RMS_NORM, operands, (integers("normalized_shape", normalized_shape), False))
