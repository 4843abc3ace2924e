"""Runs the model on its example, and at other sizes of each dynamic axis."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

import inbook
from inbook import Tensor
from inbook.core.errors import type_name
from inbook.graph.undoing import modules_of, tensors_in, undone_afterwards
from inbook.onnx.exporting.recording import Recording

Sizes: TypeAlias = dict[str, int]  # by symbol

SIZES_OF_EACH = 4  # two fix a line, and the others check it
FEWEST_SIZES = 3
FAR_SIZES = (1031, 523, 269, 139, 71, 37)  # each a little past a likely bound
MOST_FAR_ELEMENTS = 2**23  # that a run at a far size makes, unless the near ones make nearly as many
FAR_OVER_NEAR = 4
_FAILURES = (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError)  # of a model, at a size


def _mapped(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, dict):
        return type(value)({key: _mapped(each, change) for key, each in value.items()})
    if isinstance(value, tuple | list):
        items = [_mapped(each, change) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return change(value) if isinstance(value, Tensor) else value


def _results(returned: Any) -> list[Tensor]:
    if not (found := tensors_in(vars(returned) if dataclasses.is_dataclass(returned) else returned)):
        raise TypeError(f"export: the model returned no tensor, but a {type_name(returned)}")
    return found


class Example(NamedTuple):
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    input_names: Sequence[str]
    symbols: Sequence[Mapping[int, str]]  # of each input's dynamic axes
    weights: Mapping[str, Tensor]
    training: bool | None  # None keeps each layer's mode
    opset: int
    resizes_freely: bool = False  # if so, enlarging by a whole factor is recorded as any other resizing

    def sizes(self) -> Sizes:
        found: Sizes = {}
        for name, tensor, symbols in zip(
            self.input_names, tensors_in(self.args, self.kwargs), self.symbols, strict=True
        ):
            for axis, symbol in symbols.items():
                if not (size := tensor.shape[axis]):
                    raise ValueError(f"export: the dynamic axis {axis} of {name!r} is empty in the example")
                if found.setdefault(symbol, size) != size:
                    raise ValueError(
                        f"export: {symbol!r} is {found[symbol]} in one place, and {size} in {name!r}"
                    )
        return found

    @contextmanager
    def _at(self, sizes: Sizes) -> Iterator[tuple[Any, Any]]:
        """Gives the arguments, and has the model in its mode meanwhile."""
        symbols = iter(self.symbols)

        def resized(tensor: Tensor) -> Tensor:
            """By repeating its own elements, so that tokens and labels stay in range."""
            for axis, symbol in next(symbols).items():
                places = inbook.arange(sizes[symbol], device=tensor.device) % tensor.shape[axis]
                tensor = tensor.detach().index_select(axis, places)
            return tensor.detach().clone(memory_format=inbook.contiguous_format)

        arguments = _mapped((self.args, self.kwargs), resized)
        with undone_afterwards(self.model, ()):
            if self.training is not None and (modules := modules_of(self.model)):
                modules[0].train(self.training)
            yield arguments

    def _heard(self, recording: Recording, args: Any, kwargs: Any) -> list[Tensor]:
        with recording.listening():
            for name, tensor in zip(self.input_names, tensors_in(args, kwargs), strict=True):
                recording.start("input", name, tensor)
            for name, tensor in self.weights.items():
                recording.start("weight", name, tensor)
            results = _results(self.model(*args, **kwargs))
            recording.outputs = [recording.read(each) for each in results]
        if any(each.is_cuda for each in results):
            inbook.cuda.synchronize()  # an index that this size puts out of range must raise now
        return results

    def record(self, sizes: Sizes) -> Recording:
        with self._at(sizes) as arguments:
            self._heard(recording := Recording(self.opset, self.resizes_freely), *arguments)
        return recording

    def run(self, sizes: Sizes) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Copies of the inputs, by name, and of the outputs."""
        with self._at(sizes) as arguments:
            inputs = dict(zip(self.input_names, [x.clone() for x in tensors_in(arguments)], strict=True))
            return inputs, [
                x.detach().clone()
                for x in self._heard(Recording(self.opset, self.resizes_freely), *arguments)
            ]


def _worth_trying(size: int) -> list[int]:
    """Near and far, odd and even. Then for a model with a longest length, or that takes only multiples."""
    usual = [size + 1, size * 3 // 2 + 2, 2 * size + 5]
    others = [size // 2, size - 1, 2 * size, 3 * size, size - 2, size // 4, size * 3 // 4, size + 2, 4 * size]
    return [each for each in dict.fromkeys([*usual, *others]) if each > 1 and each != size]


def _varying(example: Example, base: Sizes, symbols: Sequence[str]) -> dict[int, Recording] | Exception:
    """Recordings by the size that these symbols had, or else why there are too few."""
    found, failures = {}, []
    for size in _worth_trying(base[symbols[0]]):
        try:
            found[size] = example.record(base | dict.fromkeys(symbols, size))
        except _FAILURES as error:
            error.add_note(
                f"  with {' and '.join(symbols)} = {size}, which export tried since that is dynamic"
            )
            failures.append(error)
        if 1 + len(found) == SIZES_OF_EACH:
            break
    return found if 1 + len(found) >= FEWEST_SIZES else failures[0]


def probe(example: Example) -> list[tuple[Sizes, Recording]]:
    """A size of 1 broadcasts and squeezes as no other does, so its recording is not merged."""
    given = example.sizes()
    first = example.record(given)
    base = {symbol: max(size, 2) for symbol, size in given.items()}
    try:
        runs = [(base, first if base == given else example.record(base))]
    except _FAILURES as error:
        error.add_note(f"  with the sizes {base}, which export tried since they are dynamic")
        raise
    waiting, together = list(base), dict(base)
    while waiting:
        symbols = [waiting[0]]
        found = _varying(example, base, symbols)
        # Axes with different names may yet have to agree, as an input's batch and a mask's do.
        alike = [each for each in waiting if base[each] == base[symbols[0]]]
        places = {
            each: {axis for axes in example.symbols for axis in axes if axes[axis] == each} for each in alike
        }
        for tied in ([each for each in alike if places[each] == places[symbols[0]]], alike):
            if isinstance(found, Exception) and len(tied) > len(symbols):
                symbols, found = tied, _varying(example, base, tied)
        if isinstance(found, Exception):
            raise found
        runs += [(base | dict.fromkeys(symbols, size), recording) for size, recording in found.items()]
        together |= dict.fromkeys(symbols, list(found)[len(waiting) % 2])
        waiting = [each for each in waiting if each not in symbols]
    if all(together != sizes for sizes, _ in runs):  # tells a product of sizes from a sum
        runs.append((together, example.record(together)))
    return runs


def _counts(recording: Recording) -> list[int]:
    made = (entry for entry in recording.entries if entry.name not in ("weight", "constant"))
    return [math.prod(entry.results[0][1]) for entry in made]


def _affordable(first: Recording, old: int, second: Recording, new: int) -> list[int]:
    """Far sizes of an axis, by how each op's result grew from one size to another."""
    counts = _counts(second)
    growths = [max(b, 1) / max(a, 1) for a, b in zip(_counts(first), counts, strict=False)]
    powers = [round(math.log(each, new / old)) for each in growths]
    budget = max(MOST_FAR_ELEMENTS, FAR_OVER_NEAR * sum(counts))
    return [
        size
        for size in FAR_SIZES
        if size > max(old, new)
        and sum(n * (size / new) ** power for n, power in zip(counts, powers, strict=False)) <= budget
    ]


def probe_far(example: Example, near: Sequence[tuple[Sizes, Recording]]) -> list[tuple[Sizes, Recording]]:
    """Up to two runs for each axis, at the largest sizes that the model takes and that cost little.

    The other axes move in the second, which tells a bound by one of them from a fixed one.
    """
    (base, first), runs = near[0], list[tuple[Sizes, Recording]]()
    by_axes: dict[tuple[str, ...], list[tuple[Sizes, Recording]]] = {}
    for sizes, recording in near[1:]:
        symbols = tuple(each for each in base if sizes[each] != base[each])
        if symbols in by_axes or not any(each in others for others in by_axes for each in symbols):
            by_axes.setdefault(symbols, []).append((sizes, recording))
    moved = base | {each: own[0][0][each] for symbols, own in by_axes.items() for each in symbols}
    for symbols, own in by_axes.items():
        sizes, recording = max(own, key=lambda run: sum(run[0].values()))
        others = [base, moved]
        for size in _affordable(first, base[symbols[0]], recording, sizes[symbols[0]]):
            if others:
                with suppress(Exception):
                    runs.append((far := others[0] | dict.fromkeys(symbols, size), example.record(far)))
                    del others[0]
    return runs
