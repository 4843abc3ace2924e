"""The diagonals and triangles of matrices."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Unpack

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained
from inbook.core.layout import Layout, strided
from inbook.core.op import Kind, Op, Patch, View
from inbook.ops.arguments import integer, wrap_dims
from inbook.ops.autocasting import in_float32_on_cpu
from inbook.ops.comparison import masked_fill
from inbook.ops.copying import clone, named
from inbook.ops.creation import Options, arange, chosen_dtype, finished, ones
from inbook.ops.in_place import copy_
from inbook.ops.joining import atleast_2d
from inbook.ops.views import movedim, shape_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _infer_diagonal(input: Layout, offset: int, dim1: int, dim2: int) -> View:
    down, across = wrap_dims((dim1, dim2), input.ndim)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(input.shape[down] - row, input.shape[across] - column), 0)
    rest = [d for d in range(input.ndim) if d not in (down, across)]
    shape = [*(input.shape[d] for d in rest), length]
    strides = [*(input.strides[d] for d in rest), input.strides[down] + input.strides[across]]
    return View(
        strided(input.dtype, shape, strides), row * input.strides[down] + column * input.strides[across]
    )


DIAGONAL: Op = Op(
    "diagonal",
    Kind.VIEW,
    "input",
    "offset dim1 dim2",
    infer=_infer_diagonal,
    gradients=[
        lambda grad, offset, dim1, dim2: Patch.of_view(
            lambda whole: diagonal(whole, offset, dim1, dim2), grad
        )
    ],
)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a view of a diagonal, as the last dimension. A positive offset is above the main one."""
    return apply(
        DIAGONAL, (input,), (integer("offset", offset), integer("dim1", dim1), integer("dim2", dim2))
    )


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return matrices of zeros, with the input's last dimension on a diagonal: the reverse of `diagonal`."""
    *batch, length = shape_of("diag_embed", input) or (1,)
    side = length + abs(integer("offset", offset))
    matrices = movedim(input.new_zeros(*batch, side, side), (-2, -1), (dim1, dim2)).contiguous()
    copy_(diagonal(matrices, offset, dim1, dim2), input)
    return named(clone(matrices), "DiagEmbedBackward0") if matrices.requires_grad else matrices


_diagonal_of = diagonal  # PyTorch gives that name to the arguments below, too


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a matrix with this vector on a diagonal, or a copy of this matrix's diagonal."""
    if len(shape_of("diag", input)) not in (1, 2):
        raise explained(RuntimeError("diag: expected a vector or a matrix"), input=input)
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    return named(clone(_diagonal_of(input, diagonal)), "DiagonalBackward0_copy")


@in_float32_on_cpu
def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's diagonal."""
    if len(shape_of("trace", input)) != 2:
        raise explained(RuntimeError("trace: expected a matrix"), input=input)
    return named(diagonal(input).sum(), "TraceBackward0")


def _places(function: str, input: Tensor, diagonal: int) -> tuple[Tensor, Tensor]:
    """Each column's number, and the column in which each row meets a diagonal."""
    if len(shape_of(function, input)) < 2:
        raise explained(RuntimeError(f"{function}: expected at least 2 dimensions"), input=input)
    rows, columns = (arange(size, device=input.device) for size in input.shape[-2:])
    return columns, rows[:, None] + integer("diagonal", diagonal)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return matrices with zeros above a diagonal. Positive diagonals are above the main one."""
    columns, edge = _places("tril", input, diagonal)
    return named(masked_fill(input, columns > edge, 0), "TrilBackward0")


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return matrices with zeros below a diagonal. Positive diagonals are above the main one."""
    columns, edge = _places("triu", input, diagonal)
    return named(masked_fill(input, columns < edge, 0), "TriuBackward0")


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """Return the rows, and under them the columns, of the elements that `tril` keeps."""
    return _kept_places("tril_indices", tril(_all_places(row, col, options), offset), options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """Return the rows, and under them the columns, of the elements that `triu` keeps."""
    return _kept_places("triu_indices", triu(_all_places(row, col, options), offset), options)


def _all_places(rows: int, columns: int, options: Options) -> Tensor:
    return ones(rows, columns, dtype=dtypes.bool, device=options.get("device"))


def _kept_places(function: str, kept: Tensor, options: Options) -> Tensor:
    places = kept.nonzero().T.contiguous().to(chosen_dtype(function, options, dtypes.int64))
    return finished(places, function, options)


def block_diag(*tensors: Tensor) -> Tensor:
    """Return a matrix of zeros with the given matrices along its diagonal. A vector is a row."""
    blocks = atleast_2d(tensors)
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError("block_diag: expected tensors of at most 2 dimensions")
    dtype = functools.reduce(dtypes.promote_types, (block.dtype for block in blocks))
    matrix: Tensor = blocks[0].new_zeros(
        [sum(block.shape[d] for block in blocks) for d in (0, 1)], dtype=dtype
    )
    row = column = 0
    for block in blocks:
        matrix[row : (row := row + block.shape[0]), column : (column := column + block.shape[1])] = block
    return matrix
