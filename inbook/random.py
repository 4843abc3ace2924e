"""Seeding the default random generator, and saving its state."""

from inbook.core.missing import refusing_others
from inbook.ops.generator import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]
__getattr__ = refusing_others(__name__, __all__)
