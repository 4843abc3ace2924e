"""The older names of functions in inbook.linalg, which loads when one of them is first called."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from inbook.ops.results import named_result

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _linalg() -> Any:
    return importlib.import_module("inbook.linalg")


def inverse(input: Tensor) -> Any:
    """`linalg.inv`, under its older name."""
    return _linalg().inv(input)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Any:
    """`linalg.pinv`, under its older name."""
    return _linalg().pinv(input, rtol=rcond)


def det(input: Tensor) -> Any:
    """Return the determinant of each matrix."""
    return _linalg().det(input)


def slogdet(input: Tensor) -> Any:
    """Return (sign, logabsdet) for the determinant of each matrix."""
    sign, logabsdet = _linalg().slogdet(input)
    return named_result("slogdet", sign=sign, logabsdet=logabsdet)


def logdet(input: Tensor) -> Any:
    """Return the logarithm of each matrix's determinant, without overflow. A negative one gives NaN."""
    sign, logabsdet = slogdet(input)
    return logabsdet + sign.detach().log()


def matrix_power(input: Tensor, n: int) -> Any:
    """Return each matrix multiplied by itself `n` times."""
    return _linalg().matrix_power(input, n)


def svd(input: Tensor, some: bool = True) -> Any:
    """Return (U, S, V). Unlike `linalg.svd`, it is reduced by default, and V is not transposed."""
    left, values, right = _linalg().svd(input, full_matrices=not some)
    return named_result("svd", U=left, S=values, V=right.mT)
