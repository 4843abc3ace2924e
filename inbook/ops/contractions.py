"""Products that are put together from `matmul`, such as `einsum`."""

from __future__ import annotations

import collections
import math
import operator
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook.core.clash import clash_of, with_clash
from inbook.core.errors import explained, require_tensor, type_name
from inbook.core.mends import contraction_clash
from inbook.ops.arguments import check_expands, integer, integers, wrap_dims
from inbook.ops.autocasting import Precision, autocasts, in_lower_precision, promoted_on_gpu
from inbook.ops.copying import named
from inbook.ops.diagonals import diagonal
from inbook.ops.matmul import bmm, matmul, mm, mv
from inbook.ops.rearranging import roll
from inbook.ops.views import permute, reshape, shape_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Return the matrix of products of each element of one vector with each of another."""
    require_tensor("outer", input=input, vec2=vec2)
    if input.ndim != 1 or vec2.ndim != 1:
        raise explained(RuntimeError("outer: expected two 1-D tensors"), input=input, vec2=vec2)
    return input[:, None] * vec2


def _plus_product(function: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    check_expands(shape_of(function, input), tuple(product.shape))
    if input.dtype is not product.dtype:
        raise explained(RuntimeError(f"{function}: the dtypes must match"), input=input, product=product)
    added = input.masked_fill(input.new_ones(()).bool(), 0) if beta == 0 else input
    total = (product if alpha == 1 else product * alpha).add(added, alpha=beta)
    return named(total, f"{function.title()}Backward0")


@in_lower_precision
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Return `beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in the input is ignored."""
    return _plus_product("addmm", input, mm(mat1, mat2), beta, alpha)


@autocasts(cpu=Precision.AS_GIVEN, gpu=Precision.LOWER)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm`, for a matrix and a vector."""
    return _plus_product("addmv", input, mv(mat, vec), beta, alpha)


@in_lower_precision
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm`, for two batches of matrices."""
    return _plus_product("baddbmm", input, bmm(batch1, batch2), beta, alpha)


@autocasts(cpu=Precision.LOWER, gpu=Precision.WIDEST)
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sum products over two lists of dimensions, or over the last `dims` of `a` and the first of `b`."""
    require_tensor("tensordot", a=a, b=b)
    if not isinstance(dims, Sequence):
        if not 0 <= (count := integer("dims", dims)) <= min(a.ndim, b.ndim):
            raise explained(RuntimeError(f"tensordot: can't sum over {count} dimensions"), a=a, b=b)
        dims = range(-count, 0), range(count)
    ours, theirs = (wrap_dims(integers("dims", each), x.ndim) for x, each in zip((a, b), dims, strict=True))
    if [a.size(d) for d in ours] != [b.size(d) for d in theirs]:
        raise explained(
            RuntimeError(f"tensordot: dimensions {ours} and {theirs} must match in size"), a=a, b=b
        )
    left = _Term(a, [*range(a.ndim)])
    right = _Term(b, [ours[theirs.index(d)] if d in theirs else a.ndim + d for d in range(b.ndim)])
    return _contracted(left, right, {*left.labels, *right.labels} - set(ours)).tensor


def inner(input: Tensor, other: Tensor) -> Tensor:
    """Return the dot product of each vector along one tensor's last dimension with each along another's."""
    require_tensor("inner", input=input, other=other)
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product: a block for each element of the input, holding it times `other`."""
    require_tensor("kron", input=input, other=other)
    ndim = max(input.ndim, other.ndim)
    blocks, inside = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (input, other))
    spaced = reshape(input, [n for size in blocks for n in (size, 1)])
    product = spaced * reshape(other, [n for size in inside for n in (1, size)])
    return reshape(product.contiguous(), list(map(operator.mul, blocks, inside)))


@promoted_on_gpu
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Return the cross products of the vectors along a dimension, by default the first of size 3."""
    require_tensor("cross", input=input, other=other)
    if dim is None and 3 in input.shape:
        dim = input.shape.index(3)
    if dim is None or input.ndim != other.ndim or (input.size(dim), other.size(dim)) != (3, 3):
        error = RuntimeError("cross: expected tensors of one rank, with 3 elements along the dimension")
        raise explained(error, input=input, other=other)
    product = roll(input, -1, dim) * roll(other, 1, dim) - roll(input, 1, dim) * roll(other, -1, dim)
    return named(product.contiguous(), "LinalgCrossBackward0")


# A letter of an equation, or for a dimension under "...", its place counted from the end of those.
_Label: TypeAlias = str | int
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[_Label]

    def sizes(self, labels: Sequence[_Label]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: list[_Label]) -> Tensor:
        """The tensor with one dimension for each group of labels."""
        ordered = permute(self.tensor, [self.labels.index(label) for group in groups for label in group])
        return reshape(ordered, [math.prod(self.sizes(group)) for group in groups])

    def summed_to(self, kept: set[_Label]) -> _Term:
        dims = [d for d, label in enumerate(self.labels) if label not in kept]
        if not dims:
            return self
        return _Term(self.tensor.sum(dims), [label for label in self.labels if label in kept])


def _labels(subscripts: str, unnamed: int) -> list[_Label]:
    parts = _SUBSCRIPTS.fullmatch(subscripts)
    if parts is None:
        raise RuntimeError(f"subscripts are letters, with at most one '...', got {subscripts!r}")
    return [*parts[1], *range(-unnamed if parts[2] else 0, 0), *parts[3]]


def _input_term(subscripts: str, tensor: Tensor) -> _Term:
    labels = _labels(subscripts, tensor.ndim - len(subscripts.replace("...", "")))
    if len(labels) != tensor.ndim:
        raise RuntimeError(f"subscripts {subscripts!r} don't fit a tensor with {tensor.ndim} dimensions")
    for label in list(labels):
        if labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if tensor.shape[first] != tensor.shape[second]:
                raise RuntimeError(f"subscript {label} is repeated in {subscripts!r}, but its sizes differ")
            tensor = diagonal(tensor, 0, first, second)
            labels = [each for d, each in enumerate(labels) if d not in (first, second)] + [label]
    return _Term(tensor, labels)


def _output_labels(inputs: str, output: str | None, terms: list[_Term]) -> list[_Label]:
    known = {label for term in terms for label in term.labels}
    if output is None:
        counts = collections.Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    labels = _labels(output, sum(isinstance(label, int) for label in known))
    if len(set(labels)) < len(labels) or not known.issuperset(labels):
        raise RuntimeError(f"each output subscript must appear once, and in some input, got {output!r}")
    return labels


def _without_stretched(terms: list[_Term]) -> list[_Term]:
    """A dimension of size 1 that broadcasts against another term's is as good as absent."""
    sizes: dict[_Label, int] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            if size != 1 and sizes.setdefault(label, size) != size:
                name = label if isinstance(label, str) else "..."
                raise RuntimeError(
                    f"subscript {name} has sizes {sizes[label]} and {size}, which don't broadcast"
                )
    narrowed = []
    for term in terms:
        kept = [label for label in term.labels if term.sizes([label]) == [sizes.get(label, 1)]]
        narrowed.append(term if kept == term.labels else _Term(reshape(term.tensor, term.sizes(kept)), kept))
    return narrowed


def _contracted(left: _Term, right: _Term, needed: set[_Label]) -> _Term:
    """Multiply two terms as one batch of matrices, summing over the labels that are not needed later."""
    left, right = left.summed_to(needed | set(right.labels)), right.summed_to(needed | set(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch, inner = ([label for label in shared if (label in needed) is kept] for kept in (True, False))
    rows, columns = ([label for label in term.labels if label not in shared] for term in (left, right))
    first, second = left.grouped(batch, rows, inner), right.grouped(batch, inner, columns)
    product = matmul(first, second) if inner else first * second
    return _Term(reshape(product, left.sizes(batch + rows) + right.sizes(columns)), batch + rows + columns)


def _evaluated(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(tensors):
        raise RuntimeError(f"{equation!r} describes {inputs.count(',') + 1} tensors, got {len(tensors)}")
    terms = list(map(_input_term, inputs.split(","), tensors))
    wanted = _output_labels(inputs, output if arrow else None, terms)
    try:
        result, *rest = _without_stretched(terms)
    except RuntimeError as error:
        if all(term.tensor is tensor for term, tensor in zip(terms, tensors, strict=True)):  # no diagonals
            shapes = {f"operands[{place}]": tuple(tensor.shape) for place, tensor in enumerate(tensors)}
            with_clash(error, contraction_clash(shapes, [term.labels for term in terms]))
        raise
    while rest:
        following = rest.pop(0)
        result = _contracted(result, following, set(wanted).union(*(term.labels for term in rest)))
    result = result.summed_to(set(wanted))
    return permute(result.tensor, [result.labels.index(label) for label in wanted])


@autocasts(gpu=Precision.LOWER)
def einsum(equation: str, *operands: Any) -> Tensor:
    """Return a sum of products, written with a letter for each dimension: "ij,jk->ik" is a matrix product.

    Letters that the output lacks are summed over. The tensors are multiplied from left to right.
    """
    if not isinstance(equation, str):
        raise TypeError(
            f"einsum: the first argument must be a string such as 'ij,jk->ik', got {type_name(equation)}"
        )
    tensors = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    by_name = {f"operands[{place}]": tensor for place, tensor in enumerate(tensors)}
    require_tensor("einsum", **by_name)
    try:
        return _evaluated(equation, tensors)
    except RuntimeError as error:
        message = f"einsum: {str(error).splitlines()[0]}"
        raise explained(RuntimeError(message), clash_of(error), **by_name) from None
