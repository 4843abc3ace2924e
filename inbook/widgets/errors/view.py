"""`show_error`, and the widget that it returns."""

from __future__ import annotations

import os

from IPython.display import display

from inbook.core.errors import type_name
from inbook.core.explanation import Explanation, explanation_of
from inbook.widgets.canvas import Canvas
from inbook.widgets.errors.picture import paint
from inbook.widgets.errors.sheet import arrange
from inbook.widgets.view import View, to_json


class ErrorView(View, files=["errors.js", "errors.css"]):
    """What `show_error` returns. It holds neither the error nor any tensor.

    `selection` is None, or a dict with the `code` and the `why` of the mend that is being previewed.
    """

    def __init__(self, explanation: Explanation) -> None:
        self._explanation, self._sheet = explanation, arrange(explanation)
        super().__init__(_data=to_json(self._sheet))

    def _text(self) -> str:
        return self._explanation.text(os.path.basename)

    def _picture(self) -> Canvas:
        return paint(self._sheet)


def show_error(error: BaseException) -> ErrorView:
    """Draw a caught shape error: the dimensions lined up, where each operand came from, and likely mends.

    A notebook does this by itself for an error that nothing catches.
    """
    if not isinstance(error, BaseException):
        raise TypeError(f"show_error: expected an exception that was caught, got {type_name(error)}")
    explanation = explanation_of(error)
    if explanation is None or explanation.clash is None:
        raise ValueError(f"show_error: this {type(error).__name__} has no clash of shapes to draw: {error}")
    return ErrorView(explanation)


def display_error(error: BaseException) -> None:
    display(show_error(error))  # type: ignore[no-untyped-call]
