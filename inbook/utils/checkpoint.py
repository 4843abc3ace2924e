"""Trading time for memory: part of a forward pass drops what it saved, and runs again during backward."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from inbook._tensor import Tensor
from inbook.autograd.engine import ancestors
from inbook.autograd.grad_mode import enable_grad, is_grad_enabled
from inbook.autograd.saved import check_unchanged
from inbook.core.errors import explained
from inbook.core.missing import refusing_others
from inbook.core.node import Node, OpNode
from inbook.core.source import calling_source
from inbook.core.state import current
from inbook.core.tensor_base import edge_of
from inbook.ops.autocasting import call_under
from inbook.random import fork_rng, get_rng_state, set_rng_state

__all__ = ["checkpoint", "checkpoint_sequential"]
__getattr__ = refusing_others(__name__, __all__)

Result = TypeVar("Result")


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(part)


def _recorded(run: Callable[[], Result]) -> tuple[Result, Node, list[OpNode]]:
    """The result of `run`, a node that marks its start, and those of its ops that saved something."""
    start = Node()
    start.start(("checkpoint", calling_source()), None)
    result = run()
    roots = [edge[0] for edge in map(edge_of, _tensors_in(result)) if edge]
    nodes = (node for node in ancestors(roots, start.sequence) if node.sequence > start.sequence)
    return result, start, [node for node in nodes if isinstance(node, OpNode) and node.saved]


class _Dropped:
    """Stands for a node's list of saved arrays, and has them computed again when it is first read."""

    def __init__(self, segment: _Segment, node: OpNode) -> None:
        self.segment = segment
        # The first run's versions are kept, so that backward still notices a weight that was written to.
        self.versions = [version for _, _, version in node.saved]
        self.entries: list[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self.entries is None:
            self.segment.run_again()
        return iter(self.entries or ())


class _Segment:
    """What it takes to repeat one call."""

    def __init__(self, run: functools.partial[Any], keeps_random_state: bool) -> None:
        self.run, self.random_state = run, get_rng_state() if keeps_random_state else None
        self.autocast = current.state.autocast
        arrays = [tensor._array for tensor in _tensors_in((run.args, run.keywords))]
        self.inputs = [(array, array.storage.version) for array in arrays]
        # Held weakly, so that the arrays are freed as backward passes their nodes.
        self.dropped: WeakValueDictionary[int, _Dropped] = WeakValueDictionary()

    def run_first(self) -> Any:
        result, self.start, nodes = _recorded(self.run)
        self.steps = _steps(nodes)
        for index, node in enumerate(nodes):
            self.dropped[index] = node.saved = _Dropped(self, node)  # type: ignore[assignment]
        return result

    def run_again(self) -> None:
        for array, version in self.inputs:
            check_unchanged(self.start, array, version)
        with enable_grad(), contextlib.nullcontext() if self.random_state is None else fork_rng():
            if self.random_state is not None:
                set_rng_state(self.random_state)
            nodes = call_under(self.autocast, _recorded, self.run)[2]
        if _steps(nodes) != self.steps:
            raise explained(RuntimeError("checkpoint: the function ran other ops or shapes the second time"))
        for index, dropped in self.dropped.items():
            pairs = zip(nodes[index].saved, dropped.versions, strict=True)
            dropped.entries = [(place, array, version) for (place, array, _), version in pairs]


def _steps(nodes: list[OpNode]) -> list[tuple[object, ...]]:
    return [(node.plan.op, node.tracked, [each.shape for each in node.output_layouts]) for node in nodes]


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Result:
    """Return `function(*args, **kwargs)`, keeping its arguments for backward instead of its activations.

    Backward calls it again, with the same random numbers if `preserve_rng_state`. Whatever `use_reentrant`
    says, every parameter gets its gradient, and `autograd.grad` and second derivatives work.
    """
    if unsupported := sorted(kwargs.keys() & {"context_fn", "debug", "determinism_check", "early_stop"}):
        raise TypeError(f"checkpoint: {unsupported[0]}= is not supported")
    run = functools.partial(function, *args, **kwargs)
    result: Result = _Segment(run, preserve_rng_state).run_first() if is_grad_enabled() else run()
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Pass `input` through the layers in `segments` runs, each but the last under `checkpoint`."""
    layers = list(functions)
    if not 0 < segments <= len(layers):
        raise ValueError(f"checkpoint_sequential: can't cut {len(layers)} layers into {segments} segments")
    length = len(layers) // segments
    last = length * (segments - 1)
    for first in range(0, last, length):
        part = layers[first : first + length]
        input = checkpoint(_through, part, input, preserve_rng_state=preserve_rng_state)
    return _through(layers[last:], input)


def _through(layers: list[Callable[[Any], Any]], value: Any) -> Any:
    for layer in layers:
        value = layer(value)
    return value
