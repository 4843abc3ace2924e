"""Gets a graph from whatever a view was given: a tensor, or a model and its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from inbook.core.errors import not_a_tensor
from inbook.core.tensor_base import is_a_tensor
from inbook.graph.history import read_history
from inbook.graph.recording import record_run
from inbook.graph.structure import Graph


def read_graph(
    caller: str, subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, with_values: bool = True
) -> Graph:
    if callable(subject):
        return record_run(subject, args, kwargs, caller=caller, with_values=with_values)
    if not is_a_tensor(subject):
        raise not_a_tensor(caller, "the first argument", subject, "a Tensor or a model")
    if args or kwargs:
        raise TypeError(f"{caller}: give a tensor alone, or else a model and its inputs")
    return read_history(subject, caller=caller, with_values=with_values)
