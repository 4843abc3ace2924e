"""What a program may permit or demand of the arithmetic. The CPU kernels meet the strictest choices."""

from inbook.backend import gpu

_matmul_precision = "highest"
_is_deterministic = False


def set_float32_matmul_precision(precision: str) -> None:
    """Permit ("high", "medium") or forbid ("highest") less precise products. The CPU's are always full."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision must be 'highest', 'high' or 'medium', got {precision!r}")
    _matmul_precision, gpu.allows_tf32[0] = precision, precision != "highest"


def get_float32_matmul_precision() -> str:
    """Return what `set_float32_matmul_precision` chose."""
    return _matmul_precision


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Demand the same bits on every run. The CPU kernels always give them, so nothing raises or warns."""
    global _is_deterministic
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: mode must be True or False, got {mode!r}")
    _is_deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """Return what `use_deterministic_algorithms` chose."""
    return _is_deterministic
