"""Gets a graph from whatever a view was given: a tensor, or a model and its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from inbook.core.errors import not_a_tensor
from inbook.core.tensor_base import is_a_tensor
from inbook.graph.history import read_history
from inbook.graph.recording import record_run
from inbook.graph.structure import Graph

AFTER_BACKWARD = (
    "backward() has already run, so only the gradients that it kept are shown. "
    "To see them all, call {caller} before backward(), or between backward(retain_graph=True) and step()."
)


def read_graph(
    caller: str, subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, with_values: bool = True
) -> Graph:
    if callable(subject):
        graph = record_run(subject, args, kwargs, caller=caller, with_values=with_values)
    elif not is_a_tensor(subject):
        raise not_a_tensor(caller, "the first argument", subject, "a Tensor or a model")
    elif args or kwargs:
        raise TypeError(f"{caller}: give a tensor alone, or else a model and its inputs")
    else:
        graph = read_history(subject, caller=caller, with_values=with_values)
    if not graph.has_all_gradients:
        graph.notes.insert(0, AFTER_BACKWARD.format(caller=caller))
    return graph
