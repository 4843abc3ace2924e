"""A tensor's text, character for character as PyTorch writes it."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from inbook.core.dtypes import get_default_dtype

if TYPE_CHECKING:
    from inbook._tensor import Tensor

__all__ = ["format_tensor", "set_printoptions"]


@dataclasses.dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: float = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _PROFILES["default"]


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: float | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. An option left out keeps its value, except `sci_mode`.

    Args:
        precision: Digits after the decimal point (4 at first).
        threshold: A tensor with more elements than this is shortened with `...` (1000).
        edgeitems: Entries that a shortened tensor shows at each end of each dimension (3).
        linewidth: Characters per line (80).
        profile: "default", "short" or "full": a set of values, which the other arguments override.
        sci_mode: Whether to use scientific notation. None decides from each tensor's values.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile must be 'default', 'short' or 'full', but got {profile!r}")
    changes: dict[str, Any] = {"sci_mode": sci_mode}
    for name, value, kind in (
        ("precision", precision, numbers.Integral),
        ("threshold", threshold, numbers.Real),
        ("edgeitems", edgeitems, numbers.Integral),
        ("linewidth", linewidth, numbers.Real),
    ):
        if value is None:
            continue
        # Checked now, or every later print would fail, far from the cause.
        if not isinstance(value, kind):
            wanted = "an integer" if kind is numbers.Integral else "a number"
            raise TypeError(f"{name} must be {wanted}, but got {type(value).__name__}")
        if value < 0:
            raise ValueError(f"{name} must not be negative, but got {value}")
        changes[name] = value
    _options = dataclasses.replace(_options if profile is None else _PROFILES[profile], **changes)


def format_tensor(tensor: Tensor) -> str:
    """The text of `repr(tensor)`. Only the elements that it shows are read."""
    kind = type(tensor)
    text = "tensor(" if kind.__module__.partition(".")[0] == "inbook" else f"{kind.__name__}("
    indent = len(text)
    if tensor.numel() == 0:
        text += "[]"
    else:
        data = tensor.detach()
        values = _edges(data) if data.numel() > _options.threshold else data.tolist()
        write, width = _number_style(list(_flatten(values)))
        text += _lay_out(values, data.ndim, indent, write, width)

    column = len(text) - text.rfind("\n") + 1
    for suffix in _suffixes(tensor):
        column += len(", ") + len(suffix)
        if column > _options.linewidth:
            text += ",\n" + " " * indent + suffix
            column = indent + len(suffix)
        else:
            text += ", " + suffix
    return text + ")"


def _edges(data: Tensor) -> Any:
    """Like `data.tolist()`, with `...` in place of the middle of each long dimension."""

    def entries(part: Tensor) -> Any:
        return part.tolist() if part.ndim == 1 else [_edges(part[row]) for row in range(len(part))]

    if data.ndim == 0:
        return data.tolist()
    edge = _options.edgeitems
    if len(data) <= 2 * edge:
        return entries(data)
    return [*entries(data[:edge]), ..., *entries(data[len(data) - edge :])]


def _flatten(values: Any) -> Iterator[float]:
    if isinstance(values, list):
        for entry in values:
            yield from _flatten(entry)
    elif values is not ...:
        yield values


def _number_style(values: list[float]) -> tuple[Callable[[float], str], int]:
    """One way to write all these numbers, and the width of their column."""
    if values and not isinstance(values[0], float):
        return str, max(len(str(value)) for value in values)

    # Zeros, infinities and NaNs have no say in the notation, nor in the width.
    telling = [value for value in values if value != 0 and math.isfinite(value)]
    if not telling:
        return _whole_float, 1
    scientific = _options.sci_mode
    if scientific is None:
        smallest, largest = min(map(abs, telling)), max(map(abs, telling))
        scientific = largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4

    write: Callable[[float], str]
    if not scientific and all(value.is_integer() for value in telling):
        write = _whole_float
    else:
        write = f"{{:.{_options.precision}{'e' if scientific else 'f'}}}".format
    return write, max(len(write(value)) for value in telling)


def _whole_float(value: float) -> str:
    return f"{value:#.0f}"  # "#" keeps the point: 3. but inf


def _lay_out(values: Any, ndim: int, indent: int, write: Callable[[float], str], width: int) -> str:
    """Nested lists as bracketed rows, for a text whose first bracket is in column `indent`."""
    if ndim == 0:
        return write(values).rjust(width)
    if values == [...]:
        return "[...]"
    if ndim == 1:
        cells = [" ..." if value is ... else write(value).rjust(width) for value in values]
        fitting = (_options.linewidth - indent) / (width + len(", "))
        per_line = max(1, int(min(fitting, len(cells))))
        rows = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    else:
        rows = ["..." if row is ... else _lay_out(row, ndim - 1, indent + 1, write, width) for row in values]
    separator = "," + "\n" * max(1, ndim - 1) + " " * (indent + 1)
    return f"[{separator.join(rows)}]"


def _suffixes(tensor: Tensor) -> Iterator[str]:
    """What a reader could not tell from the numbers."""
    if tensor.is_cuda:
        yield f"device='{tensor.device}'"
    empty = tensor.numel() == 0
    if (tensor.ndim != 1) if empty else (_options.edgeitems == 0):
        yield f"size={tuple(tensor.shape)}"
    evident = not empty and str(tensor.dtype) in ("torch.int64", "torch.bool")
    if not evident and tensor.dtype != get_default_dtype():
        yield f"dtype={tensor.dtype}"
    if tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"
