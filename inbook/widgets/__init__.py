"""Notebook views. The only package that imports anywidget or matplotlib, and it loads on first use."""
