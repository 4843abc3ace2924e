"""Runs a notebook's function on several ranks, through ipyparallel, and shows them as one run."""
