"""Mixed precision: products in bfloat16 or float16, with float32 weights. See docs/mixed-precision.md."""

from inbook.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from inbook.amp.grad_scaler import GradScaler
from inbook.core.missing import refusing_others

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
__getattr__ = refusing_others(__name__, __all__)
