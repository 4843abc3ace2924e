"""Tiles over a chart of blocks over tables: the form that a profile and a compiled program share."""
