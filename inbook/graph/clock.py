"""Times ops, which on a GPU return before their work is done."""

from time import perf_counter

from inbook.backend import gpu


def when_done() -> float:
    """The time in seconds, once every op that has been called has finished."""
    gpu.machine.wait()
    return perf_counter()
