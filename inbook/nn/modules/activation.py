"""Nonlinearities, as layers."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import describe_settings

__all__ = ["GELU", "LeakyReLU", "LogSoftmax", "ReLU", "Sigmoid", "Softmax", "Tanh"]


class ReLU(Module):
    """Computes `max(x, 0)`. With `inplace` it overwrites its input."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class LeakyReLU(Module):
    """Keeps positive values and multiplies the rest by `negative_slope`, so they still get a gradient."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return describe_settings(self, "negative_slope") + (", inplace=True" if self.inplace else "")


class GELU(Module):
    """A smooth `ReLU`: `x` times the chance that a standard normal number is below it.

    `approximate="tanh"` is the formula that GPT-2 was trained with.
    """

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Sigmoid(Module):
    """Computes `1 / (1 + exp(-x))`, which lies between 0 and 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class Tanh(Module):
    """Computes the hyperbolic tangent, which lies between -1 and 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class _AlongDimension(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return describe_settings(self, "dim")


class Softmax(_AlongDimension):
    """Turns scores into probabilities that sum to one along `dim`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(_AlongDimension):
    """Turns scores into log-probabilities along `dim`, without the underflow of `softmax().log()`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)
