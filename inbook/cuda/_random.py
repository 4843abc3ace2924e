"""The GPU's random numbers take their keys from the default generator, so its seed and state are theirs."""

from collections.abc import Iterable

from inbook._tensor import Tensor
from inbook.cuda._devices import Device, device_count, index_of, is_available
from inbook.ops.arguments import integer
from inbook.ops.generator import default_generator


def manual_seed(seed: int) -> None:
    """Seed the GPU's random numbers, and with them the CPU's. With no GPU it does nothing."""
    seed = integer("seed", seed)
    if is_available():
        default_generator.manual_seed(seed)


def seed() -> None:
    """Like `manual_seed`, with an unpredictable seed."""
    if is_available():
        default_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    """Return the seed of the GPU's random numbers."""
    index_of(None)
    return default_generator.initial_seed()


def get_rng_state(device: Device = "cuda") -> Tensor:
    """Return the position of the GPU's random numbers."""
    index_of(device)
    return default_generator.get_state()


def set_rng_state(new_state: Tensor, device: Device = "cuda") -> None:
    """Go back to a position that `get_rng_state` gave. With no GPU it does nothing."""
    if is_available():
        index_of(device)
        default_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """Return `get_rng_state` of each GPU."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Go back to the positions that `get_rng_state_all` gave, on whichever machine."""
    for state in new_states:
        set_rng_state(state)
