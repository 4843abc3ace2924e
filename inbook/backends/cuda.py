"""The settings of matrix products on NVIDIA GPUs."""

from inbook import _settings
from inbook.backend import gpu
from inbook.core.missing import refusing_others

__all__ = ["is_built", "matmul"]
__getattr__ = refusing_others(__name__, __all__)


class _Matmul:
    """The settings of matrix products."""

    @property
    def allow_tf32(self) -> bool:
        """Whether a GPU may round float32 inputs to 10 bits of mantissa."""
        return _settings.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allow: bool) -> None:
        _settings.set_float32_matmul_precision("high" if allow else "highest")


matmul = _Matmul()


def is_built() -> bool:
    """Return whether this build has kernels for NVIDIA GPUs, and one to run them on."""
    return gpu.machine.count() > 0
