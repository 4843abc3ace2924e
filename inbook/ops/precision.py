"""For functions composed of several plain ops: halves run in float32, and are rounded once at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.core.dtypes import working_dtype
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import check_floating
from inbook.ops.copying import cast, named

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def require_floating(function: str, input: Tensor) -> None:
    require_tensor(function, input=input)
    try:
        check_floating("input", input._array.layout)
    except RuntimeError as error:
        raise explained(RuntimeError(f"{function}: {error}"), input=input) from None


def widened(function: str, input: Tensor) -> Tensor:
    """A floating-point input, in the dtype that it is computed in."""
    require_floating(function, input)
    return cast(input, working_dtype(input.dtype))


def narrowed(result: Tensor, like: Tensor, printed: str) -> Tensor:
    """A new result in its input's dtype, with the name that PyTorch prints for its grad_fn."""
    return named(cast(result, like.dtype), printed)
