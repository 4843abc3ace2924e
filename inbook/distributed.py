"""What a script asks before it trains on several processes. inbook trains in one, and answers so."""

from typing import Any, NoReturn

from inbook.core.missing import refusing_others

__all__ = ["destroy_process_group", "init_process_group", "is_available", "is_initialized"]
__getattr__ = refusing_others(__name__, __all__)


def is_available() -> bool:
    """Return whether this build can train on several processes."""
    return False


def is_initialized() -> bool:
    """Return whether this process has joined others."""
    return False


def init_process_group(*arguments: Any, **keywords: Any) -> NoReturn:
    """Raise. Scripts import this even when they run alone."""
    raise RuntimeError("init_process_group: inbook trains in one process; run the script without torchrun")


def destroy_process_group(group: object = None) -> NoReturn:
    """Raise, since there is never a group."""
    raise RuntimeError("destroy_process_group: there is no process group, since inbook trains in one process")
