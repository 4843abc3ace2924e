"""The wrapper that programs from before PyTorch 0.4 put around their tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.core.errors import require_tensor, warn
from inbook.core.tensor_base import is_a_tensor

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class _AnyTensor(type):
    def __call__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
        require_tensor("Variable", data=data)
        if volatile:
            warn("Variable: volatile has no effect, as in today's PyTorch; use no_grad()")
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, value: object) -> bool:
        return is_a_tensor(value)


class Variable(metaclass=_AnyTensor):
    """`Variable(data, requires_grad)` is `data.detach().requires_grad_(...)`. Every tensor counts as one."""
