"""The error for a name of PyTorch's that inbook lacks."""

from collections.abc import Callable, Iterable
from typing import NoReturn


def lacking(owner: str, name: str, offered: Iterable[str]) -> str:
    """Say that `owner` lacks a name, and which of those that it offers are nearest."""
    by_spelling = {each.lower(): each for each in offered if not each.startswith("_")}
    import difflib  # slow to import, and only needed here

    nearest = difflib.get_close_matches(name.lower(), by_spelling, n=3, cutoff=0.5)
    advice = (
        f" The nearest that it has: {', '.join(by_spelling[each] for each in nearest)}." if nearest else ""
    )
    return f"inbook offers the commonly used part of PyTorch, and {owner}.{name} is not in it.{advice}"


class _Message:
    """Finds the nearest names only if it is read: libraries probe tensors with `hasattr` all the time."""

    def __init__(self, owner: str, name: str, offered: Iterable[str]) -> None:
        self.owner, self.name, self.offered = owner, name, offered

    def __str__(self) -> str:
        subject = f"module {self.owner!r}" if self.owner.startswith("inbook") else f"{self.owner!r} object"
        plain = f"{subject} has no attribute {self.name!r}"
        return (
            plain if self.name.startswith("_") else f"{plain}: {lacking(self.owner, self.name, self.offered)}"
        )

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def no_such_name(owner: str, name: str, offered: Iterable[str]) -> AttributeError:
    """The error for the `__getattr__` of a namespace or class to raise."""
    return AttributeError(_Message(owner, name, offered), name=name)


def refusing_others(module: str, offered: Iterable[str]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, which Python calls only for a name that the module lacks."""

    def refuse(name: str) -> NoReturn:
        raise no_such_name(module, name, offered)

    return refuse
