"""What programs ask about Apple's GPUs, which inbook does not use."""

from inbook.backends.mps import is_available
from inbook.core.missing import refusing_others
from inbook.ops.arguments import integer

__all__ = ["is_available", "manual_seed"]
__getattr__ = refusing_others(__name__, __all__)


def manual_seed(seed: int) -> None:
    """Do nothing, as PyTorch does where there is no Apple GPU."""
    integer("seed", seed)
