"""A float that remembers what is done with it, so that a compiled step can take another in its place.

`Traced` is no subclass of float: C functions such as `math.exp` would read a subclass's value unseen.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

FLOATS = (float, np.floating)
_NUMBERS = (int, float, np.number, np.bool_)


class _Earlier(NamedTuple):
    index: int  # type: ignore[assignment]


class Formulas:
    """The arithmetic that one run did on its traced floats, and what it learnt of them on the way."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        # For each value: its function (None if it was given), the arguments, and whether Python has seen it.
        self.steps: list[tuple[Callable[..., Any] | None, tuple[Any, ...], bool]] = []
        self.is_open = True

    def take(self, value: Any) -> Traced:
        self.steps.append((None, (), False))
        self.values.append(value)
        return Traced(value, self, len(self.values) - 1)

    def note(self, function: Callable[..., Any], arguments: Sequence[Any], is_seen: bool) -> Any:
        result = function(*map(plain, arguments))
        if not self.is_open:
            return result
        is_seen = is_seen or not isinstance(result, FLOATS)
        links = (_Earlier(each.index) if self.owns(each) else plain(each) for each in arguments)
        self.steps.append((function, tuple(links), is_seen))
        self.values.append(result)
        return result if is_seen else Traced(result, self, len(self.values) - 1)

    def owns(self, value: object) -> bool:
        return type(value) is Traced and value.formulas is self

    def evaluate(self, given: list[Any]) -> list[Any] | None:
        """All the values from other floats, or None if Python would have seen something else."""
        if len(given) == len(self.steps):
            return given
        values: list[Any] = []
        taken = iter(given)
        for function, links, is_seen in self.steps:
            if function is None:
                values.append(next(taken))
                continue
            try:
                result = function(*[values[each.index] if type(each) is _Earlier else each for each in links])
            except (ArithmeticError, ValueError):
                return None
            recorded = self.values[len(values)]
            if type(result) is not type(recorded) or (is_seen and result != recorded):
                return None
            values.append(result)
        return values


def plain(value: Any) -> Any:
    return value.value if type(value) is Traced else value


def as_float(value: Any) -> float:
    """`float(value)`, which for a traced one stays traced."""
    if type(value) is not Traced:
        return float(value)
    return value if type(value.value) is float else value.formulas.note(float, (value,), False)  # type: ignore[return-value]


def _itself(value: Any) -> Any:
    return value


def _unary(function: Callable[..., Any], is_seen: bool = False) -> Callable[..., Any]:
    return lambda self, *more: self.formulas.note(function, (self, *more), is_seen)


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Traced, other: Any) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        return self.formulas.note(function, (other, self) if reflected else (self, other), False)

    return method


class Traced:
    """Arithmetic gives another `Traced`. Anything else gives a plain result, which a replay must repeat."""

    __slots__ = ("formulas", "index", "value")

    def __init__(self, value: Any, formulas: Formulas, index: int) -> None:
        self.value, self.formulas, self.index = value, formulas, index

    def pinned(self) -> Any:
        """The plain value, which a replay must then have too."""
        return self.formulas.note(_itself, (self,), True)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # inbook and NumPy ask for their protocols
            raise AttributeError(name)
        return getattr(self.pinned(), name)

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        return np.array(self.pinned(), *arguments)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "__call__" and not keywords and all(isinstance(each, _NUMBERS) for each in inputs):
            return self.formulas.note(ufunc, inputs, False)
        return getattr(ufunc, method)(*[x.pinned() if type(x) is Traced else x for x in inputs], **keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.value), (self.pinned(),)

    __float__, __int__, __bool__ = _unary(float, True), _unary(int), _unary(bool)
    __repr__, __str__, __format__, __hash__ = _unary(repr), _unary(str), _unary(format), _unary(hash)
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __divmod__, __rdivmod__ = _binary(divmod), _binary(divmod, reflected=True)
    __round__, __trunc__ = _unary(round), _unary(math.trunc)
    __floor__, __ceil__ = _unary(math.floor), _unary(math.ceil)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Traced, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(Traced, f"__r{_name}__", _binary(getattr(operator, _name), reflected=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Traced, f"__{_name}__", _binary(getattr(operator, _name)))
