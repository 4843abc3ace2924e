"""The GPU toolkits that inbook uses, which notebooks print beside `__version__`."""

from inbook.backend import gpu
from inbook.core.missing import no_such_name

__all__ = ["cuda", "hip"]

cuda: str | None  # such as "13.0", or None with no GPU; found when it is first asked for
hip: str | None = None


def __getattr__(name: str) -> str | None:
    if name != "cuda":
        raise no_such_name(__name__, name, __all__)
    if not gpu.machine.count():
        return None
    major, rest = divmod(gpu.machine.cupy.cuda.runtime.runtimeGetVersion(), 1000)
    return f"{major}.{rest // 10}"
