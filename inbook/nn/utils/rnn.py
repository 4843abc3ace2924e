"""Batches of sequences whose lengths differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor, type_name
from inbook.core.missing import refusing_others
from inbook.ops.creation import arange
from inbook.ops.from_data import as_tensor
from inbook.ops.joining import cat

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]
__getattr__ = refusing_others(__name__, __all__)


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without their padding, as the recurrent layers take them.

    `data` holds every sequence's first step, then every second step, and so on, with the longest sequence
    first. `batch_sizes` counts the rows of each step. The indices lead to that order and back, or are None.
    `batch_sizes` stays on the CPU, wherever the rest is.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        require_tensor("PackedSequence", data=data, batch_sizes=batch_sizes)
        if batch_sizes.is_cuda:
            raise explained(ValueError("PackedSequence: batch_sizes must be on the CPU"), sizes=batch_sizes)
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data, as `Tensor.to` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        there, back = (order if order is None else order.to(data.device) for order in self[2:])
        return self._replace(data=data, sorted_indices=there, unsorted_indices=back)

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Self:
        """Move to a GPU."""
        return self.to(self.data.new_empty(0).cuda(device).device)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda


def _below(counts: Tensor, width: int) -> Tensor:
    """A mask with a row for each count, which is true in that many places at the start."""
    return arange(width, device="cpu") < counts[:, None]


def _scattered(rows: Tensor, mask: Tensor, padding_value: float) -> Tensor:
    padded: Tensor = rows.new_full((*mask.shape, *rows.shape[1:]), padding_value)
    padded[mask] = rows
    return padded


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences of shape (length, ...) into (longest, batch, ...), filling out the shorter ones."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side must be 'left' or 'right', got {padding_side!r}")
    given = list(sequences)
    if not given:
        raise RuntimeError("pad_sequence: the list of sequences is empty")
    for each in given:
        require_tensor("pad_sequence", sequence=each)
        if not each.ndim or each.shape[1:] != given[0].shape[1:]:
            message = "pad_sequence: each sequence needs a first dimension, and only that one may differ"
            raise explained(RuntimeError(message), first=given[0], sequence=each)
    lengths = [len(each) for each in given]
    mask = _below(as_tensor(lengths, device="cpu"), max(lengths))
    rows = cat([each.to(given[0].dtype) for each in given])
    padded = _scattered(rows, mask.flip(1) if padding_side == "left" else mask, padding_value)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Return the sequences that `pad_sequence` stacked, given their lengths."""
    require_tensor("unpad_sequence", padded_sequences=padded_sequences)
    counts = as_tensor(lengths, device="cpu").tolist()
    pairs = zip(padded_sequences.unbind(0 if batch_first else 1), counts, strict=True)
    return [sequence[:length].clone() for sequence, length in pairs]


def _fault(steps: int, batch: int, lengths: Tensor, enforce_sorted: bool) -> str | None:
    if lengths.shape != (batch,) or not batch:
        return f"expected one length for each of {batch} sequences, and at least one; check batch_first"
    if lengths.min() < 1 or lengths.max() > steps:
        return f"each length must be from 1 to the input's {steps} steps"
    if enforce_sorted and (lengths[1:] > lengths[:-1]).any():
        return "the lengths must be sorted in decreasing order, unless enforce_sorted=False"
    return None


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of a (longest, batch, ...) tensor, so that a recurrent layer never reads it."""
    require_tensor("pack_padded_sequence", input=input)
    if input.ndim < 2:
        raise explained(RuntimeError("pack_padded_sequence: expected steps and a batch"), input=input)
    by_step = input.transpose(0, 1) if batch_first else input
    counts = as_tensor(lengths, dtype=dtypes.int64, device="cpu")
    if fault := _fault(by_step.shape[0], by_step.shape[1], counts, enforce_sorted):
        raise explained(RuntimeError(f"pack_padded_sequence: {fault}"), input=input, lengths=counts)
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
        by_step = by_step.index_select(1, order)
    mask = _below(counts, int(counts[0])).T
    return PackedSequence(by_step[: len(mask)][mask], mask.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: return the padded tensor and the lengths, in the batch's first order."""
    if not isinstance(sequence, PackedSequence):
        raise TypeError(f"pad_packed_sequence: expected a PackedSequence, got {type_name(sequence)}")
    data, sizes, _, order = sequence
    if total_length is not None:
        if total_length < len(sizes):
            raise ValueError(f"pad_packed_sequence: {total_length=} is less than the longest, {len(sizes)}")
        sizes = cat([sizes, sizes.new_zeros(total_length - len(sizes))])
    mask = _below(sizes, int(sizes[0]))
    padded, lengths = _scattered(data, mask, padding_value), mask.sum(0)
    padded = padded.transpose(0, 1) if batch_first else padded
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences of shape (length, ...)."""
    padded = pad_sequence(sequences, batch_first=True)
    return pack_padded_sequence(padded, [len(each) for each in sequences], True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
