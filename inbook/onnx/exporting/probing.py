"""Runs the model on its example, and at other sizes of each dynamic axis."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import inbook
from inbook import Tensor
from inbook.core.errors import type_name
from inbook.graph.undoing import modules_of, tensors_in, undone_afterwards
from inbook.onnx.exporting.recording import Recording

Sizes: TypeAlias = dict[str, int]  # by symbol

SIZES_OF_EACH = 4  # two fix a line, and the others check it
FEWEST_SIZES = 3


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

    def record(self, sizes: Sizes) -> Recording:
        symbols = iter(self.symbols)

        def resized(tensor: Tensor) -> Tensor:
            """By repeating its own elements, so that tokens and labels stay in range."""
            for axis, symbol in next(symbols).items():
                places = inbook.arange(sizes[symbol], device=tensor.device) % tensor.shape[axis]
                tensor = tensor.detach().index_select(axis, places)
            return tensor.detach().clone(memory_format=inbook.contiguous_format)

        (args, kwargs), recording = _mapped((self.args, self.kwargs), resized), Recording(self.opset)
        with undone_afterwards(self.model, ()):
            if self.training is not None and (modules := modules_of(self.model)):
                modules[0].train(self.training)
            with recording.listening():
                for name, tensor in zip(self.input_names, tensors_in(args, kwargs), strict=True):
                    recording.start("input", name, tensor)
                for name, tensor in self.weights.items():
                    recording.start("weight", name, tensor)
                recording.outputs = [recording.read(each) for each in _results(self.model(*args, **kwargs))]
        return recording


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
        except (AssertionError, IndexError, RuntimeError, ValueError) as error:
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
    except (AssertionError, IndexError, RuntimeError, ValueError) as error:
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
