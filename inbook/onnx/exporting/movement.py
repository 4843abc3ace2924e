"""Rules for the ops that make tensors, view them, or index them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import inbook
from inbook.onnx.exporting.arithmetic import where
from inbook.onnx.exporting.merging import Unexplained, Value
from inbook.onnx.exporting.sizes import Varying, across
from inbook.onnx.exporting.writer import Writer
from inbook.ops.views import DROP, NEW_AXIS

_TO_THE_END = 2**63 - 1


def _constant(onnx: Writer, out: Value, values: Any) -> str:
    if values is None:
        raise Unexplained(
            "is built in Python or NumPy, and changes with a dynamic size. Use torch.arange or the like"
        )
    return (
        onnx.array(values)
        if isinstance(values, np.ndarray)
        else onnx.reshape(onnx.ints(values, out.dtype), out.shape)
    )


def _arange(onnx: Writer, out: Value, start: Any, step: Any, _: Any) -> str:
    name = onnx.node("Range", *(onnx.typed(each, inbook.int64) for each in (0, out.shape[0], 1)))
    is_whole = all(across(lambda x: isinstance(x, int), each) is True for each in (start, step))
    exact = inbook.int64 if is_whole else inbook.float64
    name = name if is_whole else onnx.cast(name, exact)
    name = name if step == 1 else onnx.node("Mul", name, onnx.typed(step, exact))
    name = name if start == 0 else onnx.node("Add", name, onnx.typed(start, exact))
    return name if exact is out.dtype else onnx.cast(name, out.dtype)


def _transpose(onnx: Writer, out: Value, input: Value, *dims: int) -> str:
    first, second = (dim % max(input.ndim, 1) for dim in dims)
    return onnx.transpose(input, [{first: second, second: first}.get(dim, dim) for dim in range(input.ndim)])


class _Cut(NamedTuple):
    axis: int
    size: Any
    start: Any
    length: Any
    step: Any
    is_dropped: bool

    def counted_simply(self, place: Any) -> Any:
        """From the end, if only then it is the same in every recording."""
        from_end = place - self.size
        return (
            from_end
            if isinstance(place, Varying) and not isinstance(from_end, Varying) and from_end < 0
            else place
        )

    @property
    def end(self) -> Any:
        runs_out = across(lambda end, size: end >= size, self.start + self.length * self.step, self.size)
        return (
            _TO_THE_END
            if runs_out is True
            else self.counted_simply(self.start + (self.length - 1) * self.step + 1)
        )


def _cuts(whole: Value, starts: Sequence[Any], cuts: Sequence[Any]) -> Iterator[_Cut]:
    for axis, (start, cut) in enumerate(zip(starts, (x for x in cuts if x != NEW_AXIS), strict=True)):
        length, step = (1, 1) if cut == DROP else cut
        yield _Cut(
            axis,
            whole.shape[axis],
            start,
            length,
            across(max, *getattr(step, "values", (step, 1))),
            cut == DROP,
        )


def _slice(onnx: Writer, out: Value, input: Value, *arguments: Any) -> str:
    *starts, asked = arguments
    name, cuts = input.name, list(_cuts(input, starts, asked))
    if ranges := [cut for cut in cuts if not cut.is_dropped and cut.length != cut.size]:
        columns = zip(
            *((cut.counted_simply(cut.start), cut.end, cut.axis, cut.step) for cut in ranges), strict=True
        )
        name = onnx.node("Slice", name, *map(onnx.ints, columns))
    for cut in reversed([cut for cut in cuts if cut.is_dropped]):
        name = onnx.node(
            "Gather", name, onnx.typed(cut.counted_simply(cut.start), inbook.int64), axis=cut.axis
        )
    added = [axis for axis, cut in enumerate(x for x in asked if x != DROP) if cut == NEW_AXIS]
    return onnx.with_axes("Unsqueeze", name, added) if added else name


def _paste(onnx: Writer, out: Value, whole: Value, part: Value, *arguments: Any) -> str:
    """The whole, with a slice written over."""
    *starts, asked = arguments
    cuts = list(_cuts(whole, starts, asked))
    shape, rest = (*(cut.length for cut in cuts), *whole.shape[len(cuts) :]), [0] * (whole.ndim - len(cuts))
    name = part.name if part.shape == shape else onnx.reshape(part, shape)
    if shape == whole.shape:
        return name
    pads = onnx.ints([*starts, *rest, *(cut.size - cut.start - cut.length for cut in cuts), *rest])
    if out.dtype.itemsize >= 4 and whole.maker.name == "full":  # as `F.pad` does
        return onnx.node("Pad", name, pads, onnx.typed(whole.maker.operands[0], out.dtype))
    extent = [size if size != own else 1 for size, own in zip(shape, whole.shape, strict=True)]
    inside = onnx.cast(onnx.node("Pad", onnx.expand(1, inbook.int32, extent), pads), inbook.bool)
    if out.dtype.is_floating_point or out.dtype.itemsize >= 4:
        return where(onnx, out.dtype, inside, onnx.node("Pad", name, pads), whole.name)
    padded = onnx.cast(onnx.node("Pad", onnx.cast(name, inbook.int32), pads), out.dtype)
    return where(onnx, out.dtype, inside, padded, whole.name)


def _cat(onnx: Writer, out: Value, *arguments: Any) -> str:
    *parts, dim = arguments
    return onnx.node("Concat", *(onnx.typed(x, out.dtype) for x in parts if x.ndim == out.ndim), axis=dim)


class _Indexing(NamedTuple):
    """For ONNX, whose indexed dimensions come first, and so does the block of indices in what is read."""

    places: str
    order: list[int]  # of the indexed tensor's dimensions
    shape: list[Any]  # of what is read or written, as inbook has it
    read_order: list[int]  # of those dimensions


def _indexing(onnx: Writer, input: Value, indices: Sequence[Value], dims: Sequence[int]) -> _Indexing:
    rank = max(index.ndim for index in indices)
    shapes = [(1,) * (rank - index.ndim) + index.shape for index in indices]
    block = [next((size for size in sizes if size != 1), 1) for sizes in zip(*shapes, strict=True)]
    columns = [onnx.with_axes("Unsqueeze", onnx.expand(x, inbook.int64, block), [rank]) for x in indices]
    rest = [dim for dim in range(input.ndim) if dim not in dims]
    at = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    shape = [*(input.shape[dim] for dim in rest[:at]), *block, *(input.shape[dim] for dim in rest[at:])]
    read_order = [*range(at, at + rank), *range(at), *range(at + rank, len(shape))]
    return _Indexing(onnx.node("Concat", *columns, axis=rank), [*dims, *rest], shape, read_order)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _index(onnx: Writer, out: Value, input: Value, *arguments: Any) -> str:
    *indices, dims, _ = arguments
    if len(indices) == 1:
        return onnx.node("Gather", input, indices[0], axis=dims[0])
    plan = _indexing(onnx, input, indices, dims)
    return onnx.transpose(
        onnx.node("GatherND", onnx.transpose(input, plan.order), plan.places), _inverse(plan.read_order)
    )


def _reduction(onnx: Writer, accumulates: bool) -> dict[str, str]:
    onnx.needs(16 if accumulates else 0)
    return {"reduction": "add"} if accumulates else {}


def _index_put(onnx: Writer, out: Value, input: Value, values: Value, *arguments: Any) -> str:
    *indices, dims, _, accumulates = arguments
    plan = _indexing(onnx, input, indices, dims)
    updates = onnx.transpose(onnx.expand(values, out.dtype, plan.shape), plan.read_order)
    operands = onnx.transpose(input, plan.order), plan.places, updates
    return onnx.transpose(
        onnx.node("ScatterND", *operands, **_reduction(onnx, accumulates)), _inverse(plan.order)
    )


def _with_a_dimension(onnx: Writer, *operands: tuple[str, int]) -> list[str]:
    return [name if ndim else onnx.reshape(name, [1]) for name, ndim in operands]


def _gather(onnx: Writer, out: Value, input: Value, index: Value, dim: int) -> str:
    operands = _with_a_dimension(onnx, (input.name, input.ndim), (index.name, index.ndim))
    name = onnx.node("GatherElements", *operands, axis=dim)
    return name if out.ndim else onnx.reshape(name, [])


def _scatter(
    onnx: Writer, out: Value, input: Value, source: Value, index: Value, dim: int, accumulates: bool
) -> str:
    updates = onnx.expand(source, out.dtype, index.shape)
    operands = _with_a_dimension(
        onnx, (input.name, input.ndim), (index.name, index.ndim), (updates, index.ndim)
    )
    name = onnx.node("ScatterElements", *operands, axis=dim, **_reduction(onnx, accumulates))
    return name if out.ndim else onnx.reshape(name, [])


def _broadcast(onnx: Writer, out: Value, operand: Any, _: Any) -> str:
    return onnx.expand(operand, out.dtype, out.shape)


def _assign(onnx: Writer, out: Value, _: None, source: Any) -> str:
    return onnx.expand(source, out.dtype, out.shape)


def _view(onnx: Writer, out: Value, input: Value, shape: Sequence[Any]) -> str:
    return input.name if input.shape == out.shape else onnx.reshape(input, shape)


def _permute(onnx: Writer, out: Value, input: Value, dims: Sequence[int]) -> str:
    return onnx.transpose(input, [dim % input.ndim for dim in dims])


def _embedding(onnx: Writer, out: Value, weight: Value, input: Value, padding: Any) -> str:
    return onnx.node("Gather", weight, input)


def _nonzero(onnx: Writer, out: Value, mask: Value, count: Any) -> str:
    return onnx.transpose(onnx.node("NonZero", mask), [1, 0])


RULES: dict[str, Callable[..., str]] = {
    "arange": _arange,
    "cat": _cat,
    "constant": _constant,
    "copy": _broadcast,
    "copy_": _assign,
    "embedding": _embedding,
    "expand": _broadcast,
    "full": _broadcast,
    "gather": _gather,
    "index": _index,
    "index_put": _index_put,
    "nonzero": _nonzero,
    "paste": _paste,
    "permute": _permute,
    "scatter": _scatter,
    "slice": _slice,
    "transpose": _transpose,
    "view": _view,
}
