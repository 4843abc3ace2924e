"""Seeding the default random generator, and saving its state."""

import contextlib
from collections.abc import Iterator, Sequence

from inbook.core.devices import wants_gpu
from inbook.core.missing import refusing_others
from inbook.ops.generator import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]
__getattr__ = refusing_others(__name__, __all__)


@contextlib.contextmanager
def fork_rng(devices: Sequence[object] | None = None, enabled: bool = True) -> Iterator[None]:
    """A `with` block after which the random numbers go on as if it had drawn none.

    `devices` lists GPUs. Their numbers come from the same generator, and so are put back in any case.
    """
    if devices and enabled:
        wants_gpu("cuda")
    before = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(before)
