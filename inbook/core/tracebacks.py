"""Ends an explained error's traceback at the user's line, when Python or IPython comes to show it.

Frames join a traceback as the stack unwinds, so they can't be left out where the error is raised.
"""

from __future__ import annotations

import dis
import functools
import importlib
import os
import sys
import threading
from types import TracebackType

from inbook.core.explanation import Explanation, explanation_of
from inbook.core.source import is_inbooks


def _module(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__"))


def _is_deliberate(innermost: TracebackType) -> bool:
    """Whether a `raise` made the error, or a layer's call whose arguments don't fit its `forward`."""
    code = innermost.tb_frame.f_code
    is_raise = dis.opname[code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
    return is_raise or code.co_qualname == "Module.__call__"


def _shortened(error: BaseException) -> TracebackType | None:
    """The traceback without inbook's frames, unless the fault may lie in one of them."""
    entry = whole = error.__traceback__
    explanation = explanation_of(error)
    if explanation is None or os.environ.get("INBOOK_FULL_TRACEBACK", "") not in ("", "0"):
        return whole
    users: list[TracebackType] = []
    below: list[TracebackType] = []  # inbook's frames under the user's last
    while entry:
        if is_inbooks(entry.tb_frame.f_code):
            below.append(entry)
        else:
            users.append(entry)
            below = []
        entry = entry.tb_next
    in_gradient_rule = explanation.clash and "inbook.autograd.engine" in map(_module, below)
    if not users or in_gradient_rule or (below and not _is_deliberate(below[-1])):
        return whole
    for user in reversed(users):
        entry = TracebackType(entry, user.tb_frame, user.tb_lasti, user.tb_lineno)
    return entry


def _shorten_chain(error: BaseException | None) -> None:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        error.__traceback__ = _shortened(error)
        error = error.__cause__ or error.__context__


def _print_uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    _shorten_chain(error)
    sys.__excepthook__(kind, error, error.__traceback__ or traceback)


def _print_uncaught_in_thread(failure: threading.ExceptHookArgs) -> None:
    kind, error, traceback, thread = failure
    _shorten_chain(error)
    traceback = traceback if error is None else error.__traceback__
    threading.__excepthook__(threading.ExceptHookArgs((kind, error, traceback, thread)))


def _render_in_ipython(explanation: Explanation) -> list[str]:
    # Bound to the error itself, this would form a cycle, and keep a caught error's tensors alive.
    shell, error = sys.modules["IPython"].get_ipython(), getattr(sys, "last_value", None)
    if error is None or explanation_of(error) is not explanation:  # a handler of the user's has shown it
        return [explanation.text()]
    _shorten_chain(error)
    traceback = sys.last_traceback = error.__traceback__  # where %debug opens
    while traceback and traceback.tb_next and _module(traceback).startswith("IPython."):
        traceback = traceback.tb_next
    arguments = error.args
    try:
        # IPython asks again for its history, and for %tb. Those get the whole message and no drawing.
        if explanation.clash and hasattr(shell, "kernel") and not vars(error).get("_is_drawn"):
            vars(error)["_is_drawn"] = True
            importlib.import_module("inbook.widgets.errors.view").display_error(error)
            error.args = (str(error).replace(explanation.text(), explanation.headline),)
        return list(shell.InteractiveTB.structured_traceback(type(error), error, traceback, tb_offset=0))
    finally:
        error.args = arguments


def shorten_when_shown(error: BaseException, explanation: Explanation) -> None:
    """A hook that someone else has set stays, and gets the whole traceback."""
    vars(error)["_render_traceback_"] = functools.partial(_render_in_ipython, explanation)
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _print_uncaught
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _print_uncaught_in_thread
