"""Notices when earlier steps' graphs stay alive, and finds the line that keeps them."""

from __future__ import annotations

import gc
import sys
import weakref
from types import FrameType
from typing import Any

from inbook.autograd.engine import ancestors
from inbook.core.node import Node, moment
from inbook.core.source import is_inbooks
from inbook.diagnose.evidence import PassFacts
from inbook.diagnose.naming import Names
from inbook.diagnose.transcript import Reading
from inbook.graph.undoing import tensors_in

MOST_FOLLOWED = 16  # passes
# The loop's own variables hold the last step's graph, and a "best so far" may hold another.
SUSPICIOUS = 3
_JOINS = ("add", "cat", "lerp", "mul", "slice")


class Retention:
    def __init__(self, facts: PassFacts, names: Names) -> None:
        self.facts, self.names = facts, names
        self._nodes: list[weakref.ref[Node]] = []
        self._has_collected = self._is_profiling = False
        self._profiled_steps = self._history = self._last_pass = self._passes = 0

    def _alive(self) -> int:
        return len({id(node) for each in self._nodes if (node := each()) is not None})

    def follow(self, node: Node) -> None:
        """Count the nodes of earlier steps that live on, and add this step's."""
        self.stop()
        self._passes += 1
        if self._passes > MOST_FOLLOWED:
            return
        # Several graphs may be made first, and then each be given its backward().
        is_old, self._last_pass = node.sequence < self._last_pass, moment()
        if is_old:
            return
        if self._alive() >= SUSPICIOUS and not self._has_collected:
            self._has_collected = True
            gc.collect(1)
        self.facts.kept_graphs = max(self.facts.kept_graphs, self._alive())
        self._nodes.append(weakref.ref(node))
        if self.lacks_a_line and self._profiled_steps < 3 and sys.getprofile() is None:
            self._is_profiling, self._profiled_steps = True, self._profiled_steps + 1
            sys.setprofile(self._see_call)

    @property
    def lacks_a_line(self) -> bool:
        is_following = self._passes < MOST_FOLLOWED
        return is_following and self.facts.kept_graphs >= SUSPICIOUS and self.facts.kept_at is None

    def look_for_line(self, reading: Reading) -> None:
        """An op that joins a result from before the last backward() to a new one keeps that one's graph."""
        carriers = [
            (place, tensor._edge[0])
            for place, entry in enumerate(reading.entries)
            if entry.node is not None
            for tensor in reading.from_outside(place)
            if tensor._edge and tensor.grad_fn
        ]
        sums = [p for p, _ in carriers if p not in reading.needed and reading.entries[p].name in _JOINS]
        # A state that is carried from step to step, and never detached, makes the graph ever longer.
        history = len(ancestors(node for place, node in carriers if place in reading.needed))
        if sums:
            self.facts.kept_at, self.facts.kept_by = reading.site(sums[-1]).called, "sum"
        elif history > self._history > 0:
            self.facts.kept_at, self.facts.kept_by = self.facts.place, "history"
        self._history = history

    def _see_call(self, frame: FrameType, event: str, method: Any) -> None:
        """Appending to a list is no op, so for a step or two the interpreter is asked to report it."""
        if event != "c_return" or method.__name__ != "append" or is_inbooks(frame.f_code):
            return
        holder = getattr(method, "__self__", None)
        if (
            isinstance(holder, list)
            and len(holder) >= SUSPICIOUS
            and any(x.grad_fn for x in tensors_in(holder[-1], holder[-2]))
        ):
            self.facts.kept_at, self.facts.kept_by = self.names.place((frame.f_code, frame.f_lasti)), "list"

    def stop(self) -> None:
        if self._is_profiling:
            self._is_profiling = False
            sys.setprofile(None)
