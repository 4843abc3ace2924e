"""Numbers that differ between recordings, and how to explain each by the sizes of tensors."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

LARGEST_DIVISOR = 64
MOST_SIZES_COMBINED = 12
LARGEST_ENLARGEMENT = 32
_SHARES = [Fraction(n, 8) for n in range(3, 32) if n % 8]  # as in `int(n * 1.5)`; floats hold these exactly


@dataclass(frozen=True)
class Varying:
    """A number's value in each recording. Arithmetic gives a plain number where the differences cancel."""

    values: tuple[Any, ...]

    def __add__(self, other: Any) -> Any:
        return across(operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return across(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return across(operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return across(operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        return ", ".join(f"{each:g}" for each in self.values)


def merged(values: Sequence[Any]) -> Any:
    first = values[0]
    is_steady = all(each == first or (each != each and first != first) for each in values)
    return first if is_steady else Varying(tuple(values))


def across(function: Callable[..., Any], *numbers: Any) -> Any:
    """Apply a function in each recording."""
    columns = [each.values if isinstance(each, Varying) else itertools.repeat(each) for each in numbers]
    if not any(isinstance(each, Varying) for each in numbers):
        return function(*numbers)
    return merged(list(map(function, *columns)))


class Formula(NamedTuple):
    """`(sum of factor * product of sizes, + offset) // divisor * multiple`, within its bounds.

    For a float, that is raised to a `power`, and multiplied by `scale` or divided by `over`.
    """

    terms: tuple[tuple[int, tuple[Varying, ...]], ...]
    offset: int = 0
    divisor: int = 1
    power: float = 1
    scale: float = 1
    multiple: int = 1
    least: Formula | None = None
    most: Formula | None = None
    over: Formula | None = None


def _plus(size: Varying, offset: int = 0) -> Formula:
    return Formula(((1, (size,)),), offset)


_ONE = Formula((), 1)


def _products(sizes: Sequence[Varying]) -> Iterator[tuple[tuple[Varying, ...], tuple[int, ...]]]:
    for count in (1, 2, 3):
        for factors in itertools.combinations_with_replacement(
            sizes[:MOST_SIZES_COMBINED] if count > 1 else sizes, count
        ):
            yield factors, tuple(map(math.prod, zip(*(each.values for each in factors), strict=True)))


def _line(xs: Sequence[int], ys: Sequence[int]) -> tuple[Fraction, Fraction] | None:
    """The slope and offset of a line through all the points. Two always fit, so 0 is then their third."""
    points = sorted(set(zip(xs, ys, strict=True)))
    points = points if len(points) > 2 else sorted({(0, 0), *points})
    if len(points) < 3 or points[0][0] == points[-1][0]:
        return None
    (x0, y0), (x1, y1) = points[0], points[-1]
    slope = Fraction(y1 - y0, x1 - x0)
    return (slope, y0 - slope * x0) if all(y - y0 == slope * (x - x0) for x, y in points) else None


def _whole_formulas(wanted: tuple[int, ...], sizes: Sequence[Varying]) -> Iterator[Formula]:
    """The simplest come first."""
    yield from (Formula(((1, (size,)),)) for size in sizes if size.values == wanted)
    for factors, product in _products(sizes):
        if line := _line(product, wanted):
            divisor = math.lcm(*(each.denominator for each in line))
            yield Formula(((int(line[0] * divisor), factors),), int(line[1] * divisor), divisor)
    for (first, second), sign in itertools.product(
        itertools.permutations(sizes[:MOST_SIZES_COMBINED], 2), (1, -1)
    ):
        if not isinstance(offset := Varying(wanted) - first - second * sign, Varying):
            yield Formula(((1, (first,)), (sign, (second,))), offset)
    for size in sizes:
        # Rounding down or up. It counts only if no other divisor does as well.
        fits = [
            Formula(((1, (size,)),), offset, divisor, multiple=multiple)
            for divisor in range(2, LARGEST_DIVISOR + 1)
            for offset in (0, divisor - 1)
            for multiple in (1, divisor)
            if all((n + offset) // divisor * multiple == x for n, x in zip(size.values, wanted, strict=True))
        ]
        yield from fits if len(fits) == 1 else ()
    yield from _bounded_formulas(wanted, sizes)
    for size in sizes:
        fits = [
            Formula(((share.numerator, (size,)),), 0, share.denominator)
            for share in _SHARES
            if all(math.floor(n * share) == each for n, each in zip(size.values, wanted, strict=True))
        ]
        yield from fits if len(fits) == 1 and len(set(wanted)) > 2 else ()


def _bounded_formulas(wanted: tuple[int, ...], sizes: Sequence[Varying]) -> Iterator[Formula]:
    """As the ends of `x[:512]`, `x[-512:]` and `x[: len(y)]` are."""
    for side, bound, pick in (("most", max(wanted), min), ("least", min(wanted), max)):
        for size in sizes:
            points = set(zip(size.values, wanted, strict=True))
            free = [each - n for n, each in points if each != bound]
            is_seen_twice = 2 <= len(free) <= len(points) - 2  # on either side of the bend
            if is_seen_twice and all(pick(n + free[0], bound) == each for n, each in points):
                yield _plus(size, free[0])._replace(**{side: Formula((), bound)})  # type: ignore[arg-type]
        for first, second in itertools.combinations(sizes[:MOST_SIZES_COMBINED], 2):
            if tuple(map(pick, first.values, second.values)) == wanted:
                yield _plus(first)._replace(**{side: _plus(second)})  # type: ignore[arg-type]


def _float_formulas(wanted: tuple[float, ...], sizes: Sequence[Varying]) -> Iterator[Formula]:
    for (factors, product), offset, power in itertools.product(_products(sizes), (0, -1), (-1, 1, -0.5, 0.5)):
        if min(product) + offset > 0 and len(set(product)) > 2:
            scales = [value / (n + offset) ** power for value, n in zip(wanted, product, strict=True)]
            if all(math.isclose(each, scales[0], rel_tol=1e-9) for each in scales):
                least = _ONE if offset and power < 0 else None  # as `linspace` has for a single step
                yield Formula(((1, factors),), offset, 1, power, scales[0], least=least)
    # The step of a resizing: to another tensor's size or by a whole factor, with its corners aligned or not.
    ends = itertools.chain(
        ((old, 1, new) for old, new in itertools.permutations(sizes, 2)),
        ((old, factor, old) for old in sizes for factor in range(2, LARGEST_ENLARGEMENT + 1)),
    )
    for (old, factor, new), offset in itertools.product(ends, (0, -1)):
        points = zip(old.values, new.values, wanted, strict=True)
        if all(math.isclose((a + offset) / max(factor * b + offset, 1), x) for a, b, x in points):
            yield _plus(old, offset)._replace(over=Formula(((factor, (new,)),), offset, least=_ONE))


def explain(number: Varying, sizes: Sequence[Varying]) -> Formula | None:
    """`sizes` are those that the graph can look up, the likeliest first."""
    is_whole = all(math.isfinite(each) and each == int(each) for each in number.values)
    whole = _whole_formulas(tuple(map(int, number.values)), sizes) if is_whole else ()
    is_float = any(isinstance(each, float) for each in number.values)
    return next(itertools.chain(whole, _float_formulas(number.values, sizes) if is_float else ()), None)
