"""Matrix products, and the dense layer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.clash import with_clash
from inbook.core.errors import explain_again, explained, require_tensor
from inbook.core.layout import Layout, Shape, Walk, contiguous, strided
from inbook.core.mends import linear_clash, product_clash
from inbook.core.op import Call, Kind, Op
from inbook.core.tensor_base import TensorBase
from inbook.ops.arguments import broadcast_shapes, check_same_dtype
from inbook.ops.autocasting import Precision, autocasts, in_lower_precision
from inbook.ops.copying import named
from inbook.ops.views import expand, reshape, reshaped, transpose, unsqueeze

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def product_dtype(layout: Layout) -> dtypes.dtype:
    """The dtype that a product's kernel takes. A GPU's tensor cores take halves, and sum them in float32."""
    stays = layout.on_gpu and layout.dtype.is_floating_point
    return layout.dtype if stays else dtypes.working_dtype(layout.dtype)


def _flipped(matrix: Layout) -> Layout:
    return strided(matrix.dtype, matrix.shape[::-1], matrix.strides[::-1])


def _as_rows(layout: Layout) -> tuple[Layout, Layout]:
    """The layout to read an operand in, and the same memory as one matrix."""
    shape = (math.prod(layout.shape[:-1]), layout.shape[-1])
    if rows := reshaped(layout, shape):
        return layout, rows
    return contiguous(layout.dtype, layout.shape), contiguous(layout.dtype, shape)


def _product_call(left: Layout, right: Layout, bias: Layout | None, right_is_transposed: bool) -> Call:
    """A vector counts as one row on the left, or one column on the right."""
    if left.dtype is dtypes.bool:
        raise RuntimeError("not defined for bool tensors; convert them with .float()")
    stored, working = left.dtype, product_dtype(left)
    if stored is not working:
        left, right = left.like(working), right.like(working)
    seen = _flipped(right) if right_is_transposed else right
    columns = seen.shape[-1:] if seen.ndim > 1 else ()
    if seen.ndim == 1:
        seen = strided(working, (*seen.shape, 1), (*seen.strides, 1))
    batch = broadcast_shapes(left.shape[:-2], seen.shape[:-2])
    out = contiguous(working, (*batch, *left.shape[-2:-1], *columns))
    if seen.ndim == 2:  # one matrix for the whole batch, which is then just more rows
        left, rows = _as_rows(left)
        walks: list[Layout | Walk] = [rows, seen]
    else:
        shapes = [(*batch, *(1, *each.shape)[-2:]) for each in (left, seen)]
        walks = [
            Walk(working, shape, x.broadcast_strides(shape))
            for x, shape in zip((left, seen), shapes, strict=True)
        ]
    read = [left, right, bias and contiguous(working, bias.shape)]
    return Call(f"matmul_{working.name}", [out], read, [*walks, out, out], results=[out.like(stored)])


def _multiply_adds(out: Layout, left: Layout, *_: Layout | None) -> int:
    return out.numel * left.shape[-1]


def _infer_matmul(input: Layout, other: Layout, _: None) -> Call:
    if input.ndim == 0 or other.ndim == 0:
        raise RuntimeError("both operands need at least one dimension; use * to scale")
    inner = other.shape[-2 if other.ndim > 1 else 0]
    if input.shape[-1] != inner:
        message = (
            f"shapes {input.shape} and {other.shape} cannot be multiplied: "
            f"the first has {input.shape[-1]} columns, and the second {inner} rows"
        )
        raise with_clash(RuntimeError(message), product_clash(input.shape, other.shape))
    try:
        broadcast_shapes(input.shape[:-2], other.shape[:-2])
    except RuntimeError as error:
        raise with_clash(
            RuntimeError(f"the batch {error}"), product_clash(input.shape, other.shape)
        ) from None
    check_same_dtype(input=input, other=other)
    return _product_call(input, other, None, right_is_transposed=False)


def _infer_transposed(left: Layout, right: Layout, _: None) -> Call:
    working = product_dtype(left)
    (left_read, left_rows), (right_read, right_rows) = (
        _as_rows(x.like(working) if x.dtype is not working else x) for x in (left, right)
    )
    out = contiguous(working, (left.shape[-1], right.shape[-1]))
    walks = [_flipped(left_rows), right_rows, out, out]
    return Call(
        f"matmul_{working.name}", [out], [left_read, right_read], walks, results=[out.like(left.dtype)]
    )


# `left.T @ right`, with all dimensions but the last as rows: a weight's gradient, with no views to make.
TRANSPOSED_MATMUL = Op(
    "transposed_matmul",
    Kind.PRODUCT,
    "left right bias?",
    infer=_infer_transposed,
    multiply_adds=lambda out, left, *_: left.numel * out.shape[1],
    gradients=[lambda grad, right: linear(right, grad), lambda grad, left: matmul(left, grad)],
)


def summed_outer_products(left: Tensor, right: Tensor) -> Tensor:
    return apply(TRANSPOSED_MATMUL, (left, right, None))


def _as_matrix_gradient(grad: Tensor, left: Shape, right: Shape) -> Tensor:
    """The result's gradient, with the dimensions that vector operands left out."""
    grad = unsqueeze(grad, -1) if len(right) == 1 else grad
    return unsqueeze(grad, -2) if len(left) == 1 else grad


def _left_gradient(grad: Tensor, input_layout: Layout, other: Tensor) -> Tensor:
    grad = _as_matrix_gradient(grad, input_layout.shape, other.shape)
    return matmul(grad, unsqueeze(other, 0) if other.ndim == 1 else transpose(other, -1, -2))


def _right_gradient(grad: Tensor, input: Tensor, other_layout: Layout) -> Tensor:
    grad = _as_matrix_gradient(grad, input.shape, other_layout.shape)
    if other_layout.ndim > 2:
        return matmul(unsqueeze(input, 1) if input.ndim == 1 else transpose(input, -1, -2), grad)
    summed = summed_outer_products(unsqueeze(input, 0) if input.ndim == 1 else input, grad)
    return summed if other_layout.ndim == 2 else reshape(summed, other_layout.shape)


# It shares its kernel with `linear`, and so has a place for a bias, which is always None.
MATMUL = Op(
    "matmul",
    Kind.PRODUCT,
    "input other bias?",
    infer=_infer_matmul,
    multiply_adds=_multiply_adds,
    gradients=[_left_gradient, _right_gradient],
)
_PRINTED = {(1, 1): "DotBackward0", (2, 1): "MvBackward0", (1, 2): "SqueezeBackward4", (2, 2): "MmBackward0"}


@in_lower_precision
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Return the matrix product. Dimensions before the last two are a batch, and broadcast."""
    product = apply(MATMUL, (input, other, None))
    if product._edge is None:
        return product
    return named(product, _PRINTED.get((input.ndim, other.ndim), "UnsafeViewBackward0"))


def _of_ranks(function: str, input: Tensor, other: Tensor, *ranks: int) -> Tensor:
    require_tensor(function, input=input, other=other)
    if (input.ndim, other.ndim) != ranks or input.shape[:-2] != other.shape[:-2]:
        wanted = f"a {ranks[0]}-D and a {ranks[1]}-D tensor{', of one batch size' * (3 in ranks)}"
        message = f"{function}: expected {wanted}; matmul takes any"
        clash = product_clash(tuple(input.shape), tuple(other.shape), ranks)
        raise explained(RuntimeError(message), clash, input=input, other=other)
    try:
        return matmul(input, other)
    except RuntimeError as error:
        if clash := product_clash(tuple(input.shape), tuple(other.shape), ranks):
            explain_again(error, function, clash, input=input, other=other)
        raise


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """Return the product of two matrices."""
    return _of_ranks("mm", input, mat2, 2, 2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """Return the products of two batches of matrices."""
    return named(_of_ranks("bmm", input, mat2, 3, 3), "BmmBackward0")


@autocasts(cpu=Precision.AS_GIVEN, gpu=Precision.LOWER)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """Return the product of a matrix and a vector."""
    return _of_ranks("mv", input, vec, 2, 1)


@autocasts(cpu=Precision.AS_GIVEN, gpu=Precision.WIDEST)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """Return the dot product of two vectors."""
    return _of_ranks("dot", input, tensor, 1, 1)


def _infer_linear(input: Layout, weight: Layout, bias: Layout | None) -> Call:
    if weight.ndim != 2:
        raise RuntimeError(f"expected a weight of shape (out_features, in_features), got {weight.shape}")
    if input.shape[-1:] != weight.shape[1:]:
        message = f"expected an input with {weight.shape[1]} features in its last dimension"
        clash = linear_clash(input.shape, weight.shape[1])
        raise with_clash(RuntimeError(f"{message}, got shape {input.shape}"), clash)
    check_same_dtype(input=input, weight=weight, bias=bias)
    if bias and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"expected a bias of shape {weight.shape[:1]}, got {bias.shape}")
    return _product_call(input, weight, bias, right_is_transposed=True)


LINEAR = Op(
    "linear",
    Kind.PRODUCT,
    "input weight bias?",
    infer=_infer_linear,
    multiply_adds=_multiply_adds,
    printed="AddmmBackward0",
    gradients=[
        lambda grad, weight: apply(MATMUL, (grad, weight, None)),
        lambda grad, input: summed_outer_products(grad, input),
        lambda grad: grad,
    ],
)


@in_lower_precision
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`."""
    if isinstance(weight, TensorBase) and weight._array.layout.ndim == 1:
        return matmul(input, weight) if bias is None else matmul(input, weight) + bias
    if isinstance(bias, TensorBase) and bias._array.layout.numel == 1 and isinstance(weight, TensorBase):
        bias = bias if bias.shape == weight.shape[:1] else expand(reshape(bias, ()), weight.shape[:1])
    out = apply(LINEAR, (input, weight, bias))
    if out._edge is not None and (bias is None or out._array.layout.ndim != 2):
        named(
            out, "ViewBackward0" if bias is not None else _PRINTED.get((input.ndim, 2), "UnsafeViewBackward0")
        )
    return out
