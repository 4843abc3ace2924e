"""What programs ask about Apple's GPUs, which inbook does not use."""

from inbook.backends.mps import is_available
from inbook.core.missing import refusing_others
from inbook.cuda import manual_seed

__all__ = ["is_available", "manual_seed"]
__getattr__ = refusing_others(__name__, __all__)
