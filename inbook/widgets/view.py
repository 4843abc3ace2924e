"""What every view is: an ipywidget, a picture and plain text, in one MIME bundle."""

from __future__ import annotations

import base64
import gc
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from inbook.widgets.canvas import Canvas

STATIC = Path(__file__).parent / "static"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>inbook</title><style>:root {{ color-scheme: light dark }}\n{style}</style>
<body><script type="application/json" id="state">{state}</script><script type="module">{script}</script>
"""


def _joined(names: Sequence[str]) -> str:
    # A widget is one module, so its files are joined, and their imports of each other dropped.
    text = "\n".join((STATIC / name).read_text("utf-8") for name in names)
    return re.sub(r"^import [^;]*;\n", "", text, flags=re.MULTILINE)


def to_json(data: object) -> str:
    """Compact JSON. Pass floats that may not be finite through `json_number` first."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def json_number(number: float | None) -> float | str | None:
    """JSON has no NaN or infinity, so they travel as text that JavaScript's `Number` reads."""
    return number if number is None or math.isfinite(number) else json.dumps(number)


@contextmanager
def collection_paused() -> Iterator[None]:
    """A large graph is many small objects and no garbage, so the collector would only rescan them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class View(anywidget.AnyWidget):
    """The base of inbook's views. `print(view)` gives its text, and `selection` follows the user's clicks.

    A subclass names its files in `static/`, and defines `_text` and `_picture`. All that the browser needs
    to hover, fold and scrub goes in `_data` and `_buffer`, since messages don't reach a busy kernel.
    """

    selection = traitlets.Dict(None, allow_none=True).tag(sync=True)
    _data = traitlets.Unicode().tag(sync=True)  # JSON; one string is far quicker to send than a nested trait
    _buffer = traitlets.Bytes().tag(sync=True)

    def __init_subclass__(cls, files: Sequence[str] = ()) -> None:
        if files:
            cls._esm = _joined(["common.js", *(name for name in files if name.endswith(".js"))])
            cls._css = _joined(["common.css", *(name for name in files if name.endswith(".css"))])
        super().__init_subclass__()

    def _text(self) -> str:
        """The same on every machine and every run, since notebook tests compare it."""
        raise NotImplementedError

    def _picture(self) -> Canvas:
        raise NotImplementedError

    def _saved_state(self) -> dict[str, Any]:
        """The traits for a page that has no kernel."""
        return {name: value for name, value in self.get_state().items() if name not in ("_esm", "_css")}

    def __repr__(self) -> str:
        return self._text()

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        picture = self._picture()
        png = base64.b64encode(picture.render("png")).decode()
        return (
            {**data, "text/plain": self._text(), "image/png": png},
            {**metadata, "image/png": {"width": picture.width}},
        )

    def _page(self) -> str:
        state = {
            name: {"base64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value
            for name, value in self._saved_state().items()
        }
        script = str(self._esm).replace("export default", "const widget =") + _joined(["standalone.js"])
        return _PAGE.format(style=self._css, state=to_json(state).replace("<", "\\u003c"), script=script)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the view to a .png, an .svg, or an .html page that works with no kernel and no network."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".png", ".svg", ".html"):
            raise ValueError(
                f"save: the file's name must end in .png, .svg or .html, got {os.fspath(path)!r}"
            )
        Path(path).write_bytes(
            self._page().encode() if suffix == ".html" else self._picture().render(suffix[1:])
        )
