"""The GPU toolkits that this build was made with, which notebooks print beside `__version__`."""

from inbook.core.missing import refusing_others

__all__ = ["cuda", "hip"]
__getattr__ = refusing_others(__name__, __all__)

cuda: str | None = None
hip: str | None = None
