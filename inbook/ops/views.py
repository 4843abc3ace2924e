"""Ops that give another view of the same memory."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.core.apply import apply
from inbook.core.clash import with_clash
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape, contiguous, merged_walks, strided
from inbook.core.mends import reshape_clash, stretch_clash
from inbook.core.op import Kind, Op, Patch, View
from inbook.ops.arguments import integer, integers, spread, wrap_dim, wrap_dims
from inbook.ops.copying import convert, named

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def shape_of(function: str, input: Tensor) -> Shape:
    require_tensor(function, input=input)
    return input._array.layout.shape


def dim_of(function: str, input: Tensor, dim: Any, extra: int = 0) -> int:
    """A dimension of the input, or of it with `extra` more, counted from the front."""
    try:
        return wrap_dim(integer("dim", dim), len(shape_of(function, input)) + extra)
    except IndexError as error:
        raise explained(IndexError(f"{function}: {error}"), input=input) from None


def _resolved(numel: int, shape: Shape) -> Shape | None:
    """The shape with its -1 worked out, if it can hold that many elements."""
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and known > 0 and numel % known == 0:
        shape = tuple(numel // known if size == -1 else size for size in shape)
    return shape if min(shape, default=0) >= 0 and math.prod(shape) == numel else None


@functools.lru_cache(maxsize=1024)
def reshaped(input: Layout, shape: Shape) -> Layout | None:
    """The layout of the same elements under another shape, if strides can express it."""
    if input.is_contiguous:
        return contiguous(input.dtype, shape)
    # Each evenly spaced run of the input can be split any way, but no new dimension may span two runs.
    _, sizes, steps = merged_walks(input.shape, (input.dtype, input.strides))[0]
    runs = list(zip(sizes, steps, strict=True))
    strides: list[int] = []
    left, step = runs.pop()
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        strides.insert(0, step)
        left, step = left // size, step * size
    return strided(input.dtype, shape, strides)


def _infer_view(input: Layout, shape: Shape) -> View:
    resolved = _resolved(input.numel, shape)
    if resolved is None:
        message = f"shape {shape} is invalid for an input of shape {input.shape}, with {input.numel} elements"
        raise with_clash(RuntimeError(message), reshape_clash(input.shape, shape))
    layout = reshaped(input, resolved)
    if layout is None:
        raise RuntimeError(
            f"shape {shape} is not compatible with the input's strides {input.strides}; use .reshape(...)"
        )
    return View(layout)


VIEW = Op(
    "view",
    Kind.VIEW,
    "input",
    "shape",
    infer=_infer_view,
    gradients=[lambda grad, input_layout: reshape(grad, input_layout.shape)],
)


def view(self: Tensor, *shape: Any) -> Tensor:
    return apply(VIEW, (self,), (spread("shape", shape),))


def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Return the elements under another shape: a view if possible, or else a copy."""
    require_tensor("reshape", input=input)
    layout, wanted = input._array.layout, spread("shape", sizes if shape is None else (shape, *sizes))
    if not (layout.is_contiguous or layout.hidden):
        resolved = _resolved(layout.numel, wanted)
        if resolved is not None and reshaped(layout, resolved) is None:
            input = convert(input, contiguous(layout.dtype, layout.shape))
            return named(view(input, wanted), "UnsafeViewBackward0")
    return apply(VIEW, (input,), (wanted,))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Return the tensor with a run of dimensions merged into one."""
    shape = shape_of("flatten", input)
    first, last = dim_of("flatten", input, start_dim), dim_of("flatten", input, end_dim)
    if first > last:
        raise explained(RuntimeError("flatten: start_dim cannot come after end_dim"), input=input)
    if first == last and shape:
        return input
    return reshape(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """Return the elements as one contiguous row."""
    return reshape(input, -1).contiguous()


def _size_along(function: str, input: Tensor, dim: Any) -> tuple[int, int]:
    shape, dim = shape_of(function, input), dim_of(function, input, dim)
    if not shape:
        raise explained(RuntimeError(f"{function}: a 0-d tensor has no dimension to cut"), input=input)
    return dim, shape[dim]


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Return the tensor with one dimension split into several."""
    dim, size = _size_along("unflatten", input, dim)
    parts = _resolved(size, integers("sizes", sizes))
    if not parts:
        error = RuntimeError(f"unflatten: sizes {sizes} don't multiply up to {size}, in dimension {dim}")
        raise explained(error, input=input)
    return view(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Return a view with a new dimension of size 1."""
    shape, dim = shape_of("unsqueeze", input), dim_of("unsqueeze", input, dim, extra=1)
    return named(view(input, (*shape[:dim], 1, *shape[dim:])), "UnsqueezeBackward0")


def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Return a view without the dimensions of size 1: all of them, or those given."""
    shape = shape_of("squeeze", input)
    chosen = range(len(shape)) if dim is None else [dim_of("squeeze", input, d) for d in integers("dim", dim)]
    if len(set(chosen)) < len(chosen):
        raise explained(RuntimeError(f"squeeze: a dimension appears twice in {dim}"), input=input)
    kept = tuple(size for d, size in enumerate(shape) if size != 1 or d not in chosen)
    return named(view(input, kept), "SqueezeBackward0" if dim is None else "SqueezeBackward1")


def _infer_permute(input: Layout, dims: Shape) -> View:
    if len(dims) != input.ndim:
        raise RuntimeError(f"expected an order for all {input.ndim} dimensions, got {dims}")
    order = wrap_dims(dims, input.ndim)
    return View(strided(input.dtype, [input.shape[d] for d in order], [input.strides[d] for d in order]))


def _infer_transpose(input: Layout, dim0: int, dim1: int) -> View:
    swapped = {wrap_dim(dim0, input.ndim): dim1, wrap_dim(dim1, input.ndim): dim0}
    return _infer_permute(input, tuple(swapped.get(d, d) for d in range(input.ndim)))


PERMUTE = Op(
    "permute",
    Kind.VIEW,
    "input",
    "dims",
    infer=_infer_permute,
    gradients=[lambda grad, dims: permute(grad, sorted(range(len(dims)), key=lambda d: dims[d] % len(dims)))],
)
TRANSPOSE = Op(
    "transpose",
    Kind.VIEW,
    "input",
    "dim0 dim1",
    infer=_infer_transpose,
    gradients=[lambda grad, dim0, dim1: transpose(grad, dim0, dim1)],
)


def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Return a view with the dimensions in another order."""
    return apply(PERMUTE, (input,), (spread("dims", order if dims is None else (dims, *order)),))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Return a view with two dimensions swapped."""
    return apply(TRANSPOSE, (input,), (integer("dim0", dim0), integer("dim1", dim1)))


def t(input: Tensor) -> Tensor:
    """Return the transpose of a matrix, as a view."""
    if len(shape_of("t", input)) > 2:
        raise explained(
            RuntimeError("t: expected at most 2 dimensions; use transpose or permute"), input=input
        )
    return named(transpose(input, 0, -1), "TBackward0")


def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Return a view with some dimensions moved to other places, and the rest kept in order."""
    ndim = len(shape_of("movedim", input))
    sources = wrap_dims(integers("source", source), ndim)
    places = wrap_dims(integers("destination", destination), ndim)
    if len(sources) != len(places):
        raise RuntimeError(f"movedim: expected a destination for each source, got {source} and {destination}")
    moved, rest = dict(zip(places, sources, strict=True)), (d for d in range(ndim) if d not in sources)
    return permute(input, [moved[place] if place in moved else next(rest) for place in range(ndim)])


def _infer_expand(input: Layout, sizes: Shape) -> View:
    added = len(sizes) - input.ndim
    own = (None,) * added + input.shape
    shape = tuple(old if new == -1 and old is not None else new for old, new in zip(own, sizes, strict=False))
    if added < 0 or any(old not in (None, 1, new) for old, new in zip(own, shape, strict=True)):
        message = f"shape {input.shape} can't be expanded to {sizes}: only sizes of 1 stretch"
        raise with_clash(
            RuntimeError(message), stretch_clash({"input": input.shape, "wanted": sizes}, "wanted")
        )
    kept = zip(own, shape, (0,) * added + input.strides, strict=True)
    return View(strided(input.dtype, shape, [stride if old == new else 0 for old, new, stride in kept]))


EXPAND = Op("expand", Kind.VIEW, "input", "sizes", infer=_infer_expand, gradients=[lambda grad: grad])


def expand(self: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Return a view with dimensions of size 1 stretched, using no more memory. -1 keeps a size."""
    return apply(EXPAND, (self,), (spread("sizes", sizes if size is None else (size, *sizes)),))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Return a view stretched to a shape."""
    return expand(input, size)


def repeat(self: Tensor, *times: Any, repeats: Any = None) -> Tensor:
    """Return a copy with the tensor repeated along each dimension."""
    counts = spread("repeats", times if repeats is None else (repeats, *times))
    if len(counts) < self.ndim or min(counts, default=0) < 0:
        raise explained(
            RuntimeError(f"repeat: expected a count for each dimension, got {counts}"), input=self
        )
    pairs = list(zip(counts, (1,) * (len(counts) - self.ndim) + self._array.layout.shape, strict=True))
    stretched = expand(reshape(self, [n for _, size in pairs for n in (1, size)]), [*itertools.chain(*pairs)])
    copied = convert(stretched, contiguous(self.dtype, stretched._array.layout.shape))
    return named(view(copied, [count * size for count, size in pairs]), "RepeatBackward0")


# What a slice does at each dimension in turn: drops it, adds one of size 1, or keeps (length, step) of it.
DROP, NEW_AXIS = "drop", "new"
Cut: TypeAlias = str | tuple[int, int]


def _infer_slice(input: Layout, *arguments: Any) -> View:
    shape, strides, d = [], [], 0
    for cut in arguments[-1]:
        if cut == NEW_AXIS:
            shape.append(1)
            strides.append(input.shape[d] * input.strides[d] if d < input.ndim else 1)
            continue
        if cut != DROP:
            shape.append(cut[0])
            strides.append(cut[1] * input.strides[d])
        d += 1
    layout = strided(input.dtype, (*shape, *input.shape[d:]), (*strides, *input.strides[d:]))
    return View(layout, steps=input.strides[:d])


# The starts are operands, so that `data[i]` has one plan for every i. The caller has checked them.
SLICE: Op = Op(
    "slice",
    Kind.VIEW,
    "input *starts#",
    "cuts",
    infer=_infer_slice,
    gradients=[
        lambda grad, starts, cuts: Patch.of_view(lambda whole: apply(SLICE, (whole, *starts), (cuts,)), grad)
    ],
)


def _cut_along(input: Tensor, dim: int, start: int, cut: Cut) -> Tensor:
    whole = [(size, 1) for size in input._array.layout.shape[:dim]]
    return apply(SLICE, (input, *[0] * dim, start), ((*whole, cut),))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return a view of `length` positions along a dimension, from `start` on."""
    dim, size = _size_along("narrow", input, dim)
    start, length = integer("start", start), integer("length", length)
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        error = RuntimeError(f"narrow: {length} positions from {start} don't fit in dimension {dim}")
        raise explained(error, input=input)
    return _cut_along(input, dim, first, (length, 1))


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Return a view of one position along a dimension, without that dimension."""
    return input[(slice(None),) * dim_of("select", input, dim) + (integer("index", index),)]


def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of consecutive pieces: of one size (the last may be smaller), or of the sizes listed."""
    dim, size = _size_along("split", tensor, dim)
    if isinstance(split_size_or_sections, list | tuple):
        sizes, printed = integers("split sizes", split_size_or_sections), "SplitWithSizesBackward0"
    else:
        each, printed = integer("split size", split_size_or_sections), "SplitBackward0"
        if each < min(size, 1):
            raise explained(RuntimeError(f"split: the size must be positive, got {each}"), input=tensor)
        sizes = tuple(min(each, size - start) for start in range(0, size, each or 1)) or (0,)
    if sum(sizes) != size or min(sizes, default=0) < 0:
        error = RuntimeError(
            f"split: sizes {split_size_or_sections} don't add up to {size}, in dimension {dim}"
        )
        raise explained(error, input=tensor)
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(
        named(_cut_along(tensor, dim, at, (n, 1)), printed) for at, n in zip(starts, sizes, strict=False)
    )


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of at most `chunks` pieces of one size; the last may be smaller."""
    dim, size = _size_along("chunk", input, dim)
    if integer("chunks", chunks) <= 0:
        raise RuntimeError(f"chunk: the number of chunks must be positive, got {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return a view of each position along a dimension, without that dimension."""
    dim, size = _size_along("unbind", input, dim)
    return tuple(named(_cut_along(input, dim, place, DROP), "UnbindBackward0") for place in range(size))


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's name."""
    return transpose(input, axis0, axis1)


def numel(input: Tensor) -> int:
    """Return the number of elements."""
    return math.prod(shape_of("numel", input))
