"""The recorded graph, as plain data that views and tools read."""

from inbook.graph.history import read_history
from inbook.graph.structure import Graph

__all__ = ["Graph", "read_history"]
