"""`show_graph`, which picks the view for what it is given."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from inbook.compiler.rehearsal import compiled_part, latest_outcome, rehearsed
from inbook.graph.reading import read_graph
from inbook.graph.recording import record_if_any
from inbook.graph.undoing import ready_to_run
from inbook.nn import Module
from inbook.widgets.graph.view import GraphView
from inbook.widgets.program.view import CompiledGraphView, ProgramView
from inbook.widgets.view import collection_paused

if TYPE_CHECKING:
    from inbook import Tensor


def _needs_inputs(subject: Any) -> bool:
    try:
        inspect.signature(subject.forward if isinstance(subject, Module) else subject).bind()
    except TypeError:
        return True
    except ValueError:  # it has no signature
        return False
    return False


def _show_compiled(subject: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> ProgramView:
    subject = ready_to_run(subject)
    with rehearsed(subject, args, kwargs) as outcome:
        graph = record_if_any(subject, args, kwargs)
    return ProgramView(outcome) if isinstance(graph, str) else CompiledGraphView(outcome, graph)


def show_graph(
    subject: Tensor | Callable[..., Any], /, *inputs: Any, **named_inputs: Any
) -> GraphView | ProgramView:
    """Draw the ops that made a loss, or those of `model(*inputs)`, with their shapes, values and gradients.

    Call it before `loss.backward()`: it works out the gradients on the side, and changes nothing.
    Afterwards it shows the structure, and the gradients that were kept. `print(view)` gives a table.

    For something from `inbook.compile` it also shows what was fused, and the memory plan. With the inputs
    left out, it shows those alone, for the latest call.
    """
    with collection_paused():
        if not (part := compiled_part(subject)):
            return GraphView(read_graph("show_graph", subject, inputs, named_inputs))
        if inputs or named_inputs or not _needs_inputs(subject):
            return _show_compiled(subject, inputs, named_inputs)
        if (outcome := latest_outcome(part[0])) is None:
            raise TypeError(
                "show_graph: this has no compiled program yet; pass its inputs, or call it a few times first"
            )
        return ProgramView(outcome)
