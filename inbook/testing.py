"""Comparing results in tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import not_a_tensor, type_name
from inbook.core.missing import refusing_others
from inbook.ops.comparison import where
from inbook.ops.from_data import as_tensor

__all__ = ["assert_close"]
__getattr__ = refusing_others(__name__, __all__)

_RELATIVE_AND_ABSOLUTE = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
}
_NUMBERS = (bool, int, float, np.number, np.bool_)


def _pairs(actual: Any, expected: Any, path: str) -> list[tuple[Any, Any, str]]:
    """The leaves of two nests of sequences and mappings, each with its place."""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            missing, extra = (
                [k for k in a if k not in b] for a, b in ((expected, actual), (actual, expected))
            )
            raise AssertionError(f"The keys of actual{path} do not match: missing {missing}, extra {extra}")
        keys = list(actual)
    elif all(isinstance(each, Sequence) and not isinstance(each, str) for each in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(f"The length of actual{path} is {len(actual)}, not {len(expected)}")
        keys = list(range(len(actual)))
    else:
        return [(actual, expected, path)]
    return [pair for key in keys for pair in _pairs(actual[key], expected[key], f"{path}[{key!r}]")]


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    for name, value in (("actual", actual), ("expected", expected)):
        if not isinstance(value, (Tensor, np.ndarray, *_NUMBERS)):
            raise not_a_tensor("assert_close", name, value, "a Tensor, an array or a number")
    if isinstance(actual, _NUMBERS) and isinstance(expected, _NUMBERS):
        actual, expected = np.asarray(actual), np.asarray(expected)
    elif type(actual) is not type(expected) and not (
        allow_subclasses and (isinstance(actual, type(expected)) or isinstance(expected, type(actual)))
    ):
        raise TypeError(f"assert_close: can't compare {type_name(actual)} with {type_name(expected)}")
    got, wanted = (x if isinstance(x, Tensor) else as_tensor(x, device="cpu") for x in (actual, expected))
    return got.detach(), wanted.detach()


def _describe_values(actual: Tensor, expected: Tensor, wrong: Tensor, rtol: float, atol: float) -> str:
    noun, count, total = "Tensor-likes" if actual.ndim else "Scalars", int(wrong.sum()), actual.numel()
    lines = [f"{noun} are not {'close' if rtol or atol else 'equal'}!", ""]
    if actual.ndim:
        lines.append(f"Mismatched elements: {count} / {total} ({count / total:.1%})")
    else:
        lines.append(f"Expected {expected.item()} but got {actual.item()}.")
    gaps = (actual.double() - expected.double()).abs()
    for kind, sizes, allowed in (
        ("absolute", gaps, atol),
        ("relative", gaps / expected.double().abs(), rtol),
    ):
        sizes = where(wrong, sizes, 0.0).flatten()
        worst = int(sizes.argmax())
        place = f" at index {tuple(map(int, np.unravel_index(worst, actual.shape)))}" if actual.ndim else ""
        lines.append(f"Greatest {kind} difference: {sizes[worst].item()}{place} (up to {allowed} allowed)")
    return "\n".join(lines)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)` everywhere.

    It takes tensors, arrays or numbers, or sequences and mappings of them. The default tolerances suit the
    dtype. Every tensor is strided, so `check_layout` always passes. `msg` replaces or rewrites the message.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    checked: dict[str, Callable[[Tensor], Any] | None] = {
        "shape": lambda x: x.shape,
        "device": (lambda x: x.device) if check_device else None,
        "dtype": (lambda x: x.dtype) if check_dtype else None,
        "stride()": Tensor.stride if check_stride else None,
    }

    def mismatch(got: Tensor, wanted: Tensor) -> str | None:
        for name, read in checked.items():
            if read and read(got) != read(wanted):
                return f"The values for attribute {name!r} do not match: {read(got)} != {read(wanted)}."
        defaults = max(_RELATIVE_AND_ABSOLUTE.get(x.dtype, (0.0, 0.0)) for x in (got, wanted))
        relative, absolute = defaults if rtol is None or atol is None else (rtol, atol)
        common = dtypes.promote_types(got.dtype, wanted.dtype)
        got, wanted = got.to(common), wanted.to(got.device, common)
        is_exact = not (common.is_floating_point or relative or absolute)
        wrong = got != wanted if is_exact else ~got.isclose(wanted, relative, absolute, equal_nan)
        return _describe_values(got, wanted, wrong, relative, absolute) if wrong.any() else None

    for got, wanted, path in _pairs(actual, expected, ""):
        if got is None and wanted is None:
            continue
        if problem := mismatch(*_as_tensors(got, wanted, allow_subclasses)):
            problem += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(problem if msg is None else msg(problem) if callable(msg) else msg)
