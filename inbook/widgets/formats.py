"""Shapes, numbers and users' text, as views write them. static/common.js has the same for the browser."""

import math
from collections.abc import Sequence

MOST_LISTED = 6


def format_shape(shape: Sequence[int]) -> str:
    """`64×10`, or `scalar`."""
    return "×".join(map(str, shape)) or "scalar"


def format_number(number: float, digits: int = 2) -> str:
    """`0.55`, `120` or `3.1e-4`."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else str(number)
    mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
    if number == int(number) and abs(number) < 10 ** (digits + 2) and digits > 2:
        return str(int(number))
    if -3 < int(exponent) <= digits + 1:
        return f"{float(f'{mantissa}e{exponent}'):g}"
    return f"{float(mantissa):g}e{int(exponent)}"


def _in_units(number: float, units: Sequence[str], base: int = 1000) -> str:
    place = 0
    while number >= base - 0.5 and place < len(units) - 1:
        number, place = number / base, place + 1
    return f"{float(f'{number:.3g}' if number >= 10 else f'{number:.2g}'):g} {units[place]}".rstrip()


def format_bytes(count: float) -> str:
    return _in_units(count, ("B", "kB", "MB", "GB", "TB"))


def format_seconds(seconds: float) -> str:
    return _in_units(seconds * 1e6, ("µs", "ms", "s"))


def format_count(count: float) -> str:
    """`640`, `1.2 k` or `124 M`."""
    return _in_units(count, ("", "k", "M", "G", "T"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str, longest: int | None = None) -> str:
    """A user's text, with control characters spelled out, and its middle left out if it is too long."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    if longest and len(text) > longest:
        return f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    return text


def abridge(items: Sequence[str], separator: str = ", ") -> str:
    """A list that stays short."""
    if len(items) > MOST_LISTED:
        items = [*items[: MOST_LISTED - 1], f"… {len(items) - MOST_LISTED + 1:,} more"]
    return separator.join(items)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table under its first row, without the columns that are empty."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
