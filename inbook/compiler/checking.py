"""`compile(check=True)`: replay a call, undo it, run it eagerly, and compare all that the two left behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from inbook.autograd.grad_mode import no_grad
from inbook.compiler.nests import holder_of, is_same, keys_of
from inbook.compiler.recording import Binding, Recording
from inbook.core.state import State
from inbook.core.tensor_base import is_a_tensor, made_here
from inbook.ops.comparison import isclose

# Only a folded batch norm changes any bits.
TOLERANCE = {1: 0.0, 2: 2e-2, 4: 1e-4, 8: 1e-9}  # by a float's bytes, and relative to the largest element


class Backup:
    """Copies of some tensors' values, to put back."""

    def __init__(self, tensors: list[Any], indices: Iterable[int]) -> None:
        arrays = [tensors[index]._array for index in indices]
        self.copies = [(array, array.converted(array.layout.like())) for array in arrays]
        self._versions = [(tensor._array.storage, tensor._array.storage.version) for tensor in tensors]

    def restore(self) -> None:
        for array, copy in self.copies:
            array.assign(copy)
        for storage, version in self._versions:
            storage.version = version


def _differences(replayed: Any, eager: Any, label: str) -> Iterator[str]:
    if is_a_tensor(replayed) and is_a_tensor(eager):
        kinds = [(tuple(each.shape), each.dtype, each.requires_grad) for each in (replayed, eager)]
        if kinds[0] != kinds[1]:
            yield f"{label} has the shape, dtype and requires_grad {kinds[0]}, but eagerly {kinds[1]}"
        elif eager.numel() and not eager.is_floating_point():
            yield from [f"{label} has other values"] * bool((replayed != eager).any())
        elif eager.numel():
            allowed = TOLERANCE[eager.itemsize] * eager.nan_to_num(0, 0, 0).abs().max().item()
            if not isclose(replayed, eager, 0, allowed, equal_nan=True).all():
                yield f"{label} differs by up to {(replayed - eager).abs().max().item():.3g}"
    elif type(replayed) is type(eager) and (keys := keys_of(eager)) is not None and keys == keys_of(replayed):
        for key in keys:
            yield from _differences(holder_of(replayed)[key], holder_of(eager)[key], f"{label}[{key!r}]")
    elif type(replayed) is type(eager) and replayed is not eager and hasattr(eager, "__dict__"):
        yield from _differences(vars(replayed), vars(eager), label)
    elif not is_same(replayed, eager):
        yield f"{label} is {replayed!r}, but eagerly {eager!r}"


def checked_call(state: State, recording: Recording, binding: Binding, run_eagerly: Callable[[], Any]) -> Any:
    effects, (given, floats) = recording.effects, binding
    before = Backup(given, effects.last_writes)
    lists = recording.replay(state, binding, commits=False), given, floats
    after = Backup(given, effects.last_writes)
    gradients = {index: template(*lists) for index, template in effects.gradients}
    gradients = {index: gradients.get(index, tensor._grad) for index, tensor in enumerate(given)}
    assignments = [(slot, template(*lists)) for slot, template in effects.assignments]
    replayed = effects.result(*lists)
    before.restore()

    result = run_eagerly()
    pairs = [
        (replayed, result, "the result"),
        *((value, slot.get(), slot.label) for slot, value in assignments),
    ]
    pairs += [
        (value, given[index]._grad, f"{effects.labels[index]}.grad") for index, value in gradients.items()
    ]
    for index, (array, copy) in zip(effects.last_writes, after.copies, strict=True):
        pairs.append((made_here(copy, "check"), made_here(array, "check"), effects.labels[index]))
    with no_grad():
        if difference := next((each for pair in pairs for each in _differences(*pair)), None):
            raise RuntimeError(f"compile(check=True): the replay and the eager call disagree: {difference}")
    return result
