"""A backward pass that hands over some leaves' gradients as soon as each is whole, and not at its end."""

from __future__ import annotations

import heapq
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from inbook.autograd.engine import BackwardPass, ancestors
from inbook.autograd.function import FunctionNode
from inbook.core.node import Edge, Leaf, Node

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Follower(Protocol):
    order: int  # among the followers of one pass

    def begin(self, reached: Mapping[Node, float], is_first: bool, may_nest: bool) -> set[Node]:
        """Return those of the leaves that it wants to hear of. With none, it hears no more.

        Each comes with the sequence number of its first use. With `may_nest`, a custom function might run
        a pass of its own, to other leaves.
        """

    def take(self, leaf: Node) -> None:
        """This leaf's `.grad` has all that it will get."""

    def end(self) -> None: ...

    def abandon(self, error: BaseException) -> None:
        """The pass has failed, so there will be no `end`."""


followers: weakref.WeakSet[Follower] = weakref.WeakSet()


class FollowedPass(BackwardPass):
    def run(self, roots: Sequence[tuple[Edge, Tensor]]) -> None:
        # A leaf is older than its history, so it would come last. It gets the turn after its oldest user.
        self._turns: dict[Node, float] = {
            edge[0]: edge[0].sequence for edge, _ in roots if type(edge[0]) is Leaf
        }
        nodes = ancestors(edge[0] for edge, _ in roots)
        for node in reversed(nodes):
            for position in node.tracked:
                if type(leaf := node.inputs[position][0]) is Leaf:
                    self._turns[leaf] = node.sequence - (position + 1) / (len(node.inputs) + 1)
        reached = (
            self._turns
            if self.targets is None
            else {node: self._turns[node] for node, _ in self.targets if node in self._turns}
        )
        self._wanted: dict[Follower, set[Node]] = {}
        may_nest = any(isinstance(node, FunctionNode) for node in nodes)
        try:
            for follower in sorted(followers, key=lambda each: each.order):
                if leaves := follower.begin(reached, not self._wanted, may_nest):
                    self._wanted[follower] = leaves
            super().run(roots)
            for follower in self._wanted:
                follower.end()
        except BaseException as error:
            for follower in self._wanted:
                follower.abandon(error)
            raise

    def _keep(self, edge: Edge, gradient: Tensor, is_ours: bool) -> None:
        self.totals[edge], node = (gradient, is_ours), edge[0]
        if node not in self.queued:
            self.queued.add(node)
            turn: Any = -self._turns.get(node, node.sequence)
            heapq.heappush(self.queue, (turn, node))

    def _collect(self, edge: Edge) -> Tensor | None:
        gradient = super()._collect(edge)
        for follower, leaves in self._wanted.items():
            if edge[0] in leaves:
                follower.take(edge[0])
        return gradient
