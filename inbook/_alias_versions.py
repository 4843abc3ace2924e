"""The versions that the alias reports. Programs read them to learn which names they may use."""

import importlib.metadata
import operator
import re
from collections.abc import Callable
from typing import Any


def _release(version: object) -> tuple[int, ...] | None:
    """The leading numbers of a version, less trailing zeros, so that 2.13 is 2.13.0."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, re.sub(r"(\.0+)+$", "", found[0]).split("."))) if found else None


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    return lambda self, other: (
        NotImplemented if (theirs := _release(other)) is None else compare(_release(self), theirs)
    )


class Version(str):
    """A string that compares by its numbers, as PyTorch's does: as plain text, "2.13" is less than "2.5"."""

    __lt__, __le__, __gt__, __ge__ = map(_by_release, (operator.lt, operator.le, operator.gt, operator.ge))


# The releases whose language inbook speaks.
VERSIONS = {"torch": Version("2.13.0+inbook"), "torchvision": Version("0.28.0+inbook")}


class _Metadata(importlib.metadata.Distribution):
    def __init__(self, package: str) -> None:
        self._text = f"Name: {package}\nVersion: {VERSIONS[package]}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return importlib.metadata.distribution("inbook").locate_file(path)


def distributions(package: str | None) -> list[importlib.metadata.Distribution]:
    """What `importlib.metadata.version(package)` reads."""
    return [_Metadata(package)] if package in VERSIONS else []
