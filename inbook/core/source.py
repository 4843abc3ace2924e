"""Which line of the user's program is running, and in which layer."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from inbook.core.state import Scope

# An instruction of the user's. Its line number takes a search to find, so that waits until it is shown.
Source: TypeAlias = tuple[CodeType, int]
# What made a tensor: the name of an op, and where it was called.
Origin: TypeAlias = tuple[str, Source]


class Cut(tuple[str, Source]):
    """The origin of a tensor whose gradient something has cut off. It holds no history."""

    reason: str  # "detach", "no_grad", "frozen" or "integer"
    source: Source  # of the cut, which may be many ops back


def cut_origin(origin: Origin, reason: str, source: Source) -> Cut:
    cut = Cut(origin)
    cut.reason, cut.source = reason, source
    return cut


_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_inbooks(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def calling_frame() -> FrameType:
    """The innermost frame outside inbook. It is called from at least two frames inside."""
    frame: FrameType = sys._getframe(3)
    while frame.f_code.co_filename.startswith(_PACKAGE) and (outer := frame.f_back):
        frame = outer
    return frame


def calling_source() -> Source:
    frame = calling_frame()
    return frame.f_code, frame.f_lasti


def locate(source: Source) -> tuple[str, int, str]:
    """The file name, line number and text."""
    code, offset = source
    number = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    number = number or code.co_firstlineno
    return code.co_filename, number, linecache.getline(code.co_filename, number).strip()


def place_and_text(source: Source, shorten: Callable[[str], str] = str) -> tuple[str, str]:
    """Such as "Cell In[3], line 2", and what stands there."""
    filename, number, text = locate(source)
    # A notebook's cells are compiled under temporary names, which only its shell can translate.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(filename)
    return f"{' '.join(cell) if cell else shorten(filename)}, line {number}", text


def describe_source(source: Source) -> str:
    return ": ".join(filter(None, place_and_text(source)))


class LayerNames:
    """Names modules as the outermost running one does (`encoder.2.norm`), indexing each model once."""

    def __init__(self) -> None:
        self._paths: dict[object, dict[int, str]] = {}

    def __call__(self, scope: Scope) -> list[tuple[str, str]]:
        """The path and class name of each module in a scope, outermost first."""
        running = []
        while scope:
            reference, kind, scope = scope
            running.append((reference(), kind.__name__))
        layers: list[tuple[str, str]] = []
        paths: dict[int, str] = {}
        prefix = ""
        for module, kind_name in reversed(running):
            if id(module) not in paths:
                # A module that its caller never registered, or that is gone, goes by its class.
                prefix = f"{layers[-1][0]}.<{kind_name}>" if layers else ""
                paths = self._paths_under(module)
            layers.append((f"{prefix}.{paths.get(id(module), '')}".strip("."), kind_name))
        return layers

    def _paths_under(self, root: object) -> dict[int, str]:
        if id(root) not in self._paths:
            named: Iterable[tuple[str, object]] = getattr(root, "named_modules", list)()
            self._paths[id(root)] = {id(module): path for path, module in named}
        return self._paths[id(root)]
