"""Results with named parts, which print as PyTorch's do."""

from __future__ import annotations

import collections
import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inbook._tensor import Tensor


@functools.cache
def _result_class(function: str, fields: tuple[str, ...]) -> type:
    def show(result: Any) -> str:
        parts = ",".join(f"\n{name}={part!r}" for name, part in zip(fields, result, strict=True))
        return f"torch.return_types.{function}({parts})"

    def reduce(result: Any) -> tuple[Any, ...]:
        return functools.partial(named_result, function, **result._asdict()), ()

    plain = collections.namedtuple(function, fields)  # type: ignore[misc]
    return type(function, (plain,), {"__repr__": show, "__reduce__": reduce, "__slots__": ()})


def named_result(function: str, /, **parts: Tensor) -> Any:
    """A tuple whose parts are also attributes, as `.values` and `.indices` are of what `max` returns."""
    return _result_class(function, tuple(parts))(*parts.values())
