"""How many threads the kernels use."""

import operator
import os

from inbook.backend.library import lib


def get_num_threads() -> int:
    """Return the number of threads that a kernel may use."""
    return int(lib.ib_thread_count())


def set_num_threads(count: int, /) -> None:
    """Set the number of threads that a kernel may use. Results have the same bits for any number."""
    if not 0 < operator.index(count) < 2**31:
        raise RuntimeError(f"the number of threads must be positive, got {count}")
    lib.ib_set_thread_count(count)


STARTING_THREADS = get_num_threads()  # one for each processor that this process may use

if _asked := os.environ.get("INBOOK_NUM_THREADS"):
    if not _asked.isdecimal():
        raise ImportError(f"INBOOK_NUM_THREADS must be a whole number, got {_asked!r}")
    set_num_threads(int(_asked))
