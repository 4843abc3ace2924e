"""Automatic differentiation."""

from inbook.autograd.entry_points import backward, grad
from inbook.autograd.function import Function
from inbook.autograd.grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = ["Function", "backward", "enable_grad", "grad", "no_grad", "set_grad_enabled"]
