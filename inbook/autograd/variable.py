"""The wrapper that programs from before PyTorch 0.4 put around their tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.core.errors import require_tensor

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """Return `data.detach().requires_grad_(requires_grad)`."""
    require_tensor("Variable", data=data)
    return data.detach().requires_grad_(requires_grad)
