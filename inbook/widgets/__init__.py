"""Notebook views. The only package that imports anywidget or matplotlib, and it loads on first use."""

from inbook.widgets.graph_view import GraphView, show_graph

__all__ = ["GraphView", "show_graph"]
