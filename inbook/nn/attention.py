"""Choosing a kernel for attention. inbook has one, which serves every choice."""

import contextlib
import enum
from collections.abc import Iterator, Sequence

from inbook.core.missing import refusing_others

__all__ = ["SDPBackend", "sdpa_kernel"]
__getattr__ = refusing_others(__name__, __all__)


class SDPBackend(enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`."""

    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """A `with` block that changes nothing: the one kernel takes any mask, and has second derivatives."""
    for backend in backends if isinstance(backends, list | tuple) else [backends]:
        if not isinstance(backend, SDPBackend):
            raise TypeError(f"sdpa_kernel: expected an SDPBackend or a list of them, got {backend!r}")
    yield
