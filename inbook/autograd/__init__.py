"""Automatic differentiation."""

from inbook.autograd import functional
from inbook.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from inbook.autograd.entry_points import backward, grad
from inbook.autograd.finite_differences import GradcheckError, gradcheck, gradgradcheck
from inbook.autograd.function import Function
from inbook.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from inbook.autograd.variable import Variable
from inbook.core.missing import refusing_others

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
__getattr__ = refusing_others(__name__, __all__)
