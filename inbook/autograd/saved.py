"""Checks that what a node saved for backward is still there, and still what it was."""

from inbook.core.array import Array
from inbook.core.errors import explained
from inbook.core.node import Node
from inbook.core.source import describe_source


class StaleHistoryError(RuntimeError):
    """What backward needs was freed, or written over."""


def check_unspent(node: Node) -> None:
    if node.is_spent:
        name, source = node.origin
        raise explained(
            StaleHistoryError(
                "Trying to backward through the graph a second time, but the first freed what it saved. "
                "Compute the loss again, detach() any state that is carried between steps, or pass "
                f"retain_graph=True to the first backward.\n  reached {name} at {describe_source(source)}"
            )
        )


def check_unchanged(node: Node, array: Array, version: int) -> None:
    write = array.storage.last_write
    if array.storage.version != version and write is not None:
        name, source = node.origin
        raise explained(
            StaleHistoryError(
                f"a tensor of shape {array.layout.shape} that backward needs has been modified by an inplace "
                f"operation.\n  saved by {name} at {describe_source(source)}"
                f"\n  then written by {write[0]} at {describe_source(write[1])}"
            )
        )
